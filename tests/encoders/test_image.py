import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer

from skactive.encoders import CachedEncoder, ImageEncoder
from skactive.encoders._pixels import read_image

Image = pytest.importorskip("PIL.Image")
torch = pytest.importorskip("torch")

DINO = "facebook/dinov2-small"
PIXELS = np.random.default_rng(0).integers(256, size=(3, 20, 30, 3), dtype=np.uint8)
IMAGES = [Image.fromarray(each) for each in PIXELS]
LAYERS = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
}
VISION = {**LAYERS, "image_size": 16, "patch_size": 8}


def as_file(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def saved(transformers, model, folder):
    """Saves the model with a processor, and gives the processor's output for IMAGES."""
    processor = transformers.ViTImageProcessorPil(size={"height": 16, "width": 16})
    processor.save_pretrained(folder)
    model.eval().save_pretrained(folder)
    return processor(IMAGES, return_tensors="pt")


@pytest.fixture(scope="module")
def small(transformers, tmp_path_factory):
    model = transformers.ViTModel(transformers.ViTConfig(**VISION))
    saved(transformers, model, folder := tmp_path_factory.mktemp("vit"))
    return ImageEncoder(folder, batch_size=2)


def test_dinov2_gives_its_class_token(transformers):
    images = [IMAGES[0], IMAGES[1].resize((5, 3))]
    processor = transformers.AutoImageProcessor.from_pretrained(DINO, backend="pil")
    with torch.inference_mode():
        model = transformers.AutoModel.from_pretrained(DINO)
        expected = model(**processor(images, return_tensors="pt")).last_hidden_state[:, 0]
    found = ImageEncoder(DINO).fit_transform(images)
    assert found.dtype == np.float32
    assert_allclose(found, expected.numpy(), atol=1e-3)


FAMILIES = {
    "ViT without a pooler": (
        lambda t: t.ViTForImageClassification(t.ViTConfig(**VISION)),
        lambda model, inputs: model.vit(**inputs).last_hidden_state[:, 0],
    ),
    "ResNet": (
        lambda t: t.ResNetForImageClassification(t.ResNetConfig(hidden_sizes=[8], depths=[1])),
        lambda model, inputs: model.resnet(**inputs).last_hidden_state.mean((2, 3)),
    ),
    "CLIP": (
        lambda t: t.CLIPModel(t.CLIPConfig(text_config=LAYERS, vision_config=VISION)),
        lambda model, inputs: model.visual_projection(model.vision_model(**inputs).pooler_output),
    ),
    "half of CLIP": (
        lambda t: t.CLIPVisionModelWithProjection(t.CLIPVisionConfig(**VISION)),
        lambda model, inputs: model(**inputs).image_embeds,
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_gives_its_own_embedding(transformers, tmp_path, family):
    make, embed = FAMILIES[family]
    inputs = saved(transformers, model := make(transformers), tmp_path)
    expected = embed(model, inputs).detach().numpy()
    assert_allclose(ImageEncoder(tmp_path).transform(PIXELS), expected, atol=1e-5)


def test_a_checkpoint_that_lacks_weights_or_takes_no_images_is_refused(transformers, tmp_path):
    saved(transformers, transformers.ViTModel(transformers.ViTConfig(**VISION)), tmp_path / "vit")
    transformers.ViTConfig(**{**VISION, "num_hidden_layers": 2}).save_pretrained(tmp_path / "vit")
    with pytest.raises(ValueError, match="would be random"):
        ImageEncoder(tmp_path / "vit").transform(PIXELS)
    saved(transformers, transformers.BertModel(transformers.BertConfig(**LAYERS)), tmp_path)
    with pytest.raises(ValueError, match="use TextEncoder"):
        ImageEncoder(tmp_path).transform(PIXELS)


def test_every_form_of_the_same_images_gives_the_same_vectors(small, tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(3)]
    for image, path in zip(IMAGES, paths, strict=True):
        image.save(path)
    names, expected = list(map(str, paths)), small.transform(IMAGES)
    forms = [PIXELS, list(PIXELS), torch.tensor(PIXELS), paths, names, np.array(names)]
    for X in [*forms, pd.DataFrame({"file": names}), list(map(as_file, IMAGES))]:
        assert_array_equal(small.transform(X), expected)
        assert_array_equal(CachedEncoder(small).fit_transform(X), expected)
    assert small.transform([]).shape == (0, 8)


def test_every_mode_is_read_as_upright_rgb():
    grey, colour = PIXELS[0, :, :, 0], PIXELS[0]
    deep = grey.astype(np.uint16) * 257
    palette = IMAGES[0].quantize(4)
    exif = Image.Exif()
    exif[274] = 6
    cases = [
        *((row, np.dstack([grey] * 3)) for row in (grey, grey[..., None], deep)),
        (as_file(Image.fromarray(deep)), np.dstack([grey] * 3)),
        (as_file(palette), np.reshape(palette.getpalette(), (-1, 3))[np.asarray(palette)]),
        (np.dstack([colour, 0 * grey + 255]), colour),
        (np.dstack([colour, 0 * grey]), 0 * colour + 255),
        (as_file(Image.fromarray(np.rot90(colour)), exif=exif), colour),
    ]
    for row, expected in cases:
        assert_array_equal(np.asarray(read_image(row, 0)), expected)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("absent.png", "'absent.png', which cannot be read"),
        (as_file(IMAGES[0])[:200], "truncated"),
        (None, "it is None"),
        (PIXELS[0] / 255, "scale of its float64 pixels"),
        (np.moveaxis(PIXELS[0], 2, 0), "moveaxis"),
    ],
    ids=["absent", "truncated", "none", "floats", "channels first"],
)
def test_a_row_that_cannot_be_read_is_named(small, row, words):
    for encoder in (small, CachedEncoder(small)):
        with pytest.raises(ValueError, match=f"position 4 .*{words}"):
            encoder.transform([*IMAGES, IMAGES[0], row])


def test_one_image_is_not_taken_for_many(small):
    with pytest.raises(ValueError, match="Put it in a list"):
        small.transform(PIXELS[0])


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_changed_file_is_encoded_again(small, tmp_path, is_nested):
    encoder = CachedEncoder(make_column_transformer((small, "file")) if is_nested else small)
    X = pd.DataFrame({"file": [str(path := tmp_path / "image.bmp")]})
    for image in IMAGES[:2]:
        image.save(path)
        assert_array_equal(encoder.fit_transform(X), small.transform([image]))
