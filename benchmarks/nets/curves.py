"""Learning curves of each strategy, with the same pools, first labels and seeds."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from skorch import NeuralNetClassifier, NeuralNetRegressor
from torch import nn

from benchmarks._report import RESULTS, report
from benchmarks.nets.intervals import interval, with_interval
from benchmarks.nets.tasks import Data, digits, houses, images, small_cnn, small_mlp, training
from skactive import ActiveLearner
from skactive.nn import LearningLossClassifier, LearningLossRegressor
from skactive.strategies import LearningLoss, LossHerding

STRATEGIES = (
    *("random", "entropy", "margin", "core_set", "badge", "variance_reduction"),
    *("learning_loss", "LossHerding()"),
)
TITLES = {"mnist": "MNIST", "cifar10": "CIFAR-10"}  # of the curves that are plotted


@dataclass(frozen=True)
class Method:
    """A strategy, and the net that it chooses for: a stock one, or one with a loss module."""

    strategy: Any
    is_joint: bool = False
    params: dict[str, Any] = field(default_factory=dict)

    def net(self, settings: dict[str, Any], *, is_regression: bool) -> Any:
        if is_regression:
            kind = LearningLossRegressor if self.is_joint else NeuralNetRegressor
            return kind(**settings, **self.params)
        kind = LearningLossClassifier if self.is_joint else NeuralNetClassifier
        return kind(criterion=nn.CrossEntropyLoss, **settings, **self.params)


#: Any other name is that strategy with a stock net.
METHODS = {
    "learning_loss": Method("learning_loss", is_joint=True),
    "its net, with random picks": Method("random", is_joint=True),
    "its net with stop_gradient=0": Method("learning_loss", True, {"stop_gradient": 0}),
    'LearningLoss(joint=False, inputs="layers")': Method(
        LearningLoss(joint=False, inputs="layers")
    ),
    "LearningLoss(joint=False)": Method(LearningLoss(joint=False)),
    'LossHerding(inputs="layers")': Method(LossHerding(inputs="layers")),
    "LossHerding()": Method(LossHerding()),
    "LossHerding(shortlist=3)": Method(LossHerding(shortlist=3)),
}


@dataclass(frozen=True)
class Curves:
    """A learning-curve experiment. The first `sizes[0]` labels are random, and shared."""

    load: Callable[[Path], Data]
    settings: dict[str, Any]
    sizes: Sequence[int]
    shown: Sequence[int]
    n_pool: int
    n_test: int
    n_seeds: int
    #: Later sizes for random sampling alone, which show how many labels the others save.
    random_sizes: Sequence[int] = ()
    strategies: Sequence[str] = STRATEGIES
    is_regression: bool = False
    decimals: int = 1

    def sizes_of(self, strategy: str) -> list[int]:
        return [*self.sizes, *(self.random_sizes if strategy == "random" else ())]

    def run(self, X: np.ndarray, y: np.ndarray, strategy: str, seed: int) -> dict[str, list[float]]:
        """At each size, the test score, and the share of the batch that its commonest label has."""
        rows = np.random.default_rng(0).permutation(len(y))
        test, others = rows[: self.n_test], rows[self.n_test :]
        pool = np.random.default_rng(seed).permutation(others)[: self.n_pool]
        X_pool, y_pool = X[pool], y[pool]
        method = METHODS.get(strategy, Method(strategy))
        net = method.net(self.settings, is_regression=self.is_regression)
        classes = None if self.is_regression else range(10)
        learner = ActiveLearner(net, method.strategy, classes=classes, random_state=seed)
        labeled, scores, shares = np.arange(0), [], []
        for size in self.sizes_of(strategy):
            n = size - len(labeled)
            picks = learner.query(X_pool, n, labeled=labeled) if len(labeled) else np.arange(n)
            labeled = np.concatenate([labeled, picks])
            scores.append(learner.teach(X_pool[picks], y_pool[picks]).score(X[test], y[test]))
            shares.append(np.unique(y_pool[picks], return_counts=True)[1].max() / n)
        return {"scores": scores, "shares": shares}


CURVES = {
    "mnist": Curves(
        partial(images, "mnist"),
        training(partial(small_cnn, 1), epochs=15),
        sizes=range(100, 501, 50),
        random_sizes=(750, 1000),
        shown=(250, 500, 1000),
        n_pool=10_000,
        n_test=3_000,
        n_seeds=4,
    ),
    "cifar10": Curves(
        partial(images, "cifar10"),
        training(partial(small_cnn, 3), epochs=12, lr=0.003),
        sizes=range(250, 1001, 250),
        shown=(500, 1000),
        n_pool=5_000,
        n_test=2_000,
        n_seeds=3,
    ),
    "digits": Curves(
        digits,
        training(small_mlp, epochs=40),
        sizes=range(20, 121, 20),
        shown=(60, 120),
        n_pool=1_200,
        n_test=597,
        n_seeds=10,
    ),
    "mnist_large": Curves(  # the batches of Yoo and Kweon
        partial(images, "mnist"),
        training(partial(small_cnn, 1), epochs=15),
        sizes=range(1000, 5001, 1000),
        shown=(1000, 2000, 5000),
        n_pool=50_000,
        n_test=10_000,
        n_seeds=5,
        strategies=(
            "random",
            "margin",
            "learning_loss",
            "LossHerding()",
            "LossHerding(shortlist=3)",
        ),
        decimals=2,
    ),
    "houses": Curves(
        partial(houses, n=5_000),
        training(partial(small_mlp, 8, 1), epochs=30),
        sizes=range(50, 301, 50),
        shown=(150, 300),
        n_pool=2_000,
        n_test=2_000,
        n_seeds=10,
        strategies=("random", "lcmd", "learning_loss", "LossHerding()"),
        is_regression=True,
    ),
}


def cached(folder: Path | None, name: str, compute: Callable[[], Any]) -> Any:
    """The result of `compute`, kept in `folder` so that an interrupted benchmark can go on."""
    if folder is None:
        return compute()
    if not (path := folder / f"{name}.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def results(
    name: str, strategies: Sequence[str], data: Path, cache: Path | None
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Each strategy's scores, and its shares of the commonest label: (seeds, sizes), in percent."""
    curves, scores, shares = CURVES[name], {}, {}
    run = partial(curves.run, *curves.load(data))
    for strategy in strategies:
        stem = "-".join([name, *re.findall(r"\w+", strategy)])
        runs = [
            cached(cache, f"{stem}-seed{seed}", partial(run, strategy, seed))
            for seed in range(curves.n_seeds)
        ]
        scores[strategy] = 100 * np.array([one["scores"] for one in runs])
        shares[strategy] = 100 * np.array([one["shares"] for one in runs])
    return scores, shares


