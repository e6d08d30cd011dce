"""A model's score with an interval, and the test rows that say most about it."""

from collections.abc import Callable, Iterator
from functools import wraps
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from skactive._checks import check_count, check_share
from skactive._data import CandidateSet, as_pool, as_rows, check_same_order, n_rows, take
from skactive._data.rejected import naming_rejected_rows
from skactive._learner import ActiveLearner
from skactive._stats import Estimate, MeanLoss, check_probabilities, lure_weights
from skactive._typing import BoolArray, FloatArray, IntArray, Rows, Seed
from skactive.adapters._model import Model
from skactive.evaluation._scoring import (
    Flattened,
    as_array,
    fitted_model,
    rows_for,
    scored_positions,
    scorer_for,
    targets_for,
    wrong_rows,
)
from skactive.strategies import Stochastic, least_confident, predictive_std
from skactive.strategies._random import check_draws

_RESAMPLES = 500
_RESAMPLED_POSITIONS = 50_000  # of the pixels or tokens; fewer only widen the interval
_RESPONSES = ("predict", "predict_proba", "predict_log_proba", "decision_function")
#: The power of the residual that each of these scores averages, and the root that it then takes.
_RESIDUAL_SCORES = {
    "neg_mean_absolute_error": (1, 1),
    "neg_mean_squared_error": (2, 1),
    "neg_root_mean_squared_error": (2, 2),
}

# Even a badly calibrated model then gives no row more than 2.5 times a uniform draw's weight.
_UNIFORM = 0.4


def estimate_score(
    estimator: Any,
    X: Rows,
    y: Any,
    *,
    scoring: Any = None,
    probabilities: Any = None,
    pool_size: int | None = None,
    confidence: float = 0.95,
) -> Estimate:
    """Estimate a model's score, with an interval, from rows that it was not trained on.

    The rows are either a random audit sample, or those of :func:`draw_test_rows`, which are then
    weighted by :func:`lure_weights`.

    Accuracy gets Wilson's interval, extended to the weights. The mean absolute, mean squared and
    root mean squared errors get Student's on the log scale, which is too narrow if rare, huge
    errors were all missed. Any other score gets a percentile bootstrap, which is too narrow when
    there are few errors or few rows of a class. With `probabilities`, the accuracy and the two mean
    errors are unbiased, at the price that a poor model's accuracy can fall below 0.

    With several outputs, accuracy is the share of rows in which every label is right, and errors
    are averaged over the outputs, as in scikit-learn. The root mean squared error then gets the
    bootstrap. With a value for each pixel or token, a named score is over those, and its bootstrap
    draws whole rows.

    Parameters
    ----------
    estimator : fitted estimator or ActiveLearner
    X : rows
    y : array of shape (n,) or (n, outputs)
        Outputs are in the order in which the model predicts them. For a learner that was taught a
        frame, they go by name.
    scoring : str or function, optional
        A scikit-learn scorer, by default accuracy or R². Higher is better.
    probabilities : array of shape (n,), optional
        Each row's probability when it was drawn. The rows must be in the order drawn.
    pool_size : int, optional
        The eligible rows at the first draw; `probabilities` need it. With it, the estimate is of
        the score on that pool. Without it, it is of the score on new rows from the same source.
    confidence : float, default=0.95

    Returns
    -------
    Estimate

    References
    ----------
    Kossen, Farquhar, Gal and Rainforth, "Active testing: sample-efficient model evaluation", 2021.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from skactive.evaluation import estimate_score
    >>> X, y = [[0]] * 100, ["ham"] * 90 + ["spam"] * 10
    >>> estimate_score(DummyClassifier().fit([[0]], ["ham"]), X, y)
    accuracy 0.900 (95% interval 0.826 to 0.945)
    """
    check_share(confidence, "confidence")
    model, (X, y) = fitted_model(estimator), check_audit(X, targets_for(estimator, y))
    X = rows_for(estimator, X)
    with naming_rejected_rows(lambda rows: model.predict(rows), X):
        check_label_type(model, y)
        q = _draw_probabilities(probabilities, pool_size, len(y))
        scoring = get_scoring(scoring, model)
        name = score_name(scoring)
        if isinstance(scoring, str):
            check_outputs(model, X, y)
        power, root = _RESIDUAL_SCORES.get(name, (0, 0))
        scored = scored_positions(model, X, y)
        if name == "accuracy" and scored is None:
            error = MeanLoss.from_draws(wrong_rows(model.predict(X), y).astype(float), q, pool_size)
            least, most = error.share_interval(confidence)
            triple = 1 - error.value, 1 - most, 1 - least
        # A mean of roots is not a mean over the rows.
        elif power and scored is None and (y.ndim == 1 or root == 1):
            residuals = np.reshape(model.predict(X), y.shape).astype(float) - y
            losses = (np.abs(residuals) ** power).reshape(len(y), -1).mean(axis=1)
            error = MeanLoss.from_draws(losses, q, pool_size)
            least, most = error.skewed_interval(confidence)
            triple = -(error.value ** (1 / root)), -(most ** (1 / root)), -(least ** (1 / root))
        else:
            weights = None if probabilities is None else lure_weights(q, pool_size or 0)
            triple = _bootstrap(model, X, y, scored, scoring, weights, confidence)
    return Estimate(*triple, confidence, name)


