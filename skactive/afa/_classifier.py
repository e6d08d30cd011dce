"""AFAClassifier, the result of an acquisition, and the checks of their arguments."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from skactive._checks import check_count, check_option, check_share, is_na
from skactive._typing import BoolArray, FloatArray, IntArray, Rows, Seed
from skactive._utils import with_parameters
from skactive.afa import _storage
from skactive.afa._agent import Episodes, Fetcher
from skactive.afa._columns import fit_columns, read_table
from skactive.afa._prices import (
    find_columns,
    name_groups,
    read_budget,
    read_cost_weight,
    read_prices,
)
from skactive.afa._training import fit_agent


@dataclass(frozen=True, eq=False)
class Acquisition:
    """What :meth:`AFAClassifier.acquire` bought, and what it concluded.

    Attributes
    ----------
    mask : bool ndarray of shape (n_samples, n_features)
        The cells that the prediction used.
    cost : ndarray of shape (n_samples,)
        What each row spent.
    proba : ndarray of shape (n_samples, n_classes)
        The class probabilities, in the order of `classes_`.
    order : int ndarray of shape (n_samples, n_groups)
        The features, or positions in `groups_`, in the order bought and padded with -1.
    """

    mask: BoolArray
    cost: FloatArray
    proba: FloatArray
    order: IntArray


@with_parameters
class AFAClassifier(ClassifierMixin, BaseEstimator):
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
        The price of one unit of cost, in nats of log loss. "auto" is 0.05 over the mean cost.
        It can be changed after `fit`.
    budget : float, default=None
        The most that one row may spend. It can be changed after `fit`.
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
        "auto" is `1300 * sqrt(rows * groups * log2(classes))`, up to 1.5 million.
    validation_fraction : float, default=0.1
        The share of rows, up to 2,000, held out for early stopping and calibration. If that
        comes to fewer than 30 rows, neither is done.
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
    >>> print(clf.score(X, y) > 0.9, clf.acquire(X).cost.max() <= 6)
    True True
    """

    _: KW_ONLY
    costs: Any = None
    groups: Any = None
    shared_costs: Any = None
    cost_weight: float | str = "auto"
    budget: float | None = None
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_agent")

    def fit(self, X: Rows, y: Any) -> Self:
        """Learn to classify and to buy, from rows whose features are already paid for."""
        self._check_settings()
        table = read_table(X)
        columns = fit_columns(table)
        values = columns.encode(table)
        classes, codes = _read_labels(y, len(values))
        prices = read_prices(self.costs, self.groups, self.shared_costs, columns.names)
        group_names = name_groups(prices, self.groups, columns.names)
        trainer = fit_agent(self, values, columns.categorical, classes, codes, prices)
        validate_data(self, X, skip_check_array=True)
        self.classes_, self._columns, self._agent = classes, columns, trainer.agent
        self.groups_, self.group_names_ = prices.groups, group_names
        self.n_steps_, self.validation_loss_ = trainer.n_steps, trainer.history
        return self

    def predict(self, X: Rows) -> np.ndarray:
        """The likeliest class of each row, from the cells of `X` that the policy buys."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Rows) -> FloatArray:
        """Class probabilities, from the cells of `X` that the policy buys."""
        return self.acquire(X).proba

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
            The `mask`, `cost`, `proba` and `order` of each row.
        """
        episodes = self._start(self._encode(X), cost_weight, budget)
        episodes.known = episodes.available & self._cell_mask(known, len(episodes), "known")
        return self._finish(episodes)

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
            The `mask`, `cost`, `proba` and `order` of each row.
        """
        check_is_fitted(self)
        keys = _row_keys(rows)
        labels = getattr(self, "feature_names_in_", range(self.n_features_in_))
        episodes = self._start(np.zeros((len(keys), self.n_features_in_)), cost_weight, budget)

        def fetcher(buyers: IntArray, groups: IntArray) -> None:
            values = np.full((len(buyers), self.n_features_in_), np.nan)
            cells = episodes[buyers].cells(groups)
            for i, j in np.argwhere(cells):
                values[i, j] = self._columns.encode_cell(j, fetch(keys[buyers[i]], labels[j]))
            scores = self._agent.basis.standardize(values)
            episodes.scores[buyers] = np.where(cells, scores, episodes.scores[buyers])
            episodes.available[buyers] &= ~(cells & np.isnan(values))

        return self._finish(episodes, fetcher)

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

    def _encode(self, X: Rows) -> FloatArray:
        check_is_fitted(self)
        table = read_table(X, numeric=not self._columns.categorical.any())
        validate_data(self, X, skip_check_array=True, reset=False)
        return self._columns.encode(table)

    def _cell_mask(self, cells: Any, n_rows: int, source: str) -> BoolArray:
        """None, a list of columns and groups, or a Boolean mask, as (n_rows, features)."""
        names = self._columns.names
        mask = np.zeros((n_rows, len(names)), dtype=bool)
        if cells is None:
            return mask
        given = np.asarray(list(cells.values()) if isinstance(cells, Mapping) else cells)
        if given.dtype != bool and given.ndim < 2 and not isinstance(cells, Mapping):
            groups = dict(zip(self.group_names_, self.groups_, strict=True))
            mask[:, find_columns(cells, names, source=source, groups=groups)] = True
            return mask
        shapes = (), mask.shape[1:], mask[:1].shape, mask.shape
        if given.dtype != bool or given.shape not in shapes:
            raise ValueError(
                f"{source} has type {given.dtype} and shape {given.shape}, but must be a list of "
                f"columns, or a Boolean mask of shape {mask.shape[1:]} or {mask.shape}."
            )
        labels = list(cells.keys() if hasattr(cells, "keys") else getattr(cells, "columns", []))
        if labels and labels != list(range(len(names))):
            given = given[..., find_columns(map(str, labels), names, source=source).argsort()]
        return mask | given

    def _start(self, values: FloatArray, cost_weight: Any, budget: Any) -> Episodes:
        prices = self._agent.prices
        weight = self.cost_weight if cost_weight is None else cost_weight
        cap = self.budget if budget is None else budget
        return Episodes(
            prices,
            scores=self._agent.basis.standardize(values),
            available=~np.isnan(values),
            known=np.zeros(values.shape, dtype=bool),
            cost_weight=np.full(len(values), read_cost_weight(weight, prices)),
            budget=np.full(len(values), read_budget(cap)),
        )

    def _finish(self, episodes: Episodes, fetcher: Fetcher | None = None) -> Acquisition:
        cap, prepaid = episodes.budget, episodes.prices.cost_of(episodes.known)
        episodes.budget = cap + prepaid
        order, log_proba = self._agent.run_episodes(episodes, fetcher)
        cost = episodes.prices.cost_of(episodes.known) - prepaid
        rounded = np.where(np.isclose(cost, cap, rtol=1e-9, atol=0), cap, cost)
        return Acquisition(episodes.known, rounded, self._agent.calibrated(log_proba), order)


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


def _read_labels(y: Any, n_rows: int) -> tuple[np.ndarray, IntArray]:
    """The classes, and each row's position among them."""
    if y is None:
        raise ValueError("AFAClassifier requires y to be passed, but the target y is None.")
    y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(y)} labels. Give one for each row.")
    if y.dtype.kind in "fO" and (missing := [i for i, label in enumerate(y) if is_na(label)]):
        raise ValueError(f"y is NaN or None at position {missing[0]}. Drop rows with no label.")
    assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes[0]}, but at least two are needed.")
    return classes, codes
