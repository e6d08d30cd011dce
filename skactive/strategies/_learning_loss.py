"""Learning loss: ask about the rows on which the model is predicted to do worst."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from skactive._checks import check_count, check_option
from skactive._data.columns import FeatureMap
from skactive._query import BatchStrategy, Context, Model, Picks
from skactive._typing import FloatArray, IntArray, Matrix, Rows
from skactive._utils import with_parameters
from skactive.strategies._combinators import Delegating, Shortlist
from skactive.strategies._committees.members import fit_others, fit_resamples, strata
from skactive.strategies._committees.posterior import labeled_rows

_N_FOLDS = 5
_INPUTS = ("auto", "outputs", "layers", "both")


@with_parameters
class LearningLoss(BatchStrategy):
    """Pick the rows whose loss is predicted to be highest.

    The defaults are the published method, which does worse than random picks when labels are few.
    Prefer :class:`LossHerding`.

    It needs only a loss for each row, so it serves any task. The prediction comes from:

    - the loss module of a net from :mod:`skactive.nn`, at no further cost;
    - for any other skorch net, a copy with such a module, trained once for each query;
    - for any skorch net with `joint=False`, a module trained on the fitted net's losses;
    - for other models, extra trees that learn the rank of each labelled row's out-of-fold loss
      from its features and the model's outputs. This is an adaptation, not the published method.

    Scores are positive, and only their order means anything. See :doc:`/guide/nets`.

    Parameters
    ----------
    oversample : int or None, default=10
        Choose within a uniform sample of this many times the batch, which keeps the picks from
        being all alike. None takes the top of the whole pool.
    joint : bool, default=True
        Whether a net's loss module is trained together with it. With False, each query trains a
        new module for a hundred small steps, and the net is neither changed nor trained again.
    inputs : {"auto", "outputs", "layers", "both"}, default="auto"
        What the module reads if `joint` is False: the net's outputs in order of size, its hidden
        layers, or both. `"auto"` is `"outputs"` for a classifier with one label for each row, and
        otherwise `"both"`. A joint module reads layers alone.

    References
    ----------
    Yoo and Kweon, "Learning loss for active learning", 2019.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skactive import ActiveLearner
    >>> from skactive.strategies import LearningLoss
    >>> X, y = load_iris(return_X_y=True)
    >>> learner = ActiveLearner(GaussianNB(), LearningLoss(oversample=None), random_state=0)
    >>> picks = learner.fit(X[::2], y[::2]).query(X[1::2], n=10)
    >>> set(y[1::2][picks].tolist())  # the two species that overlap
    {1, 2}
    """

    requires = ("losses",)
    needs_labels = True

    _: KW_ONLY
    oversample: int | None = 10
    joint: bool = True
    inputs: str = "auto"

    def check(self, model: Model) -> None:
        check_count(self.oversample, "oversample", optional=True)
        check_option(self.joint, "joint", (True, False))
        check_option(self.inputs, "inputs", _INPUTS)
        if self.joint and self.inputs in ("outputs", "both"):
            raise ValueError(
                f"inputs={self.inputs!r} needs joint=False, since a loss module that is trained "
                "with the net reads only its layers."
            )

    def choose_candidates(self, context: Context, n: int) -> IntArray:
        return context.candidates(self.oversample and self.oversample * n)

    def prepare(self, context: Context) -> Callable[[Rows], FloatArray]:
        if self.joint or not context.model.supports("layers"):
            return context.cached("learning_loss", partial(_loss_predictor, context))
        fit = partial(_after_the_net, context, self.inputs)
        return context.cached(f"learning_loss from {self.inputs}", fit)


@with_parameters
class LossHerding(Delegating):
    """Learning loss with a varied batch: pick typical rows among those of high predicted loss.

    It shortlists rows by `LearningLoss(oversample=None, joint=False)`, and :class:`MaxHerding`
    takes those that best cover the pool. So it needs only a loss for each row, and an ordinary
    skorch net, which it neither changes nor trains again. Other models are served as by
    :class:`LearningLoss`. A row's own score is its predicted loss, and a pick's is its gain in
    coverage. See :doc:`/guide/nets`.

    Parameters
    ----------
    shortlist : int, default=10
        The shortlist's length, as a multiple of the batch. With 1, predicted loss alone decides.
        Small batches do best with the default, and batches of about a thousand with 3.
    inputs : {"auto", "outputs", "layers", "both"}, default="auto"
        What a net's loss module reads, as for :class:`LearningLoss`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skactive import ActiveLearner
    >>> from skactive.strategies import LossHerding
    >>> X, y = load_iris(return_X_y=True)
    >>> learner = ActiveLearner(GaussianNB(), LossHerding(shortlist=3), random_state=0)
    >>> picks = learner.fit(X[::2], y[::2]).query(X[1::2], n=6)
    >>> set(y[1::2][picks].tolist())  # the two species that overlap
    {1, 2}
    """

    requires = ("losses",)

    _: KW_ONLY
    shortlist: int = 10
    inputs: str = "auto"

    def check(self, model: Model) -> None:
        check_count(self.shortlist, "shortlist")

    def sub_strategies(self, model: Model) -> list[Any]:
        return [self._by_loss]

    def select(self, context: Context, n: int) -> Picks:
        if not context.has_features:  # there are no distances to spread a batch by
            return super().select(context, n)
        strategy = Shortlist(self._by_loss, "max_herding", self.shortlist * n)
        return context.select(strategy, n, return_scores=True)

    def _active(self, context: Context) -> Any:
        return self._by_loss

    @property
    def _by_loss(self) -> LearningLoss:
        return LearningLoss(oversample=None, joint=False, inputs=self.inputs)


def _after_the_net(context: Context, inputs: str) -> Callable[[Rows], FloatArray]:
    model, X = context.model, labeled_rows(context, "Learning the loss")
    if inputs == "auto":
        # A classifier's layers mostly tell the module which class a row is of.
        inputs = "outputs" if model.is_classifier and not model.is_multi_output else "both"
    score = model.fit_loss_module(X, context.y_labeled, inputs=inputs, seed=context.seed)
    return partial(_from_loss_module, score, None)


def _loss_predictor(context: Context) -> Callable[[Rows], FloatArray]:
    model = context.model
    if model.supports("loss_module"):
        return partial(_from_loss_module, model.predicted_losses, None)
    if not model.supports("layers"):
        return _from_folds(context)
    trained = fit_others(context, [model.with_loss_module()])
    return partial(_from_loss_module, trained.members[0].predicted_losses, trained.shared_steps)


def _from_loss_module(
    score: Callable[[Rows], FloatArray], steps: Callable[[Rows], Rows] | None, X: Rows
) -> FloatArray:
    # Softplus: a ranking loss leaves the sign open, and utilities are never negative.
    return np.logaddexp(0, score(X if steps is None else steps(X)).astype(float))


def _from_folds(context: Context) -> Callable[[Rows], FloatArray]:
    from sklearn.ensemble import ExtraTreesRegressor  # slow to import

    model, y = context.model, context.y_labeled
    X = labeled_rows(context, "Learning the loss")
    mapping = context.feature_map if context.has_features else None
    outputs = _out_of_fold(context)
    if model.is_classifier:
        losses = 1 - outputs[np.arange(len(y)), (y[:, None] == model.classes).argmax(axis=1)]
    else:
        losses = np.abs(outputs - y)
    trees = ExtraTreesRegressor(
        50, min_samples_leaf=max(1, round(len(y) ** 0.5 / 2)), random_state=context.seed
    )
    loss_features = _loss_features(mapping, X, outputs)
    trees.fit(loss_features, rankdata(losses) / len(y), sample_weight=context.sample_weight)
    return partial(_from_trees, model, mapping, trees)


def _from_trees(model: Model, mapping: FeatureMap | None, trees: Any, X: Rows) -> FloatArray:
    return trees.predict(_loss_features(mapping, X, model.outputs(X)))


def _loss_features(mapping: FeatureMap | None, X: Rows, outputs: FloatArray) -> Matrix:
    """What a loss is predicted from: the model's outputs, its two highest, and its features."""
    if outputs.ndim == 1:
        own = outputs[:, None]
    else:
        own = np.hstack([outputs, np.sort(outputs, axis=1)[:, -2:]])
    if mapping is None:
        return own
    if not sparse.issparse(Z := mapping(X)):
        return np.hstack([own, Z])
    joined = sparse.hstack([sparse.csr_array(own), Z], format="csr")
    index = joined.indices.astype(np.int32), joined.indptr.astype(np.int32)  # as trees demand
    return sparse.csr_array((joined.data, *index), shape=joined.shape)


def _out_of_fold(context: Context) -> FloatArray:
    """Each labelled row's outputs, from a refit of the model's last step that has not seen it."""
    groups = [context.rng.permutation(group) for group in strata(context)]
    n = len(context.y_labeled)
    n_folds, folds = min(_N_FOLDS, n), np.empty(n, dtype=np.intp)
    folds[np.concatenate(groups)] = np.arange(n) % n_folds
    samples = [_training_rows(groups, folds == fold, context.rng) for fold in range(n_folds)]
    return fit_resamples(context, samples, reseed=False)(context.X_labeled)[folds, np.arange(n)]


def _training_rows(
    groups: list[IntArray], held_out: np.ndarray, rng: np.random.Generator
) -> IntArray:
    """The rows, with others of their class in place of those held out.

    So a refit has as many of each class as the model had, which may be the least it can take. The
    only row of a class has to stay.
    """
    rows = np.arange(len(held_out))
    for group in groups:
        out, kept = group[held_out[group]], group[~held_out[group]]
        if len(kept):
            rows[out] = rng.choice(kept, len(out), replace=False)
    return rows
