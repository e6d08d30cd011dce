import copy

import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

from skactive.afa import CostCurveDisplay, PathDisplay, PurchaseDisplay


@pytest.fixture
def ax():
    return Figure().subplots()


def test_the_curve_shows_each_budget_and_leaves_the_model_alone(clinic, ax):
    model, X, y = clinic.model, clinic.X, clinic.y
    CostCurveDisplay.from_estimator(model, X, y, budgets=[1, 7], scoring="neg_log_loss", ax=ax)
    results = [model.acquire(X, budget=budget) for budget in (1, 7)]
    points = [(result.cost.mean(), -log_loss(y, result.proba)) for result in results]
    assert_allclose(ax.lines[0].get_xydata(), points)
    assert model.budget is None
    own = model.acquire(X)
    assert_allclose(ax.collections[0].get_offsets(), [[own.cost.mean(), -log_loss(y, own.proba)]])


def test_the_default_curve_runs_from_little_to_much(clinic, ax):
    curve = CostCurveDisplay.from_estimator(clinic.model, clinic.X[:300], clinic.y[:300], ax=ax)
    assert curve.cost[0] < 1 < 9 < curve.cost[-1]
    assert curve.score[-1] > curve.score[0] + 0.2


def test_a_model_with_a_goal_can_be_swept_by_budget(clinic, ax):
    X, y = clinic.X[:200], clinic.y[:200]
    model = copy.copy(clinic.model).tune(X, y, mean_cost=6)
    curve = CostCurveDisplay.from_estimator(model, X, y, budgets=[0, 20], ax=ax)
    assert curve.cost[0] == 0
    assert curve.chosen[0] == pytest.approx(6, rel=0.02)


def test_bars_show_how_often_each_group_is_bought(clinic, ax):
    PurchaseDisplay.from_estimator(clinic.model, clinic.X, ax=ax)
    bars = zip(ax.get_yticklabels(), ax.patches, strict=True)
    widths = {label.get_text(): bar.get_width() for label, bar in bars}
    mask = clinic.model.acquire(clinic.X).mask
    assert widths["tsh"] == mask[:, 4].mean()
    assert widths["iron panel"] == mask[:, 2:4].any(axis=1).mean()


def test_a_path_runs_from_the_prior_to_the_prediction(clinic, ax):
    path = PathDisplay.from_estimator(clinic.model, clinic.X, row=3, ax=ax)
    result = clinic.model.acquire(clinic.X[3:4])
    assert_allclose(path.proba[0], [0.2, 0.5, 0.3], atol=0.03)
    assert_allclose(path.proba[-1], result.proba[0])
    assert_allclose(path.cost[[0, -1]], [0, result.cost[0]])
    assert path.names == [clinic.model.group_names_[g] for g in result.order[0] if g >= 0]


def test_misuse_is_explained(clinic):
    with pytest.raises(TypeError, match="last step"):
        PurchaseDisplay.from_estimator(make_pipeline(clinic.model), clinic.X)
    with pytest.raises(ValueError, match="position from 0 to 999"):
        PathDisplay.from_estimator(clinic.model, clinic.X, row=1000)
    with pytest.raises(ValueError, match="Both cost_weights and budgets"):
        CostCurveDisplay.from_estimator(
            clinic.model, clinic.X, clinic.y, budgets=[1], cost_weights=[1]
        )
