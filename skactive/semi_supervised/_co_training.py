"""Co-training: two classifiers, each on its own view of the rows, pseudo-label for each other."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.utils import Tags, _safe_indexing, check_random_state, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from skactive._checks import check_count, check_share
from skactive._data import as_rows, column_names, n_rows, take
from skactive._typing import FloatArray, IntArray, Rows
from skactive._utils import with_parameters
from skactive.adapters._fitting import fresh_copy
from skactive.semi_supervised._labels import UNLABELED, SemiSupervisedClassifier, encode_labels

_MIN_PROBABILITY = 1e-12  # so that two certain views that disagree cancel out


def _has_probabilities(model: "CoTrainingClassifier") -> bool:
    return all(hasattr(each, "predict_proba") for each in model._estimators())


@with_parameters
class CoTrainingClassifier(SemiSupervisedClassifier):
    """Two classifiers that see different features, and label rows for each other.

    In each round, each classifier pseudo-labels the unlabelled rows on which it is most confident,
    in the class proportions of the real labels, unless the other is more confident of another
    class. The other is then fitted on those and the real labels. Each round starts afresh, so an
    early mistake can be corrected. A prediction multiplies the two classifiers' evidence.

    That helps where each view could tell the classes apart by itself, and the views are
    independent within a class. An uninformative view teaches the other noise.

    Parameters
    ----------
    estimator : classifier, optional
        Has `predict_proba` or `decision_function`, and may be a Pipeline. It is cloned for each
        view. By default, logistic regression.
    views : pair, optional
        The columns of each view, as for a `ColumnTransformer`: a list of names or positions, a
        slice, a mask, or a single name for a column of text. By default the views are the first
        and the second half of the columns; with a `second_estimator`, each gets all of X.
    second_estimator : classifier, optional
        Takes the place of `estimator` for the second view.
    n_rounds : int, default=10
        The number of rounds. The pseudo-labels grow by the same factor in each.
    max_fraction : float, default=0.8
        The share of the unlabelled rows that each classifier labels in the last round.
    random_state : int or RandomState, optional
        Breaks ties among equally confident rows, and seeds each `random_state=None` in the clones.

    Attributes
    ----------
    classes_ : array
    estimators_ : list of two classifiers
        Fitted on their views.
    views_ : pair
        The columns of each view, or None for all of X.

    References
    ----------
    Blum and Mitchell, "Combining labeled and unlabeled data with co-training", COLT 1998.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skactive.semi_supervised import CoTrainingClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> few = [label if row % 25 == 0 else -1 for row, label in enumerate(y)]
    >>> model = CoTrainingClassifier(views=([0, 2], [1, 3]), random_state=0).fit(X, few)
    >>> model.score(X, y) > 0.9
    True
    """

    estimator: Any = None
    views: Any = None
    _: KW_ONLY
    second_estimator: Any = None
    n_rounds: int = 10
    max_fraction: float = 0.8
    random_state: int | np.random.RandomState | None = None

    def fit(self, X: Rows, y: Any) -> Self:
        """Fit on labelled and unlabelled rows.

        Parameters
        ----------
        X : rows
            An array, a sparse matrix, a frame, a dict of columns, or texts.
        y : array of shape (n,)
            Classes, and -1 for each unlabelled row. Among strings that needs `dtype=object`.
        """
        self._check_settings()
        X = self._check_X(X, reset=True)
        classes, codes = encode_labels(y)
        if len(codes) != n_rows(X):
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {n_rows(X)} rows and {len(codes)} "
                "labels. Give each unlabelled row the label -1."
            )
        views = _check_views(self.views, X, share=self.second_estimator is not None)
        counts = np.bincount(codes[codes != UNLABELED])
        self.classes_, self.views_, self._shares = classes, views, counts / counts.sum()
        self.estimators_ = self._co_train([_select(X, view) for view in views], codes)
        return self

    @available_if(_has_probabilities)
    def predict_proba(self, X: Rows) -> FloatArray:
        """The probability of each class, if the views are independent within a class."""
        return softmax(self._joint_log_scores(X), axis=1)

    def decision_function(self, X: Rows) -> FloatArray:
        """The log of the evidence for each class, or for two classes the log odds of the second."""
        scores = self._joint_log_scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Rows) -> np.ndarray:
        """The class with the most evidence from both views."""
        likeliest = self._joint_log_scores(X).argmax(axis=1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = [get_tags(each).input_tags for each in self._estimators()]
        for name in ("sparse", "allow_nan"):
            setattr(tags.input_tags, name, all(getattr(each, name) for each in inputs))
        return tags

    def _estimators(self) -> tuple[Any, Any]:
        first = LogisticRegression(max_iter=1000) if self.estimator is None else self.estimator
        return first, first if self.second_estimator is None else self.second_estimator

    def _check_settings(self) -> None:
        check_count(self.n_rounds, "n_rounds", minimum=0)
        check_share(self.max_fraction, "max_fraction", one=True)
        for each in self._estimators():
            has_scores = hasattr(each, "predict_proba") or hasattr(each, "decision_function")
            if not (has_scores and is_classifier(each)):
                raise TypeError(
                    "Co-training needs a classifier with predict_proba or decision_function, got "
                    f"{each!r}. Pass one such as LogisticRegression(), and any other for the "
                    "second view as second_estimator."
                )

    def _check_X(self, X: Rows, *, reset: bool) -> Rows:
        """X with its columns checked. Its values are left to the estimators: they may be text."""
        X = as_rows(X)
        if column_names(X) is not None:
            if not isinstance(X, Mapping):
                validate_data(self, X, reset=reset, skip_check_array=True)
            return X
        if not _is_table(X) and (reset or not hasattr(self, "n_features_in_")):
            for name in ("n_features_in_", "feature_names_in_"):
                self.__dict__.pop(name, None)
            return X
        options = {"accept_sparse": "csr", "ensure_all_finite": False, "allow_nd": True}
        return validate_data(self, X, reset=reset, dtype=None, **options)

    def _co_train(self, views: list[Rows], codes: IntArray) -> list[Any]:
        rng = check_random_state(self.random_state)
        templates = [fresh_copy(each, rng.randint(2**31)) for each in self._estimators()]
        labeled = np.flatnonzero(codes != UNLABELED)
        pool = rng.permutation(np.flatnonzero(codes == UNLABELED))

        def fit(view: int, rows: IntArray, pseudo_labels: IntArray) -> Any:
            y = self.classes_[np.concatenate([codes[labeled], pseudo_labels])]
            return clone(templates[view]).fit(take(views[view], np.concatenate([labeled, rows])), y)

        models = [fit(view, pool[:0], pool[:0]) for view in (0, 1)]
        unlabeled = [take(view, pool) for view in views]
        for size in self._sizes(len(labeled), len(pool)):
            scores = list(map(_log_scores, models, unlabeled))
            pseudo_labels = self._combine(*scores).argmax(axis=1)
            quotas = np.ceil(size * self._shares).astype(int)
            # A view that learnt its own pseudo-labels would grow confident even on pure noise.
            chosen = (_most_confident(other, pseudo_labels, quotas) for other in reversed(scores))
            models = [fit(i, pool[rows], pseudo_labels[rows]) for i, rows in enumerate(chosen)]
        return models

    def _sizes(self, n_labeled: int, n_unlabeled: int) -> FloatArray:
        """The number of pseudo-labels in each round."""
        if not n_unlabeled:
            return np.empty(0)
        last = self.max_fraction * n_unlabeled
        return np.geomspace(min(n_labeled, last), last, self.n_rounds + 1)[1:]

    def _joint_log_scores(self, X: Rows) -> FloatArray:
        check_is_fitted(self, "estimators_")
        X = self._check_X(X, reset=False)
        views = (_select(X, view) for view in self.views_)
        return self._combine(*map(_log_scores, self.estimators_, views))

    def _combine(self, first: FloatArray, second: FloatArray) -> FloatArray:
        if not _has_probabilities(self):
            return first + second
        return first + second - np.log(self._shares)  # or the prior would count twice


def _most_confident(scores: FloatArray, pseudo_labels: IntArray, quotas: IntArray) -> IntArray:
    """A view's `quotas[k]` top rows of each class k, where it agrees with `pseudo_labels`."""
    order = np.argsort(-scores.max(axis=1), kind="stable")
    order = order[(scores.argmax(axis=1) == pseudo_labels)[order]]
    return np.concatenate(
        [order[pseudo_labels[order] == k][:quota] for k, quota in enumerate(quotas)]
    )


