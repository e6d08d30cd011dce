"""Fitting a net: few labels, unseen classes, initial weights, seeds, pickles and searches."""

import copy
import pickle
import random
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch.callbacks import Callback, EarlyStopping
from skorch.dataset import ValidSplit

from skactive import ActiveLearner
from skactive.nn import LearningLossClassifier
from tests.nn.nets import (
    MLP,
    binary,
    blobs,
    built,
    classifier,
    plane,
    regressor,
    same_weights,
    weights,
)

X, y = blobs()


def first_loss(learner):
    return learner.estimator_.history[0, "train_loss"]


@pytest.mark.parametrize("classes", [None, range(10)])
def test_ten_outputs_and_one_label_each_of_classes_2_and_7(classes):
    net = classifier(module__n_outputs=10, max_epochs=30)
    learner = ActiveLearner(net, classes=classes, random_state=0).teach(X[:2], [7, 2])
    p = learner.predict_proba(X[:2])
    assert_array_equal(learner.classes_, [2, 7] if classes is None else classes)
    assert_array_equal(learner.classes_[p.argmax(axis=1)], [7, 2])
    assert_array_equal(learner.estimator_.forward(X[:2]).argmax(dim=1), [7, 2])
    assert_allclose(p.sum(axis=1), 1, rtol=1e-6)


@pytest.mark.parametrize("refit", ["scratch", "incremental"])
def test_a_late_class_gets_its_column_at_once(refit):
    labels = np.array(["a", "b", "c"])[y]
    learner = ActiveLearner(classifier(), refit=refit, random_state=0)
    assert learner.teach(X[y != 1], labels[y != 1]).predict_proba(X).shape == (60, 2)
    learner.teach(X[y == 1], labels[y == 1])
    assert_array_equal(learner.classes_, ["a", "b", "c"])
    assert learner.score(X, labels) > 0.9


def test_the_nets_own_classes_give_the_order_of_its_outputs():
    order = np.array(["pear", "apple", "fig"])
    learner = ActiveLearner(classifier(classes=order), random_state=0).fit(X, order[y])
    assert (learner.estimator_.forward(X).argmax(dim=1).numpy() == y).mean() > 0.9
    assert learner.score(X, order[y]) > 0.9
    with pytest.raises(ValueError, match="'plum' is not among the net's classes"):
        learner.teach(X[:1], ["plum"])


