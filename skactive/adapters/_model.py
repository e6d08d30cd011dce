"""The face that any estimator shows to a strategy."""

from collections.abc import Mapping
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from skactive._data import column_names, n_rows, reordered, take
from skactive._data.dask import mapped
from skactive._data.rejected import trial_of
from skactive._data.rows import may_be_several_inputs, several_inputs_error
from skactive._numerics.matrices import is_finite
from skactive._typing import FloatArray, Matrix, Rows
from skactive.adapters._pipelines import (
    fit_unsupervised,
    is_a,
    is_frozen,
    is_supervised,
    split,
    transform,
    transformers,
)
from skactive.adapters._registry import family_of, head_of


class Model:
    """What a strategy may ask of the user's estimator, whatever its family.

    Every method takes rows as the user gave them, and passes them through a pipeline's steps.

    Attributes
    ----------
    estimator : estimator
        The user's whole estimator. Do not change it.
    is_fitted : bool
        False during a cold start.
    is_multi_output : bool
        Whether a row has several labels or numbers. Results then have an axis of outputs after
        that of the rows.
    all_classes : list or None
        Every class that can occur, if the user has said.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        is_fitted: bool = True,
        is_multi_output: bool = False,
        embedding_layer: str | None = None,
        all_classes: list[Any] | None = None,
    ) -> None:
        self.estimator, self.is_fitted = estimator, is_fitted
        self.is_multi_output, self.all_classes = is_multi_output, all_classes
        self.steps, final = split(estimator)
        self.head = head_of(final, is_fitted=is_fitted)
        if embedding_layer is not None:
            self.head.embed_at(embedding_layer)

    @property
    def name(self) -> str:
        """The class name of the last step, for messages."""
        return type(self.head.estimator).__name__

    @property
    def is_classifier(self) -> bool:
        """Whether the model predicts classes."""
        return is_classifier(self.head.estimator)

    @property
    def classes(self) -> np.ndarray:
        """The classes that the columns of :meth:`probabilities` stand for."""
        return self.head.estimator.classes_

    def outputs(self, X: Rows) -> FloatArray:
        """A classifier's probabilities, or a regressor's predictions."""
        if self.is_classifier:
            return self.probabilities(X)
        return np.asarray(self.estimator.predict(self._ordered(X)), dtype=float)

    def probabilities(self, X: Rows) -> FloatArray:
        """Class probabilities, of shape (n, classes). See :func:`class_probabilities`."""
        return self.head.probabilities(self.inputs(X))

    def margins(self, X: Rows) -> FloatArray:
        """How far each row's best class leads its second, from 0 for a tie to at most 1."""
        return self.head.margins(self.inputs(X))

    def spread(self, X: Rows) -> FloatArray:
        """The standard deviation of a regressor's prediction for each row."""
        return self.head.spread(self.inputs(X))

    def member_predictions(self, X: Rows) -> FloatArray:
        """An ensemble's probabilities (members, n, classes), or predictions (members, n)."""
        return self.head.member_predictions(self.inputs(X))

    def embed(self, X: Rows) -> Rows:
        """A net's last hidden layer; for other models, the input of the last step."""
        return self.head.embed(self.inputs(X))

    def curvature(self, X: Rows) -> FloatArray:
        """Each row's Fisher weight (n,), or its softmax probabilities (n, classes)."""
        return self.head.curvature(self.inputs(X))

    def fisher_terms(self, X: Rows) -> tuple[Matrix, FloatArray]:
        """The features in which the model is linear, and :meth:`curvature`."""
        Z, curvature = self.head.fisher_terms(self.inputs(X))
        if not (is_finite(Z) and np.isfinite(curvature).all()):
            raise ValueError(
                f"The features or predictions of {self.name} contain NaN or infinity, so those "
                "rows have no Fisher information. Add an imputer to the pipeline, or drop them."
            )
        return Z, curvature

    @property
    def fisher_needs_fit(self) -> bool:
        """Whether the Fisher information depends on labels. For least squares it does not."""
        return not self.head.fisher_is_label_free or any(map(is_supervised, self.steps))

    @property
    def frees_gil(self) -> bool:
        """Whether threads can predict at once. A pipeline's steps may well be plain Python."""
        return self.head.frees_gil and not self.steps

    def with_unsupervised_steps(self, X: Rows) -> "Model":
        """For a cold start: a copy that keeps the leading unsupervised steps, fitted on X."""
        model = copy(self)
        model.steps = fit_unsupervised(self.steps, X)
        if len(model.steps) < len(self.steps):  # no layer of a net could read what they give
            model.head = head_of(self.head.estimator, is_fitted=False)
        return model

    def inputs(self, X: Rows) -> Rows:
        """The rows as the last step of a pipeline sees them."""
        return transform(self.steps, self._ordered(X))

    def _ordered(self, X: Rows) -> Rows:
        return in_fitted_order(self.estimator, X) if self.is_fitted else X