def get_scoring(scoring: Any, estimator: Any) -> Any:
    """`scoring`, with accuracy or R² in the place of None."""
    if scoring is None:
        return "accuracy" if is_classifier(estimator) else "r2" if is_regressor(estimator) else None
    if not (isinstance(scoring, str) or callable(scoring)):
        raise TypeError(f"scoring must be one scorer or its name, got {scoring!r}.")
    return scoring


def score_name(scoring: Any) -> str:
    return scoring if isinstance(scoring, str) else "score"


def check_audit(X: Rows, y: Any) -> tuple[Rows, np.ndarray]:
    check_same_order(y, "y", X)
    y = y.toarray() if sparse.issparse(y) else y
    X, y = as_rows(X), np.asarray(y, dtype=None if hasattr(y, "ndim") else object)
    y = y.ravel() if y.shape[1:] == (1,) else y
    if y.ndim == 0 or len(y) != n_rows(X) or len(y) < 2:
        raise ValueError(
            "An estimate needs at least two rows, and one label for each, got "
            f"{n_rows(X)} rows and labels of shape {y.shape}."
        )
    if y.dtype.kind in "biuU" or (y.dtype.kind == "f" and not np.isnan(y).any()):
        return X, y
    for (position, *_), label in np.ndenumerate(y.astype(object)):
        if isinstance(label, list | tuple | set | np.ndarray):
            raise ValueError(
                f"The label at position {position} is {label!r}, but y needs a column for each "
                "output. Turn lists of tags into columns with MultiLabelBinarizer."
            )
        if not isinstance(label, str | Real | np.bool_) or label != label:
            raise ValueError(
                f"The label at position {position} is {label!r}. Label every row that was drawn: "
                "leaving out the hard ones would flatter the model."
            )
    return X, np.array(y.tolist())


def check_label_type(model: Any, y: np.ndarray) -> None:
    """Raise where every prediction would count as wrong, as 1 would against "1"."""
    if not is_classifier(model) or not hasattr(model, "classes_"):
        return
    # A multi-output model has a list of classes for each output.
    known, given = (np.ravel(values[0]).tolist()[0] for values in (model.classes_, y))
    if isinstance(known, str) != isinstance(given, str):
        raise ValueError(
            f"The model's classes are like {known!r}, but the labels are like {given!r}. Use "
            "strings for both, or numbers for both."
        )


def check_outputs(model: Any, X: Rows, y: np.ndarray) -> None:
    n_outputs = as_array(model.predict(take(X, slice(1)))).size
    if n_outputs != y[0].size:
        raise ValueError(
            f"The model predicts {n_outputs} value{'s' * (n_outputs > 1)} for each row, but y has "
            f"{y[0].size}. Give y the columns that the model was trained on, in the same order."
        )


def _draw_probabilities(probabilities: Any, pool_size: Any, n: int) -> FloatArray | None:
    if probabilities is None:
        check_count(pool_size, "pool_size", minimum=n, optional=True)
        return None if pool_size is None else 1 / (pool_size - np.arange(n))
    q = check_probabilities(probabilities, pool_size)
    if len(q) != n:
        raise ValueError(f"There are {n} rows but {len(q)} probabilities. Pass one for each row.")
    return q


def _bootstrap(
    model: Any,
    X: Rows,
    y: np.ndarray,
    scored: BoolArray | None,
    scoring: Any,
    weights: FloatArray | None,
    confidence: float,
) -> tuple[float, float, float]:
    scorer = scorer_for(model, scoring)
    resamples = draw_resamples(y, classify=is_classifier(model) and scored is None)
    if scored is not None and isinstance(scoring, str):
        model, y, owners = Flattened(model, scored), y[scored], scored.nonzero()[0]
        weights = None if weights is None else weights[owners]
        sample = CandidateSet(len(y)).sample(_RESAMPLED_POSITIONS, seed=0)
        counts = (np.bincount(rows, minlength=len(scored)) for rows in resamples)
        resamples = (np.repeat(sample, count[owners[sample]]) for count in counts)
    recorded = Recorded(model, X)

    def score(rows: IntArray) -> float:
        params = {} if weights is None else {"sample_weight": weights[rows]}
        if isinstance(scoring, str):  # a user's scorer may do more with X than predict on it
            return float(scorer(recorded, rows, y[rows], **params))
        return float(scorer(model, take(X, rows), y[rows], **params))

    value = score(np.arange(len(y)))
    scores = [score(rows) for rows in resamples]
    if not np.isfinite([value, *scores]).all():
        raise ValueError(
            f"{score_name(scoring)} is not defined on these {len(y)} rows, or on a resample of "
            "them. Label more rows, or choose another scoring."
        )
    low, high = np.quantile(scores, [(1 - confidence) / 2, (1 + confidence) / 2])
    return value, min(float(low), value), max(float(high), value)


