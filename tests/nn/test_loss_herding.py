"""A loss module trained after its net, and the strategy that spreads a batch with it."""

import pickle
from functools import cache, partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import spearmanr
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch import NeuralNetClassifier, NeuralNetRegressor
from torch import nn
from torch.utils.data import TensorDataset

from benchmarks.nets import tasks
from skactive import ActiveLearner
from skactive.nn import LearningLossClassifier
from skactive.strategies import LearningLoss, LossHerding, Shortlist
from tests.nn import nets
from tests.nn.nets import blobs, classifier, regressor, same_weights, weights

AFTER = LearningLoss(oversample=None, joint=False)
X, y = blobs()
seeded_net = partial(classifier, kind=LearningLossClassifier, random_state=0)


def taught(net, X, y, strategy=AFTER):
    return ActiveLearner(net, strategy, random_state=0).fit(X, y)


@cache
def digits():
    """An overfitted net, and rows that it has not seen."""
    X, y = tasks.digits()
    net = NeuralNetClassifier(criterion=nn.CrossEntropyLoss, **tasks.training(tasks.small_mlp, 30))
    return taught(net, X[:60], y[:60]), X[60:860], y[60:860]


def picks_of(strategy, n=20):
    learner, pool, _ = digits()
    return learner.make_context(pool).select(strategy, n)


def test_outputs_order_new_rows_by_loss_better_than_layers_do():
    learner, pool, labels = digits()
    losses = -np.log(learner.predict_proba(pool)[np.arange(len(pool)), labels])
    context = learner.make_context(pool)
    by_outputs, by_layers = (
        spearmanr(context.scores(LearningLoss(joint=False, inputs=inputs)), losses).statistic
        for inputs in ("auto", "layers")
    )
    assert by_outputs > max(0.8, by_layers + 0.1)


def test_the_batch_has_many_errors_and_no_class_fills_it():
    learner, pool, labels = digits()
    picks, top = picks_of(LossHerding()), picks_of(AFTER)
    is_wrong = learner.predict(pool) != labels
    assert is_wrong[picks].mean() > 1.5 * is_wrong.mean()
    assert np.bincount(labels[picks]).max() < np.bincount(labels[top]).max()


def test_it_is_herding_within_a_shortlist():
    by_hand = Shortlist(AFTER, "max_herding", size=60)
    assert_array_equal(picks_of(LossHerding(shortlist=3)), picks_of(by_hand))


def test_a_query_leaves_the_net_and_the_generator_alone():
    learner = taught(classifier(module__dropout=0.5, module__norm=True), X, y, LossHerding())
    net, state = learner.estimator_, torch.get_rng_state()
    before, attributes = weights(net.module_), dict(vars(net))
    with torch.no_grad():
        picks = learner.query(X, 3)
    assert same_weights(net.module_, before)
    assert all(value is attributes[name] for name, value in vars(net).items())
    assert torch.equal(torch.get_rng_state(), state)
    assert_array_equal(pickle.loads(pickle.dumps(learner)).query(X, 3), picks)


def noisy_plane():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, size=(400, 4))
    return X, X[:, 0] + 0.2 * np.exp(2 * X[:, 1]) * rng.normal(size=400)


def masks():
    """Faint images have uncertain pixels."""
    rng = np.random.default_rng(0)
    images = rng.normal(size=(400, 3, 2, 2)) * rng.uniform(0, 3, size=(400, 1, 1, 1))
    return images, images.argmax(axis=1)


def two_classes():
    X = np.random.default_rng(0).normal(size=(400, 4))
    return X, (X[:, 0] > 0).astype(float)


def boxes_loss(outputs, boxes):
    return tasks.DetectionLoss()(outputs, [torch.tensor(some) for some in boxes])


def mean_loss(loss):
    def of_rows(outputs, targets):
        targets = torch.tensor(targets)
        outputs = outputs.reshape_as(targets) if targets.is_floating_point() else outputs
        return loss(outputs, targets, reduction="none").reshape(len(targets), -1).mean(dim=1)

    return of_rows


@pytest.mark.parametrize(
    ("net", "data", "loss"),
    [
        (
            NeuralNetRegressor(**tasks.training(partial(tasks.small_mlp, 4, 1), 4)),
            noisy_plane,
            mean_loss(nn.functional.mse_loss),
        ),
        (nets.binary(), two_classes, mean_loss(nn.functional.binary_cross_entropy_with_logits)),
        (classifier(nets.segmenter), masks, mean_loss(nn.functional.cross_entropy)),
        (tasks.detector(3).set_params(stop_gradient=0), partial(tasks.boxes, 400), boxes_loss),
    ],
    ids=["regression", "one logit", "pixels", "boxes"],
)
def test_any_loss_is_learned(net, data, loss):
    X, y = data()
    learner = taught(net, X[:200], y[:200])
    losses = loss(learner.estimator_.forward(X[200:]), y[200:])
    # By chance it is 0, give or take 0.07.
    assert spearmanr(learner.score_pool(X[200:]), losses).statistic > 0.3


def test_padding_changes_no_score():
    words = np.random.default_rng(0).integers(1, 10, size=(40, 5))
    mask = (np.arange(5) <= np.arange(40)[:, None] % 5).astype(int)
    rows = {"input_ids": words, "attention_mask": mask}
    learner = taught(classifier(nets.Tagger, batch_size=16), rows, words % 3)
    scores = learner.score_pool(rows)
    assert np.ptp(scores) > 0
    assert_allclose(learner.score_pool(rows | {"input_ids": words * mask}), scores, rtol=1e-4)


def test_names_datasets_and_pipelines_give_the_scores_of_plain_arrays():
    Z = StandardScaler().fit_transform(X)
    expected = taught(classifier(), Z, y).score_pool(Z)
    dataset = TensorDataset(torch.tensor(Z), torch.tensor(y))
    assert_allclose(taught(classifier(), dataset, y).score_pool(dataset), expected, rtol=1e-4)
    pipeline = make_pipeline(StandardScaler(), seeded_net())
    expected = taught(seeded_net(), Z, y).score_pool(Z)
    named = taught(pipeline, X, np.array(["a", "b", "c"])[y])
    assert_allclose(named.score_pool(X), expected, rtol=1e-4)


class Flat(nn.Module):
    def forward(self, outputs, targets):
        return 0 * outputs.sum()


def test_losses_that_all_tie_give_scores_that_tie():
    scores = taught(regressor(criterion=Flat, max_epochs=1), X[:6], X[:6, 0]).score_pool(X)
    assert np.ptp(scores) == 0


def test_a_frozen_net_needs_labelled_rows():
    net = FrozenEstimator(seeded_net().fit(X, y))
    with pytest.raises(ValueError, match="needs labelled rows"):
        ActiveLearner(net, LossHerding()).query(X, 3)
    assert len(taught(net, X, y, LossHerding()).query(X, 3)) == 3


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (LearningLoss(inputs="outputs"), "needs joint=False"),
        (LearningLoss(joint="no"), "joint"),
        (LossHerding(inputs="output"), "Did you mean 'outputs'"),
        (LossHerding(shortlist=0), "shortlist must be"),
    ],
)
def test_bad_settings_are_named(strategy, message):
    with pytest.raises(ValueError, match=message):
        picks_of(strategy)
