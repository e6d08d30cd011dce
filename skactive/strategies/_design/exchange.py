"""Exact designs: Fedorov's exchange, in which a swap is two Woodbury updates.

The runs take turns, and each is swapped for the candidate that would gain most in its place. See
Cook and Nachtsheim, "A comparison of algorithms for constructing exact D-optimal designs", 1980.

The best design of even a small problem may be found by one start in a hundred. So the starts run
side by side, along the first axis of every array, and share the cost of each call.
"""

from dataclasses import dataclass, replace

import numpy as np

from skactive._numerics.greedy import within_cost
from skactive._numerics.matrices import outer_sum, transposed
from skactive._typing import BoolArray, FloatArray, IntArray
from skactive.strategies._design.fisher import add_rows, design_gains
from skactive.strategies._design.woodbury import PrimalDesign, inverse_factor

_TIE = 1e-9  # gains this close, relatively, differ by rounding alone
_MAX_GROWTH = 100  # of a variance in one update. Beyond it, digits are lost, and all is recomputed
_SHORTLIST, _SHORTLISTS = 2_000, 4  # the candidates that the starts swap among, and how often
_MIN_STARTS, _MAX_STARTS = 2, 1_000
_STARTS_AT_ONCE, _CELLS_AT_ONCE = 100, 2**18
_WORK = 2e8  # multiplications, for one sweep of all the starts