@pytest.mark.parametrize("net", [binary(), classifier(module__n_outputs=2)])
def test_more_classes_than_outputs_is_an_error(net):
    with pytest.raises(ValueError, match=r"3 classes.*only 2"):
        ActiveLearner(net).fit(X, y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cv", [5, 0.2, StratifiedKFold(3)])
def test_too_few_labels_for_the_validation_split(cv):
    split = ValidSplit(cv, stratified=True)
    net = classifier(train_split=split, callbacks=[EarlyStopping()], max_epochs=1)
    learner = ActiveLearner(net, random_state=0)
    for row in range(20):
        learner.teach(X[[row]], y[[row]])
    batches = learner.estimator_.history[-1, "batches"]
    assert batches[0]["train_batch_size"] + batches[1]["valid_batch_size"] == 20


def test_the_only_row_of_a_class_is_never_held_out():
    rows = [2, *np.flatnonzero(y < 2)]  # a plain stratified split would hold out its first rows
    labels = np.array([1, 2, 0])[y[rows]]
    learner = ActiveLearner(classifier(max_epochs=60), random_state=0).fit(X[rows], labels)
    assert learner.predict(X[[2]]) == 0
    assert learner.estimator_.history[-1, "batches", -1, "valid_batch_size"] == 8


@pytest.mark.parametrize("n", [1, 2, 9, 73])
def test_batch_norm_never_meets_a_lone_row_and_no_row_is_dropped(n):
    net = regressor(module__norm=True, batch_size=8, train_split=None, max_epochs=1)
    history = ActiveLearner(net).teach(*plane(n)).estimator_.history
    assert sum(history[0, "batches", :, "train_batch_size"]) == max(n, 2)


@pytest.mark.parametrize(("n", "n_trained"), [(5, 5), (8, 8), (13, 8)])
def test_drop_last_never_drops_every_row(n, n_trained):
    net = regressor(iterator_train__drop_last=True, batch_size=8, train_split=None, max_epochs=1)
    history = ActiveLearner(net).teach(*plane(n)).estimator_.history
    assert history[0, "batches", :, "train_batch_size"] == [n_trained]


@pytest.mark.parametrize("module", [MLP, built()], ids=["class", "instance"])
def test_refits_start_from_the_initial_weights(module):
    learner = ActiveLearner(classifier(module, warm_start=True), random_state=0)
    expected = first_loss(learner.fit(X, y))
    assert first_loss(learner.fit(X, y)) == expected
    assert first_loss(clone(learner).teach(X[:20], y[:20]).teach(X[20:], y[20:])) == expected
    assert clone(learner.estimator_).fit(X, y).history[0, "train_loss"] == expected


def test_pretrained_weights_are_the_start_and_stay_untouched():
    module = ActiveLearner(classifier(), random_state=0).fit(X, y).estimator_.module_.train()
    before, net = weights(module), classifier(module)
    learner = ActiveLearner(net, "bald", budget=30, random_state=0).fit(X, y)
    assert first_loss(learner) < first_loss(ActiveLearner(classifier()).fit(X, y)) / 2
    assert same_weights(module, before)
    assert module.training
    assert not net.initialized_


def test_incremental_refits_go_on_over_all_rows():
    learner = ActiveLearner(classifier(train_split=None), refit="incremental", random_state=0)
    earlier = learner.teach(X[:30], y[:30]).estimator_
    history = learner.teach(X[30:], y[30:]).estimator_.history
    assert history[8, "train_loss"] < history[0, "train_loss"] / 2
    assert history[8, "batches", 0, "train_batch_size"] == 60
    assert len(earlier.history) == 8


def noisy_net():
    split = ValidSplit(0.2, stratified=True)
    return classifier(module__dropout=0.3, iterator_train__shuffle=True, train_split=split)


def global_states():
    return pickle.dumps([torch.get_rng_state().numpy(), np.random.get_state(), random.getstate()])  # noqa: NPY002


@pytest.mark.parametrize("strategy", ["bald", "learning_loss"])
def test_runs_are_seeded_and_leave_the_global_generators_alone(strategy):
    def run(seed):
        before = global_states()
        learner = ActiveLearner(noisy_net(), strategy, budget=40, batch_size=20, random_state=seed)
        p = learner.fit(X, y).predict_proba(X)
        assert global_states() == before
        torch.rand(1), np.random.rand()  # noqa: NPY002
        return p

    assert_array_equal(run(0), run(0))
    assert not np.allclose(run(0), run(1))


@pytest.mark.parametrize("net", [noisy_net(), classifier(built(), LearningLossClassifier)])
def test_a_pickled_learner_goes_on_as_the_original_does(net):
    learner = ActiveLearner(net, "learning_loss", refit="incremental", random_state=0)
    restored = pickle.loads(pickle.dumps(learner.teach(X[:30], y[:30])))
    scores = [one.teach(X[30:], y[30:]).score_pool(X) for one in (learner, restored)]
    assert_array_equal(*scores)
    assert type(restored.estimator_) is type(learner.estimator_)


def test_a_module_defined_in_a_function_can_be_copied():
    class Local(MLP):
        pass

    learner = ActiveLearner(classifier(Local), random_state=0).fit(X, y)
    assert_array_equal(copy.deepcopy(learner).predict_proba(X), learner.predict_proba(X))


def test_a_search_covers_the_strategy_and_the_nets_parameters():
    grid = {
        "strategy": ["margin", "learning_loss"],
        "estimator__lr": [1e-9, 0.3],
        "estimator__module__n_units": [12],
    }
    learner = ActiveLearner(classifier(), budget=20, random_state=0)
    search = GridSearchCV(learner, grid, cv=2, n_jobs=2, error_score="raise").fit(X, y.astype(str))
    assert search.best_params_["estimator__lr"] == 0.3
    assert search.best_estimator_.estimator_.module_.first.out_features == 12
    serial = clone(search).set_params(n_jobs=1).fit(X, y.astype(str))
    assert_allclose(search.cv_results_["mean_test_score"], serial.cv_results_["mean_test_score"])


@pytest.mark.parametrize(
    "model",
    [
        GridSearchCV(classifier(), {"lr": [1e-9, 0.3]}, cv=2),
        VotingClassifier([("one", classifier()), ("two", classifier())], voting="soft"),
    ],
)
def test_nets_within_other_estimators_are_adapted_too(model):
    learner = ActiveLearner(model, "bald", random_state=0).fit(X, y.astype(str))
    assert learner.score(X, y.astype(str)) > 0.9
    assert learner.score_pool(X).max() > 0


def test_a_frozen_net_is_queried_as_it_is_and_left_as_it_was():
    rows = X.astype(np.float32)
    net = classifier(built(n_outputs=5, norm=True, dropout=0.5))
    pipeline = make_pipeline(StandardScaler(), net).fit(rows, y)
    expected, before = pipeline.predict_proba(rows), weights(net.module_.train())
    learner = ActiveLearner(FrozenEstimator(pipeline), "bald")
    assert len(learner.query(X)) == 10
    assert_array_equal(learner.classes_, range(5))
    assert_allclose(learner.predict_proba(X), expected, atol=1e-6)
    assert same_weights(net.module_, before)
    assert net.module_.drop.training
    named = learner.set_params(classes=list("abcde")).predict(X)
    assert_array_equal(named, np.array(list("abcde"))[expected.argmax(axis=1)])


def test_a_compiled_net_gives_the_scores_of_a_plain_one():
    def scores(strategy, **params):
        net = classifier(module__dropout=0.2, max_epochs=1, **params)
        return ActiveLearner(net, strategy, random_state=0).fit(X, y).score_pool(X)

    for strategy in ("core_set", "bald"):
        compiled = scores(strategy, compile=True, compile__backend="eager")
        assert_allclose(compiled, scores(strategy), atol=1e-6)


def test_batches_and_weights_go_to_the_nets_device():
    """The meta device stands in for a GPU. It holds no values, so only a forward pass runs."""
    net = classifier(kind=LearningLossClassifier, device="meta").initialize()
    with net.evaluating():
        assert net.forward(X, device="meta").device.type == "meta"
    assert net.loss_module_.output.weight.device.type == "meta"


def test_torch_loads_only_for_nets_and_a_missing_extra_is_named():
    program = """
import sys, skactive, skactive.strategies
assert not {"torch", "skorch"} & set(sys.modules)
sys.modules["torch"] = None
import skactive.nn
"""
    error = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "ImportError: skactive.nn needs torch, which is part of skactive's 'torch'" in error


def test_ctrl_c_leaves_the_learner_as_it_was(ctrl_c):
    class Interrupting(Callback):
        def on_epoch_end(self, net, dataset_train=None, **_):
            if len(dataset_train) > 30:
                signal.raise_signal(signal.SIGINT)

    rows, labels = blobs(90)
    learner = ActiveLearner(classifier(callbacks=[Interrupting()])).teach(rows[:30], labels[:30])
    before = learner.predict_proba(rows)
    with pytest.raises(KeyboardInterrupt):
        learner.teach(rows[30:], labels[30:])
    assert len(learner.y_) == 30
    assert_array_equal(learner.predict_proba(rows), before)
