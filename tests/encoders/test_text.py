import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skactive import ActiveLearner, Campaign
from skactive.encoders import CachedEncoder, TextEncoder

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["I lost my card", "", "Où est ma carte ?", "so very long " * 200, "I lost my card", " a "]


@pytest.fixture(scope="module")
def reference(transformers):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(MINILM, device="cpu")


@pytest.fixture
def save_bert(transformers, reference, tmp_path):
    """Saves a small plain BERT with new weights, always to the same folder."""

    def save():
        sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
        model = transformers.BertModel(transformers.BertConfig(num_hidden_layers=1, **sizes))
        model.save_pretrained(tmp_path / "bert")
        reference.tokenizer.save_pretrained(tmp_path / "bert")
        return model.eval(), tmp_path / "bert"

    return save


@pytest.mark.parametrize("settings", [{}, {"batch_size": 1}, {"prompt": "query: "}])
def test_the_vectors_are_those_of_sentence_transformers(reference, settings):
    found = TextEncoder(MINILM, **settings).transform(TEXTS)
    assert found.dtype == np.float32
    assert_allclose(found, reference.encode(TEXTS, prompt=settings.get("prompt")), atol=1e-5)


def test_a_plain_model_is_pooled_by_the_mean(save_bert, reference):
    model, folder = save_bert()
    states = [model(**reference.tokenizer(text, return_tensors="pt"))[0] for text in TEXTS[:3]]
    expected = [state[0].mean(0).detach().numpy() for state in states]
    assert_allclose(TextEncoder(folder).transform(TEXTS[:3]), expected, atol=1e-5)


def test_a_models_own_pooling_layers_limit_and_prompt_are_followed(save_bert, tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer

    layers = [Transformer(str(save_bert()[1]), max_seq_length=6), Pooling(8, "max"), Dense(8, 3)]
    model = SentenceTransformer(modules=layers, prompts={"q": "ask "}, default_prompt_name="q")
    model.save(str(tmp_path / "own"), create_model_card=False)
    assert_allclose(TextEncoder(tmp_path / "own").transform(TEXTS), model.encode(TEXTS), atol=1e-5)


def test_the_cache_follows_the_models_files_and_not_the_batch_size(save_bert, tmp_path):
    _, folder = save_bert()
    encoder = CachedEncoder(TextEncoder(folder), path=(path := tmp_path / "vectors.db"))
    before, stored = encoder.fit_transform(TEXTS), path.read_bytes()
    CachedEncoder(TextEncoder(folder, batch_size=2, device="cpu"), path=path).transform(TEXTS)
    assert path.read_bytes() == stored
    save_bert()
    after = encoder.transform(TEXTS)
    assert not np.allclose(after, before, atol=1e-3)
    assert_allclose(after, TextEncoder(folder).transform(TEXTS), atol=1e-5)


def test_a_restart_with_every_text_cached_loads_no_torch(reference, tmp_path):
    CachedEncoder(TextEncoder(), path=(path := tmp_path / "vectors.db")).transform(["a", "b"])
    code = f"""
import sys
from skactive.encoders import CachedEncoder, TextEncoder
assert CachedEncoder(TextEncoder(), path={str(path)!r}).fit_transform(["b"]).shape == (1, 384)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("missing", "method"),
    [("huggingface_hub", "transform"), ("torch", "transform"), ("sentence_transformers", "fit")],
)
def test_use_without_the_extra_names_it(reference, monkeypatch, missing, method):
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(ImportError, match="'pretrained' extra"):
        getattr(TextEncoder(), method)(["a"])


def test_any_container_of_one_column_will_do(reference):
    texts, encoder = TEXTS[:3], TextEncoder()
    expected, column = encoder.transform(texts), {"text": texts}
    tables = [pd.DataFrame(column), pl.DataFrame(column), column, np.array(texts)[:, None]]
    for X in [tuple(texts), np.array(texts), pd.Series(texts, index=[5, 3, 1]), *tables]:
        assert_array_equal(encoder.transform(X), expected)
        assert_allclose(CachedEncoder(encoder).fit_transform(X), expected, atol=1e-5)
    assert encoder.transform([]).shape == CachedEncoder(encoder).transform([]).shape == (0, 384)


def test_pandas_output_has_the_index_and_names(reference):
    encoder = CachedEncoder(TextEncoder()).set_output(transform="pandas")
    found = encoder.fit_transform(pd.Series(["a", "b"], index=[7, 3]))
    assert (list(found.index), found.columns[-1]) == ([7, 3], "textencoder383")


def test_short_work_prints_nothing(save_bert, capsys):
    _, folder = save_bert()
    capsys.readouterr()
    CachedEncoder(TextEncoder(folder)).fit_transform(TEXTS)
    assert capsys.readouterr() == ("", "")


def test_weights_are_shared_and_stay_out_of_pickles(reference):
    (encoder := TextEncoder()).fit_transform(["a"])
    assert clone(encoder)._loaded() is encoder._loaded()
    assert len(pickle.dumps(encoder)) < 1000


@pytest.mark.parametrize("wrap", [clone, CachedEncoder])
@pytest.mark.parametrize("row", [None, np.nan, 3, b"bytes", ["two", "texts"], "\ud800"], ids=ascii)
def test_a_row_that_is_no_text_is_named(reference, wrap, row):
    (encoder := wrap(TextEncoder())).transform(["a"])
    with pytest.raises(ValueError, match="row at position 3 is not"):
        encoder.transform(["a", "b", "b", row])


def test_input_and_models_of_the_wrong_kind_have_a_remedy(reference, tmp_path):
    with pytest.raises(TypeError, match="single row in a list"):
        TextEncoder().transform("one text")
    with pytest.raises(ValueError, match="one column, but X has 2"):
        TextEncoder().transform(pd.DataFrame({"title": ["a"], "body": ["b"]}))
    with pytest.raises(OSError, match="'no such model' is not a folder, and was not found"):
        TextEncoder("no such model").transform(["a"])
    with pytest.raises(FileNotFoundError, match="no folder"):
        TextEncoder(tmp_path / "absent").transform(["a"])
    with pytest.raises(FileNotFoundError, match="holds no model"):
        TextEncoder(tmp_path).transform(["a"])


def test_a_learner_and_a_campaign_give_the_position_in_the_pool(save_bert, tmp_path):
    pool = [f"ticket {number}" for number in range(60)]
    pool[47] = None
    model = make_pipeline(CachedEncoder(TextEncoder(save_bert()[1])), LogisticRegression())
    labeled, y = list(range(10)), [0, 1] * 5
    learner = ActiveLearner(model).fit(pool[:10], y)
    with pytest.raises(ValueError, match=r"position 47 of X_pool.* The row is not a text"):
        learner.query(pool, 3, exclude=labeled)
    with Campaign(tmp_path / "campaign.db", ActiveLearner(model), pool) as campaign:
        campaign.teach(labeled, y)
        with pytest.raises(ValueError, match=r"47.* The row is not a text"):
            campaign.query(3)
