"""Each method's curve of (mean cost, AUROC) on one split of a task."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import QuantileTransformer

from benchmarks.afa.tasks import Task
from skactive.afa import AFAClassifier, export_text

Curve = list[tuple[float, float]]  # a point for each of the task's budgets
SHORTLIST = 8
WEIGHTS = np.append(0, np.geomspace(3e-5, 0.3, 13))  # nats for a feature of mean cost


class Split:
    """Three quarters of a task to train on, and the rest to test on."""

    def __init__(self, task: Task, seed: int) -> None:
        self.task, self.seed = task, seed
        y = np.unique(task.y, return_inverse=True)[1]
        self.X, self.X_test, self.y, self.y_test = train_test_split(
            task.X, y, stratify=y, random_state=seed
        )
        ranks = QuantileTransformer(n_quantiles=200, random_state=0).fit(self.X)
        self._blocks = [self._expand(ranks.transform(X)) for X in (self.X, self.X_test)]

    def _expand(self, ranks: np.ndarray) -> dict[str, np.ndarray]:
        """For each feature its rank, the square of that and, if any are missing, a flag."""
        blocks = {}
        for name, rank in zip(self.X, 2 * ranks.T - 1, strict=True):
            flags = [np.isnan(rank)] if self.X[name].hasnans else []
            blocks[name] = np.nan_to_num(np.column_stack([1.5 * rank, rank**2, *flags]))
        return blocks

    def design(self, columns: list[str], *, test: bool = False) -> np.ndarray:
        return np.hstack([self._blocks[test][name] for name in columns])

    def auroc(self, proba: np.ndarray) -> float:
        return float(roc_auc_score(np.eye(proba.shape[1])[self.y_test], proba))


def acquisition(task: Task, seed: int, max_steps: int | str) -> dict[str, Any]:
    """One model: as it comes, and swept by its budget, its cost weight and its mean cost."""
    split = Split(task, seed)
    # The rivals pay for a missing cell, and learn that it is missing. A flag gives the same terms.
    flags = {name: f"{name} is missing" for name in split.X if split.X[name].hasnans}
    X, X_test = (
        part.join(part[list(flags)].isna().rename(columns=flags))
        for part in (split.X, split.X_test)
    )
    model = AFAClassifier(
        costs=(task.costs or dict.fromkeys(split.X, 1)) | dict.fromkeys(flags.values(), 0),
        groups=list(flags.items()),
        shared_costs=task.shared_costs,
        predictor=HistGradientBoostingClassifier(max_depth=4, min_samples_leaf=100),
        max_steps=max_steps,
        random_state=seed,
    ).fit(X, split.y)

    def point(**terms: float) -> tuple[float, float]:
        result = model.acquire(X_test, **terms)
        return result.cost.mean(), split.auroc(result.proba)

    def tuned(mean_cost: float) -> tuple[float, float]:
        model.tune(X, split.y, mean_cost=mean_cost)  # the test rows must stay unseen
        return point()

    boosted = [point(cost_weight=0, budget=budget) for budget in task.budgets]
    model.set_params(predictor=None)
    followed = re.search(r"follows the policy on ([\d.]+)%", export_text(model, X_test))
    mean_price = np.mean(list(task.costs.values())) if task.costs else 1
    return {
        "default": point(),
        "balanced accuracy": balanced_accuracy_score(split.y_test, model.predict(X_test)),
        "followed": float(followed[1]),
        "by budget": [point(cost_weight=0, budget=budget) for budget in task.budgets],
        "by cost weight": [point(cost_weight=w) for w in WEIGHTS / mean_price],
        "by mean cost": [tuned(mean_cost) for mean_cost in task.mean_costs],
        "with boosted trees": boosted,
    }


def forward_selection(task: Task, seed: int) -> Curve:
    """A greedy set for each budget, with the mean of a logistic model and boosted trees."""
    split = Split(task, seed)

    def predict(columns: list[str]) -> np.ndarray:
        linear = _logistic(split, columns).predict_proba(split.design(columns, test=True))
        return (linear + _trees(split, columns).predict_proba(split.X_test[columns])) / 2

    return _fixed_curve(split, _forward_selector(split), predict)


def _fixed_curve(
    split: Split,
    select: Callable[[float], Sequence[str]],
    predict: Callable[[list[str]], np.ndarray],
) -> Curve:
    @cache
    def point(*columns: str) -> tuple[float, float]:
        if not columns:
            return 0.0, 0.5
        return split.task.bill(columns), split.auroc(predict(list(columns)))

    return [point(*select(budget)) for budget in split.task.budgets]


def _forward_selector(split: Split) -> Callable[[float], Sequence[str]]:
    """Add the affordable feature that lowers a logistic model's AIC most for its price."""
    bill, labels = cache(split.task.bill), np.eye(split.y.max() + 1)[split.y]

    @cache
    def fit(columns: tuple[str, ...]) -> tuple[float, np.ndarray]:
        """Half the AIC, and the residuals."""
        proba, n_weights = labels.mean(axis=0), 0
        if columns:
            model = _logistic(split, list(columns))
            proba, n_weights = model.predict_proba(split.design(list(columns))), model.coef_.size
        return n_weights - np.log((proba * labels).sum(axis=1)).sum(), labels - proba

    def select(budget: float, chosen: tuple[str, ...] = ()) -> Sequence[str]:
        loss, residuals = fit(chosen)
        larger = ((*chosen, name) for name in split.X if name not in chosen)
        prices = {offer: bill(offer) - bill(chosen) for offer in larger if bill(offer) <= budget}

        def promise(offer: tuple[str, ...]) -> float:
            block = split.design([offer[-1]])
            return np.sum((residuals.T @ block) ** 2 / (block.var(axis=0) + 1e-9)) / prices[offer]

        shortlist = sorted(prices, key=promise)[-SHORTLIST:]
        rates = {offer: (loss - fit(offer)[0]) / prices[offer] for offer in shortlist}
        if max(rates.values(), default=0) <= 0:
            return chosen
        return select(budget, max(rates, key=rates.__getitem__))

    return select


