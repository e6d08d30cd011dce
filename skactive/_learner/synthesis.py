"""Query synthesis: maximising a strategy's utility over a box, with no pool."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from skactive._data import as_matrix, column_names, take
from skactive._data.rows import as_frame
from skactive._numerics.distances import Points
from skactive._query import Context
from skactive._typing import FloatArray, IntArray, Rows
from skactive.strategies._auto import as_row_wise

_BASE_POINTS = 2048  # spread over the box. They stand for the pool, and the search starts there.
_CLOUD, _ZOOMS, _SHRINK = 48, 16, 0.55

#: Makes the context of a query from a pool and the `pending` positions in it.
ContextMaker = Callable[..., Context]


class Box:
    """The bounds of a search, which runs in the unit cube."""

    def __init__(self, bounds: Any, like: Rows) -> None:
        names, bounds = _by_name(bounds, column_names(like))
        self.names = names if like is None or as_frame(like) is not None else None
        limits = np.asarray(bounds, dtype=float)
        if limits.ndim != 2 or limits.shape[1] != 2 or not limits.size:
            raise ValueError(
                f"bounds must have shape (n_features, 2), got {limits.shape}. For one feature, "
                "pass [[low, high]]."
            )
        if len(bad := np.flatnonzero(~np.isfinite(limits).all(1) | (limits[:, 0] > limits[:, 1]))):
            raise ValueError(
                f"bounds must be finite, with low <= high, but feature {bad[0]} has "
                f"{limits[bad[0]].tolist()}."
            )
        if like is not None:
            _check_like(like, len(limits))
        self.low, self.high = limits.T
        self.library: Any = getattr(as_frame(like), "implementation", "pandas")

    def __len__(self) -> int:
        return len(self.low)

    def rows(self, points: FloatArray) -> Rows:
        """The points in the user's units, as a frame if the inputs have names."""
        values = np.minimum(self.low + points * (self.high - self.low), self.high)
        if self.names is None:
            return values
        import narwhals as nw

        columns = dict(zip(self.names, values.T, strict=True))
        return nw.from_dict(columns, backend=self.library).to_native()

    def points(self, rows: Rows) -> FloatArray:
        return (as_matrix(rows) - self.low) / np.where(
            self.high > self.low, self.high - self.low, 1
        )


def _by_name(bounds: Any, names: list[Any] | None) -> tuple[list[Any] | None, Any]:
    """The inputs' names, if they have any, and the bounds in that order."""
    if hasattr(bounds, "iloc") and bounds.index.dtype.kind not in "iu":
        bounds = dict(zip(bounds.index, bounds.to_numpy(), strict=True))
    if not isinstance(bounds, Mapping):
        return names, bounds
    if set(bounds) != set(names := names or list(bounds)):
        raise ValueError(
            f"bounds names {list(bounds)}, but the labelled rows have the columns {names}. Give "
            "(low, high) for each of those."
        )
    return names, [bounds[name] for name in names]


def _check_like(rows: Rows, n_features: int) -> None:
    try:
        width = as_matrix(take(rows, slice(1))).shape[1]
    except (TypeError, ValueError) as error:
        raise ValueError(
            "synthesize needs inputs that are all numbers. For text or categories, list the "
            "possible rows and use query."
        ) from error
    if width != n_features:
        raise ValueError(f"bounds has {n_features} features, but the labelled rows have {width}.")


def synthesize(strategy: Any, make_context: ContextMaker, box: Box, n: int) -> Rows:
    """`n` rows within the box, each the best given the earlier ones."""
    from scipy.stats import qmc

    context = make_context(box.rows(np.zeros((1, len(box)))))
    strategy = as_row_wise(strategy, context.model)
    rng = context.rng
    base = qmc.Sobol(len(box), seed=rng).random(_BASE_POINTS * 2 ** (n // _BASE_POINTS))
    if context.must_wait(strategy):
        known = box.points(context.X_labeled) if len(context.y_labeled) else base[:0]
        return box.rows(_spread(base, known, n))
    search = _Search(strategy, make_context, box, base, n)
    for _ in range(n):
        search.add_best(rng)
    return box.rows(search.picks)


class _Search:
    def __init__(
        self, strategy: Any, make_context: ContextMaker, box: Box, base: FloatArray, n: int
    ) -> None:
        self.strategy, self.make_context, self.box, self.base = strategy, make_context, box, base
        self.picks = base[:0]
        self._first = self._utilities(base[:0], np.arange(len(base)))
        self._reach = 0.25 * max(n, 1) ** (-1 / len(box))  # a quarter of an even spacing

    def add_best(self, rng: np.random.Generator) -> None:
        """Start at the best base point, and zoom in with ever smaller clouds around the best."""
        values = self._utilities(self.base[:0], np.arange(len(self.base)))
        # A batch strategy keeps away from pending rows by itself. A ranking must be pushed.
        repel = len(self.picks) > 0 and np.array_equal(values, self._first)
        best = self.base[self._penalized(values, self.base, repel).argmax()]
        radius = min(0.5, 2 * len(self.base) ** (-1 / len(self.box)))
        for _ in range(_ZOOMS):
            steps = radius * rng.standard_normal((_CLOUD, len(best)))
            steps *= rng.random(steps.shape) < rng.random((_CLOUD, 1)) + 1 / len(best)
            cloud = np.vstack([best, np.clip(best + steps, 0, 1)])
            values = self._utilities(cloud, len(self.base) + np.arange(len(cloud)))
            best = cloud[self._penalized(values, cloud, repel).argmax()]
            radius *= _SHRINK
        self.picks = np.vstack([self.picks, best])

    def _utilities(self, cloud: FloatArray, positions: IntArray) -> FloatArray:
        points = np.vstack([self.base, cloud, self.picks])
        pending = np.arange(len(points) - len(self.picks), len(points))
        context = self.make_context(self.box.rows(points), pending=pending)
        return context.scores(self.strategy, positions)

    def _penalized(self, values: FloatArray, points: FloatArray, repel: bool) -> FloatArray:
        if not repel:
            return values
        apart = -np.expm1(-Points(points).nearest(Points(self.picks)) / (2 * self._reach**2))
        floor = self._first.min() - 1e-9 * (np.ptp(self._first) or 1)
        return (values - floor) * apart


def _spread(base: FloatArray, known: FloatArray, n: int) -> FloatArray:
    """With no model: an even sequence, or once there are labels, the points farthest from them."""
    if not len(known):
        return base[:n]
    points = Points(base)
    nearest, picks = points.nearest(Points(known)), []
    for _ in range(n):
        picks.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, points.nearest(points[picks[-1:]]))
    return base[picks]
