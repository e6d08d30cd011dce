"""Images as vectors, by a vision model of transformers."""

from collections import defaultdict
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Any

import numpy as np

from skactive._data.rows import take
from skactive._typing import Rows
from skactive._utils import with_parameters
from skactive.encoders._pixels import read_image
from skactive.encoders._pretrained import PretrainedEncoder, Source
from skactive.encoders._progress import counting_rows


class ImageModel:
    """A loaded model, with its processor."""

    def __init__(self, source: Source, device: str) -> None:
        import transformers
        from PIL import Image

        where: dict[str, Any] = {"revision": source.revision, "trust_remote_code": False}
        self._model, self._device = _trained_model(source.location, where).to(device).eval(), device
        # The other backend needs torchvision, and resizes a little differently.
        self._processor = transformers.AutoImageProcessor.from_pretrained(
            source.location, backend="pil", **where
        )
        self.width = self.encode([self.prepare(Image.new("RGB", (224, 224)))]).shape[1]

    def prepare(self, image: Any) -> dict[str, Any]:
        """One image at a time: a processor may pad images to the largest among them."""
        return self._processor([image], return_tensors="pt", input_data_format="channels_last")

    def encode(self, prepared: list[dict[str, Any]]) -> np.ndarray:
        import torch

        by_shape = defaultdict(list)
        for position, inputs in enumerate(prepared):
            by_shape[inputs["pixel_values"].shape].append(position)
        vectors: dict[int, np.ndarray] = {}
        for positions in by_shape.values():
            inputs = {
                name: torch.cat([prepared[i][name] for i in positions]).to(self._device)
                for name in prepared[0]
            }
            with torch.inference_mode():
                pooled = self._pooled(inputs).flatten(1).cpu().numpy()
            vectors.update(zip(positions, pooled, strict=True))
        return np.stack([vectors[position] for position in range(len(prepared))])

    def _pooled(self, inputs: dict[str, Any]) -> Any:
        # Models of images and texts, such as CLIP, project the image in a method of its own.
        output = getattr(self._model, "get_image_features", self._model)(**inputs)
        for name in ("image_embeds", "pooler_output"):
            if output.get(name) is not None:
                return output[name]
        hidden = output.last_hidden_state
        if hidden.ndim == 4:  # (n, channels, height, width)
            return hidden.mean((2, 3))
        has_class_token = hasattr(getattr(self._model, "embeddings", None), "cls_token")
        return hidden[:, 0] if has_class_token else hidden.mean(1)


def _trained_model(location: str, where: dict[str, Any]) -> Any:
    """transformers fills the weights that a checkpoint lacks with random ones. None may be used."""
    import torch
    import transformers

    config = transformers.AutoConfig.from_pretrained(location, **where)
    if hasattr(config, "mask_ratio"):  # a masked autoencoder would hide patches at random
        config.mask_ratio = 0.0
    saved_as = (config.architectures or [""])[0]
    loader = getattr(transformers, saved_as if saved_as.endswith("WithProjection") else "AutoModel")
    # Its own report would warn of a classifier's head and a random pooler, which are not used.
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        model, report = loader.from_pretrained(
            location, config=config, dtype=torch.float32, output_loading_info=True, **where
        )
    finally:
        transformers.logging.set_verbosity(verbosity)
    if model.main_input_name != "pixel_values" and not hasattr(model, "get_image_features"):
        raise ValueError(
            f"{location} is a {type(model).__name__}, which takes no images. Choose a vision "
            "model, or for texts use TextEncoder."
        )
    unused = ("mask_token", "num_batches_tracked")
    missing = sorted(name for name in report["missing_keys"] if not name.endswith(unused))
    if missing and all(name.startswith("pooler.") for name in missing):
        model.pooler = None
    elif missing:
        raise ValueError(
            f"{location} has no weights for {len(missing)} parameters, such as {missing[0]}, so "
            "its vectors would be random. Choose a checkpoint of the whole encoder."
        )
    return model


@with_parameters
class ImageEncoder(PretrainedEncoder):
    """A vector for each image, from a pretrained Hugging Face model.

    Each image is turned upright by its EXIF tag, put on white if it is transparent, made 8-bit
    RGB, and then resized and normalised by the model's own processor. The vector is the model's
    pooled output: the class token of DINOv2 or ViT, the mean feature map of ResNet, the projected
    embedding of CLIP. It needs the extra `pretrained`. In a learner, wrap it in
    :class:`CachedEncoder`.

    Parameters
    ----------
    model : str or Path, default="facebook/dinov2-small"
        A name on the Hugging Face Hub, or a folder. The default was trained to give features for
        a linear classifier, and gives 384 numbers. Code that comes with a model is never run.
    revision : str, optional
        A branch, tag or commit on the hub. By default the newest.
    batch_size : int, default=16
        How many images are read and encoded at a time.
    device : str, optional
        A device of torch. By default CUDA or MPS if there is one, else the CPU.
    progress : bool, default=True
        Show a bar once a call has taken three seconds.

    References
    ----------
    Oquab et al., "DINOv2: learning robust visual features without supervision", TMLR 2024.

    Examples
    --------
    >>> import numpy as np
    >>> from skactive.encoders import ImageEncoder
    >>> images = np.zeros((2, 32, 32, 3), dtype=np.uint8)
    >>> ImageEncoder().fit_transform(images).shape
    (2, 384)
    """

    model: str | Path = "facebook/dinov2-small"
    _: KW_ONLY
    revision: str | None = None
    batch_size: int = 16
    device: str | None = None
    progress: bool = True

    _libraries = ("torch", "transformers", "PIL")
    _reads_files = True
    _advice_on_tables = " Reshape rows of pixels to (n, height, width) or (n, height, width, 3)."
    _load = staticmethod(ImageModel)

    def transform(self, X: Rows) -> np.ndarray:
        """A float32 array with a row for each image.

        Parameters
        ----------
        X : list, array, Series or one-column table
            Paths, the bytes of image files, PIL images, or uint8 or uint16 arrays of shape
            (height, width) or (height, width, channels). Float pixels are refused, as their scale
            is unknown.
        """
        rows, model = self._rows(X), self._loaded()
        vectors = np.empty((len(rows), model.width), dtype=np.float32)
        with counting_rows(len(rows), show=self.progress) as advance:
            for start in range(0, len(rows), self.batch_size):
                span = slice(start, start + self.batch_size)
                batch = enumerate(take(rows, span), start)
                prepared = [model.prepare(read_image(row, position)) for position, row in batch]
                vectors[span] = model.encode(prepared)
                advance(len(prepared))
        return vectors

    def _rows(self, X: Rows) -> Any:
        if getattr(X, "ndim", None) == 3 and X.shape[2] in (3, 4):
            raise ValueError(
                f"X has shape {tuple(X.shape)}, which looks like one image. Put it in a list."
            )
        return super()._rows(X)
