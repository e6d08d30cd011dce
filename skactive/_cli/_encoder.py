"""Choosing between a pretrained encoder and none, and checking that a model can be had."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from skactive._cli._features import spread_sample
from skactive._cli._recipe import Recipe
from skactive.encoders import ImageEncoder, TextEncoder

BUILT_IN = ("tfidf", "pixels")
MAX_PRETRAINED_TEXTS = 50_000
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_ENGLISH = re.compile(
    r"\b(the|of|and|to|is|are|my|you|your|what|how|why|for|it|this|that|with|have|has|not|can|be"
    r"|from|at|but|i'm|there|when|who|which)\b"
)
_ENGLISH_SHARE = 0.1  # of the words. English prose has about 0.3, and its neighbours up to 0.05


def with_encoder(recipe: Recipe, asked: str | None, texts: list[str], notes: list[str]) -> Recipe:
    """The recipe with the encoder that is asked for, or that it has, or that suits the data."""
    plain = "pixels" if recipe.mode == "images" else "tfidf"
    if asked is None and recipe.encoder is None:
        return _with_default(replace(recipe, encoder=plain), texts, notes)
    chosen = _with_named(recipe, recipe.encoder if asked is None else asked, plain)
    if recipe.encoder not in (None, chosen.encoder):
        notes.append(
            f"From now on this campaign uses {chosen.encoder}. To go back, pass --encoder "
            f"{recipe.encoder}."
        )
    return chosen


def _with_named(recipe: Recipe, name: str | None, plain: str) -> Recipe:
    if name is not None and name.lower() in BUILT_IN:
        if name.lower() != plain:
            raise ValueError(f"--encoder {name} is not for this data. Pass --encoder {plain}.")
        return replace(recipe, encoder=plain, revision=None)
    if recipe.mode == "table" and "text" not in recipe.inputs.values():
        raise ValueError("This table has no column of text to encode. Pass --encoder tfidf.")
    try:
        return _with_model(recipe, name)
    except (OSError, ImportError) as error:
        raise ValueError(f"{error}\nTo do without that model, pass --encoder {plain}.") from error


def pretrained_encoder(recipe: Recipe) -> Any:
    kind = ImageEncoder if recipe.mode == "images" else TextEncoder
    return kind(recipe.encoder or kind.model, revision=recipe.revision)


def _with_model(recipe: Recipe, name: str | None) -> Recipe:
    """The commit is kept, so that an update on the hub cannot change the vectors."""
    wanted = pretrained_encoder(Recipe(mode=recipe.mode)).model if name == "pretrained" else name
    if wanted != recipe.encoder:
        recipe = replace(recipe, encoder=wanted, revision=None)
    source = pretrained_encoder(recipe).fit([])._source()
    return replace(recipe, encoder=source.location, revision=source.revision)


def _with_default(plain: Recipe, texts: list[str], notes: list[str]) -> Recipe:
    if plain.mode == "table" or (plain.mode == "text" and plain.task == "find"):
        return plain
    if len(texts) > MAX_PRETRAINED_TEXTS:
        notes.append(
            f"With over {MAX_PRETRAINED_TEXTS:,} texts a pretrained encoder is slow without a GPU. "
            "It needs fewer labels, though: to use it, pass --encoder pretrained."
        )
    elif plain.mode == "text" and not _is_english(texts):
        notes.append(
            "The texts do not look like English prose, which the default pretrained encoder is "
            f"for. One for many languages may need fewer labels: --encoder {_MULTILINGUAL}"
        )
    else:
        try:
            return _with_model(plain, "pretrained")
        except ImportError:
            why = 'is not installed. Run `pip install ".[pretrained]"` in a clone of skactive'
        except OSError:
            why = "could not be downloaded. Check the connection"
        notes.append(
            f"A pretrained encoder would need fewer labels, but {why}, and pass --encoder "
            "pretrained."
        )
    return plain


def _is_english(texts: list[str]) -> bool:
    text = " ".join(each[:1_000] for each in spread_sample(texts, 1_000)).lower()
    n_words = max(len(text.split()), len(text) / 8)  # some scripts have no spaces
    return len(_ENGLISH.findall(text)) >= _ENGLISH_SHARE * n_words


def cache_path(campaign: Path) -> Path:
    return campaign.resolve().with_suffix(".vectors")
