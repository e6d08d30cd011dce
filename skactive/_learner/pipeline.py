"""ActivePipeline: a Pipeline that forwards `query` and `teach`."""

from functools import partial
from typing import Any, Self

from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline

from skactive._data import (
    CandidateSet,
    DaskRows,
    Pool,
    as_pool,
    as_rows,
    check_same_order,
    concat,
    loaded,
    n_rows,
    take,
)
from skactive._data.lazy import LazyRows
from skactive._data.pool import rows_to_fit_steps
from skactive._data.rejected import enough_to_fit, naming_rejected_rows
from skactive._learner.learner import ActiveLearner
from skactive._typing import FloatArray, Rows
from skactive._utils import locked
from skactive.adapters._pipelines import (
    arranged,
    check_texts,
    is_fitted,
    is_supervised,
    safe_for,
    samplers,
    transform,
    transformers,
)


class ActivePipeline(Pipeline):
    """A Pipeline that ends in an :class:`ActiveLearner`, and forwards `query` and `teach` to it.

    The steps before the learner are fitted once, and `teach` refits the learner alone. Use it for
    costly transforms. Otherwise prefer `ActiveLearner(Pipeline(...))`, whose steps keep learning.

    `fit` fits every step. Without it, the first `query` fits the steps on its pool, or the first
    `teach` on its rows; steps that are already fitted stay as they are. Of a Dask pool or a
    Dataset they see a sample of up to 10,000 rows.

    .. warning::
        In a `budget` simulation, a supervised step before the learner sees every label.

    Parameters
    ----------
    steps, transform_input, memory, verbose
        As for `sklearn.pipeline.Pipeline`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.decomposition import PCA
    >>> from sklearn.linear_model import RidgeClassifier
    >>> from skactive import ActiveLearner, ActivePipeline
    >>> X, y = load_digits(return_X_y=True)
    >>> learner = ActiveLearner(RidgeClassifier(), random_state=0)
    >>> pipeline = ActivePipeline([("pca", PCA(20)), ("learner", learner)])
    >>> picks = pipeline.query(X, n=15)
    >>> pipeline.teach(X[picks], y[picks])[-1].X_.shape
    (15, 20)
    """

    @locked
    def query(self, X_pool: Rows, n: int | None = None, **arguments: Any) -> Any:
        """Transform the pool, and call :meth:`ActiveLearner.query`."""
        steps, pool = self._through_steps(X_pool)
        picks = self._learner.query(pool, n, **arguments)
        self.steps = steps
        return picks

    def score_pool(self, X_pool: Rows) -> FloatArray:
        """Transform the pool, and call :meth:`ActiveLearner.score_pool`."""
        return self._learner.score_pool(self._through_steps(X_pool)[1])

    @locked
    def teach(self, X: Rows, y: Any, **params: Any) -> Self:
        """Transform the rows, and call :meth:`ActiveLearner.teach`."""
        steps, rows = self._through_steps(X, y)
        if (unlabeled := params.get("X_unlabeled")) is not None and n_rows(as_rows(unlabeled)):
            params["X_unlabeled"] = transform(transformers(Pipeline(steps)), unlabeled)
        prefix = f"{self.steps[-1][0]}__"
        self._learner.teach(rows, y, **{k.removeprefix(prefix): v for k, v in params.items()})
        self.steps = steps
        return self

    @property
    def _learner(self) -> ActiveLearner:
        last = self.steps[-1][1]
        if not isinstance(last, ActiveLearner):
            raise TypeError(
                f"The last step of an ActivePipeline must be an ActiveLearner, got {last!r}. "
                "Wrap the model: ('learner', ActiveLearner(model))."
            )
        return last

    def _through_steps(self, X: Rows, y: Any = None) -> tuple[list[tuple[str, Any]], Rows]:
        """The steps, with fitted clones for the unfitted ones, and X after them."""
        learner, steps, X = self._learner, list(self.steps), (as_pool if y is None else as_rows)(X)
        if not n_rows(X):
            return steps, X
        check_texts(self, X, "X")
        if resampling := samplers(self):
            raise TypeError(
                f"{type(resampling[0]).__name__} must resample the labelled rows in every fit, and "
                "an ActivePipeline fits its steps once. Put it inside the learner: "
                "ActiveLearner(imblearn.pipeline.make_pipeline(sampler, model))."
            )
        check_same_order(y, "y", X)
        pending = [] if hasattr(learner, "y_") else transformers(self)
        for index, (name, step) in enumerate(steps):
            if any(step is other for other in pending) and not is_fitted(step):
                if y is None and is_supervised(step):
                    raise NotFittedError(
                        f"The step {name!r} needs labels, and there are none yet. Move it into "
                        "the learner: ActiveLearner(make_pipeline(step, model))."
                    )
                before = transformers(Pipeline(steps[: index + 1]))
                with naming_rejected_rows(partial(_trial_fit, before, step), X):
                    rows = safe_for(step, transform(before, _to_fit_on(X, y is not None)))
                    steps[index] = name, clone(step).fit(rows, y)
        X = arranged(Pipeline(steps), X)
        through = partial(transform, transformers(Pipeline(steps)))
        if isinstance(X, DaskRows):
            return steps, X.transformed(through)
        with naming_rejected_rows(through, X):
            chunks = list(Pool(X, learner.chunk_size, learner.n_jobs, learner.verbose).map(through))
        return steps, chunks[0] if len(chunks) == 1 else concat(chunks)


def _trial_fit(before: list[Any], step: Any, X: Rows) -> None:
    clone(step).fit(transform(before, enough_to_fit(X)), None)


def _to_fit_on(X: Rows, is_labeled: bool) -> Rows:
    if is_labeled or not isinstance(X, DaskRows | LazyRows):
        return loaded(X)
    return take(X, CandidateSet(len(X)).sample(rows_to_fit_steps(X), seed=0))
