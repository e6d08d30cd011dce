"""Constraints on the factors: testing points against them, and moving points onto them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from skactive._learner.synthesis.factors import Factor
from skactive._numerics.matrices import dense
from skactive._typing import BoolArray, FloatArray, IntArray, Rows

# Rounding in a constraint's value, as a share of its size: for a sum, and for any function.
_LINEAR_TOLERANCE, _TOLERANCE = 1e-13, 1e-10
_DIFFERENCE = 1e-7  # the step from which a function's slope is found, in units
_NEWTON_STEPS, _RESTART_EVERY = 48, 12

_OF_TESTS = (
    "A constraint function gets all the rows at once, and must give a bool for each. Write it as "
    "`lambda X: X['a'] + X['b'] <= 1`, or with X[:, 0] if the factors have no names."
)
_OF_NONLINEAR = "A NonlinearConstraint gets one point, as a vector x in the order of bounds."


@dataclass(frozen=True)
class Limits:
    """`low <= values(numbers) <= high`, up to `tolerance`, for each of some expressions."""

    values: Callable[[FloatArray], FloatArray]  # (n, factors) -> (n, expressions)
    low: FloatArray
    high: FloatArray
    tolerance: FloatArray
    A: FloatArray | None = None  # if they are linear


class Constraints:
    """The user's `constraints`, as limits that points can be moved onto, and as plain tests.

    Parameters
    ----------
    order : where each entry of `bounds` lies among `factors`. scipy's constraints follow `bounds`.
    as_rows : turns numbers into the rows that a test is given.
    """

    def __init__(
        self, given: Any, factors: list[Factor], order: IntArray, as_rows: Callable[..., Rows]
    ) -> None:
        self.factors, self.as_rows = factors, as_rows
        self.limits: list[Limits] = []
        self.tests: list[Callable[[Rows], Any]] = []
        if not isinstance(given, list | tuple):
            given = [] if given is None else [given]
        for each in given:
            if callable(each):
                self.tests.append(each)
            else:
                self.limits.append(_as_limits(each, factors, order))

    def __bool__(self) -> bool:
        return bool(self.limits or self.tests)

    @property
    def has_curved_equality(self) -> bool:
        return any(each.A is None and (each.low == each.high).any() for each in self.limits)

    def hold(self, numbers: FloatArray) -> BoolArray:
        """Whether each point meets them all. A test sees only the points that are left."""
        holds = np.ones(len(numbers), dtype=bool)
        for each in self.limits:
            values = each.values(numbers)
            low, high = each.low - each.tolerance, each.high + each.tolerance
            holds &= ((low <= values) & (values <= high)).all(axis=1)
        for test in self.tests:
            if holds.any():
                holds[holds] = _passed(test, self.as_rows(numbers[holds]))
        return holds

    def projected(self, numbers: FloatArray, *, equalities_only: bool = False) -> FloatArray:
        """Points moved by a short way to meet the limits, where that succeeds.

        Discrete factors move freely at first. Then each is rounded in turn, and the rest make up.
        """
        limits = [each for each in self.limits if not equalities_only or any(each.low == each.high)]
        if not limits:
            return numbers
        numbers = numbers.copy()
        is_free = np.array([factor.low < factor.high for factor in self.factors])
        newton = partial(_newton, limits, self.factors, numbers, equalities_only)
        newton(is_free)
        for column, factor in enumerate(self.factors):
            if factor.is_discrete and is_free[column]:
                nearest, is_free[column] = factor.nearest(numbers[:, column]), False
                if not np.array_equal(nearest, numbers[:, column]):
                    numbers[:, column] = nearest
                    newton(is_free)
        return numbers

    def solution(self) -> FloatArray | None:
        """A point that meets the linear limits, with whole factors whole, or None if none does."""
        from scipy.optimize import LinearConstraint, milp

        low, high = _ranges(self.factors)
        steps = np.array([getattr(factor, "step", 0) for factor in self.factors])
        scales = np.where(steps > 0, steps, np.where(high > low, high - low, 1))
        linear = []
        for each in self.limits:
            if each.A is None:
                continue
            size = np.maximum(np.abs(each.A) @ scales, 1e-300)
            shifted = ((limit - each.A @ low) / size for limit in (each.low, each.high))
            linear.append(LinearConstraint(each.A * scales / size[:, None], *shifted))
        result = milp(
            np.zeros(len(low)),
            constraints=linear,
            integrality=steps > 0,
            bounds=(0, (high - low) / scales),
            options={"time_limit": 10},
        )
        if result.status == 2:  # proved infeasible
            return None
        return low if result.x is None else np.clip(low + result.x * scales, low, high)


def _newton(
    limits: list[Limits],
    factors: list[Factor],
    numbers: FloatArray,
    equalities_only: bool,
    is_free: BoolArray,
) -> None:
    """Take the shortest steps, in units, that would meet the broken limits. Changes `numbers`.

    A limit that was broken is then held, and so is a factor that reaches its bound. That can leave
    no way to move, so both are let go now and then.
    """
    low, high, tolerance = (
        np.concatenate([getattr(each, name) for each in limits])
        for name in ("low", "high", "tolerance")
    )
    if equalities_only:
        low, high = np.where(low == high, low, -np.inf), np.where(low == high, high, np.inf)
    margin = np.minimum(tolerance, (high - low) / 2)  # so that a user's own `<=` holds too
    slack, (least, most) = np.where(low == high, tolerance / 2, 0), _ranges(factors)
    moving = np.arange(len(numbers))
    for step in range(_NEWTON_STEPS):
        if not step % _RESTART_EVERY:
            is_held = np.tile(low == high, (len(numbers), 1))
            can_move = np.tile(is_free, (len(numbers), 1))
        values = np.hstack(parts := [each.values(numbers[moving]) for each in limits])
        is_broken = (values < low - slack) | (values > high + slack)
        is_open = is_broken.any(axis=1) & np.isfinite(values).all(axis=1)
        if not (is_open.any() and is_free.any()):
            return
        moving, values = moving[is_open], values[is_open]
        is_held[moving] |= is_broken[is_open]
        x, held = numbers[moving], is_held[moving]
        excess = held * (values - np.clip(values, low + margin, high - margin)) / tolerance
        slopes = can_move[moving] * _slopes(factors, x)
        pairs = zip(limits, parts, strict=True)
        J = np.hstack([_jacobian(each, x, own[is_open], slopes, most) for each, own in pairs])
        x = x - slopes * _shortest(J * (held / tolerance)[:, :, None], excess)
        can_move[moving] &= (x >= least) & (x <= most)
        numbers[moving] = np.clip(x, least, most)


def _shortest(J: FloatArray, change: FloatArray) -> FloatArray:
    """For each point, the shortest step with `J step = change`, or the nearest to that."""
    norms = np.sqrt((J**2).sum(axis=2))
    norms[norms == 0] = 1
    J = J / norms[:, :, None]
    gram = J @ J.swapaxes(1, 2) + 1e-12 * np.eye(J.shape[1])
    return (J * np.linalg.solve(gram, (change / norms)[:, :, None])).sum(axis=1)


def _jacobian(
    limits: Limits, x: FloatArray, values: FloatArray, slopes: FloatArray, most: FloatArray
) -> FloatArray:
    """(points, expressions, factors): the change in each expression for a unit of each factor."""
    if limits.A is not None:
        return limits.A * slopes[:, None]
    columns = []
    for column, slope in enumerate(slopes.T):
        moved = x.copy()
        step = np.where(x[:, column] + _DIFFERENCE * slope > most[column], -1, 1) * _DIFFERENCE
        moved[:, column] += step * slope
        columns.append(((limits.values(moved) if slope.any() else values) - values) / step[:, None])
    return np.nan_to_num(np.stack(columns, axis=2), posinf=0, neginf=0)


def _slopes(factors: list[Factor], x: FloatArray) -> FloatArray:
    slopes = np.empty_like(x)
    for column, factor in enumerate(factors):
        slopes[:, column] = factor.slopes(x[:, column])
    return slopes


def _ranges(factors: Sequence[Factor]) -> FloatArray:
    return np.array([(factor.low, factor.high) for factor in factors], dtype=float).T


def _as_limits(given: Any, factors: list[Factor], order: IntArray) -> Limits:
    from scipy.optimize import LinearConstraint, NonlinearConstraint

    if not isinstance(given, LinearConstraint | NonlinearConstraint):
        raise TypeError(
            "constraints must be scipy's LinearConstraint or NonlinearConstraint, a function that "
            f"takes rows and gives a bool for each, or a list of those, got {given!r}."
        )
    if isinstance(given, LinearConstraint):
        A = _coefficients(given.A, factors, order)
        values: Callable[[FloatArray], FloatArray] = partial(_products, A)
        size = _LINEAR_TOLERANCE * np.abs(A) @ np.abs(_ranges(factors)).max(axis=0)
    else:
        A, values = None, partial(_one_by_one, given.fun, order)
        units = np.random.default_rng(0).random((len(factors), 32))
        some = values(np.column_stack([f.numbers(u) for f, u in zip(factors, units, strict=True)]))
        size = _TOLERANCE * np.median(np.where(np.isfinite(some), np.abs(some), 0), axis=0)
    low, high = (np.broadcast_to(np.asarray(x, float), size.shape) for x in (given.lb, given.ub))
    if not (low <= high).all():
        raise ValueError(
            f"No point is feasible, as a constraint has lb={low.tolist()} and ub={high.tolist()}. "
            "Each lb must be at most its ub."
        )
    return Limits(values, low, high, np.where(size > 0, size, _LINEAR_TOLERANCE), A)


def _coefficients(given: Any, factors: list[Factor], order: IntArray) -> FloatArray:
    given = dense(given)
    is_category = np.array([factor.is_category for factor in factors])
    columns = order if given.shape[1] == len(order) else order[~is_category[order]]
    if given.shape[1] != len(columns) or not np.isfinite(given).all():
        raise ValueError(
            f"A LinearConstraint needs a finite coefficient for each of the {len(order)} factors, "
            f"in the order of bounds, but A has shape {given.shape}. Categories may be left out."
        )
    A = np.zeros((len(given), len(order)))
    A[:, columns] = given
    if A[:, is_category].any():
        raise ValueError(
            "A LinearConstraint gives a category a coefficient other than 0. To constrain "
            "categories, pass a function that takes rows and gives a bool for each."
        )
    return A


def _products(A: FloatArray, numbers: FloatArray) -> FloatArray:
    return numbers @ A.T


def _one_by_one(function: Callable[..., Any], order: IntArray, numbers: FloatArray) -> FloatArray:
    # A point where the function is not defined is not feasible.
    with np.errstate(all="ignore"), _noting(_OF_NONLINEAR):
        values = np.array([function(x) for x in numbers[:, order]], dtype=float)
    return values.reshape(len(numbers), -1)


def _passed(test: Callable[[Rows], Any], rows: Rows) -> BoolArray:
    with _noting(_OF_TESTS):
        holds = np.asarray(test(rows))
    if holds.shape != (len(rows),) or holds.dtype != bool:
        raise ValueError(
            f"For {len(rows)} rows, a constraint gave {holds.dtype} values of shape {holds.shape}. "
            + _OF_TESTS
        )
    return holds


@contextmanager
def _noting(how_called: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(how_called)
        raise