def in_fitted_order(fitted: Any, X: Rows) -> Rows:
    """X with its columns in the order in which the estimator was fitted on them."""
    steps, final = split(fitted)
    if (names := column_names(X)) is None and steps:
        return X
    if names is not None:
        X = reordered(X, getattr(_first_step(fitted), "feature_names_in_", None))
    if not steps and n_rows(X) and _has_other_columns(final, X):
        # Strategies read a model's trees or weights directly, which would skip its own check.
        final.predict(take(X, slice(1)))
    return X


def arranged(fitted: Any, X: Rows, X_labeled: Rows = None) -> Rows:
    """Rows to predict on, with their columns in the order of the model, or of its labelled rows."""
    check_texts(fitted, X, "X")
    for names in (column_names(X_labeled), getattr(_first_step(fitted), "feature_names_in_", None)):
        X = X if names is None else mapped(partial(reordered, names=names), X)
    return X


def conformed(estimator: Any, X: Rows, name: str) -> Rows:
    """Rows for an estimator that is yet to be fitted. A frozen start knows its columns already."""
    check_texts(estimator, X, name)
    steps, _ = split(estimator)
    starts_frozen = isinstance(steps[0] if steps else estimator, FrozenEstimator)
    return mapped(partial(in_fitted_order, estimator), X) if starts_frozen else X


def check_texts(estimator: Any, X: Rows, name: str) -> None:
    """Raise for a table before a text vectoriser, which would take the column names for texts."""
    if len(getattr(X, "shape", ())) != 2 and not isinstance(X, Mapping):
        return
    if (vectorizer := _vectorizer(_first_step(estimator))) is None:
        return
    names = column_names(take(X, slice(1)))
    takes_rows = any(
        map(callable, (vectorizer.analyzer, vectorizer.preprocessor, vectorizer.tokenizer))
    )
    if names is None and takes_rows:  # a row of an array can be a list of tokens
        return
    column = f"{name}[:, 0]" if names is None else f"{name}[{names[0]!r}]"
    raise ValueError(
        f"{type(vectorizer).__name__} takes one text for each row, but {name} is a table. Pass the "
        f"column of text, such as {column}, or choose it with a ColumnTransformer."
    )


def check_pool(estimator: Any, X: Rows) -> None:
    """Raise for `[lefts, rights]`, which would pass for a pool of two rows."""
    is_net = family_of(split(estimator)[1]).has_layers
    if not may_be_several_inputs(X, min_ndim=1 if is_net else 2):
        return
    if not is_frozen(estimator) or trial_of(estimator.predict, X)(np.arange(1)) is not None:
        raise several_inputs_error(X, "X_pool")


def _first_step(estimator: Any) -> Any:
    steps, final = split(estimator)
    first = steps[0] if steps else final
    first = first.estimator if isinstance(first, FrozenEstimator) else first
    if not isinstance(first, Pipeline):
        return first
    return _first_step([*transformers(first), first.steps[-1][1]][0])


def _vectorizer(step: Any) -> Any:
    if isinstance(step, FeatureUnion):
        parts = (_vectorizer(_first_step(part)) for _, part in step.transformer_list)
        return next((part for part in parts if part is not None), None)
    return step if is_a(step, "_VectorizerMixin") else None


def _has_other_columns(fitted: Any, X: Rows) -> bool:
    names, known = column_names(X), getattr(fitted, "feature_names_in_", None)
    if names is not None and known is not None:
        return names != list(known)
    is_table = len(getattr(X, "shape", ())) == 2
    return is_table and X.shape[1] != getattr(fitted, "n_features_in_", X.shape[1])
