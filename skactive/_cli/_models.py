"""The learner for a recipe: its features, its model and its strategy.

`python -m benchmarks.command_models` compares these choices with others.
"""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    QuantileTransformer,
    StandardScaler,
)

from skactive import ActiveLearner
from skactive._cli import _features
from skactive._cli._classifiers import NamesAsExamples, OpenAssistedClassifier
from skactive._cli._encoder import BUILT_IN, cache_path, pretrained_encoder
from skactive._cli._recipe import Recipe
from skactive.encoders import CachedEncoder
from skactive.semi_supervised import FewShotClassifier, ScreeningClassifier
from skactive.stopping import TargetRecall
from skactive.strategies import RareClass, Subsample

_CANDIDATES = 5_000  # the most rows that a query looks at
_TABLE_SAMPLE = 10_000
_MAX_CATEGORIES = 50


class Encoding(NamedTuple):
    """Steps from X to vectors that learn nothing from the labelled rows."""

    steps: list[Any]
    name: str
    candidates: int = _CANDIDATES


def encoding_for(recipe: Recipe, X: Any, data: Path, campaign: Path) -> Encoding:
    if recipe.mode == "table":
        return _table_encoding(recipe, X, campaign)
    if recipe.mode == "text":
        if recipe.task == "find" and recipe.encoder == "tfidf":
            return Encoding([], "TF-IDF")  # the classifier has its own
        return _text_encoding(recipe, texts_in(recipe, X), campaign)
    is_plain = recipe.encoder == "pixels"
    encoder = _step(_features.pixel_features) if is_plain else pretrained_encoder(recipe)
    locate = _step(_features.in_folder, folder=str(data.resolve()))
    name = "thumbnails and edges" if is_plain else str(recipe.encoder)
    return Encoding([locate, CachedEncoder(encoder, path=cache_path(campaign))], name)


def texts_in(recipe: Recipe, X: Any) -> list[str]:
    if recipe.mode != "text":
        return []
    return X if isinstance(X, list) else X.iloc[:, 0].tolist()


def learner_for(recipe: Recipe, encoding: Encoding, names: list[str]) -> tuple[ActiveLearner, str]:
    """The learner, which knows the classes' `names` but takes others too, and its description."""
    if recipe.task == "find":
        model = make_pipeline(*encoding.steps, ScreeningClassifier(recipe.find))
        stopping = TargetRecall(recipe.find)
        learner = ActiveLearner(model, RareClass(recipe.find), stopping=stopping, random_state=0)
        return learner, f"a ranking for {recipe.find!r} on {encoding.name}"
    model, name = _supervised(recipe)
    name = f"{name} on {encoding.name}"
    is_pretrained = recipe.mode != "table" and recipe.encoder not in BUILT_IN
    names = names if recipe.mode == "text" and len(names) > 1 else []
    start = ", starting from the names of the classes" * bool(names)
    if recipe.guesses is not None:
        one_column = [_step(_features.as_texts)] * (recipe.mode == "text")
        model = OpenAssistedClassifier(
            make_pipeline(*one_column, *encoding.steps, model),
            guess=recipe.guesses,
            confidence=recipe.confidence,
            classes=recipe.classes if len(recipe.classes) > 1 else None,
        )
        name += f", starting from the guesses in {recipe.guesses!r}"
    elif recipe.task == "class" and is_pretrained:
        model = FewShotClassifier(make_pipeline(*encoding.steps), descriptions=names or None)
        name = f"a few-shot classifier on {encoding.name}{start}"
    elif recipe.task == "class" and names:
        (encoder,) = encoding.steps
        vectors = encoder.transform([each.replace("_", " ") for each in names])
        model, name = NamesAsExamples(encoder, model, names, vectors), name + start
    else:
        model = make_pipeline(*encoding.steps, model)
    return ActiveLearner(model, Subsample("auto", size=encoding.candidates), random_state=0), name


def _supervised(recipe: Recipe) -> tuple[Any, str]:
    """The last step. For tags, it takes one that no row has yet."""
    if recipe.mode == "table" and "text" not in recipe.inputs.values():
        forest = RandomForestRegressor if recipe.task == "number" else RandomForestClassifier
        return forest(), "a random forest"
    if recipe.task == "number":
        return Ridge(), "ridge regression"
    # With many classes and terms, other solvers take several times as long.
    model = LogisticRegression(
        C=30, class_weight="balanced", solver="liblinear", dual=True, tol=0.1
    )
    return OneVsRestClassifier(model), "logistic regression"


def _text_encoding(recipe: Recipe, texts: list[str], campaign: Path) -> Encoding:
    if recipe.encoder == "tfidf":
        vectorizer, per_second = _features.fitted_tfidf(texts)
        return Encoding([FrozenEstimator(vectorizer)], "TF-IDF", min(per_second, _CANDIDATES))
    encoder = CachedEncoder(pretrained_encoder(recipe), path=cache_path(campaign))
    return Encoding([encoder], str(recipe.encoder))


def _table_encoding(recipe: Recipe, X: pd.DataFrame, campaign: Path) -> Encoding:
    sample = _features.spread_sample(X[list(recipe.inputs)], _TABLE_SAMPLE)

    def of_type(kind: str) -> list[str]:
        return [name for name in recipe.inputs if recipe.inputs[name] == kind]

    def scaled(step: Any) -> Any:
        filled = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
        ranks = QuantileTransformer(n_quantiles=min(len(sample), 1_000))  # or one outlier rules
        return make_pipeline(step, filled, ranks, StandardScaler())

    one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=_MAX_CATEGORIES)
    parts: list[tuple[Any, Any]] = [
        (scaled(_step(_features.as_finite)), of_type("number")),
        (make_pipeline(_step(_features.as_categories), one_hot), of_type("category")),
    ]
    for name in of_type("date"):
        date_format = _features.date_format_of(sample[name]) or "ISO8601"
        parts.append((scaled(_step(_features.date_parts, date_format=date_format)), name))
    others = ColumnTransformer(_numbered(parts), sparse_threshold=0)
    if not (names := of_type("text")):
        return Encoding([FrozenEstimator(others.fit(sample))], "the table")
    texts = [_text_encoding(recipe, _features.as_texts(sample[x]), campaign) for x in names]
    parts = [
        (make_pipeline(_step(_features.as_texts), *text.steps), name)
        for text, name in zip(texts, names, strict=True)
    ]
    if rest := [name for name in recipe.inputs if name not in names]:
        shrink = _step(_features.divided, by=2 * len(rest) ** 0.5)  # a text's vector has length 1
        parts.append((FrozenEstimator(make_pipeline(others, shrink).fit(sample[rest])), rest))
    encoder = ColumnTransformer(_numbered(parts), sparse_threshold=1)
    candidates = min(text.candidates for text in texts) // len(texts)
    return Encoding([encoder], f"the table, with {texts[0].name} for text", candidates)


def _numbered(parts: list[tuple[Any, Any]]) -> list[tuple[str, Any, Any]]:
    return [(f"part_{number}", *part) for number, part in enumerate(parts)]


def _step(function: Any, **arguments: Any) -> FunctionTransformer:
    return FunctionTransformer(function, kw_args=arguments or None)
