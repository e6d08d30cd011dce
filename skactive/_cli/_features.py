"""Turning texts, a table's cells and images into numbers, with no pretrained model.

Exported models refer to this module's names, so those must keep loading.
"""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import Normalizer

from skactive._data import take
from skactive._typing import FloatArray, Rows
from skactive.encoders._pixels import read_image

_SAMPLE_TEXTS = 5_000
_WORD_WEIGHT = 0.6  # beside the pieces' 1
# The characters that the vectoriser gets through in about a second.
_PER_SECOND = {"pieces": 400_000, "words": 2_000_000}
_LONG_TEXT, _LONG_WORD = 400, 12  # characters
_SIDE, _CELLS, _ANGLES = 32, 4, 9


def spread_sample(rows: Rows, size: int) -> Rows:
    """Up to `size` rows, the same each time."""
    if len(rows) <= size:
        return rows
    return take(rows, np.sort(np.random.default_rng(0).choice(len(rows), size, replace=False)))


def fitted_tfidf(texts: Sequence[str]) -> tuple[Any, int]:
    """A vectoriser fitted on a sample of the texts, and how many it transforms in about a second.

    Pieces of words need no word boundaries, so they serve any language. They are slow, and long
    texts that have spaces do without them.
    """
    probe = spread_sample(texts, 1_000)
    length = sum(map(len, probe)) / len(probe)
    has_words = length < _LONG_WORD * sum(len(text.split()) for text in probe) / len(probe)
    kind = "words" if has_words and length > _LONG_TEXT else "pieces"
    speed = int(np.clip(_PER_SECOND[kind] / max(length, 1), 200, _SAMPLE_TEXTS))
    sample = [*spread_sample(texts, speed), "none", "none"]  # so that there is some term
    common: dict[str, Any] = {"sublinear_tf": True, "max_features": 50_000}
    words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]", min_df=2, **common)
    if kind == "words":
        return words.fit(sample), speed
    # In a short text, common words such as "who" and "not" count.
    words.set_params(use_idf=False)
    pieces = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), **common)
    both = FeatureUnion(
        [("words", words), ("pieces", pieces)], transformer_weights={"words": _WORD_WEIGHT}
    )
    return make_pipeline(both, Normalizer()).fit(sample), speed


def as_texts(cells: Any) -> list[str]:
    """One column, with an empty text for a missing cell."""
    return ["" if pd.isna(cell) else str(cell) for cell in np.asarray(cells, object).ravel()]


def as_categories(cells: pd.DataFrame) -> np.ndarray:
    """The same for `4`, `4.0` and `"4"`, or `True` and `"TRUE"`, whatever has read the file."""
    texts = [text.strip().casefold().removesuffix(".0") for text in as_texts(cells)]
    return np.array(texts, dtype=object).reshape(cells.shape)


def as_finite(cells: pd.DataFrame) -> FloatArray:
    """Numbers that fit the single precision of a tree."""
    return np.clip(cells.to_numpy(float, na_value=np.nan), -1e30, 1e30)


def divided(X: FloatArray, by: float) -> FloatArray:
    return X / by


def date_format_of(cells: pd.Series) -> str | None:
    """The format in which nearly all the filled cells are dates, if there is one."""
    filled = cells.dropna()
    with warnings.catch_warnings(action="ignore"):  # of a day that is not where pandas is told
        guessed = [guess_datetime_format(x, dayfirst=first) for x in filled[:1] for first in (0, 1)]
    shares = {x: _as_dates(filled, x).notna().mean() for x in ["ISO8601", *filter(None, guessed)]}
    best = max(shares, key=shares.__getitem__)
    return best if shares[best] > 0.9 else None


def _as_dates(cells: pd.Series, date_format: str) -> pd.Series:
    return pd.to_datetime(cells, format=date_format, errors="coerce", utc=True)


def date_parts(cells: pd.Series, date_format: str) -> FloatArray:
    """The time itself, and its place in the year, the week and the day."""
    dates = _as_dates(cells, date_format).dt
    parts = [dates.year + dates.day_of_year / 366, dates.month, dates.day_of_week, dates.hour]
    return np.column_stack(parts).astype(float)


def in_folder(names: Sequence[Any], folder: str) -> list[Path]:
    return [Path(folder, name) for name in names]


def pixel_features(images: Sequence[Any]) -> np.ndarray:
    """Of each image: a thumbnail, and how strong its edges are by region and direction."""
    rows = (read_image(image, position) for position, image in enumerate(images))
    small = np.array([np.asarray(row.resize((_SIDE, _SIDE))) for row in rows]) / 255
    down, right = np.gradient(small.mean(axis=3), axis=(1, 2))
    angles = (np.arctan2(down, right) / np.pi * _ANGLES).round() % _ANGLES
    edges = np.hypot(down, right)[..., None] * (angles[..., None] == np.arange(_ANGLES))
    edges = np.sqrt(_block_means(edges, _CELLS))
    edges /= np.linalg.norm(edges, axis=1, keepdims=True) + 1e-6
    return np.hstack([edges, _block_means(small, 2 * _CELLS) / _SIDE**0.5]).astype(np.float32)


def _block_means(images: FloatArray, blocks: int) -> FloatArray:
    shape = (len(images), blocks, _SIDE // blocks, blocks, _SIDE // blocks, -1)
    return images.reshape(shape).mean(axis=(2, 4)).reshape(len(images), -1)