def _logistic(split: Split, columns: list[str]) -> LogisticRegression:
    return LogisticRegression(solver="newton-cholesky", tol=1e-3).fit(
        split.design(columns), split.y
    )


def _trees(split: Split, columns: list[str]) -> HistGradientBoostingClassifier:
    model = HistGradientBoostingClassifier(max_iter=60, max_depth=4, l2_regularization=1.0)
    return model.fit(split.X[columns], split.y)


def all_features(task: Task, seed: int) -> float:
    """The AUROC of boosted trees that see everything."""
    split = Split(task, seed)
    return split.auroc(_trees(split, list(split.X)).predict_proba(split.X_test))


def group_lasso(task: Task, seed: int) -> Curve:
    """MLPs refitted on the features that survive a rising group-lasso penalty."""
    split = Split(task, seed)

    def predict(columns: list[str]) -> np.ndarray:
        model = MLPClassifier(
            32, alpha=0.1, learning_rate_init=1e-2, tol=1e-3, n_iter_no_change=2, random_state=seed
        )
        model.fit(split.design(columns), split.y)
        return model.predict_proba(split.design(columns, test=True))

    return _fixed_curve(split, partial(_affordable, task, _survival_order(split)), predict)


def _affordable(task: Task, order: list[str], budget: float) -> list[str]:
    chosen: list[str] = []
    for name in order:
        if task.bill([*chosen, name]) <= budget:
            chosen.append(name)
    return chosen


def _survival_order(split: Split, n_updates: int = 1000, rate: float = 0.2) -> list[str]:
    """Proximal gradient descent, with each feature's penalty in proportion to its price."""
    names = list(split.X)
    torch.manual_seed(split.seed)
    X, y = torch.tensor(split.design(names), dtype=torch.float32), torch.tensor(split.y)
    X -= X.mean(dim=0)
    widths = torch.tensor([split.design([name]).shape[1] for name in names])
    owner = torch.repeat_interleave(widths)
    prices = torch.tensor([split.task.bill([name]) for name in names])
    first = torch.nn.Linear(X.shape[1], 64)
    net = torch.nn.Sequential(first, torch.nn.ReLU(), torch.nn.Linear(64, int(y.max()) + 1))
    optimizer = torch.optim.SGD(net.parameters(), lr=rate, weight_decay=1e-3)
    lifetime = torch.zeros(len(names))
    for penalty in np.geomspace(1e-4, 10, n_updates):
        rows = torch.randint(len(y), (512,))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(net(X[rows]), y[rows]).backward()
        optimizer.step()
        with torch.no_grad():
            norms = torch.zeros(len(names)).index_add(0, owner, first.weight.square().sum(0)).sqrt()
            kept = (1 - rate * penalty * prices / prices.mean() / (norms + 1e-12)).clamp(min=0)
            first.weight *= kept[owner]
            lifetime += kept * norms > 0.02
    return list(pd.Series(lifetime.numpy(), names).sort_values(ascending=False).index)


def by_budget(task: Task, seed: int) -> Curve:
    """The default model under each budget, for a task with no prices and no missing cells."""
    split = Split(task, seed)
    model = AFAClassifier(random_state=seed).fit(split.X, split.y)
    results = (model.acquire(split.X_test, cost_weight=0, budget=cap) for cap in task.budgets)
    return [(result.cost.mean(), split.auroc(result.proba)) for result in results]