@dataclass(frozen=True)
class Exchange:
    """The candidates for some runs. A batch is an array of the candidates' numbers."""

    design: PrimalDesign  # of the prior and the runs already made
    V: FloatArray  # (candidates, r, D): their Fisher matrices are V' V
    replicates: bool = False  # whether a candidate may be run more than once
    costs: FloatArray | None = None
    max_cost: float = np.inf

    def best(self, batch: IntArray, n_starts: int | str, seed: int) -> IntArray:
        """The best result of starts from `batch`, and then from random changes to the best."""
        for _ in range(_SHORTLISTS if len(self.V) > _SHORTLIST else 1):
            kept, short = self._shortlist(batch)
            before, batch = batch, kept[short.improved(np.searchsorted(kept, batch)[None])]
            if np.array_equal(batch, before):
                break
        if isinstance(n_starts, str):
            _, r, width = short.V.shape
            sweep = short.V.size * (len(batch) * r + width / 8) + width**3
            n_swaps = len(batch) * len(kept)
            n_starts = int(np.clip(min(_WORK / sweep, 3 * n_swaps), _MIN_STARTS, _MAX_STARTS))
        size = int(np.clip(_CELLS_AT_ONCE // short.V.size, 1, _STARTS_AT_ONCE))
        batch, rng = np.searchsorted(kept, batch), np.random.default_rng(seed)
        for done in range(1, n_starts, size):
            other = short.improved(short._shaken(batch, min(size, n_starts - done), rng))
            (loss, other_loss), (scale, _) = short._losses(np.array([batch, other]))
            batch = other if other_loss < loss - _TIE * scale else batch
        return kept[batch] if len(kept) == len(self.V) else self.improved(kept[batch][None])

    def improved(self, batches: IntArray) -> IntArray:
        """The best of `batches`, after swaps in each until no single one improves it."""
        batches, moving = batches.copy(), np.arange(len(batches))
        losses, scales = self._losses(batches)
        while len(moving):
            after = self._swept(batches[moving])
            has_changed = (after != batches[moving]).any(axis=1)
            moving, after = moving[has_changed], after[has_changed]
            # The criterion itself decides, so rounding in the updates cannot lead in a circle.
            new = self._losses(after)
            is_better = new[0] < losses[moving] - _TIE * scales[moving]
            moving = moving[is_better]
            batches[moving], (losses[moving], scales[moving]) = after[is_better], new[:, is_better]
        return batches[np.argmax(losses <= losses.min() + _TIE * scales)]

    def inverse_factors(self, batches: IntArray) -> FloatArray:
        """For each batch, T with `T T' = M^-1`."""
        R, width = self.design.R, self.V.shape[2]
        roots = (add_rows(R, self.V[batch].reshape(-1, width)) for batch in batches)
        return np.array([inverse_factor(root) for root in roots]).reshape(-1, width, width)

    def _losses(self, batches: IntArray) -> FloatArray:
        """Each batch's criterion, and the size of the part of it that its runs bear on."""
        T, target = self.inverse_factors(batches), self.design.target
        if target is None:
            losses = 2 * np.log(np.abs(np.diagonal(T, axis1=1, axis2=2))).sum(axis=1)
            return np.array([losses, np.ones(len(T))])
        seen = target @ T
        runs = self.V[batches].reshape(len(T), batches.shape[1] * self.V.shape[1], T.shape[1])
        return np.array(
            [(part**2).sum(axis=(1, 2)) for part in (seen, runs @ T @ transposed(seen))]
        )

    def _swept(self, batches: IntArray) -> IntArray:
        """The batches after each run has had one turn."""
        forms, every = _Forms.of(self, batches), np.arange(len(batches))
        for run in range(batches.shape[1]):
            old = batches[:, run].copy()
            gains = forms.updated(old, -1)[0].gains()
            own = gains[every, old]
            gains[~self._can_replace(batches, run)] = -np.inf
            most = gains.max(axis=1)
            if len(swapping := np.flatnonzero(most > own * (1 + _TIE))):
                new = np.argmax(gains >= most[:, None] * (1 - _TIE / 2), axis=1)[swapping]
                batches[swapping, run] = new
                # Adding comes first, as a design with no spare run is singular without one.
                added, rise = forms[swapping if len(batches) > 1 else slice(1)].updated(new, 1)
                forms[swapping], fall = added.updated(old[swapping], -1)
                if len(inexact := swapping[np.maximum(rise, fall) > _MAX_GROWTH]):
                    forms.restart(inexact, _Forms.of(self, batches[inexact]))
        return batches

    def _can_replace(self, batches: IntArray, run: int) -> BoolArray:
        if self.costs is None:
            allowed = np.ones((len(batches), len(self.V)), dtype=bool)
        else:
            others = np.delete(self.costs[batches], run, axis=1).sum(axis=1)
            allowed = within_cost(self.costs + others[:, None], self.max_cost)
        allowed[np.arange(len(batches))[:, None], batches] &= self.replicates
        return allowed

    def _shaken(self, batch: IntArray, n: int, rng: np.random.Generator) -> IntArray:
        """`n` copies of the batch, each with a few of its runs or nearly all swapped at random."""
        batches, shares = np.tile(batch, (n, 1)), len(batch) ** rng.uniform(-0.6, 0, n)
        for run in range(len(batch)):
            keys = rng.random((n, len(self.V))) * self._can_replace(batches, run)
            is_swapped = (rng.random(n) < shares) & keys.any(axis=1)
            batches[is_swapped, run] = keys.argmax(axis=1)[is_swapped]
        return batches

    def _shortlist(self, batch: IntArray) -> tuple[IntArray, "Exchange"]:
        """The batch and the candidates that would add most to it, and the exchange among those."""
        if len(self.V) <= _SHORTLIST:
            return np.arange(len(self.V)), self
        gains = _Forms.of(self, batch[None]).gains()[0]
        kept = np.union1d(batch, np.flatnonzero(gains >= np.sort(gains)[-_SHORTLIST] * (1 - _TIE)))
        costs = None if self.costs is None else self.costs[kept]
        return kept, replace(self, V=self.V[kept], costs=costs)


@dataclass(frozen=True)
class _Forms:
    """For each batch, each candidate's `A = V M^-1 V'` and `B = V M^-1 F M^-1 V'`.

    A batch has its own basis, in which M was the identity when the forms were last computed
    afresh. So the updates are well conditioned, whatever the features' units.
    """

    U: FloatArray  # (batches, candidates, r, D): V in that basis
    F: FloatArray | None  # (batches, D, D), or None for the determinant
    inverse: FloatArray  # of M
    A: FloatArray  # (batches, candidates, r, r)
    B: FloatArray | None

    @classmethod
    def of(cls, exchange: Exchange, batches: IntArray) -> "_Forms":
        T, target = exchange.inverse_factors(batches), exchange.design.target
        U, identity = _times(exchange.V[None], T), np.tile(np.eye(T.shape[1]), (len(T), 1, 1))
        if target is None:
            return cls(U, None, identity, _outer(U, U), None)
        F = transposed(seen := target @ T) @ seen
        return cls(U, F, identity, _outer(U, U), _outer(_times(U, F), U))

    def __getitem__(self, batches: IntArray | slice) -> "_Forms":
        parts = {name: part[batches] for name, part in vars(self).items() if part is not None}
        return replace(self, **parts)

    def __setitem__(self, batches: IntArray, other: "_Forms") -> None:
        self._copy(("inverse", "A", "B"), batches, other)

    def restart(self, batches: IntArray, other: "_Forms") -> None:
        """Take over forms that have another basis."""
        self._copy(tuple(vars(self)), batches, other)

    def gains(self) -> FloatArray:
        """What each candidate would gain as one more run of each batch."""
        B = None if self.B is None else _flat(self.B)
        return design_gains(_flat(self.A), B).reshape(self.A.shape[:2])

    def updated(self, candidates: IntArray, sign: int) -> tuple["_Forms", FloatArray]:
        """With a run added to (1) or removed from (-1) each batch: `M^-1 <- M^-1 - sign W W'`.

        Also returns the largest factor by which a variance changed.
        """
        own = self.U[np.arange(len(candidates)), candidates]
        solved = self.inverse @ transposed(own)
        values, vectors = np.linalg.eigh(own @ solved)
        factors = np.maximum(1 + sign * values, 1e-14)
        W = solved @ (vectors / np.sqrt(factors)[:, None])
        along, B = _times(self.U, W), None
        if self.F is not None and self.B is not None:
            weighed = self.F @ W
            Y = sign * self.inverse @ weighed - W @ (transposed(W) @ weighed) / 2
            change = _outer(along, _times(self.U, Y))
            B = self.B - change - transposed(change)
        inverse, A = self.inverse - sign * W @ transposed(W), self.A - sign * _outer(along, along)
        return _Forms(self.U, self.F, inverse, A, B), np.max(factors**sign, axis=1)

    def _copy(self, names: tuple[str, ...], batches: IntArray, other: "_Forms") -> None:
        for name in names:
            if (part := getattr(self, name)) is not None:
                part[batches] = getattr(other, name)


def _times(U: FloatArray, W: FloatArray) -> FloatArray:
    """`U W` for each batch, in one product for all its candidates."""
    return (U.reshape(len(U), -1, U.shape[3]) @ W).reshape(len(W), *U.shape[1:3], -1)


def _outer(left: FloatArray, right: FloatArray) -> FloatArray:
    return outer_sum(_flat(left), _flat(right)).reshape(*left.shape[:3], -1)


def _flat(stacked: FloatArray) -> FloatArray:
    """The candidates of all the batches along one axis."""
    return stacked.reshape(-1, *stacked.shape[2:])
