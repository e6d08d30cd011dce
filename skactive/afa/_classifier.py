"""AFAClassifier, the classifier that decides which features to buy."""

import copy
import warnings
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from skactive._checks import check_count, check_option, check_share
from skactive._typing import BoolArray, FloatArray, IntArray, Rows, Seed
from skactive._utils import with_parameters
from skactive.afa import _storage
from skactive.afa._advice import advice, why_nothing
from skactive.afa._agent import Episodes, Fetcher
from skactive.afa._base import Acquisition, BaseAcquirer, code_labels, read_device, read_seed
from skactive.afa._goals import Goal, check_choosable, read_goal
from skactive.afa._predictor import Predictor, conclude, make_predictor
from skactive.afa._prices import (
    cell_mask,
    name_groups,
    read_budget,
    read_cost_weight,
    read_prices,
)
from skactive.afa._rows import LabeledRows, label_rows
from skactive.afa._training import AgentTrainer, class_weights, make_agent, read_options
from skactive.afa._tuning import MANY_ROWS, OperatingPoint, Tuner, UnreachableError, check_scoring
from skactive.afa._validation import hold_out

# What "auto" means to a model from before operating points: nats for a feature of mean cost.
UNTUNED_COST_WEIGHT = 0.05


@with_parameters
class AFAClassifier(BaseAcquirer):
    """A classifier that decides, row by row, which features are worth their price.

    It buys one feature at a time, chosen from the values seen so far, and stops when no feature
    is worth its price. It minimizes the log loss plus `cost_weight` times the cost.
    Features need no scaling. A data frame may have categorical and string columns. NaN means
    that a value cannot be had for that row.

    Read more in :doc:`/guide/feature_acquisition`.

    Parameters
    ----------
    costs : array-like of shape (n_features,) or mapping of column to float, default=None
        The price of each feature, in any unit; None is 1 for each. A feature that costs 0 is
        always used. Here and below, a column is a name or a position.
    groups : list of lists of columns, or mapping of name to columns, default=None
        Features that are bought together, for the sum of their costs.
    shared_costs : list of (columns, float), default=None
        Parts of `costs` that a row pays once, such as drawing blood: after one of the columns
        is bought, each of the others costs that much less.
    cost_weight : float or "auto", default="auto"
        The price of one unit of cost, in nats of log loss. "auto" is chosen from the cost curve:
        for `mean_cost`, `target_score` or `mistake_costs`, or else where the curve flattens.
        It can be changed after `fit`, and a number then overrides that choice.
    budget : float, default=None
        The most that one row may spend. It can be changed after `fit`; a goal then needs `tune`.
    mean_cost : float, default=None
        What to spend on a row on average. Hard rows may spend what easy rows save.
    target_score : float, default=None
        Spend the least that reaches this `scoring` on the held-out rows. If nothing does, `fit`
        raises.
    scoring : str or scorer, default="balanced_accuracy"
        The score for `target_score` and `operating_point_`. A scorer is made by `make_scorer`.
    mistake_costs : mapping or array-like of shape (n_classes, n_classes), default=None
        What a mistake costs, in the unit of `costs`: by true class, by (true, predicted) pair, or
        as a matrix with a row for each true class. `predict` gives the class of least expected
        cost. Unless told how much to spend, the model minimizes the cost of features and mistakes.
    predictor : classifier, default=None
        Makes the final prediction, in place of the network. A clone is trained on the columns of
        `X`, with NaN for what was not bought. The network still chooses what to buy, and
        predicts again if this is set to None after `fit`.
    policy : {"dqn", "greedy"}, default="dqn"
        "dqn" looks ahead. "greedy" buys the most information for the money at each step.
    encoder : {"auto", "sum", "set", "naive"}, default="auto"
        How the known values are read: "sum" adds up a learned curve for each feature, "set" is
        the LSTM with attention of [1]_, and "naive" is an MLP on the masked values and the mask.
        "auto" is "sum", and is free to improve between releases.
    reward : {"step", "final"}, default="step"
        The reward of "dqn": the information in each purchase, or minus the final log loss.
    joint : bool, default=True
        Whether the classifier goes on learning with the policy, or is frozen after pretraining.
    class_weight : dict or "balanced", default=None
        The weight of each class in the loss. It tilts the probabilities too.
    max_steps : int or "auto", default="auto"
        The most environment steps, rounded up to a multiple of 512. Pretraining grows with it.
        "auto" grows with `sqrt(rows * groups * log2(classes))`, and is free to change.
    validation_fraction : float, default=0.1
        The share of rows, up to 2,000, held out for early stopping, calibration and the choice of
        how much to spend. If that comes to fewer than 30 rows, none is held out. For
        `target_score` or `mistake_costs`, a share above 0 is raised to give 300 rows, up to 0.3.
    n_iter_no_change : int, default=8
        Training stops after this many checks without a lower validation loss, cost included.
    device : str or torch.device, default="cpu"
        Where to train. The fitted model lives and predicts on the CPU.
    random_state : int, RandomState, Generator or None, default=None
        The seed. Torch's global generator is neither read nor advanced.
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    groups_ : list of int ndarray
        The columns of each thing that can be bought: `groups` in order, then each other feature.
    group_names_ : list of str
        A name for each of those.
    operating_point_ : OperatingPoint
        What "auto" stands for, with its mean cost and held-out score.
    n_steps_ : int
        The environment steps taken.
    validation_loss_ : list of float
        The held-out log loss plus weighted cost at each check.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if `X` had them.

    References
    ----------
    .. [1] H. Shim, S. J. Hwang and E. Yang, "Joint active feature acquisition and
       classification with variable-size set encoding", NeurIPS 2018.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skactive.afa import AFAClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> clf = AFAClassifier(costs=[1, 1, 5, 5], budget=6, random_state=0).fit(X, y)
    >>> print(clf.score(X, y) > 0.85, clf.acquire(X).cost.max() <= 6)
    True True
    """

    _: KW_ONLY
    costs: Any = None
    groups: Any = None
    shared_costs: Any = None
    cost_weight: float | str = "auto"
    budget: float | None = None
    mean_cost: float | None = None
    target_score: float | None = None
    scoring: Any = "balanced_accuracy"
    mistake_costs: Any = None
    predictor: Any = None
    policy: str = "dqn"
    encoder: str = "auto"
    reward: str = "step"
    joint: bool = True
    class_weight: Any = None
    max_steps: int | str = "auto"
    validation_fraction: float = 0.1
    n_iter_no_change: int = 8
    device: Any = "cpu"
    random_state: Seed = None
    verbose: int = 0

    # These serve models that were stored before they existed, too.
    _goal = Goal()
    _predictor = None

    def fit(self, X: Rows, y: Any) -> Self:
        """Learn to classify and to buy, from rows whose features are already paid for."""
        self._check_settings()
        data, rng = self._read(X, y), read_seed(self.random_state)
        prices = read_prices(self.costs, self.groups, self.shared_costs, data.columns.names)
        group_names = name_groups(prices, self.groups, data.columns.names)
        weights = class_weights(self.class_weight, data.classes, data.y)[data.y]
        goal = read_goal(self, data.classes)
        check_scoring(self.scoring, data.classes)
        held = hold_out(data.y, goal.held_out_share(self.validation_fraction, len(data.y)), rng)
        goal.check_held_out(data.y[held], data.classes)
        agent = make_agent(self, data, prices, weights, held)
        predictor = make_predictor(self.predictor, X, data, agent.prior, rng)
        rows = label_rows(agent, data.values, data.y, weights)
        options = read_options(self, data, agent)
        trainer = AgentTrainer(agent, rows[~held], rows[held], options, rng)
        trainer.run()

        validate_data(self, X, skip_check_array=True)
        self.classes_, self._columns = data.classes, data.columns
        self._agent, self._predictor = agent, predictor
        self.groups_, self.group_names_ = prices.groups, group_names
        self.n_steps_, self.validation_loss_ = trainer.n_steps, trainer.history
        tuner = self._tuner(rows[rng.permutation(len(rows))[:MANY_ROWS]], rows[held])
        self.operating_point_, self._goal = tuner.by_information(), Goal()
        if predictor is not None:
            weight = read_cost_weight(self.cost_weight, auto=self.operating_point_.cost_weight)
            predictor.fit(agent, trainer.train, rows[held], (weight, options.budget), rng)
        try:
            return self._choose(tuner)
        except UnreachableError as error:
            error.add_note("The model is trained: tune(X, y, ...) takes another goal at once.")
            raise

    def tune(
        self,
        X: Rows,
        y: Any,
        *,
        mean_cost: float | None = None,
        target_score: float | None = None,
        mistake_costs: Any = None,
        scoring: Any = None,
    ) -> Self:
        """Choose how much to spend from held-out rows, with no new training.

        The goal that is given here becomes the estimator's own, in place of its `cost_weight`,
        `mean_cost` and `target_score`. Its `mistake_costs` stay unless they are given too. With no
        goal, the estimator's parameters say what to choose.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            Rows that `fit` did not see, with all their values.
        y : array-like of shape (n_samples,)
            Their classes.
        mean_cost, target_score, mistake_costs, scoring : default=None
            As in the constructor.

        Returns
        -------
        self
            With a new `operating_point_`. After an error it is as it was.
        """
        values = self._encode(X)
        codes = code_labels(self._read_labels(y, len(values)), self.classes_)
        given = {
            "mean_cost": mean_cost,
            "target_score": target_score,
            "mistake_costs": mistake_costs,
        }
        given = {name: value for name, value in given.items() if value is not None}
        if given:
            given = {"cost_weight": "auto", "mean_cost": None, "target_score": None} | given
        tuned = copy.copy(self).set_params(**given, scoring=scoring or self.scoring)
        check_choosable(tuned)
        check_scoring(tuned.scoring, self.classes_)
        prices = read_prices(self.costs, self.groups, self.shared_costs, self._columns.names)
        if not prices.equals(self._agent.prices):
            raise ValueError(
                "costs, groups or shared_costs have changed since fit, but the policy learned the "
                "earlier ones. Fit again."
            )
        read_goal(tuned, self.classes_).check_held_out(codes, self.classes_)
        # The prior has the class weights in it, so this gives the classes the same say as in fit.
        balance = self._agent.prior / np.bincount(codes, minlength=len(self.classes_)).clip(min=1)
        weights = np.ones(len(codes)) if self.class_weight is None else balance[codes]
        rows = label_rows(self._agent, values, codes, weights)
        tuner = tuned._tuner(rows[np.random.default_rng(0).permutation(len(rows))], rows)
        tuned.operating_point_ = tuner.by_information()
        self.__dict__ = tuned._choose(tuner).__dict__
        return self

    def acquire(
        self,
        X: Rows,
        *,
        cost_weight: float | str | None = None,
        budget: float | None = None,
        known: Any = None,
    ) -> Acquisition:
        """Buy features for each row, with `X` as the oracle, and predict from them.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The value that each purchase would reveal, or NaN where none can be had.
        cost_weight, budget : float, default=None
            None is the estimator's own setting. A budget of `np.inf` lifts the cap.
        known : list of columns, bool or bool array-like, default=None
            Cells that are known from the start, as columns, names of groups or a mask that
            broadcasts to `X`. They are used, and count as paid for outside the budget, shared
            costs included. A mask with column names is matched by name.

        Returns
        -------
        Acquisition
            The `mask`, `cost`, `proba`, `order` and `prediction` of each row.
        """
        values = self._encode(X)
        episodes = self._start(values, cost_weight, budget)
        episodes.known = episodes.available & self._cell_mask(known, len(episodes), "known")
        return self._finish(episodes, values)

    def acquire_from(
        self,
        fetch: Callable[[Any, Any], Any],
        rows: Iterable[Any],
        *,
        cost_weight: float | str | None = None,
        budget: float | None = None,
    ) -> Acquisition:
        """Like :meth:`acquire`, but fetch each value only when it is bought.

        Parameters
        ----------
        fetch : callable
            `fetch(row, column)` returns one value, or None or NaN, at no cost, if it cannot be
            had. `column` is a name if `fit` saw names, else a position. No cell is fetched twice.
        rows : iterable
            What identifies each row to `fetch`.
        cost_weight, budget : float, default=None
            As in :meth:`acquire`.

        Returns
        -------
        Acquisition
            The `mask`, `cost`, `proba`, `order` and `prediction` of each row.
        """
        check_is_fitted(self)
        keys = _row_keys(rows)
        labels = getattr(self, "feature_names_in_", range(self.n_features_in_))
        fetched = np.zeros((len(keys), self.n_features_in_))
        episodes = self._start(fetched, cost_weight, budget)

        def fetcher(buyers: IntArray, groups: IntArray) -> None:
            values = np.full((len(buyers), self.n_features_in_), np.nan)
            cells = episodes.cells(groups, buyers)
            for i, j in np.argwhere(cells):
                values[i, j] = self._columns.encode_cell(j, fetch(keys[buyers[i]], labels[j]))
            scores = self._agent.basis.standardize(values)
            episodes.scores[buyers] = np.where(cells, scores, episodes.scores[buyers])
            fetched[buyers] = np.where(cells, values, fetched[buyers])
            episodes.available[buyers] &= ~(cells & np.isnan(values))

        return self._finish(episodes, fetched, fetcher)

    def recommend(
        self,
        X_known: Rows,
        *,
        unavailable: Any = None,
        cost_weight: float | str | None = None,
        budget: float | None = None,
    ) -> IntArray:
        """What to measure next for each partly known row.

        Parameters
        ----------
        X_known : array-like or data frame of shape (n_samples, n_features)
            The values measured so far, and NaN for the rest. Their cost counts as spent.
        unavailable : list of columns or bool array-like, default=None
            What cannot be had: columns, names of groups, or a mask that broadcasts to `X_known`.
        cost_weight, budget : float, default=None
            As in :meth:`acquire`.

        Returns
        -------
        int ndarray of shape (n_samples,)
            A feature, or with `groups` a position in `groups_`; -1 means stop. Then
            `acquire(X_known, known=True).proba` is the prediction from all that was measured.
        """
        episodes = self._start(self._encode(X_known), cost_weight, budget)
        episodes.known = episodes.available
        episodes.available = ~self._cell_mask(unavailable, len(episodes), "unavailable")
        return self._agent.decide(episodes, np.arange(len(episodes)))[0]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to a versioned file that holds no pickled code."""
        check_is_fitted(self)
        _storage.save(self, path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a file that :meth:`save` wrote, in this release or an earlier one."""
        return _storage.load(cls, path)

    def _check_settings(self) -> None:
        """Check the parameters that do not depend on the data."""
        check_option(self.policy, "policy", ("dqn", "greedy"))
        check_option(self.encoder, "encoder", ("auto", "sum", "set", "naive"))
        check_option(self.reward, "reward", ("step", "final"))
        check_option(self.joint, "joint", (True, False))
        check_count(self.max_steps, "max_steps", auto=True)
        check_count(self.n_iter_no_change, "n_iter_no_change")
        check_share(self.validation_fraction, "validation_fraction", zero=True)
        read_budget(self.budget)
        read_device(self.device)
        check_choosable(self)

    @property
    def _active_predictor(self) -> Predictor | None:
        if self.predictor is None:
            return None
        if self._predictor is None or self._predictor.source is not self.predictor:
            raise ValueError("This predictor was set after fit, so it is not trained. Fit again.")
        return self._predictor

    def _tuner(self, rows: LabeledRows, held_out: LabeledRows) -> Tuner:
        goal, budget = read_goal(self, self.classes_), read_budget(self.budget)
        return Tuner(
            self._agent,
            self._active_predictor,
            self.classes_,
            goal,
            self.scoring,
            budget,
            rows,
            held_out,
        )

    def _choose(self, tuner: Tuner) -> Self:
        self.operating_point_, self._goal = tuner.choose(self.operating_point_), tuner.goal
        if message := advice(tuner, self._terms(None), self.cost_weight):
            warnings.warn(message, stacklevel=3)
        return self

    def _why_nothing(self) -> str:
        terms = self._terms(None)
        budget = read_budget(self.budget)
        return why_nothing(self._agent, self._goal, terms.cost_weight, budget, self.cost_weight)

    def _terms(self, cost_weight: Any) -> OperatingPoint:
        """What `cost_weight` stands for. None is the estimator's own."""
        weight = self.cost_weight if cost_weight is None else cost_weight
        if not (isinstance(weight, str) and weight == "auto"):
            return OperatingPoint(read_cost_weight(weight, auto=np.nan))
        if read_goal(self, self.classes_) != self._goal:
            raise ValueError(
                "mean_cost, target_score, mistake_costs or budget is not what the operating point "
                "was chosen for. Call tune(X, y) on held-out rows, which needs no new training."
            )
        untuned = OperatingPoint(UNTUNED_COST_WEIGHT / self._agent.prices.mean_cost)
        return getattr(self, "operating_point_", untuned)

    def _cell_mask(self, cells: Any, n_rows: int, source: str) -> BoolArray:
        groups = dict(zip(self.group_names_, self.groups_, strict=True))
        return cell_mask(cells, n_rows, self._columns.names, groups, source)

    def _start(self, values: FloatArray, cost_weight: Any, budget: Any) -> Episodes:
        terms = self._terms(cost_weight)
        return Episodes(
            self._agent.prices,
            scores=self._agent.basis.standardize(values),
            available=~np.isnan(values),
            known=np.zeros(values.shape, dtype=bool),
            cost_weight=np.full(len(values), terms.cost_weight),
            budget=np.full(len(values), read_budget(self.budget if budget is None else budget)),
            upfront=terms.upfront,
        )

    def _finish(
        self, episodes: Episodes, values: FloatArray, fetcher: Fetcher | None = None
    ) -> Acquisition:
        goal = read_goal(self, self.classes_)
        cap, prepaid = episodes.budget, episodes.prices.cost_of(episodes.known)
        episodes.budget = cap + prepaid
        order, log_proba = self._agent.run_episodes(episodes, fetcher)
        cost = episodes.prices.cost_of(episodes.known) - prepaid
        rounded = np.where(np.isclose(cost, cap, rtol=1e-9, atol=0), cap, cost)
        proba = self._conclude(values, episodes.known, log_proba)
        return Acquisition(episodes.known, rounded, proba, order, self.classes_[goal.decide(proba)])

    def _conclude(self, values: FloatArray, known: BoolArray, log_proba: FloatArray) -> FloatArray:
        return conclude(self._agent, self._active_predictor, values, known, log_proba)


def check_model(estimator: Any) -> None:
    if not isinstance(estimator, AFAClassifier):
        raise TypeError(
            f"This needs an AFAClassifier, but got {type(estimator).__name__}. Pass a search's "
            "best_estimator_, or a Pipeline's last step with the transformed X."
        )
    check_is_fitted(estimator)


def _row_keys(rows: Any) -> list[Any]:
    if hasattr(rows, "columns"):  # iterating over it would give its columns
        raise ValueError("rows is a data frame, but must list row identifiers. Pass its index.")
    is_listing = isinstance(rows, Iterable) and not isinstance(rows, str)
    keys = list(rows) if is_listing else []
    if not keys:
        raise ValueError(
            f"rows must list one or more row identifiers, as range(n) does, got {rows!r}."
        )
    return keys