def gains(scores: dict[str, np.ndarray], strategy: str, baseline: str = "random") -> np.ndarray:
    """The paired gains at each size after the first, whose labels are shared."""
    return (scores[strategy] - scores[baseline][:, : scores[strategy].shape[1]])[:, 1:]


def compare(name: str, data: Path, cache: Path | None, *, save: bool) -> None:
    curves = CURVES[name]
    accuracies, _ = results(name, curves.strategies, data, cache)
    header = ["strategy", *(f"{size:,} labels" for size in curves.shown)]
    header += [f"gain at {curves.sizes[-1]:,}", "mean gain"]
    rows = [table_row(curves, strategy, accuracies) for strategy in curves.strategies]
    report(f"nets_{name}", header, rows, save=save)
    if save and name in TITLES:
        plot(name, accuracies)


def table_row(curves: Curves, strategy: str, accuracies: dict[str, np.ndarray]) -> list[str]:
    """The accuracy at the sizes shown, then the paired gain over random: last, and on average."""
    at = dict(zip(curves.sizes_of(strategy), accuracies[strategy].T, strict=True))
    cell = partial(with_interval, decimals=curves.decimals)
    cells = [cell(at[size]) if size in at else "" for size in curves.shown]
    if strategy == "random":
        return [strategy, *cells, "", ""]
    paired = gains(accuracies, strategy)
    return [strategy, *cells, cell(paired[:, -1], "+"), cell(paired.mean(axis=1), "+")]


def plot(name: str, accuracies: dict[str, np.ndarray]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for strategy, values in accuracies.items():
        sizes, (mean, half) = CURVES[name].sizes_of(strategy), interval(values)
        style = {"color": "black", "linestyle": "--"} if strategy == "random" else {}
        (line,) = axes.plot(sizes, mean, label=strategy, **style)
        axes.fill_between(sizes, mean - half, mean + half, color=line.get_color(), alpha=0.1, lw=0)
    axes.set(title=TITLES[name], xlabel="labels", ylabel="test accuracy (%)")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(RESULTS / f"nets_{name}.png", dpi=90)
