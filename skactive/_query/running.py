"""Running any strategy: a name, a function or an object.

Validation, chunking, ties, costs and the cold start are done here, once for all strategies.
"""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from skactive._checks import check_option
from skactive._data import n_rows
from skactive._query.context import Context
from skactive._query.selection import affordable, best_rows, check_not_negative, finite, highest
from skactive._query.strategy import Picks
from skactive._typing import FloatArray, IntArray, Rows
from skactive.adapters import Model

_METHODS = ("select", "prepare", "score_rows")


def resolve(strategy: Any) -> Any:
    """The function or object that `strategy` stands for."""
    if isinstance(strategy, str):
        from skactive.strategies._names import STRATEGIES  # whose combinators import this module

        check_option(strategy, "strategy", STRATEGIES)
        return STRATEGIES[strategy]
    if isinstance(strategy, type):
        raise TypeError(f"strategy must be an instance, not a class. Pass {strategy.__name__}().")
    if not (callable(strategy) or any(hasattr(strategy, method) for method in _METHODS)):
        raise TypeError(
            "strategy must be a name, a function (estimator, X) -> scores, or an object with "
            f"prepare(context) or select(context, n), got {strategy!r}."
        )
    return strategy


def describe(strategy: Any) -> str:
    """A strategy's name, for messages."""
    if isinstance(strategy, str):
        return repr(strategy)
    return getattr(strategy, "__name__", type(strategy).__name__)


def check_compatible(strategy: Any, model: Model) -> None:
    """Raise if the strategy is unknown, is set up wrongly, or cannot work with the model."""
    resolved = resolve(strategy)
    for need in getattr(resolved, "_needs", ()):
        if lack := need(model):
            raise ValueError(f"{describe(strategy)} needs {lack}")
    if hasattr(resolved, "check"):
        resolved.check(model)


def needs_fit(strategy: Any, model: Model) -> bool:
    resolved = resolve(strategy)
    return resolved.needs_fit(model) if hasattr(resolved, "needs_fit") else True


def select(strategy: Any, context: Context, n: int) -> Picks:
    """Up to `n` distinct eligible positions, best first, that cost no more than is allowed."""
    n = min(n, len(context.offer))
    if n == 0:
        return np.empty(0, dtype=np.intp), np.empty(0)
    if must_wait(strategy, context):
        from skactive.strategies._auto import Explore

        strategy = Explore()
    if hasattr(resolved := resolve(strategy), "select"):
        picks, scores = _checked_picks(resolved.select(context, n), describe(strategy), context, n)
        kept = affordable(context, picks)
        return picks[kept], None if scores is None else scores[kept]
    if context.costs is None and not hasattr(resolved, "score_rows"):
        name = describe(strategy)
        scorer = partial(_score_chunk, _scorer(resolved, name, context), name)
        return highest(scorer, context.pool, context.offer, n, context.seed, name)
    candidates = context.candidates()
    return best_rows(utilities(strategy, context, candidates), candidates, context, n)


def utilities(strategy: Any, context: Context, positions: IntArray | None = None) -> FloatArray:
    """The finite score of each pool row, or of each of `positions`."""
    resolved, name, size = resolve(strategy), describe(strategy), len(context.pool)
    if must_wait(strategy, context):
        raise NotFittedError(
            f"{name} scores rows with the model, which is not fitted during a cold start. "
            "Use query, which explores, and teach the learner first."
        )
    positions = np.arange(size) if positions is None else positions
    if not len(positions):
        return np.empty(0)
    if hasattr(resolved, "score_rows"):
        scores = _checked_scores(resolved.score_rows(context, positions), len(positions), name)
    else:
        scorer = partial(_score_chunk, _scorer(resolved, name, context), name)
        scores = context.pool.values(scorer, positions)
    return finite(scores, positions, name)


def weights(strategy: Any, context: Context, positions: IntArray | None, user: str) -> FloatArray:
    """The utilities of `strategy`, for a `user` that multiplies by them."""
    scores = utilities(strategy, context, positions)
    check_not_negative(scores, f"{user} of {describe(strategy)}")
    return scores


def must_wait(strategy: Any, context: Context) -> bool:
    """Whether the strategy needs a model that the cold start has not yet given."""
    return not context.model.is_fitted and needs_fit(strategy, context.model)


def _scorer(resolved: Any, name: str, context: Context) -> Callable[[Rows], Any]:
    if hasattr(resolved, "prepare"):
        scorer = resolved.prepare(context)
        if not callable(scorer):
            raise TypeError(
                f"{name}.prepare must return a function (estimator, X) -> scores, got "
                f"{type(scorer).__name__}. To return the scores themselves, define score_rows."
            )
        return scorer if _takes_rows_alone(scorer) else partial(scorer, context.estimator)
    if not callable(resolved):
        raise TypeError(
            f"{name} picks whole batches, and has no score for a single row. Use query without "
            "return_scores, or a strategy with scores, such as 'margin' or 'variance_reduction'."
        )
    return partial(resolved, context.estimator)


def _takes_rows_alone(scorer: Callable[..., Any]) -> bool:
    """A prepared scorer already has the model, so it may leave out `estimator`."""
    required = [p for p in signature(scorer).parameters.values() if p.default is p.empty]
    return len(required) == 1 and required[0].kind is not required[0].VAR_POSITIONAL


def _score_chunk(scorer: Callable[[Rows], Any], name: str, X: Rows) -> FloatArray:
    return _checked_scores(scorer(X), n_rows(X), name)


def _checked_scores(scores: Any, n: int, name: str) -> FloatArray:
    values = np.asarray(scores)
    if values.shape != (n,) or values.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must return one number for each row, but for {n} rows it returned "
            f"{values.dtype} scores of shape {values.shape}. Return a 1-D array of that length."
        )
    return values.astype(float, copy=False)


def _checked_picks(result: Any, name: str, context: Context, n: int) -> Picks:
    is_pair = isinstance(result, tuple) and len(result) == 2 and np.ndim(result[0]) == 1
    picks, scores = (np.asarray(result[0]), result[1]) if is_pair else (np.asarray(result), None)
    if fault := _fault(picks, context, n):
        raise ValueError(
            f"{name}.select must return {n} distinct eligible positions, but {fault}. "
            "Choose among context.candidates()."
        )
    picks = picks.astype(np.intp)
    if scores is None:
        return picks, None
    return picks, finite(_checked_scores(scores, len(picks), name), picks, name)


def _fault(picks: np.ndarray, context: Context, n: int) -> str | None:
    if picks.ndim != 1 or (picks.dtype.kind not in "iu" and picks.size):
        return f"it returned {picks.dtype} values of shape {picks.shape}"
    if len(picks) > n or (len(picks) < n and context.max_cost is None):
        return f"it returned {len(picks)}"
    if len(outside := picks[(picks < 0) | (picks >= len(context.pool))]):
        return f"position {outside[0]} is out of range"
    if len(barred := picks[~context.offer.contains(picks.astype(np.intp))]):
        return f"position {barred[0]} is not eligible"
    return "it repeated a position" if len(np.unique(picks)) < len(picks) else None
