"""Batches that greedily maximise a set function."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any

from skactive._numerics.greedy import Objective
from skactive._query import Context, GreedyStrategy, Model
from skactive._typing import IntArray
from skactive._utils import with_parameters


@with_parameters
class SubmodularGreedy(GreedyStrategy):
    """Greedily maximise a set function of your own.

    If it is monotone and submodular, the batch has at least `1 - 1/e` of the best batch's value.
    `query(..., return_scores=True)` gives the marginal gains.

    Parameters
    ----------
    objective : callable
        `objective(context, positions)` returns an object that numbers these pool positions from
        0. Its `gains(candidates)` returns what each of an array of those numbers would add to the
        chosen set, and its `add(candidate)` puts one in the set. A class will do.
    optimizer : {"lazy", "plain", "stochastic"}, default="lazy"
        `"plain"` evaluates every gain for every pick. `"lazy"` makes the same picks with far fewer
        evaluations, but only if gains never rise and are never negative. `"stochastic"` looks at a
        random `4.6 / n` of the candidates for each pick, and keeps `1 - 1/e - 0.01` on average.
    max_rows : int, optional
        Choose within a uniform sample of this many candidates.
    needs_model : bool, default=True
        Set it to False if the objective works during a cold start.

    Examples
    --------
    Cover as many distinct words as possible:

    >>> from sklearn.feature_extraction.text import CountVectorizer
    >>> from sklearn.naive_bayes import MultinomialNB
    >>> from sklearn.pipeline import make_pipeline
    >>> from skactive import ActiveLearner
    >>> from skactive.strategies import SubmodularGreedy
    >>> class NewWords:
    ...     def __init__(self, context, positions):
    ...         self.words = [set(text.split()) for text in context.pool.take(positions)]
    ...         self.seen = set()
    ...     def gains(self, candidates):
    ...         return [len(self.words[i] - self.seen) for i in candidates]
    ...     def add(self, candidate):
    ...         self.seen |= self.words[candidate]
    >>> model = make_pipeline(CountVectorizer(), MultinomialNB())
    >>> learner = ActiveLearner(model, SubmodularGreedy(NewWords, needs_model=False))
    >>> learner.query(["red fox", "big red fox runs", "old dog"], n=2, return_scores=True)
    (array([1, 2]), array([4., 2.]))
    """

    objective: Callable[[Context, IntArray], Any]
    _: KW_ONLY
    optimizer: str = "lazy"
    max_rows: int | None = None
    needs_model: bool = True

    def check(self, model: Model) -> None:
        super().check(model)
        if not callable(self.objective):
            raise TypeError(
                "objective must be a class or function that takes (context, positions), got "
                f"{self.objective!r}. Pass the class, not an instance: each query needs a new one."
            )

    def make_objective(self, context: Context, candidates: IntArray) -> Objective:
        return self.objective(context, candidates)
