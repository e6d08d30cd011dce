"""ActiveLearner: an estimator that chooses what to label."""

from contextlib import nullcontext
from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import MetadataRequest, MetadataRouter

from skactive._checks import check_count
from skactive._data import CandidateSet, as_pool, check_positions, n_rows
from skactive._data.rejected import renumbered
from skactive._learner.base import BaseLearner, draw_seed, trainer_of, with_trainer
from skactive._learner.diagnosis import POOL_REMEDY, noting_few_labels, numbering_rows_by, trained
from skactive._learner.settings import ask, check_settings, query_context
from skactive._learner.simulation import simulate
from skactive._learner.start import make_start
from skactive._learner.synthesis import Space, synthesize
from skactive._query import Context
from skactive._trainer import Trainer
from skactive._trainer.data import as_labeled_data
from skactive._trainer.trainer import POOL_ROWS
from skactive._typing import FloatArray, Rows, Seed
from skactive._utils import locked, with_parameters
from skactive.adapters._fitting import learns_from_pool
from skactive.adapters._pipelines import as_expected_by, check_pool
from skactive.strategies._random import draw


@with_parameters
class ActiveLearner(BaseLearner):
    """Wrap a classifier or a regressor, and choose which rows to label next.

    Call :meth:`query` to choose rows and :meth:`teach` to hand over their labels. Both work
    before :meth:`fit`, so a project can start with no labels. X goes to the estimator as it is:
    an array, a sparse matrix, a data frame, a list of texts or a torch Dataset.

    Parameters
    ----------
    estimator : estimator
        Any classifier, regressor or skorch net, or a Pipeline that ends in one. It is cloned,
        never changed. A `FrozenEstimator` is queried as it is, with no fit and no labels.
    strategy : str, function or object, default="auto"
        How to choose: one of :func:`~skactive.strategies.get_strategy_names`, a function
        `(estimator, X) -> scores`, or a strategy object. `"auto"` may improve between releases.
    budget : int, optional
        Make :meth:`fit` a simulation that reads `y` only for the `budget` rows that it picks, and
        for any that it starts from. **With no budget, `fit` uses every label, and all strategies
        tie in a search.**
    stopping : rule, optional
        A rule of `skactive.stopping`. It makes :meth:`fit` a simulation that ends when a copy of
        the rule fires, or when any `budget` is spent. In a loop, ask the rule yourself.
    batch_size : int, default=10
        The rows in one round of a simulation, and in a query that gives no `n`.
    classes : list, optional
        Every class that can occur. Other labels are refused, and `predict_proba` has a column
        for each from the start. By default a new class is accepted whenever it is taught.
    min_labels : int, optional
        Keep exploring until there are this many labels, for models that cannot be fitted on few.
    refit : {"scratch", "lazy", "incremental"}, default="scratch"
        What :meth:`teach` does with the model. `"scratch"` fits a fresh clone on all labels.
        `"lazy"` does the same when the model is next needed. `"incremental"` uses `partial_fit`
        or a warm start, and starts afresh only where those cannot learn: for a new class, for an
        ensemble, and for a pipeline's fitted steps each time the labels have doubled. A net goes
        on from its weights, over all the labels.
    weighting : {None, "lure"}, default=None
        `"lure"` trains with :func:`~skactive.evaluation.lure_weights`, which undo the sampling
        bias of a `Stochastic` strategy. That serves to estimate coefficients or base rates more
        than to predict. Rows given to a plain :meth:`fit` weigh 1.
    embedding_layer : str, optional
        For a net, the layer between whose outputs strategies measure distances, as named by
        `module.named_modules()`. It serves from the first query, so it suits pretrained weights.
        By default they use the last hidden layer, and the net's inputs during a cold start. For
        forests and boosted trees, `"leaves"` measures distances by the leaves that rows reach.
    pooling : {"mean", "max", "sum"} or function, default="mean"
        How the uncertainties of a row's outputs (its labels, pixels or tokens) make one score. A
        function is called as `pooling(scores, axis=1)` on an array of shape (n, outputs).
    chunk_size : int, optional
        The rows scored at once. By default some thousands, and fewer if they are wide.
    n_jobs : int, optional
        The joblib workers for scoring chunks. They are started only for a query that takes long
        enough to gain, or when `chunk_size` is set. The picks do not depend on it.
    random_state : int, RandomState or Generator, optional
        Seeds the picks, and every `random_state=None` within the clone of `estimator`.
    verbose : int, default=0
        Above 0, show progress bars.

    Attributes
    ----------
    estimator_ : estimator
        The fitted model. During a cold start, reading it raises NotFittedError.
    X_, y_ : rows and array
        All that the learner was taught, in order.
    classes_ : array
        The classes, for a classifier.
    queried_ : int array
        After a simulation, the positions that it picked, in order.
    initial_ : int array
        After a simulation, the positions that it started from.
    n_initial_ : int
        After a simulation, the labels that it started from, with any outside X. `X_` and `y_` have
        those first.
    stop_reason_ : str
        After a simulation, why it ended.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skactive import ActiveLearner
    >>> X, y = load_iris(return_X_y=True)
    >>> learner = ActiveLearner(LogisticRegression(max_iter=500), random_state=0)
    >>> labeled = []
    >>> for _ in range(4):
    ...     picks = learner.query(X, n=5, labeled=labeled)
    ...     learner = learner.teach(X[picks], y[picks])
    ...     labeled.extend(picks)
    >>> learner.score(X, y) > 0.9
    True
    """

    estimator: Any
    strategy: Any = "auto"
    _: KW_ONLY
    budget: int | None = None
    stopping: Any = None
    batch_size: int = 10
    classes: Any = None
    min_labels: int | None = None
    refit: str = "scratch"
    weighting: str | None = None
    embedding_layer: str | None = None
    pooling: Any = "mean"
    chunk_size: int | None = None
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: int = 0

    __metadata_request__fit = {"labeled": True, "start_from": True}  # noqa: RUF012

    @locked
    def fit(
        self,
        X: Rows,
        y: Any,
        *,
        labeled: Any = None,
        start_from: Any = None,
        X_unlabeled: Rows = None,
        **params: Any,
    ) -> Self:
        """Forget what was taught, and fit on these rows, or on `budget` of them.

        Parameters
        ----------
        X : rows
        y : array of shape (n,) or (n, outputs)
            Real labels only, with no marker for "unlabelled". For a net that is not a classifier,
            each row's target may also be an image or a list of boxes.
        labeled : positions in X, or a boolean mask, optional
            The rows whose labels a simulation starts from. `budget` does not count them. **In a
            search or a cross-validation, pass a mask**: scikit-learn splits that with the rows,
            but would hand the same positions to every fold.
        start_from : (X, y) or a taught learner, optional
            More labelled rows for a simulation to start from, which need not be in X. A learner
            gives its rows, weights and fit arguments, but not its model or settings. Where X has
            one of the rows with the same label, that row is not picked. The steps of a Pipeline
            around the learner do not transform these rows, so put them inside it.
        X_unlabeled : rows, optional
            More rows for a semi-supervised estimator, kept until they are replaced. A simulation
            gives such an estimator the rows that it has not picked, too.
        **params
            Arguments for the estimator's `fit`, such as `sample_weight`.
        """
        check_settings(self)
        rows = as_labeled_data(self.estimator, X, y, params)
        blank = replace(
            trainer_of(self).restarted(), seed=draw_seed(self.random_state), unlabeled=None
        )
        blank = blank.with_unlabeled(X_unlabeled)
        is_simulation = self.budget is not None or self.stopping is not None
        if is_simulation:
            start = make_start(blank, rows, labeled, start_from)
            trainer, queried, why_stopped = simulate(with_trainer(self, blank), rows, start)
        elif labeled is None and start_from is None:
            trainer = blank.extended(rows)
        else:
            raise ValueError(
                "labeled and start_from say where a simulation starts, but with no budget or "
                "stopping rule fit uses every label. Set a budget, or leave them out."
            )
        if reason := trainer.cold_start:
            remedy = "Raise the budget" if is_simulation else "Use teach, which can start cold"
            raise ValueError(f"The learner cannot be fitted: {reason}. {remedy}.")
        with numbering_rows_by(np.arange(len(rows))):  # a simulation's model is fitted already
            self._state = trained(trainer)
        for name in ("initial_", "n_initial_", "queried_", "stop_reason_"):
            self.__dict__.pop(name, None)
        if is_simulation:
            self.initial_, self.n_initial_ = start.positions, len(start)
            self.queried_, self.stop_reason_ = queried, why_stopped
        return self

    @locked
    def teach(
        self,
        X: Rows,
        y: Any,
        *,
        X_unlabeled: Rows = None,
        probabilities: Any = None,
        pool_size: int | None = None,
        **params: Any,
    ) -> Self:
        """Add labelled rows, and update the model. If this raises, the learner is as it was.

        Threads that teach at once take turns.

        Parameters
        ----------
        X : rows
        y : array of shape (n,) or (n, outputs)
        X_unlabeled : rows, optional
            As for :meth:`fit`. An empty list drops them.
        probabilities : array of shape (n,), optional
            For `weighting="lure"`: those that :meth:`query` gave. Teach in the order drawn.
        pool_size : int, optional
            With `probabilities`: the eligible rows at the first draw, the same in every call.
        **params
            Arguments for the estimator's `fit`. `sample_weight` and `groups` are stored with
            their rows. Others are used in every later fit, until they are replaced.
        """
        check_settings(self)
        rows = as_labeled_data(self.estimator, X, y, params)
        before = trainer_of(self)
        trainer = before.extended(rows.drawn(probabilities, pool_size, self.weighting))
        trainer = trainer.with_unlabeled(X_unlabeled)
        with numbering_rows_by(np.arange(len(rows)), len(before.data)):
            self._state = trainer if self.refit == "lazy" else trained(trainer)
        return self

    def query(
        self,
        X_pool: Rows,
        n: int | None = None,
        *,
        labeled: Any = None,
        pending: Any = None,
        exclude: Any = None,
        costs: Any = None,
        max_cost: float | None = None,
        return_scores: bool = False,
        return_probabilities: bool = False,
    ) -> Any:
        """Choose the rows to label next. The same state and seed give the same picks.

        A model with :doc:`a head start </guide/head_start>` also learns from the pool: from a
        sample of 5,000 rows, without those in `exclude`, which the learner keeps.

        Parameters
        ----------
        X_pool : rows
            All the rows. It is not copied to leave some out. A memory map, or a Dask array or
            data frame, is read in chunks: see :doc:`/guide/scale`.
        n : int, optional
            How many to pick, by default `batch_size`. Fewer come back if fewer are eligible.
        labeled, pending, exclude : positions in `X_pool`, or boolean masks, optional
            Rows never to pick: those taught, in the order taught; those out for labelling, from
            which a batch keeps away; and any others. All still count as part of the pool.
        costs : array of shape (len(X_pool),), optional
            The price of labelling each row. Strategies then seek gain for each unit of cost.
        max_cost : float, optional
            The most that the batch may cost. `n` still limits its size.
        return_scores : bool, default=False
            Also return each pick's utility, or its marginal gain in a batch.
        return_probabilities : bool, default=False
            Also return each pick's probability when it was drawn, for `"random"`, `Stochastic`,
            or a `Switch` between them. A cold start then draws uniformly instead of exploring.

        Returns
        -------
        picks : int array
            Distinct positions in `X_pool`, best first, whatever a frame's index is.
        scores, probabilities : float arrays
            One for each pick, if asked for.
        """
        check_count(n, "n", minimum=0, optional=True)
        n = self.batch_size if n is None else n

        def pick(context: Context) -> Any:
            if return_probabilities:
                (picks, scores), probabilities = draw(self.strategy, context, n)
                return (picks, scores, probabilities) if return_scores else (picks, probabilities)
            picks, scores = context.select(self.strategy, n, return_scores=True)
            if return_scores and scores is None:
                scores = context.scores(self.strategy, picks)
            return (picks, np.asarray(scores)) if return_scores else picks

        ineligible = {"labeled": labeled, "pending": pending, "exclude": exclude}
        trainer = self._trained_for(X_pool, exclude)
        return ask(pick, self, trainer, X_pool, **ineligible, costs=costs, max_cost=max_cost)

    def score_pool(self, X_pool: Rows) -> FloatArray:
        """One utility for each row; higher is more wanted.

        For a batch strategy it is each row's gain as a first pick. A strategy with no such gain
        raises TypeError, and one that needs the model raises NotFittedError during a cold start.
        """
        with renumbered("X_pool", "X_pool"):  # for a remedy other than `exclude`
            trainer = self._trained_for(X_pool)
            return ask(lambda context: context.scores(self.strategy), self, trainer, X_pool)

    def synthesize(
        self, bounds: Any, n: int | None = None, *, constraints: Any = None, pending: Rows = None
    ) -> Rows:
        """Propose new rows to label, with no pool. See :doc:`/guide/synthesis`.

        Each row maximises the strategy's utility over the feasible points, given the rows before
        it. A design with `exchange=True` is optimised as a whole. `"auto"` is the model's
        uncertainty.

        Parameters
        ----------
        bounds : dict, list, or array of shape (n_features, 2)
            The values that each input may take, before any pipeline steps. A dict, or a frame's
            index, gives them by column name. Each is one of:

            - `(low, high)`: any number between. A list of two numbers means the same.
            - `(low, high, "log")`: the same, on a log scale.
            - `(low, high, "whole")`, which may also have `"log"`, or a `range`: whole numbers.
            - A list or a set of levels: categories if they are texts, or else just those numbers.
              With a `pandas.CategoricalDtype`, the proposals' column has that type.
        n : int, optional
            How many, by default `batch_size`.
        constraints : constraint, function, or a list of those, optional
            scipy's `LinearConstraint` or `NonlinearConstraint`, over the factors in the order of
            `bounds`, where `lb == ub` is an equality. Or a function that takes rows, in the form
            of the result, and gives a bool for each. If no point is feasible, that is a ValueError.
        pending : rows, optional
            Runs that are under way. The proposals take them into account.

        Returns
        -------
        rows : array of shape (n, n_features)
            A data frame, if the labelled rows are one; before any labels, if `bounds` has names.
        """
        check_count(n, "n", minimum=0, optional=True)
        check_settings(self)
        trainer = self._trained()
        space, n = Space(bounds, trainer.data.X, constraints), self.batch_size if n is None else n

        def propose(trainer: Trainer) -> Rows:
            make_context = partial(query_context, self, trainer)
            return synthesize(self.strategy, make_context, space, n, pending)

        with noting_few_labels(trainer, propose):
            return propose(trainer)

    def make_context(self, X_pool: Rows, **arguments: Any) -> Context:
        """The :class:`~skactive.strategies.Context` that a query would give to its strategy.

        Use it to call a strategy's own methods. `arguments` are those of :meth:`query`, from
        `labeled` to `max_cost`.
        """
        check_settings(self)
        trainer = self._with_pool(X_pool, arguments.get("exclude"))
        return query_context(self, trainer, X_pool, **arguments)

    def get_metadata_routing(self) -> MetadataRouter:
        """Route metadata to the estimator, and ask for a start. `teach` is routed as `fit`."""
        # Not the whole of its own request, which would refuse the estimator's `sample_weight`.
        own = BaseEstimator.get_metadata_routing(self).fit.requests
        request = MetadataRequest(owner=type(self).__name__)
        for name in ("labeled", "start_from"):
            request.fit.add_request(param=name, alias=own.get(name))
        return super().get_metadata_routing().add_self_request(request)

    def _trained_for(self, X_pool: Rows, exclude: Any = None) -> Trainer:
        check_settings(self)
        trainer = self._with_pool(X_pool, exclude)
        if isinstance(trainer.data.X, dict | None):  # or their shape tells rows from inputs
            check_pool(self.estimator, X_pool)
        return trainer

    def _with_pool(self, X_pool: Rows, exclude: Any) -> Trainer:
        """The trainer, up to date. A model that learns from the pool has seen this one."""
        return (
            self._hand_over(X_pool, exclude)
            if learns_from_pool(self.estimator)
            else self._trained()
        )

    @locked
    def _hand_over(self, X_pool: Rows, exclude: Any) -> Trainer:
        trainer = trainer_of(self)
        X = as_expected_by(self.estimator, as_pool(X_pool, like=trainer.data.X), "X_pool")
        usable = CandidateSet(n_rows(X)).without(check_positions(exclude, "exclude", X))
        positions = usable.sample(POOL_ROWS, seed=0)
        after = trainer.with_pool(X, positions)
        with (
            nullcontext()
            if after is trainer
            else renumbered("X_unlabeled", "X_pool", positions, POOL_REMEDY)
        ):
            self._state = trained(after)
        return self._state