def _log_scores(model: Any, X: Rows) -> FloatArray:
    """Log probabilities, or what a softmax makes of margins."""
    if hasattr(model, "predict_proba"):
        return np.log(np.maximum(model.predict_proba(X), _MIN_PROBABILITY, dtype=np.float64))
    margins = model.decision_function(X)
    if margins.ndim == 1:
        margins = np.column_stack([-margins, margins])
    return log_softmax(margins, axis=1)


def _check_views(views: Any, X: Rows, *, share: bool) -> tuple[Any, Any]:
    """The columns of each view. By default halves, or None for all of X if they may `share` it."""
    if views is None:
        return (None, None) if share else _halves(X)
    if not isinstance(views, list | tuple) or len(views) != 2:
        raise ValueError(
            f"views must be a pair of column selections, such as ([0, 1], [2, 3]), got {views!r}."
        )
    first, second = (_check_view(view, X) for view in views)
    return first, second


def _select(X: Rows, view: Any) -> Rows:
    """The columns of one view."""
    if view is None:
        return X
    if isinstance(X, Mapping):
        return X[view] if isinstance(view, str) else {name: X[name] for name in view}
    return _safe_indexing(X, view, axis=1)


def _is_table(X: Rows) -> bool:
    """Whether X has columns, as a list of texts or of tokens has not."""
    if hasattr(X, "shape"):
        return len(X.shape) > 1
    return all(
        isinstance(row, list | tuple | np.ndarray) and all(isinstance(x, Real) for x in row)
        for row in take(X, slice(10))
    )


def _halves(X: Rows) -> tuple[Any, Any]:
    width = X.shape[1] if len(getattr(X, "shape", ())) > 1 else 1
    if width < 2 or isinstance(X, Mapping):
        found = "is a dict" if isinstance(X, Mapping) else f"has {width} feature(s)"
        raise ValueError(
            f"Co-training needs two views, but X {found}. Name them with `views`, or pass a "
            "`second_estimator` that makes other features. Put a vectoriser first to split a "
            "text's words in two."
        )
    return slice(0, width // 2), slice(width // 2, width)


def _check_view(view: Any, X: Rows) -> Any:
    if isinstance(view, range | tuple | np.ndarray) or hasattr(view, "tolist"):
        view = np.asarray(view).tolist()
    try:
        sample = _select(take(X, slice(1)), view)
    except (KeyError, IndexError, ValueError, TypeError) as error:
        columns = column_names(X) or f"shape {getattr(X, 'shape', (len(X),))}"
        raise ValueError(
            f"The view {view!r} does not select columns of X, which has {columns}. Give positions, "
            "or the names of a frame's columns."
        ) from error
    if 0 in getattr(sample, "shape", ()):
        raise ValueError(f"The view {view!r} has no columns. Give each view at least one.")
    return view
