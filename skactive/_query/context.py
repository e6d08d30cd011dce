"""Context: all that a strategy may know and do during one query."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, TypeVar, overload

import numpy as np
from sklearn.exceptions import NotFittedError

from skactive._checks import check_count
from skactive._data import CandidateSet, Pool, check_positions, concat, loaded, subset
from skactive._data.columns import FeatureMap
from skactive._data.pool import rows_to_fit_steps
from skactive._numerics.greedy import Batch, Greedy, Objective, top, within_cost
from skactive._query.features import FeatureSpace
from skactive._query.scores import (
    NoScoresError,
    Scored,
    SumOfScores,
    check_not_negative,
    checked_scores,
    chunk_scorer,
    finite,
    highest,
    highest_screened,
)
from skactive._query.strategy import (
    Picks,
    as_strategy,
    compatible_strategy,
    describe,
    reads_labels,
    screen_of,
)
from skactive._trainer import Trainer
from skactive._typing import BoolArray, FloatArray, IntArray, Matrix, Rows
from skactive._utils import progress
from skactive.adapters._model import Model

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True, eq=False)
class Context:
    """All that a strategy may know and do during one query. Change nothing in it.

    The candidates are the rows that may be picked. The others still belong to the pool's
    distribution.

    Attributes
    ----------
    model : Model
        The user's estimator, with what can be asked of it.
    trainer : Trainer
        Fits copies of the model, in the way that the model was fitted.
    X_labeled : rows or None
        The rows taught so far.
    y_labeled : array
        Their labels.
    sample_weight : array or None
        Their weights.
    pool : Pool
        The pool, with its chunking and workers.
    offer : sized
        The candidates, in compact form. Use :meth:`candidates` and :attr:`n_candidates`.
    labeled : int array
        Where the taught rows lie in the pool, if the user said.
    pending : int array
        The positions of the rows that are out for labelling.
    costs : array of shape (len(pool),) or None
        The price of each row's label.
    max_cost : float or None
        The most that the batch may cost.
    rng : numpy.random.Generator
        The one source of randomness. Draw from it in `prepare` or `select`, never in a scorer.
    seed : int
        The seed of this query's ties and samples.
    """

    model: Model
    trainer: Trainer
    X_labeled: Rows
    y_labeled: np.ndarray
    sample_weight: FloatArray | None
    pool: Pool
    offer: CandidateSet
    labeled: IntArray
    pending: IntArray
    costs: FloatArray | None
    max_cost: float | None
    rng: np.random.Generator
    seed: int
    _cold_start_strategy: Any = field(repr=False)
    _cache: dict[str, Any] = field(default_factory=dict, repr=False)
    _fits: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def estimator(self) -> Any:
        """The user's estimator: fitted, except during a cold start."""
        return self.model.estimator

    # Rows

    @property
    def n_candidates(self) -> int:
        """How many rows may be picked."""
        return len(self.offer)

    @property
    def eligible(self) -> BoolArray:
        """Whether each row of the pool may be picked."""
        return self.offer.mask()

    def candidates(self, at_most: int | None = None, *, draw: int = 0) -> IntArray:
        """The eligible positions in order, or a uniform sample of `at_most` of them.

        Another `draw` gives another sample. Within one, larger samples contain smaller ones.
        """
        return self.offer.sample(at_most, self.seed + draw)

    def sample(self, at_most: int | None = None) -> IntArray:
        """Positions that stand for the whole pool: all, or a uniform sample of `at_most`."""
        return CandidateSet(len(self.pool)).sample(at_most, self.seed)

    def chosen_rows(self) -> list[Rows]:
        """The rows that a batch should keep away from, in up to two parts: labelled, pending."""
        # A frozen model, or a design that needs no labels, may never have been taught its rows.
        if len(self.y_labeled):
            labeled = [self.X_labeled]
        else:
            labeled = [subset(self.pool.X, self.labeled)] if len(self.labeled) else []
        return labeled + ([subset(self.pool.X, self.pending)] if len(self.pending) else [])

    def restrict(self, positions: IntArray) -> "Context":
        """The same query, with only these of the candidates."""
        return replace(self, offer=self.offer.only(positions))

    def after(self, picks: IntArray) -> "Context":
        """The query for the rest of a batch: `picks` are pending and paid for, and samples new."""
        others, left = self.offer.without(picks), self.max_cost
        if left is not None and self.costs is not None:
            left = max(left - math.fsum(self.costs[picks]), 0)
            others = others.without(np.flatnonzero(~within_cost(self.costs, left)))
        pending = np.union1d(self.pending, picks)
        return replace(self, offer=others, pending=pending, max_cost=left, seed=self.seed + 2)

    # Features

    @property
    def has_features(self) -> bool:
        """Whether the model sees numbers, so that the methods below work."""
        return self._features.optional_map is not None

    def features(self, positions: IntArray | None = None) -> Matrix:
        """The model's features of the pool, or of some positions: a float array or CSR matrix.

        They are a net's last hidden layer, or else the input of a pipeline's last step.
        """
        return self._features.of_pool(positions)

    def chosen_features(self) -> Matrix:
        """The features of :meth:`chosen_rows`, as one matrix."""
        return self._features.of_batches(self.chosen_rows())

    @property
    def feature_map(self) -> FeatureMap:
        """The function from any rows to their features, for use on a chunk in a scorer."""
        return self._features.map

    @property
    def feature_model(self) -> Model:
        """`model`; in a cold start, with a pipeline's unsupervised steps fitted on the pool."""
        return self._features.model

    def cached(self, key: str, compute: Callable[[], T], *, of_pool: bool = True) -> T:
        """Compute something once for all the strategies that take part in this query.

        What is not `of_pool`, such as a refit, also serves all the pools of one `synthesize`.
        """
        cache = self._cache if of_pool else self._fits
        if key not in cache:
            cache[key] = compute()
        return cache[key]

    # Running strategies

    @overload
    def select(self, strategy: Any, n: int) -> IntArray: ...
    @overload
    def select(self, strategy: Any, n: int, *, return_scores: Literal[True]) -> Picks: ...
    def select(self, strategy: Any, n: int, *, return_scores: bool = False) -> Any:
        """Run a strategy within this query.

        Parameters
        ----------
        strategy : str, function or object
        n : int
            How many to pick. Fewer come back if there are fewer candidates, or under `max_cost`.
        return_scores : bool, default=False
            Return a pair, with each pick's score or gain; those are None if it gives none.

        Returns
        -------
        positions : int array
            Distinct candidates, best first. If the strategy must wait for a model, they explore.
        """
        check_count(n, "n", minimum=0)
        picks = self._select(compatible_strategy(strategy, self.model), describe(strategy), n)
        return picks if return_scores else picks[0]

    def scores(
        self, strategy: Any, positions: IntArray | None = None, *, non_negative: bool = False
    ) -> FloatArray:
        """A strategy's finite utility for each row of the pool, or for each of `positions`.

        With `non_negative`, as for scores that serve as weights, a negative one is an error.
        """
        resolved, name = compatible_strategy(strategy, self.model), describe(strategy)
        if not self.model.is_fitted and resolved.needs_fit(self.model):
            raise NotFittedError(
                f"{name} scores rows with the model, which is not fitted during a cold start. "
                "Use query, which explores, and teach the learner first."
            )
        size = len(self.pool)
        rows = (
            np.arange(size)
            if positions is None
            else check_positions(positions, "positions", self.pool.X)
        )
        scores = self._scores(resolved, name, rows)
        if non_negative:
            check_not_negative(scores, f"Weighting rows by {name}")
        return scores

    def must_wait(self, strategy: Any) -> bool:
        """Whether the strategy needs a model that is not constant, or labels, and must wait."""
        model = self.model
        awaits_labels = not len(self.y_labeled) and model.supports("refit")
        is_early = not model.is_informative or (awaits_labels and reads_labels(strategy, model))
        return is_early and as_strategy(strategy).needs_fit(model)

    def top(
        self, scores: FloatArray, positions: IntArray, n: int, *, by_cost: bool = True
    ) -> Scored:
        """The `n` of `positions` with the highest `scores`, and those scores. Ties go at random.

        With costs, the best for their cost within `max_cost`. If `by_cost` is false, as for random
        keys, costs only limit the batch.
        """
        scores, positions = np.asarray(scores, dtype=float), np.asarray(positions)
        if self.costs is not None and by_cost:
            check_not_negative(scores, "Weighing gain against costs")
        elif self.max_cost is None:
            best = top(scores, positions, n, self.seed)
            return positions[best], scores[best]
        return self.maximize(partial(SumOfScores, scores), positions, n, by_cost=by_cost)

    def maximize(
        self,
        make_objective: Callable[[], Objective],
        positions: IntArray,
        n: int,
        optimizer: str = "lazy",
        *,
        by_cost: bool = True,
    ) -> Scored:
        """`n` greedy picks among `positions`, and their gains. See :class:`SubmodularGreedy`.

        With costs, it goes by gain for each unit of cost. Under `max_cost` that alone can be
        arbitrarily bad, so plain gain is tried too, on a second objective, and the better is kept.
        If `by_cost` is false, costs only limit the batch.
        """
        positions = np.asarray(positions)
        rules = [by_cost and self.costs is not None]
        if by_cost and self.max_cost is not None:
            rules.append(False)
        batches = [self._greedy(make_objective(), positions, n, optimizer, rule) for rule in rules]
        best = max(batches, key=lambda batch: sum(batch.gains))
        return positions[best.picks], np.array(best.gains)

    def _select(self, strategy: Any, name: str, n: int) -> Picks:
        if not (n := min(n, self.n_candidates)):
            return np.empty(0, dtype=np.intp), np.empty(0)
        if self.must_wait(strategy):
            strategy = self._cold_start_strategy
        if hasattr(strategy, "select"):
            picks, scores = _checked_picks(strategy.select(self, n), name, self, n)
            kept = self._affordable(picks)
            return picks[kept], None if scores is None else scores[kept]
        if self.costs is None and not hasattr(strategy, "score_rows"):
            scorer = chunk_scorer(strategy.prepare(self), self.model, name)
            if screen := screen_of(strategy, self.model, self.pool.X):
                return highest_screened(scorer, screen, self.pool, self.offer, n, self.seed, name)
            return highest(scorer, self.pool, self.offer, n, self.seed, name)
        candidates = self.candidates()
        return self.top(self._scores(strategy, name, candidates), candidates, n)

    def _scores(self, strategy: Any, name: str, positions: IntArray) -> FloatArray:
        if not len(positions):
            return np.empty(0)
        if hasattr(strategy, "score_rows"):
            scores = checked_scores(strategy.score_rows(self, positions), len(positions), name)
        elif hasattr(strategy, "prepare"):
            scorer = chunk_scorer(strategy.prepare(self), self.model, name)
            scores = self.pool.values(scorer, positions)
        else:
            raise NoScoresError(
                f"{name} picks whole batches, and has no score for a single row. Use it in query "
                "alone, or use one with scores, such as 'margin' or 'variance_reduction'."
            )
        return finite(scores, positions, name)

    def _greedy(
        self, objective: Objective, positions: IntArray, n: int, optimizer: str, by_cost: bool
    ) -> Batch:
        batch = Batch(positions, n, self.seed, self.costs, self.max_cost)
        steps = Greedy(objective, batch, by_cost=by_cost).steps(optimizer)
        for _ in progress(steps, show=self.pool.verbose > 0, description="picks", total=n):
            pass
        return batch

    def _affordable(self, picks: IntArray) -> list[int] | slice:
        """Which of `picks` to keep: each one, in order, that there is still money for."""
        if self.max_cost is None:
            return slice(None)
        batch = Batch(picks, len(picks), self.seed, self.costs, self.max_cost)
        while not batch.is_full:
            batch.add(int(batch.open.argmax()), 0.0)
        return batch.picks

    @property
    def _features(self) -> FeatureSpace:
        space = partial(FeatureSpace, self.model, self.pool, self._rows_for_steps, self.seed)
        return self.cached("features", space)

    def _rows_for_steps(self) -> Rows:
        size = rows_to_fit_steps(self.pool.X)
        rows = [self.pool.take(np.union1d(self.sample(size), self.candidates(size)))]
        if len(self.y_labeled) > len(self.labeled):  # some of them lie outside the pool
            rows.insert(0, loaded(self.X_labeled))
        return concat(rows)


