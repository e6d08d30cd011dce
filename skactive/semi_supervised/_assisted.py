"""A classifier that starts from a machine's guesses, and learns where they are wrong."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skactive._data import n_rows
from skactive._typing import FloatArray, Rows
from skactive._utils import with_parameters
from skactive.adapters._pipelines import split_unsupervised, takes_texts
from skactive.semi_supervised._corrector import AssistedAdapter, Corrector, marker_in
from skactive.semi_supervised._guesses import (
    GuessColumns,
    as_table,
)
from skactive.semi_supervised._labels import (
    SemiSupervisedClassifier,
)


@with_parameters
class AssistedClassifier(SemiSupervisedClassifier):
    """Start from a machine's guesses, and learn from people's labels where they are wrong.

    With no label it predicts the guesses. It then learns how far to trust them, by class and by
    confidence, and how far to trust `estimator`. A guess is only ever an input, never a label. A
    learner or a campaign hands it the pool. See :doc:`/guide/head_start`.

    Parameters
    ----------
    estimator : classifier or Pipeline
        It gets the other columns of X; a text vectoriser gets the one that is left as texts. A
        Pipeline's leading unsupervised steps are fitted on all rows, and the rest on the labels.
    guess : str or int
        The name or the position of the column of guesses. Case, quotes, hyphens, underscores
        and a full stop do not matter. A guess that is missing or names no class counts as none.
    confidence : str or int, optional
        A column of numbers that are higher for surer guesses, on any scale, and may be missing.
    classes : list, optional
        Every class that can occur; by default the learner's. With neither, they are the labels
        and, for a while, the common guesses for unlabelled rows: those at least a tenth as common
        as the commonest, until five rows with such a guess have all been labelled otherwise.

    Attributes
    ----------
    classes_ : array
    estimator_ : estimator or None
        The part of `estimator` after its unsupervised steps, fitted on the labels alone. It is
        None until there are 10 labels of two classes.

    Notes
    -----
    The logits are a weighted sum of the guess's log odds, which start at three to one; the guess
    that a ridge regression on the unlabelled rows expects; the estimator's log probabilities, from
    five folds; and a linear correction in the estimator's features, the guess and the confidence.
    Gaussian priors hold all this near the guesses until the labels say otherwise.

    Examples
    --------
    The guesser takes every flower of species 2 for species 1:

    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skactive.semi_supervised import AssistedClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> X = np.column_stack([np.minimum(y, 1), X])
    >>> model = AssistedClassifier(LogisticRegression(), guess=0).fit(X[::3], y[::3])
    >>> model.score(X, y) > 0.9
    True
    """

    _skactive_adapter = AssistedAdapter

    estimator: Any
    _: KW_ONLY
    guess: Any
    confidence: Any = None
    classes: Any = None

    def fit(self, X: Rows, y: Any, **params: Any) -> Self:
        """Fit on labelled and unlabelled rows. There need be neither.

        Parameters
        ----------
        X : data frame, dict of columns, or array of shape (n, n_features)
        y : array of shape (n,)
            Classes, and None or -1 for each unlabelled row. -1 is a class if y also has None, if
            `classes` has it, or if the labels and the guesses are -1 and 1.
        **params
            Arguments for the estimator's `fit`. `sample_weight` weighs the correction too.
        """
        columns, last = self._parts()
        if isinstance(X, list) and not X:
            parts = {"guess": np.empty(0, object), "confidence": np.empty(0), "inputs": []}
        else:
            parts = columns.fit_transform(self._checked(X, reset=True))
        self._columns, self._last = columns, last.fit(parts, y, **params)
        self.classes_, self.estimator_ = last.classes_, last.estimator_
        return self

    def predict_proba(self, X: Rows) -> FloatArray:
        """The probability of each class."""
        rows = self._rows(X)
        return self._last.predict_proba(rows)

    def predict(self, X: Rows) -> np.ndarray:
        """The likeliest class of each row."""
        rows = self._rows(X)
        return self._last.predict(rows)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.no_validation = True  # the estimator judges its own columns
        tags.classifier_tags.poor_score = True  # on the checks' data, which has no guesses
        tags.input_tags.string = True
        tags.input_tags.allow_nan = get_tags(self.estimator).input_tags.allow_nan
        return tags

    def _marker_in(self, y: Any) -> Any:
        return None if -1 in getattr(self, "classes_", np.empty(0)).tolist() else marker_in(y)

    def _parts(self) -> tuple[GuessColumns, Corrector]:
        if not hasattr(self.estimator, "__sklearn_tags__") or not is_classifier(self.estimator):
            raise TypeError(
                f"estimator must be a classifier, such as LogisticRegression(), got "
                f"{self.estimator!r}."
            )
        steps, rest = split_unsupervised(self.estimator)
        columns = GuessColumns(self.guess, self.confidence, steps, takes_texts(self.estimator))
        return columns, Corrector(rest, self.classes)

    def _rows(self, X: Rows) -> dict[str, Rows]:
        check_is_fitted(self, "classes_")
        return self._columns.transform(self._checked(X, reset=False))

    def _checked(self, X: Rows, reset: bool) -> Rows:
        X = as_table(X)
        if not n_rows(X):
            raise ValueError("X has no rows. Pass at least one.")
        if not isinstance(X, Mapping) and (reset or hasattr(self, "n_features_in_")):
            validate_data(self, X, reset=reset, skip_check_array=True)
        return X
