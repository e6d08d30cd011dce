"""A learner around a net takes targets that are more than one number."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from sklearn.linear_model import BayesianRidge
from skorch import NeuralNet

from benchmarks.nets.tasks import boxes, detector, heat_map_net, key_points
from skactive import ActiveLearner
from skactive.nn import LearningLossClassifier, LearningLossNet
from skactive.strategies import Shortlist
from tests.nn.nets import MLP, QUICK, classifier, plane, regressor


@pytest.mark.parametrize("strategy", ["auto", "variance_reduction", "learning_loss"])
def test_a_regressor_learns_several_targets(strategy):
    X, y = plane()
    Y = np.column_stack([y, -y])
    net = regressor(module__n_outputs=2, max_epochs=40)
    assert ActiveLearner(net, strategy, budget=30, random_state=0).fit(X, Y).score(X, Y) > 0.8


def test_heat_maps_are_taught_and_predicted():
    X, maps = key_points(40)
    learner = ActiveLearner(heat_map_net(2), "learning_loss", budget=20, random_state=0)
    learner.fit(X, torch.tensor(maps))
    assert_array_equal(learner.y_, maps[learner.queried_])
    assert learner.predict(X).shape == maps.shape


@pytest.mark.parametrize("n", [1, 6])
def test_boxes_that_vary_in_number_are_kept_with_their_rows(n):
    X, found = boxes(40)
    learner = ActiveLearner(detector(1), Shortlist("learning_loss", "core_set"), random_state=0)
    labeled = []
    for _ in range(4):
        picks = learner.query(X, n, labeled=labeled)
        learner.teach(X[picks], [found[pick] for pick in picks])
        labeled.extend(picks)
    assert len({len(target) for target in learner.y_}) > 1
    for target, position in zip(learner.y_, labeled, strict=True):
        assert_array_equal(target, found[position])


class ToTheMean(torch.nn.Module):
    def forward(self, outputs, targets):
        means = torch.stack([target["points"].mean(dim=0) for target in targets])
        return (outputs - means).square().mean()


@pytest.mark.parametrize("kind", [NeuralNet, LearningLossNet])
def test_each_rows_target_may_be_a_dict(kind):
    X = plane()[0]
    targets = [{"points": torch.tensor(row[:3]).repeat(1 + i % 3, 1)} for i, row in enumerate(X)]
    net = kind(MLP, ToTheMean, **{**QUICK, "max_epochs": 30})
    learner = ActiveLearner(net, "learning_loss", budget=40, batch_size=20, random_state=0)
    assert np.mean((learner.fit(X, targets).predict(X) - X[:, :3]) ** 2) < 0.3


def test_what_needs_one_number_a_row_says_so():
    X, maps = key_points(20)
    with pytest.raises(ValueError, match=r"committee needs classes.*'learning_loss'"):
        ActiveLearner(detector(1), "committee").fit(*boxes(20)).query(X)
    with pytest.raises(ValueError, match="needs a classifier, but LearningLossNet is not one"):
        ActiveLearner(heat_map_net(1), "margin").query(X)
    with pytest.raises(ValueError, match="wrap the model in MultiOutput"):
        ActiveLearner(BayesianRidge()).fit(X[:, 0, 0], maps[:, 0, 0])


def test_targets_that_do_not_suit_the_kind_of_net_name_one_that_takes_them():
    X = plane(2)[0]
    with pytest.raises(ValueError, match=r"of one shape for every row.*LearningLossNet"):
        ActiveLearner(regressor()).teach(X, [[1.0], [1.0, 2.0]])
    with pytest.raises(ValueError, match=r"one label for each row.*LearningLossNet"):
        classifier(kind=LearningLossClassifier).fit(X, np.eye(2))


def test_a_bad_target_is_refused_with_its_position():
    X, maps = key_points(20)
    learner = ActiveLearner(heat_map_net(1)).teach(X, maps)
    with pytest.raises(ValueError, match="same kind of target"):
        learner.teach(X[:2], [1.0, 2.0])
    with pytest.raises(ValueError, match=r"missing label.*position 1"):
        learner.teach(X[:2], [maps[0], None])
    maps[3, 0, 5, 5] = np.nan
    with pytest.raises(ValueError, match=r"missing label.*position 3"):
        learner.teach(X, maps)
