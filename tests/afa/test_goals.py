"""How much a model spends: by default, and for a mean cost, a score or priced mistakes."""

import copy
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score, make_scorer, recall_score

from skactive.afa import AFAClassifier, export_text

MISTAKES = {"anemia": 200, "thyroid": 30, "healthy": 10, ("anemia", "thyroid"): 100}
MATRIX = np.array([[0, 200, 100], [10, 0, 10], [30, 30, 0]])


def make_screening(n, seed):
    """One in fifty is ill. A dear test shows it, and cheap questions only hint at it."""
    rng = np.random.default_rng(seed)
    y = np.where(rng.random(n) < 0.02, "ill", "well")
    X = rng.normal(np.outer(y == "ill", [0.4, 0, 0, 0, 6]))
    return pd.DataFrame(X, columns=["age", "a", "b", "c", "test"]), y


@pytest.fixture(scope="module")
def screening():
    model = AFAClassifier(costs=[1, 1, 1, 1, 40], max_steps=30_000, random_state=0)
    with warnings.catch_warnings(action="error"):
        return model.fit(*make_screening(3000, 0))


@pytest.fixture
def model(clinic):
    return copy.copy(clinic.model)


def test_the_default_finds_a_rare_class_behind_a_dear_test(screening):
    X, y = make_screening(5000, 1)
    result = screening.acquire(X)
    assert balanced_accuracy_score(y, result.prediction) > 0.93
    assert screening.operating_point_.mean_cost == pytest.approx(result.cost.mean(), rel=0.05)


def test_the_default_buys_for_a_rare_class_beside_two_common_ones():
    rng = np.random.default_rng(0)
    y = rng.choice(3, 6000, p=[0.495, 0.495, 0.01])
    X = rng.normal(np.column_stack([6 * (y == 1), 6 * (y == 2)]))
    model = AFAClassifier(costs=[1, 5], max_steps=20_000, random_state=0).fit(X[:3000], y[:3000])
    assert balanced_accuracy_score(y[3000:], model.predict(X[3000:])) > 0.9


@pytest.mark.parametrize("mean_cost", [12, 42])
def test_a_mean_cost_is_met_on_new_rows_even_below_the_price_of_the_test(screening, mean_cost):
    tuned = copy.copy(screening).tune(*make_screening(4000, 1), mean_cost=mean_cost)
    X, _ = make_screening(10_000, 2)
    assert tuned.acquire(X).cost.mean() == pytest.approx(mean_cost, rel=0.05)
    assert tuned._agent is screening._agent


def test_a_tuned_policy_is_the_same_step_by_step_and_keeps_its_budget(screening):
    X, y = make_screening(300, 1)
    tuned = copy.copy(screening).tune(X, y, mean_cost=15)
    tuned.operating_point_ = replace(tuned.operating_point_, upfront=3.0)
    result, known = tuned.acquire(X), np.zeros(X.shape, dtype=bool)
    for wanted in result.order.T:
        assert_array_equal(tuned.recommend(X.where(known)), wanted)
        known |= np.arange(5) == wanted[:, None]
    assert not tuned.acquire(X, budget=0.5).cost.any()
    assert not tuned.acquire(X, cost_weight=100).cost.any()
    tuned.operating_point_ = replace(tuned.operating_point_, cost_weight=100)
    assert set(tuned.acquire(X).cost) == {3}


def test_goals_work_in_fit_and_survive_a_clone(clinic):
    model = clone(clinic.model).set_params(mean_cost=5, max_steps=10_000)
    model.fit(clinic.X[:600], clinic.y[:600])
    assert model.acquire(clinic.X).cost.mean() == pytest.approx(5, rel=0.05)


def test_a_lower_score_costs_less_and_each_is_reached(clinic, model):
    X, y, costs = clinic.X, clinic.y, []
    for target in (0.55, 0.8):
        model.tune(X[:500], y[:500], target_score=target)
        assert model.operating_point_.score == balanced_accuracy_score(
            y[:500], model.predict(X[:500])
        )
        assert balanced_accuracy_score(y[500:], model.predict(X[500:])) > target - 0.02
        costs.append(model.acquire(X).cost.mean())
    assert costs[0] < costs[1] - 1


def test_the_score_can_be_the_recall_of_one_class(clinic, model):
    scorer = make_scorer(recall_score, labels=["thyroid"], average="macro")
    model.tune(clinic.X, clinic.y, target_score=0.75, scoring=scorer)
    assert model.operating_point_.score == scorer(model, clinic.X, clinic.y) >= 0.75


