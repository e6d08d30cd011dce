"""Choosing the point on a trained policy's cost curve that meets a goal."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import rel_entr
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer

from skactive._typing import FloatArray
from skactive.afa._agent import HORIZON, STOP, Agent, tempered
from skactive.afa._goals import Goal
from skactive.afa._predictor import Predictor, conclude
from skactive.afa._rows import LabeledRows
from skactive.afa._validation import fit_sharpness

# By default, it is worth spending 6% more for 1% more information.
ELASTICITY = 1 / 6
NEGLIGIBLE = 0.02  # a share of the information, so that next to none justifies no cost
NEAR_BEST = 0.02

FEW_ROWS, MANY_ROWS = 1000, 10_000  # for comparing settings, and for measuring a cost
N_UPFRONTS = 5
COST_TOLERANCE = 0.02
N_RESAMPLES = 100


@dataclass(frozen=True)
class OperatingPoint:
    """The setting that `cost_weight="auto"` stands for, and how it did when it was chosen.

    Attributes
    ----------
    cost_weight : float
        The price of one unit of cost, in nats.
    upfront : float
        What each row spends on its best first purchases, before the cost weight counts. It is 0
        unless a `mean_cost` is met better that way.
    mean_cost : float
        The mean cost of a row, on the rows of `fit` or `tune`.
    score : float
        The estimator's `scoring` on the held-out rows, or NaN if they lack a class.
    """

    cost_weight: float
    upfront: float = 0.0
    mean_cost: float = np.nan
    score: float = np.nan


class UnreachableError(ValueError):
    """No setting of the policy meets the goal."""


class Trial(NamedTuple):
    """What a setting did to some rows."""

    cost: FloatArray
    n_bought: float
    proba: FloatArray


@dataclass(frozen=True, eq=False)
class Tuner:
    """Tries settings of a policy. Scores come from `held_out`; costs need no labels."""

    agent: Agent
    predictor: Predictor | None
    classes: np.ndarray
    goal: Goal
    scoring: Any
    budget: float
    rows: LabeledRows  # in random order
    held_out: LabeledRows

    def choose(self, point: OperatingPoint) -> OperatingPoint:
        """The point for the goal, or without one the given `point`, with its cost and score."""
        if self.goal.mean_cost is not None:
            point = self._for_mean_cost(self.goal.mean_cost)
        elif self.goal.target_score is not None:
            point = self._for_score(self.goal.target_score)
        elif self.goal.mistakes is not None:
            point = self._for_mistakes(np.array(self.goal.mistakes))
        if np.isnan(point.mean_cost):
            point = replace(point, mean_cost=self._cost(point, self.rows[: 2 * FEW_ROWS]))
        if len(np.unique(self.held_out.y)) < len(self.classes):
            return point
        return replace(point, score=self._score(self.run(point, self.held_out).proba))

    def run(self, point: OperatingPoint, rows: LabeledRows) -> Trial:
        episodes = rows.start_all(point.cost_weight, self.budget)
        episodes.upfront = point.upfront
        order, log_proba = self.agent.run_episodes(episodes)
        proba = conclude(self.agent, self.predictor, rows.values, episodes.known, log_proba)
        n_bought = np.sum(order != STOP) / len(order)
        return Trial(self.agent.prices.cost_of(episodes.known), n_bought, proba)

    def by_information(self) -> OperatingPoint:
        """The best trade of information against cost, both on log scales, so units cancel.

        Information is the share of each class's surprise that the purchases resolve, averaged
        over the classes. So a rare class counts as much as a common one.
        """
        drawn = self.rows.spread(min(FEW_ROWS, 2 * len(self.rows)))
        weights, prior = self.rows.importance[drawn], self.agent.prior
        sample = replace(self.rows[drawn], weights=weights)
        is_counted = self.agent.counted_classes

        def merit(trial: Trial) -> float:
            # A model that is too unsure would seem to learn much from every further feature.
            log_proba = np.log(trial.proba.clip(min=1e-12))
            proba = tempered(log_proba, prior, fit_sharpness(log_proba[None], sample, prior))
            gains = np.average(rel_entr(proba, prior) - proba + prior, 0, weights)
            wholes = prior * -np.log(prior)
            information = np.mean(gains[is_counted] / (wholes[is_counted] + 1e-12))
            cost = np.average(trial.cost, weights=weights) + self.agent.prices.cheapest
            return np.log(information + NEGLIGIBLE) - ELASTICITY * np.log(cost)

        sweep = replace(self, predictor=None)._sweep(sample, 2, limit=HORIZON / 2)
        merits = {point: merit(trial) for point, trial in sweep}
        # The top is flat, so of the near-best take the one that training dwelt on.
        good = [point for point in merits if merits[point] >= max(merits.values()) - NEAR_BEST]
        return min(good, key=lambda point: abs(np.log(point.cost_weight / self.agent.first_weight)))

    def _for_mistakes(self, mistakes: FloatArray) -> OperatingPoint:
        def bill(trial: Trial) -> float:
            said = self.goal.decide(trial.proba)
            return float(np.mean(trial.cost + mistakes[self.held_out.y, said]))

        return min(self._sweep(self.held_out, 2**0.5), key=lambda tried: bill(tried[1]))[0]

    def _for_score(self, target: float) -> OperatingPoint:
        """The cheapest that passes by a standard error, or else the best that passes at all."""
        best, best_score, best_cost = OperatingPoint(0), -np.inf, 0.0
        for point, trial in self._sweep(self.held_out, 2**0.5):
            score = self._score(trial.proba)
            if score >= target and score - self._standard_error(trial.proba) >= target:
                return point
            if score > best_score:
                best, best_score, best_cost = point, score, trial.cost.mean()
        if best_score < target:
            raise UnreachableError(
                f"target_score is {target:g}, but the best {self.scoring} on the "
                f"{len(self.held_out):,} held-out rows is {best_score:.3f}, at a mean cost of "
                f"{best_cost:.4g}. Ask for less"
                + (", or raise the budget" if self.budget < self.agent.prices.total else "")
                + ". If a rare class is missed, give mistake_costs or class_weight."
            )
        return best

    def _for_mean_cost(self, target: float) -> OperatingPoint:
        """Of the settings that spend `target`, the one with the least log loss.

        All rows start alike, so as the weight falls, the cost can jump from nothing to a dear test
        for everyone. After a few cheap purchases rows differ, and the cost rises smoothly.
        """
        few, many = self.rows[:FEW_ROWS], self.rows[:MANY_ROWS]
        if target >= self.agent.prices.cost_of(many.available).mean():
            return OperatingPoint(0.0)
        cheapest, judges = self.agent.prices.cheapest, self.held_out or few
        upfronts = {0.0, *np.geomspace(cheapest, max(target, cheapest), N_UPFRONTS).tolist()}
        start = self.agent.first_weight
        points = [
            self._meet(target, OperatingPoint(start, u), few)
            for u in sorted(upfronts)
            if u <= target
        ]

        def log_loss(point: OperatingPoint) -> float:
            hits = self.run(point, judges).proba[np.arange(len(judges)), judges.y]
            return -np.log(hits.clip(min=1e-12)) @ judges.weights

        def miss(point: OperatingPoint) -> float:
            return abs(point.mean_cost - target)

        refined = []
        for point in sorted(points, key=lambda p: (miss(p) > COST_TOLERANCE * target, log_loss(p))):
            refined.append(self._meet(target, point, many, step=1.1))
            if miss(refined[-1]) <= COST_TOLERANCE * target:
                break
        return min(refined, key=miss)

    def _meet(
        self, target: float, start: OperatingPoint, rows: LabeledRows, step: float = 2.0
    ) -> OperatingPoint:
        """The weight whose mean cost is nearest to `target`, without being much above it."""
        tried = []

        @cache
        def excess(log_weight: float) -> float:
            point = replace(start, cost_weight=float(np.exp(log_weight)))
            tried.append(replace(point, mean_cost=(cost := self._cost(point, rows))))
            return 0.0 if abs(cost - target) <= COST_TOLERANCE / 4 * target else cost - target

        near = np.log(start.cost_weight)
        for stride in np.log(step) * np.sign(excess(near)) * 2.0 ** np.arange(9):
            far = np.clip(near + stride, *np.log(self.agent.first_weight) + np.array([-30, 30]))
            if excess(near) * excess(far) <= 0:
                brentq(excess, near, far, xtol=1e-4, maxiter=14, disp=False)
                break
            near = far
        ceiling = target * (1 + COST_TOLERANCE)
        return min(tried, key=lambda p: (p.mean_cost > ceiling, abs(p.mean_cost - target)))

    def _sweep(
        self, rows: LabeledRows, factor: float, limit: float = 2 * HORIZON
    ) -> Iterator[tuple[OperatingPoint, Trial]]:
        """Falling weights, from one that buys nothing until one buys all, or `limit` a row."""
        agent = self.agent
        low = agent.weight_range[0] / 4
        high = 3 * np.log(len(self.classes)) / agent.prices.cheapest
        first, last = np.ceil(np.log(np.array([high, low]) / agent.first_weight) / np.log(factor))
        for power in np.arange(first, last - 1, -1):
            point = OperatingPoint(float(agent.first_weight * factor**power))
            yield point, (trial := self.run(point, rows))
            if trial.n_bought >= min(limit, agent.prices.n_groups):
                return

    def _cost(self, point: OperatingPoint, rows: LabeledRows) -> float:
        return float(replace(self, predictor=None).run(point, rows).cost.mean())

    def _score(self, proba: FloatArray, rows: Any = slice(None)) -> float:
        model = _Given(self.classes, self.goal.decide)
        return float(
            get_scorer(self.scoring)(model, proba[rows], self.classes[self.held_out.y[rows]])
        )

    def _standard_error(self, proba: FloatArray) -> float:
        """Of the score, by resampling within each class."""
        rng, y = np.random.default_rng(0), self.held_out.y
        members = [np.flatnonzero(y == label) for label in np.unique(y)]
        draws = (
            np.concatenate([rng.choice(rows, len(rows)) for rows in members])
            for _ in range(N_RESAMPLES)
        )
        return float(np.std([self._score(proba, rows) for rows in draws]))


@dataclass(eq=False, repr=False)
class _Given(ClassifierMixin, BaseEstimator):
    """Lets a scorer read probabilities that are already known: they are its X."""

    classes_: np.ndarray
    decide: Callable[[FloatArray], Any]

    def predict_proba(self, X: FloatArray) -> FloatArray:
        return X

    def predict(self, X: FloatArray) -> np.ndarray:
        return self.classes_[self.decide(X)]


def check_scoring(scoring: Any, classes: np.ndarray) -> None:
    """Raise if `scoring` cannot score perfect predictions of these classes."""
    codes = np.arange(len(classes)).repeat(2)
    try:
        model = _Given(classes, Goal().decide)
        float(get_scorer(scoring)(model, np.eye(len(classes))[codes], classes[codes]))
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(
            f"scoring={scoring!r} cannot score these classes ({error}). Give a score's name, or a "
            "scorer from make_scorer. For the sensitivity to one class, that is "
            f"make_scorer(recall_score, labels=[{classes.tolist()[0]!r}], average='macro')."
        ) from error
