"""A classifier that starts from a machine's guesses, and learns where they are wrong."""

import warnings
from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Tags, check_consistent_length, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skactive._data import n_rows, take
from skactive._data.labels import check_classes, check_known
from skactive._typing import BoolArray, FloatArray, IntArray, Rows
from skactive._utils import with_parameters
from skactive.adapters._base import FisherMixin, FitPolicy, Likelihood, Prior
from skactive.adapters._dropout import input_dropout_flips
from skactive.adapters._fitting import (
    fit_copy,
    is_semi_supervised,
    why_cannot_fit,
)
from skactive.adapters._model import Model
from skactive.adapters._pipelines import split_unsupervised, takes_texts
from skactive.semi_supervised._correction import Correction
from skactive.semi_supervised._guesses import (
    NO_CLASS,
    GuessColumns,
    as_classes,
    as_table,
    guess_codes,
    guessed_classes,
)
from skactive.semi_supervised._labels import (
    SemiSupervisedClassifier,
    checked_weights,
    joined_classes,
    split_labels,
)

_N_FOLDS = 5
_FLOOR = 0.1  # of a class's share: a forest gives some classes no chance at all
_MIN_LABELS = 10  # with fewer, cross-validation cannot tell what the estimator is worth
_NO_CLASSES = (
    "Two classes are needed, but the labels and the guesses name only {count} class{plural}. Pass "
    "`classes`, or give it the pool: in a learner, by a query."
)


class AssistedPolicy(FitPolicy):
    learns_from_pool = True

    def needs_labels(self, estimator: Any) -> bool:
        return False

    def known_classes(self, estimator: Any) -> list[Any]:
        return [] if estimator.classes is None else check_classes(estimator.classes).tolist()

    def wrap(self, estimator: Any, classes: Any) -> Any:
        is_open = classes is not None and estimator.classes is None
        return estimator.set_params(classes=classes) if is_open else estimator


class AssistedAdapter(FisherMixin):
    """The correction is linear in the estimator's features, the guess and its confidence."""

    fit_policy = AssistedPolicy()
    likelihood = Likelihood()

    @classmethod
    def unfold(cls, estimator: Any, is_fitted: bool) -> tuple[list[Any], Any]:
        if isinstance(estimator, Corrector):
            return [], estimator
        columns, last = (estimator._columns, estimator._last) if is_fitted else estimator._parts()
        return [columns], last

    def embed(self, X: Rows) -> Rows:
        return self.estimator.features(X) if self.is_fitted else X["inputs"]

    def dropout_flips(self, X: Rows, rate: float, seeds: IntArray) -> BoolArray:
        def predict(inputs: Rows) -> np.ndarray:
            return self.estimator.predict({**X, "inputs": inputs})

        return input_dropout_flips(self.estimator.estimator, predict, X["inputs"], rate, seeds)

    def prior(self, n_labels: float) -> Prior:
        return Prior(1.0)


