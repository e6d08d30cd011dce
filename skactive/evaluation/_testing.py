"""Active testing: choosing the rows whose labels say most about a model's score."""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from skactive._checks import check_count
from skactive._learner import ActiveLearner
from skactive._models import Model
from skactive._pool import as_pool
from skactive._typing import FloatArray, IntArray, Rows, Seed
from skactive.stopping._base import fitted_model, rows_for
from skactive.strategies import Stochastic, least_confident, predictive_std
from skactive.strategies._stochastic import check_draws

# Even a badly calibrated model then gives no row more than 2.5 times a uniform draw's weight.
_UNIFORM = 0.4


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
    if model.is_classifier and model.head.has_confidence:
        # An error is 0 or 1, so the variance is least for the square root of its probability.
        return Stochastic(least_confident, 0.5, uniform=_UNIFORM)
    if not model.is_classifier and model.head.has_spread:
        return Stochastic(predictive_std, uniform=_UNIFORM)
    raise ValueError(
        f"Active testing needs the model's confidence or spread, but {model.name} gives neither. "
        "Pass strategy='random', or Stochastic(function, uniform=0.4) with your own guess of each "
        "row's loss."
    )