def draw_resamples(y: np.ndarray, classify: bool) -> Iterator[IntArray]:
    """Positions drawn with replacement. Each class keeps a row, as scores such as AUC need."""
    rng = np.random.default_rng(0)
    outputs = y.reshape(len(y), -1).T if classify else ()
    firsts = [(labels, np.unique(labels, return_index=True)[1]) for labels in outputs]
    for _ in range(_RESAMPLES):
        rows = rng.integers(len(y), size=len(y))
        for labels, first in firsts:
            rows = np.concatenate([rows, first[~np.isin(labels[first], labels[rows])]])
        yield rows


class Recorded:
    """A model that predicts on X once, and then takes positions in X for rows."""

    def __init__(self, model: Any, X: Rows) -> None:
        self._model, self._X = model, X

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._model, name)
        if name in _RESPONSES:
            setattr(self, name, attribute := _replaying(attribute, self._X))
        return attribute


def _replaying(method: Callable[[Rows], Any], X: Rows) -> Callable[[IntArray], Any]:
    outputs = method(X)
    if isinstance(outputs, list) and np.ndim(outputs[0]) == 2:  # probabilities, for each output
        return wraps(method)(lambda rows: [each[rows] for each in outputs])
    outputs = as_array(outputs)
    return wraps(method)(lambda rows: outputs[rows])


def draw_test_rows(
    estimator: Any,
    X_pool: Rows,
    n: int,
    *,
    strategy: Any = None,
    exclude: Any = None,
    random_state: Seed = None,
) -> tuple[IntArray, FloatArray]:
    """Draw rows to label for a test, favouring those that the model may get wrong.

    Pass the labelled rows and the probabilities to :func:`estimate_score`. They serve for any
    model that is not trained on them, later ones too. The estimate is of the score on `X_pool`, so
    set that aside at random before labelling starts: what a strategy leaves over is easier than
    new rows are.

    Parameters
    ----------
    estimator : fitted estimator or ActiveLearner
    X_pool : rows
        Unlabelled rows, none of which the model was trained on.
    n : int
        How many to draw. Fewer come back if fewer are left.
    strategy : Stochastic or "random", optional
        How to draw. By default 40% of the probability is uniform, and the rest follows the square
        root of a classifier's expected error, or a regressor's standard deviation.
    exclude : positions in `X_pool`, or a boolean mask, optional
        The rows of earlier draws, to enlarge a test. Join the rows and the probabilities of all
        draws in order, and keep `pool_size=len(X_pool)`.
    random_state : int, RandomState or Generator, optional

    Returns
    -------
    picks : int array
        Positions in `X_pool`, in the order drawn.
    probabilities : float array
        Each pick's probability when it was drawn.

    References
    ----------
    Kossen, Farquhar, Gal and Rainforth, "Active testing: sample-efficient model evaluation", 2021.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import RidgeClassifier
    >>> from skactive.evaluation import draw_test_rows, estimate_score
    >>> X, y = load_iris(return_X_y=True)
    >>> model, X_test, y_test = RidgeClassifier().fit(X[::2], y[::2]), X[1::2], y[1::2]
    >>> picks, q = draw_test_rows(model, X_test, 30, random_state=0)
    >>> estimate_score(model, X_test[picks], y_test[picks], probabilities=q, pool_size=75)
    accuracy 0... (95% interval 0... to 0...)
    """
    check_count(n, "n", minimum=0)
    check_is_fitted(model := fitted_model(estimator))
    strategy = _default_strategy(Model(model)) if strategy is None else strategy
    check_draws(strategy, "draw_test_rows")
    learner = ActiveLearner(FrozenEstimator(model), strategy, random_state=random_state)
    X_pool = rows_for(estimator, as_pool(X_pool))
    return learner.query(X_pool, n, exclude=exclude, return_probabilities=True)


def _default_strategy(model: Model) -> Stochastic:
    if model.supports("confidence"):
        # An error is 0 or 1, so the variance is least for the square root of its probability.
        return Stochastic(least_confident, 0.5, uniform=_UNIFORM)
    if model.supports("spread"):
        return Stochastic(predictive_std, uniform=_UNIFORM)
    raise ValueError(
        f"Active testing needs the model's confidence or spread, but {model.name} gives neither. "
        "Pass strategy='random', or Stochastic(function, uniform=0.4) with your own guess of each "
        "row's loss."
    )