@with_parameters
class Corrector(SemiSupervisedClassifier):
    """AssistedClassifier on the output of GuessColumns. Committees refit this part alone."""

    _skactive_adapter = AssistedAdapter

    estimator: Any
    classes: Any = None

    def fit(self, X: Mapping[str, Rows], y: Any, **params: Any) -> Self:
        labels, is_labeled = self._split_labels(X, y)
        check_consistent_length(X["guess"], is_labeled)
        labeled, unlabeled = np.flatnonzero(is_labeled), np.flatnonzero(~is_labeled)
        weights = checked_weights(params.get("sample_weight"), np.where(is_labeled, 0, -1), False)
        self.classes_ = self._classes(X["guess"][unlabeled], X["guess"][labeled], labels)
        self.estimator_ = self.correction_ = None
        if len(self.classes_) < 2:
            return self
        rows, inputs = self._coded(X), X["inputs"]
        if n_rows(rows) and (rows["guess"] == NO_CLASS).all():
            warnings.warn(
                f"No guess names a class, so none is used. The guesses are like {X['guess'][0]!r}, "
                f"and the classes like {self.classes_.tolist()[0]!r}. Write both alike.",
                stacklevel=3,
            )
        uses_pool = len(unlabeled) and is_semi_supervised(self.estimator)
        pool = take(inputs, unlabeled) if uses_pool else None

        def fitted_on(some: IntArray) -> Any:
            if len(np.unique(labels[some])) < 2 or why_cannot_fit(self.estimator, labels[some]):
                return None
            own = {
                name: _of_rows(value, labeled[some], is_labeled) for name, value in params.items()
            }
            return fit_copy(
                self.estimator, take(inputs, labeled[some]), labels[some], own, 0, None, pool
            )

        codes = np.searchsorted(self.classes_, labels)
        evidence, everyone = np.zeros((len(codes), len(self.classes_))), np.arange(len(codes))
        if len(codes) >= _MIN_LABELS and (fitted := fitted_on(everyone)) is not None:
            self.estimator_, self._codes = fitted, codes
            folds = np.argsort(np.argsort(codes, kind="stable")) % _N_FOLDS
            for is_out in folds == np.arange(_N_FOLDS)[:, None]:
                model, held_out = fitted_on(everyone[~is_out]), take(rows, labeled[is_out])
                evidence[is_out] = self._evidence(model, codes[~is_out], held_out)
        embed = None if self.estimator_ is None else Model(self.estimator_).embed
        counts = (codes[:, None] == np.arange(len(self.classes_))) * weights[labeled, None]
        correction = Correction(len(self.classes_), embed, rows, unlabeled)
        self.correction_ = correction.fit(take(rows, labeled), counts, evidence)
        return self

    def predict_proba(self, X: Mapping[str, Rows]) -> FloatArray:
        evidence = self._evidence(self.estimator_, getattr(self, "_codes", None), X)
        return self._correction().probabilities(self._coded(X), evidence)

    def predict(self, X: Mapping[str, Rows]) -> np.ndarray:
        if self.correction_ is None:  # with no classes to match them to, guesses stand as they are
            guesses = as_classes(X["guess"], default=next(iter(self.classes_), None))
            if None not in guesses:
                return np.array(guesses)
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def features(self, X: Mapping[str, Rows]) -> Rows:
        return self._correction().features(self._coded(X))

    def _correction(self) -> Correction:
        if self.correction_ is None:
            count = len(self.classes_)
            raise ValueError(_NO_CLASSES.format(count=count, plural="es" * (count != 1)))
        return self.correction_

    def _coded(self, X: Mapping[str, Rows]) -> dict[str, Rows]:
        return {**X, "guess": guess_codes(X["guess"], self.classes_)}

    def _split_labels(self, X: Mapping[str, Rows], y: Any) -> tuple[np.ndarray, np.ndarray]:
        labels, is_labeled = split_labels(y)
        if is_labeled.all() or labels.dtype.kind in "UO":
            return labels, is_labeled
        is_minus_one, is_zero = np.isin([0, 1], guess_codes(X["guess"], np.array([-1, 0])))
        if self.classes is not None:
            is_class = -1 in check_classes(self.classes).tolist()
        elif not (is_class := set(labels.tolist()) == {1} and not is_zero) and is_minus_one:
            raise ValueError(
                "-1 is in y and among the guesses, so it may be a class or mean 'unlabelled'. Pass "
                "`classes` to say which. A missing guess is None or NaN."
            )
        return (
            (np.ravel(np.asarray(y).tolist()), is_labeled | True)
            if is_class
            else (labels, is_labeled)
        )

    def _classes(self, unlabeled: Rows, labeled: Rows, labels: np.ndarray) -> np.ndarray:
        if self.classes is None:
            seen = np.unique(labels).tolist()
            return joined_classes(labels, guessed_classes(unlabeled, labeled, seen))
        classes = check_classes(self.classes)
        if len(labels):
            check_known(np.array(labels.tolist()), classes)
        return np.unique(classes)

    def _evidence(self, model: Any, codes: Any, rows: Mapping[str, Rows]) -> FloatArray:
        """How far a model that saw these `codes` raises each class above its share of them."""
        evidence = np.zeros((n_rows(rows), len(self.classes_)))
        if model is not None:
            is_known = np.isin(model.classes_, self.classes_)
            columns = np.searchsorted(self.classes_, model.classes_[is_known])
            shares = (np.bincount(codes, minlength=len(self.classes_))[columns] + 0.5) / len(codes)
            p = Model(model).probabilities(rows["inputs"])[:, is_known]
            ratios = np.log(p / shares + _FLOOR)
            evidence[:, columns] = ratios - ratios.mean(axis=1, keepdims=True)
        return evidence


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
        The name or the position of the column of guesses. Case, quotes, underscores and a full
        stop do not matter. A guess that is missing or names no class counts as none.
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
            Classes, and -1 for each unlabelled row. If the classes are -1 and 1, or `classes` has
            -1, it is a class.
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


def _of_rows(value: Any, positions: IntArray, everyone: np.ndarray) -> Any:
    """A fit argument for some of the rows, if it has a value for each."""
    is_per_row = np.shape(value)[:1] == everyone.shape
    return np.asarray(value)[positions] if is_per_row else value
