"""Space: the rows that may be proposed, as points in the unit cube."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from skactive._data import column_names, loaded, take
from skactive._data.rows import as_frame
from skactive._learner.synthesis.constraints import Constraints
from skactive._learner.synthesis.factors import Factor, Levels, as_factor
from skactive._numerics.matrices import dense
from skactive._typing import BoolArray, FloatArray, Rows

_MOST_DRAWS = 2**20  # in the search for a feasible point
_AVERAGING_STEPS, _WALKING_STEPS = 3, 40


class Space:
    """The factors of `bounds` under `constraints`. Its rows take the form of the rows `like`."""

    def __init__(self, bounds: Any, like: Rows, constraints: Any = None) -> None:
        given, self.names = _entries(bounds, column_names(like))
        self.like, self._frame = like, as_frame(like)
        self.is_frame = self.names is not None and (like is None or self._frame is not None)
        keys = self.names or list(range(len(given)))
        self.labels = [f"feature {key!r}" for key in keys]
        self.factors = [
            as_factor(given[key], name) for key, name in zip(keys, self.labels, strict=True)
        ]
        if like is not None:
            self.points(take(like, slice(1)), "the labelled rows")
        order = np.array([keys.index(key) for key in given])
        self.constraints = Constraints(constraints, self.factors, order, self._rows_of)
        self._discrete = [j for j, factor in enumerate(self.factors) if factor.is_discrete]

    def __len__(self) -> int:
        return len(self.factors)

    @property
    def is_finite(self) -> bool:
        return len(self._discrete) == len(self)

    # Between points and the user's rows

    def rows(self, points: FloatArray) -> Rows:
        """The points in the user's units, as a frame if the inputs have names."""
        return self._rows_of(self._numbers(points))

    def points(self, rows: Rows, name: str) -> FloatArray:
        """Where a user's rows lie, which may be outside the cube. A missing value is central."""
        return np.nan_to_num(self._read(rows, name), nan=0.5, posinf=2, neginf=-1)

    def planned(self, rows: Rows) -> FloatArray:
        """:meth:`points` for the `pending` rows, which must be whole."""
        if column_names(rows) is None and np.asarray(rows, dtype=object).ndim != 2:
            raise ValueError(
                "pending must be a table of runs, like those that synthesize returns. It takes no "
                "positions, as there is no pool. Keep a single run as X.iloc[[i]] or X[[i]]."
            )
        if not np.isfinite(points := self._read(rows, "the pending rows")).all():
            raise ValueError("pending has a missing value. Give every factor of each run.")
        return points

    def _read(self, rows: Rows, name: str) -> FloatArray:
        columns = _columns(rows, name)
        if self.names and (found := column_names(rows)) is not None:
            _check_names(self.names, found, name)
            columns = [columns[found.index(each)] for each in self.names]
        if len(columns) != len(self):
            raise ValueError(f"bounds has {len(self)} features, but {name} have {len(columns)}.")
        units = map(_units, self.factors, columns, self.labels, [name] * len(self))
        return np.column_stack(list(units))

    def embedded(self, points: FloatArray) -> FloatArray:
        """Coordinates for distances, in which a factor spans 1, and two categories are 1 apart."""
        parts = [
            np.abs(units[:, None] - factor.units(np.arange(factor.high + 1))) < 1e-9
            if factor.is_category
            else units[:, None]
            for factor, units in zip(self.factors, points.T, strict=True)
        ]
        return np.hstack([part / 2**0.5 if part.dtype == bool else part for part in parts])

    # Feasible points

    def sample(self, size: int, rng: np.random.Generator) -> FloatArray:
        """Up to `size` distinct feasible points, spread evenly. Raises if it finds none."""
        from scipy.stats import qmc

        sobol = qmc.Sobol(len(self), seed=rng)
        first = self._snapped(sobol.random(size))
        found = first[self._hold(first)]
        while len(found) < size and 32 * len(found) >= sobol.num_generated < 64 * size:
            more = self._snapped(sobol.random(sobol.num_generated))
            found = np.vstack([found, more[self._hold(more)]])
        if len(found) < size:  # the region is small, or flat
            found = self._walked(self._seeds(first, rng), size, rng)
        return _distinct(found[:size]) if self._discrete or self.constraints else found

    def landmarks(self, sample: FloatArray, most: int, rng: np.random.Generator) -> FloatArray:
        """Where a design's runs mostly lie: corners, midpoints, faces, and some of `sample`."""
        shape = most // 2, len(self)
        grid: FloatArray = rng.integers(3, size=shape) / 2
        grid[::4] = rng.integers(2, size=grid[::4].shape)
        are_listed = [isinstance(factor, Levels) for factor in self.factors]
        grid = _distinct(self._snapped(np.where(are_listed, rng.random(shape), grid)))
        inside = sample[: max(len(grid) // 2, 128)]
        is_moved = rng.random(inside.shape) < 0.5
        faces = np.where(is_moved, rng.integers(2, size=inside.shape), inside)
        return _distinct(np.vstack([self.feasible(np.vstack([grid, faces])), inside]))

    def feasible(self, points: FloatArray) -> FloatArray:
        """Those of any points that can be moved into the space, once they are."""
        points, is_feasible = self._admitted(self._snapped(np.clip(points, 0, 1)))
        return points[is_feasible]

    def near(
        self, centres: FloatArray, radius: Any, size: int, rng: np.random.Generator
    ) -> FloatArray:
        """(centres, size, factors): random feasible points about each. Some are the centre."""
        shape = len(centres), size, len(self)
        steps = radius * rng.standard_normal(shape)
        steps *= rng.random(shape) < rng.random((*shape[:2], 1)) + 1 / len(self)
        centres = np.repeat(centres, size, axis=0)
        points = np.clip(centres + steps.reshape(-1, len(self)), 0, 1)
        for column in self._discrete:  # which a small step would never change
            factor, jumps = self.factors[column], rng.random(len(points)) < 0.5 / len(self)
            numbers = factor.neighbors(factor.numbers(points[jumps, column]), rng)
            points[jumps, column] = factor.units(numbers)
        points, is_feasible = self._admitted(self._snapped(points))
        return np.where(is_feasible[:, None], points, centres).reshape(shape)

    def _admitted(self, points: FloatArray, **options: bool) -> tuple[FloatArray, BoolArray]:
        """The points, moved onto the constraints where they can be, and which are feasible."""
        if self.constraints.limits and len(points):
            moved = self.constraints.projected(numbers := self._numbers(points), **options)
            points = np.where(moved == numbers, points, self._units(moved))
        return points, self._hold(points)

    def _seeds(self, points: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Some feasible points, however they are spread."""
        constraints, n_tried = self.constraints, 0
        if (solution := constraints.solution()) is None:
            raise ValueError(
                "No point is feasible: within the bounds, the linear constraints cannot all be "
                "met. Widen the bounds, or loosen a constraint. Their coefficients go in the order "
                "of bounds."
            )
        points = np.vstack([points, self._units(solution[None])])
        # Moving a point takes many calls of a curved constraint.
        most = _MOST_DRAWS // (1 if not constraints.limits else 128)
        while n_tried < most:
            if len(found := self.feasible(points)):
                return found
            n_tried += len(points)
            points = rng.random((min(n_tried, 2**16), len(self)))
        message = (
            f"No feasible point was found: none of {n_tried:,} points within the bounds met the "
            "constraints. Loosen them, or narrow the bounds to the feasible region."
        )
        if constraints.tests:
            message += (
                " A function only rejects points: give an equality as scipy's LinearConstraint."
            )
        raise ValueError(message)

    def _walked(self, seeds: FloatArray, size: int, rng: np.random.Generator) -> FloatArray:
        """`size` points after a random walk from the seeds, which leaves them nearly uniform.

        A step is a multiple of the difference of two other points, so it suits the region's shape.
        See ter Braak, "A Markov chain Monte Carlo version of differential evolution", 2006.
        """
        if self.constraints.has_curved_equality:  # from which each step would have to be moved back
            return seeds
        points = seeds[np.arange(size) % len(seeds)]
        for step in range(_AVERAGING_STEPS + _WALKING_STEPS):
            a, b = points[rng.permutation(size)], points[rng.permutation(size)]
            if step < _AVERAGING_STEPS:  # seeds lie on the edges, from where most steps lead out
                moved: FloatArray = (points + a) / 2
            else:
                moved = points + (a - b) * rng.random((size, 1)) * 2 / len(self) ** 0.5
                is_free = rng.random((size, 1)) < 0.25  # in case the seeds are all alike
                moved += is_free * rng.normal(size=a.shape) * 10 ** rng.uniform(-4, 0, (size, 1))
            inside = np.flatnonzero(((moved >= 0) & (moved <= 1)).all(axis=1))
            moved, is_feasible = self._admitted(self._snapped(moved[inside]), equalities_only=True)
            points[inside[is_feasible]] = moved[is_feasible]
        return points

    def _hold(self, points: FloatArray) -> BoolArray:
        if not (self.constraints and len(points)):
            return np.ones(len(points), dtype=bool)
        return self.constraints.hold(self._numbers(points))

    def _snapped(self, points: FloatArray) -> FloatArray:
        """With one unit for each value of a discrete factor, so equal rows are equal points."""
        for column in self._discrete:
            factor = self.factors[column]
            points[:, column] = factor.units(factor.numbers(points[:, column]))
        return points

    def _numbers(self, points: FloatArray) -> FloatArray:
        return np.column_stack([f.numbers(u) for f, u in zip(self.factors, points.T, strict=True)])

    def _units(self, numbers: FloatArray) -> FloatArray:
        units = [f.units(x) for f, x in zip(self.factors, numbers.T, strict=True)]
        return np.clip(np.column_stack(units), 0, 1)

    def _rows_of(self, numbers: FloatArray) -> Rows:
        columns = [f.column(x) for f, x in zip(self.factors, numbers.T, strict=True)]
        if self.is_frame:
            return self._frame_of(dict(zip(self.names or (), columns, strict=True)))
        if any(factor.is_category for factor in self.factors):
            return np.array(columns, dtype=object).T
        return numbers

    def _frame_of(self, columns: dict[Any, np.ndarray]) -> Rows:
        """A column of levels is categorical if the labelled rows' is, or if the user's were."""
        import narwhals as nw

        library: Any = getattr(self._frame, "implementation", nw.Implementation.PANDAS)
        texts = {name: each.tolist() for name, each in columns.items() if each.dtype == object}
        frame = nw.from_dict(columns | texts, backend=library)
        if not library.is_pandas():
            schema = self._frame.schema
            return frame.with_columns(nw.col(name).cast(schema[name]) for name in texts).to_native()
        native = frame.to_native()
        for name, factor in zip(columns, self.factors, strict=True):
            own = None if self.like is None else self.like.dtypes[name]
            dtype = own if hasattr(own, "categories") else getattr(factor, "dtype", None)
            if dtype is not None:
                native[name] = native[name].astype(_with_levels(dtype, factor, columns[name]))
        return native


def _with_levels(dtype: Any, factor: Factor, values: np.ndarray) -> Any:
    """A categorical type of pandas, with any of the factor's values that it lacks."""
    levels = factor.levels if isinstance(factor, Levels) else np.unique(values)
    added = [level for level in levels.tolist() if level not in dtype.categories]
    return type(dtype)([*dtype.categories, *added], dtype.ordered) if added else dtype


def _entries(bounds: Any, names: list[Any] | None) -> tuple[Mapping[Any, Any], list[Any] | None]:
    """The entries of `bounds` by name or else by position, and the inputs' names if any."""
    if as_frame(bounds) is not None:
        is_named = hasattr(bounds, "iloc") and bounds.index.dtype.kind not in "iu"
        values = bounds.to_numpy()
        bounds = dict(zip(bounds.index, values, strict=True)) if is_named else values
    if isinstance(bounds, str) or not hasattr(bounds, "__len__") or not len(bounds):
        raise ValueError(
            "bounds must have (low, high) for each feature, in a list or in a dict by name, got "
            f"{bounds!r}. For one feature, pass [[low, high]]."
        )
    if isinstance(bounds, Mapping):
        _check_names(list(bounds), names or list(bounds), "the labelled rows")
        return bounds, names or list(bounds)
    if len(shape := getattr(bounds, "shape", (0, 2))) != 2 or shape[1] != 2:
        raise ValueError(
            f"bounds must have shape (n_features, 2), got {tuple(shape)}. For one feature, pass "
            "[[low, high]]."
        )
    if names is not None and len(names) != len(bounds):
        raise ValueError(
            f"bounds has {len(bounds)} features, but the labelled rows have {len(names)}."
        )
    entries = bounds.tolist() if hasattr(bounds, "tolist") else bounds
    return dict(zip(names or range(len(bounds)), entries, strict=True)), names


def _check_names(given: list[Any], found: list[Any], name: str) -> None:
    if set(given) != set(found):
        raise ValueError(
            f"bounds names {given}, but {name} have the columns {found}. The two must match: "
            "give (low, high) or the levels for each input, and keep results out of the rows."
        )


def _columns(rows: Rows, name: str) -> list[np.ndarray]:
    if hasattr(frame := as_frame(rows), "columns"):
        return [frame.get_column(each).to_numpy() for each in frame.columns]
    rows = loaded(rows)
    table = dense(rows) if sparse.issparse(rows) else rows
    table = np.asarray(table, dtype=None if hasattr(table, "shape") else object)
    if table.ndim != 2:
        raise ValueError(
            f"synthesize needs inputs that are a table of numbers or categories, but {name} are "
            "not. For texts or images, list the possible rows and use query."
        )
    return list(table.T)


def _units(factor: Factor, column: np.ndarray, label: str, name: str) -> FloatArray:
    try:
        numbers = factor.read(column)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"bounds gives {label} as numbers, but {name} hold other values there, such as "
            f"{column[:1].tolist()[0]!r}. List the levels of a category, as in ['steel', 'glass']."
        ) from error
    if factor.is_category and column.dtype.kind in "biuf" and len(column):
        raise ValueError(
            f"bounds gives {label} as texts, but {name} hold numbers there. Give its levels as a "
            "set of those numbers."
        )
    return factor.units(numbers)


def _distinct(points: FloatArray) -> FloatArray:
    """Each point once, in their order."""
    return points[np.sort(np.unique(points.round(12), axis=0, return_index=True)[1])]