def _checked_picks(result: Any, name: str, context: Context, n: int) -> Picks:
    is_pair = isinstance(result, tuple) and len(result) == 2 and np.ndim(result[0]) == 1
    picks, scores = (np.asarray(result[0]), result[1]) if is_pair else (np.asarray(result), None)
    if fault := _why_invalid(picks, context, n):
        raise ValueError(
            f"{name}.select must return {n} distinct eligible positions, but {fault}. "
            "Choose among context.candidates()."
        )
    picks = picks.astype(np.intp)
    if scores is None:
        return picks, None
    return picks, finite(checked_scores(scores, len(picks), name), picks, name)


def _why_invalid(picks: np.ndarray, context: Context, n: int) -> str | None:
    if picks.ndim != 1 or (picks.dtype.kind not in "iu" and picks.size):
        return f"it returned {picks.dtype} values of shape {picks.shape}"
    if len(picks) > n or (len(picks) < n and context.max_cost is None):
        return f"it returned {len(picks)}"
    if len(outside := picks[(picks < 0) | (picks >= len(context.pool))]):
        return f"position {outside[0]} is out of range"
    if len(ineligible := picks[~context.offer.contains(picks.astype(np.intp))]):
        return f"position {ineligible[0]} is not eligible"
    return "it repeated a position" if len(np.unique(picks)) < len(picks) else None
