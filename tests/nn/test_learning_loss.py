"""The ranking loss, the nets that train with it, and the strategy."""

from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from skorch.callbacks import Callback, Checkpoint, EarlyStopping
from torch import nn

from benchmarks.nets import tasks
from benchmarks.nets.ranking import pairs_in_order
from skactive import ActiveLearner
from skactive.nn import LearningLossClassifier, LearningLossRegressor, ranking_loss
from skactive.strategies import LearningLoss, Shortlist, Stochastic, Subsample
from tests.nn.nets import blobs, built, classifier, regressor, same_weights, weights

X, y = blobs()


def loss_net(**params):
    return classifier(built(), LearningLossClassifier, **{"random_state": 0, **params})


@pytest.mark.parametrize(
    ("predicted", "losses", "margin", "expected"),
    [
        ([3, 1], [5, 2], 1, 0),  # in order, by more than the margin
        ([1.25, 1], [5, 2], 1, 0.75),  # in order, by too little
        ([1, 3], [5, 2], 1, 3),  # out of order
        ([1, 3], [2, 5], 2.5, 0.5),
        ([1, 3], [4, 4], 1, 1),  # a tie has no order to learn
        ([1, 3, 0.5, 0], [5, 2, 9, 1], 1, (3 + 0.5) / 2),
        ([1, 3, 0.5, 0, 99], [5, 2, 9, 1, 0], 1, (3 + 0.5) / 2),  # the odd row is left out
        ([7], [1], 1, 0),
    ],
)
def test_the_ranking_loss_equals_values_worked_out_by_hand(predicted, losses, margin, expected):
    predicted, losses = (torch.tensor(part, dtype=torch.float) for part in (predicted, losses))
    assert ranking_loss(predicted, losses, margin=margin).item() == expected


def test_its_gradient_reaches_the_predictions_alone():
    predicted = torch.tensor([1.0, 3, 5, 0, 9], requires_grad=True)
    losses = torch.tensor([5.0, 2, 9, 1, 0], requires_grad=True)
    ranking_loss(predicted, losses).backward()
    assert predicted.grad.tolist() == [-0.5, 0.5, 0, 0, 0]
    assert losses.grad is None
    with pytest.raises(ValueError, match="one value for each row"):
        ranking_loss(predicted[:, None], losses)


@pytest.mark.parametrize("batch_size", [1, 7, 59])
def test_odd_batches_train(batch_size):
    net = loss_net(batch_size=batch_size, train_split=None, max_epochs=2, lr=0.05).fit(X, y)
    first, second = net.history[:, "train_loss"]
    assert second < first


class NoGradient(nn.Module):
    """Orders the rows, and teaches the net nothing: any change in it is the ranking loss's."""

    def forward(self, outputs, labels):
        return nn.functional.cross_entropy(outputs.detach(), labels, reduction="none")


@pytest.mark.parametrize(("share", "n_joint"), [(0, 0), (0.6, 3), (1, 5)])
def test_the_gradient_into_the_net_stops_and_the_loss_module_goes_on(share, n_joint):
    seen = []

    class Watched(LearningLossClassifier):
        def on_epoch_end(self, net, **_):
            seen.append((weights(self.module_), weights(self.loss_module_)))

    settings = {"criterion": NoGradient, "predict_nonlinearity": partial(torch.softmax, dim=1)}
    net = classifier(built(), Watched, max_epochs=5, stop_gradient=share, lr=0.01, **settings)
    net.fit(X, y).partial_fit(X, y)
    firsts = [built().first.weight, *(module["first.weight"] for module, _ in seen)]
    changed = [not torch.equal(firsts[epoch], firsts[epoch + 1]) for epoch in range(10)]
    assert changed == 2 * [epoch < n_joint for epoch in range(5)]
    assert not same_weights(net.loss_module_, seen[-2][1])


def test_with_no_joint_epochs_the_net_is_the_stock_one():
    stock = classifier(built()).fit(X.astype(np.float32), y)
    assert same_weights(loss_net(stop_gradient=0).fit(X, y).module_, weights(stock.module_))
    assert not same_weights(loss_net().fit(X, y).module_, weights(stock.module_))


class BestIsSecond(Callback):
    def on_epoch_end(self, net, **_):
        net.history.record("error", abs(len(net.history) - 2) + 1)
        net.history.record("is_best", len(net.history) == 2)


@pytest.mark.parametrize("keeper", ["early stopping", "checkpoint"])
def test_the_best_epoch_is_restored_with_its_loss_module(keeper, tmp_path):
    callback = EarlyStopping("error", patience=3, load_best=True)
    if keeper == "checkpoint":
        callback = Checkpoint("is_best", dirname=tmp_path, load_best=True)
    net = loss_net(callbacks=[BestIsSecond(), callback], stop_gradient=1).fit(X, y)
    expected = loss_net(max_epochs=2, stop_gradient=1).fit(X, y)
    assert_array_equal(net.predict_loss(X), expected.predict_loss(X))
    assert not net.module_._state_dict_hooks


def test_saved_weights_hold_the_loss_module_and_still_suit_a_stock_net(tmp_path):
    net, file = loss_net().fit(X, y), tmp_path / "weights.pt"
    net.save_params(f_params=file)
    loaded, stock = loss_net().initialize(), classifier().initialize()
    for other in (loaded, stock):
        other.load_params(f_params=file)
        assert same_weights(other.module_, weights(net.module_))
    assert_array_equal(loaded.predict_loss(X), net.predict_loss(X))


class OneNumber(nn.Module):
    def forward(self, outputs, targets):
        return (outputs - targets).square().mean()


class EachRow(nn.Module):
    def forward(self, outputs, targets):
        return (outputs - targets).square().mean(dim=1)


