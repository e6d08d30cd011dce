"""The face that any estimator shows to a strategy."""

from copy import copy
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skactive._models.families import head_of
from skactive._models.features import is_finite
from skactive._models.inputs import in_fitted_order
from skactive._models.steps import fit_unsupervised, is_supervised, split, transform
from skactive._typing import FloatArray, Matrix, Rows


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
