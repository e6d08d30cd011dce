"""Learning loss: ask about the rows on which the model is predicted to do worst."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from skactive._checks import check_count
from skactive._data.columns import FeatureMap
from skactive._query import BatchStrategy, Context, Model
from skactive._typing import FloatArray, IntArray, Matrix, Rows
from skactive._utils import with_parameters
from skactive.strategies._committees.members import fit_others, fit_resamples, strata
from skactive.strategies._committees.posterior import labeled_rows

_N_FOLDS = 5


@with_parameters
class LearningLoss(BatchStrategy):
    """Pick the rows whose loss is predicted to be highest.

    It needs only a loss for each row, so it serves any task. The prediction comes from:

    - the loss module of a net from :mod:`skactive.nn`, at no further cost;
    - for any other skorch net, a copy with such a module, trained once for each query;
    - for other models, extra trees that learn the rank of each labelled row's out-of-fold loss
      from its features and the model's outputs. This is an adaptation, not the published method.

    Scores are positive, and only their order means anything. It ignores diversity, which
    :class:`Shortlist` or :class:`Stochastic` can add. See :doc:`/guide/nets`.

    Parameters
    ----------
    oversample : int or None, default=10
        Choose within a uniform sample of this many times the batch, which keeps the picks from
        being all alike. None takes the top of the whole pool.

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

    def check(self, model: Model) -> None:
        check_count(self.oversample, "oversample", optional=True)

    def choose_candidates(self, context: Context, n: int) -> IntArray:
        return context.candidates(self.oversample and self.oversample * n)

    def prepare(self, context: Context) -> Callable[[Rows], FloatArray]:
        return context.cached("learning_loss", partial(_loss_predictor, context))


def _loss_predictor(context: Context) -> Callable[[Rows], FloatArray]:
    model = context.model
    if model.supports("loss_module"):
        return partial(_from_loss_module, model, None)
    if not model.supports("layers"):
        return _from_folds(context)
    trained = fit_others(context, [model.with_loss_module()])
    return partial(_from_loss_module, trained.members[0], trained.shared_steps)


def _from_loss_module(net: Model, steps: Callable[[Rows], Rows] | None, X: Rows) -> FloatArray:
    # Softplus: a ranking loss leaves the sign open, and utilities are never negative.
    return np.logaddexp(0, net.predicted_losses(X if steps is None else steps(X)).astype(float))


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