@pytest.mark.parametrize("criterion", [OneNumber, EachRow])
def test_any_form_of_a_criterion_trains_the_same_loss_module(criterion):
    def predicted(criterion):
        net = regressor(LearningLossRegressor, criterion=criterion, module__n_outputs=2)
        return net.set_params(random_state=0).fit(X, X[:, :2]).predict_loss(X)

    assert_allclose(predicted(criterion), predicted(nn.MSELoss), atol=1e-5)


def test_the_loss_module_reads_the_named_layers():
    net = loss_net(layers=["first", "last"], n_units=5).fit(X, y)
    rows, (one, two) = torch.tensor(X).float(), net.loss_module_.branches
    hidden = torch.cat([one(net.module_.first(rows)), two(net.module_(rows))], dim=1).relu()
    assert_allclose(net.predict_loss(X), net.loss_module_.output(hidden).detach()[:, 0], atol=1e-5)
    assert not any(layer._forward_hooks for layer in net.module_.modules())


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"layers": ["frist"]}, "Did you mean 'first'"),
        ({"layers": "first"}, "list of layers' names"),
        ({"stop_gradient": 60}, "share of the epochs"),
        ({"margin": 0}, "margin must be"),
    ],
)
def test_bad_settings_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        loss_net(**params).fit(X, y)


def digit_images():
    X, y = tasks.digits()
    order = np.random.default_rng(0).permutation(len(y))[:900]
    return X[order].reshape(-1, 1, 8, 8), y[order]


def digit_net():
    def module():
        return nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), tasks.small_mlp(144))

    return LearningLossClassifier(criterion=nn.CrossEntropyLoss, **tasks.training(module, 12))


def noisy_plane(n=900):
    """The noise grows with the second feature."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, size=(n, 4))
    return X, X[:, 0] + 0.2 * np.exp(2 * X[:, 1]) * rng.normal(size=n)


@pytest.mark.parametrize(
    ("net", "data"),
    [
        (digit_net(), digit_images),
        (LearningLossRegressor(**tasks.training(partial(tasks.small_mlp, 4, 1), 8)), noisy_plane),
        (tasks.heat_map_net(8), partial(tasks.key_points, 900)),
        (tasks.detector(8), partial(tasks.boxes, 900)),
    ],
    ids=["images", "table", "heat maps", "boxes"],
)
def test_held_out_pairs_are_ordered_better_than_by_chance(net, data):
    # By chance it is 0.5, give or take 0.017 for 400 rows.
    assert pairs_in_order(net, *data(), n_train=500, seed=0) > 0.6


def test_the_strategy_takes_the_highest_predicted_losses_of_a_sample():
    learner = ActiveLearner(loss_net(), LearningLoss(oversample=None), random_state=0).fit(X, y)
    ranking = np.argsort(-learner.estimator_.predict_loss(X))
    assert_array_equal(learner.query(X, 5), ranking[:5])
    assert learner.score_pool(X).min() > 0
    sample = learner.make_context(X).candidates(15)
    picks = learner.set_params(strategy__oversample=3).query(X, 5)
    assert_array_equal(picks, ranking[np.isin(ranking, sample)][:5])


def test_a_stock_net_scores_as_it_would_with_a_loss_module():
    X, y = noisy_plane(300)
    net = regressor(max_epochs=20, batch_size=32, train_split=None)
    scores = ActiveLearner(net, "learning_loss", random_state=0).fit(X, y).score_pool(X)
    assert np.corrcoef(scores, X[:, 1])[0, 1] > 0.7


@pytest.mark.parametrize(
    "strategy",
    [
        Shortlist("learning_loss", "core_set", size=20),
        Stochastic("learning_loss", beta=100),
        Subsample("learning_loss", size=30),
    ],
)
def test_it_composes_with_the_batch_combinators(strategy):
    learner = ActiveLearner(loss_net(), strategy, random_state=0).fit(X, y)
    losses = learner.estimator_.predict_loss(X)
    assert (losses[learner.query(X, 5)] > np.median(losses)).all()


def test_only_a_net_with_a_loss_module_may_be_frozen():
    net = loss_net().fit(X, y)
    picks = ActiveLearner(FrozenEstimator(net), "learning_loss").query(X, 6)
    assert_array_equal(picks, np.argsort(-net.predict_loss(X))[:6])
    with pytest.raises(ValueError, match="is frozen. Try 'margin'"):  # noqa: RUF043
        ActiveLearner(FrozenEstimator(LogisticRegression().fit(X, y)), "learning_loss").query(X)


def test_other_regressors_learn_where_the_noise_is():
    X, y = noisy_plane()
    learner = ActiveLearner(Ridge(), "learning_loss", random_state=0).fit(X[:200], y[:200])
    assert X[learner.query(X, 20), 1].min() > 0.3


@pytest.mark.parametrize("model", [KNeighborsClassifier(1), LinearSVC()])
def test_other_classifiers_learn_from_out_of_fold_losses(model):
    """One neighbour has no loss at all on its own rows."""
    X = np.random.default_rng(0).uniform(-1, 1, size=(900, 2))
    learner = ActiveLearner(model, "learning_loss", random_state=0).fit(X[:300], X[:300, 0] > 0)
    assert np.abs(X[learner.query(X, 20), 0]).mean() < 0.2


@pytest.mark.parametrize("n", [2, 3, 5])
def test_the_folds_need_no_more_labels_than_the_model(n):
    texts = [f"{'abc'[label] * 3} word{index}" for index, label in enumerate(y)]
    model = make_pipeline(TfidfVectorizer(), KNeighborsClassifier(n))
    assert len(ActiveLearner(model, "learning_loss").fit(texts[:n], y[:n]).query(texts)) == 10