def test_a_score_out_of_reach_is_an_error_that_loses_nothing(clinic, model, quick):
    with pytest.raises(
        ValueError, match=r"best balanced_accuracy on the 1,000 held-out rows is 0\.8"
    ):
        model.tune(clinic.X, clinic.y, target_score=0.99)
    assert model.target_score is None
    assert model.operating_point_ == clinic.model.operating_point_
    fresh = quick(target_score=0.99)
    with pytest.raises(ValueError, match="The model is trained"):
        fresh.fit(clinic.X, clinic.y)
    assert fresh.tune(clinic.X, clinic.y, target_score=0.5).score(clinic.X, clinic.y) > 0.5


def test_priced_mistakes_choose_the_class_and_the_lowest_bill(clinic, model):
    X, truth = clinic.X, model.classes_.searchsorted(clinic.y)

    def bill(result):
        return np.mean(result.cost + MATRIX[truth, model.classes_.searchsorted(result.prediction)])

    result = model.tune(X[:500], clinic.y[:500], mistake_costs=MISTAKES).acquire(X)
    assert_array_equal(model.predict(X), model.classes_[(result.proba @ MATRIX).argmin(axis=1)])
    assert bill(result) < 0.9 * bill(clinic.model.acquire(X))
    assert bill(result) < 1.05 * min(bill(model.acquire(X, cost_weight=w)) for w in (0, 0.01, 0.1))


def test_mistake_costs_mean_the_same_in_every_form(clinic, model):
    frame = pd.DataFrame(MATRIX, model.classes_, model.classes_).iloc[::-1, [1, 0, 2]]
    model.set_params(cost_weight=0.01)
    first, *others = (
        model.set_params(mistake_costs=form).predict(clinic.X) for form in (MISTAKES, MATRIX, frame)
    )
    assert_array_equal(others, [first, first])


def test_a_goal_that_was_set_but_not_chosen_for_is_refused(clinic, model):
    with pytest.raises(ValueError, match=r"Call tune\(X, y\)"):
        model.set_params(mean_cost=4).predict(clinic.X)
    assert_allclose(model.tune(clinic.X, clinic.y).acquire(clinic.X).cost.mean(), 4, rtol=0.02)
    with pytest.raises(ValueError, match="or budget is not what"):
        copy.copy(model).set_params(budget=2).predict(clinic.X)
    with pytest.raises(ValueError, match="have changed since fit"):
        copy.copy(model).set_params(shared_costs=None).tune(clinic.X, clinic.y)
    with pytest.raises(ValueError, match=r"make_scorer\(recall_score, labels=\['anemia'\]"):
        model.tune(clinic.X, clinic.y, target_score=0.5, scoring="recall")
    with pytest.raises(ValueError, match="y has the class 'flu'"):
        model.tune(clinic.X, ["flu"] * len(clinic.X))


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"budget": 0.5}, "budget is below the cheapest price, 1"),
        ({"mean_cost": 0.5}, "mean_cost is below the cheapest price, 1"),
        ({"cost_weight": 9}, "at cost_weight=9 no purchase is worth its price"),
        ({"mistake_costs": {"ill": 5, "well": 1}}, "no purchase saves as much in mistakes"),
        ({"target_score": 0.4}, "it reaches target_score without them"),
    ],
)
def test_a_model_that_buys_nothing_says_why(screening, params, cause):
    X, y = make_screening(500, 1)
    with pytest.warns(UserWarning, match=f"buys no features: {cause}"):
        model = copy.copy(screening).set_params(**params).tune(X, y)
    assert not model.acquire(X).mask.any()
    assert cause in export_text(model, X)


def test_by_default_nothing_is_spent_on_features_that_say_nothing(quick):
    rng = np.random.default_rng(0)
    with pytest.warns(UserWarning, match="none tells enough about the class"):
        quick(max_steps=20_000).fit(rng.random((2000, 3)), rng.integers(2, size=2000))


def test_a_class_that_is_never_predicted_and_a_cost_that_is_not_met_are_reported(screening):
    X, y = make_screening(200, 1)
    with pytest.warns(UserWarning, match=r"predicted \['ill'\] for none"):
        copy.copy(screening).tune(X, y, mean_cost=2)
    with pytest.warns(UserWarning, match="spends 44: that buys every feature"):
        copy.copy(screening).tune(X, y, mean_cost=4400)
    with pytest.warns(UserWarning, match="mean_cost is 20, but the model spends 4: budget=10"):
        copy.copy(screening).set_params(budget=10).tune(X, y, mean_cost=20)
