"""Cost-quality curves on real data."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Memory
from matplotlib.figure import Figure
from scipy.stats import sem

from benchmarks._report import RESULTS, report
from benchmarks.afa import methods
from benchmarks.afa.tasks import Task, load_tasks

OURS = ("by budget", "by mean cost", "by cost weight")
BOOSTED = "with boosted trees"
N_SPAM_SPLITS = 8
GDFS = {3: 0.926, 5: 0.958, 10: 0.969}  # AUROC on spambase, from Covert et al. (2023)
FIXED, LASSO = "forward selection", "group-lasso MLP"


def compare(data: Path, memory: Memory, *, n_splits: int, max_steps: int | str, save: bool) -> None:
    tasks = load_tasks(data)
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in tasks}
    for seed, name in product(range(n_splits), tasks):  # so that a cut run holds whole splits
        runs[name].append(_run(tasks[name], seed, max_steps, memory))
    rivals = [FIXED, LASSO]
    _defaults(tasks, runs, save=save)
    sweeps = OURS[0], BOOSTED
    rows = [[name, *_areas(tasks[name], runs[name], sweeps, paid=False)] for name in tasks]
    report("afa_budget", ["task", "AFA", f"AFA {BOOSTED}", *rivals], rows, save=save)
    rows = [[name, *_areas(tasks[name], runs[name], OURS, paid=True)] for name in tasks]
    report("afa_paid", ["task", *(f"AFA {sweep}" for sweep in OURS), *rivals], rows, save=save)
    if save:
        _plot(tasks, runs).savefig(RESULTS / "afa_real.png", dpi=80)


def _run(task: Task, seed: int, max_steps: int | str, memory: Memory) -> dict[str, Any]:
    others = {
        FIXED: methods.forward_selection,
        LASSO: methods.group_lasso,
        "trees": methods.all_features,
    }
    results = {name: memory.cache(method)(task, seed) for name, method in others.items()}
    return results | memory.cache(methods.acquisition)(task, seed, max_steps)


def _heights(
    task: Task, runs: list[dict[str, Any]], method: str, *, paid: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """A grid of mean costs `paid`, or of budgets, and each split's curve on it."""
    grid, heights = np.linspace(0, task.limit, 601), []
    for run in runs:
        cost, auroc = np.transpose(run[method])
        points = sorted([(0, 0.5), *zip(cost if paid else task.budgets, auroc, strict=True)])
        heights.append(np.interp(grid, *np.transpose(points)))
    return grid, np.array(heights)


def _areas(
    task: Task, runs: list[dict[str, Any]], sweeps: tuple[str, ...], *, paid: bool
) -> list[str]:
    """Our areas, each with its lead over forward selection, then the rivals' areas."""
    *ours, fixed, lasso = (
        _heights(task, runs, method, paid=paid)[1].mean(axis=1)
        for method in (*sweeps, FIXED, LASSO)
    )
    cells = [f"{a.mean():.3f} ({np.mean(a - fixed):+.3f} ± {sem(a - fixed):.3f})" for a in ours]
    return [*cells, f"{fixed.mean():.3f}", f"{lasso.mean():.3f}"]


def _defaults(tasks: dict[str, Task], runs: dict[str, list[dict[str, Any]]], *, save: bool) -> None:
    rows = []
    for name, task in tasks.items():
        cost, auroc = np.mean([run["default"] for run in runs[name]], axis=0)
        keys = "balanced accuracy", "trees", "followed"
        balanced, trees, followed = (np.mean([run[key] for run in runs[name]]) for key in keys)
        paid = np.array([run["by mean cost"] for run in runs[name]])[:, :, 0]
        misses = np.abs(paid / task.mean_costs - 1)
        rows.append(
            [
                name,
                f"{cost:.1f} of {task.bill(list(task.X)):.0f}",
                f"{balanced:.3f}",
                f"{auroc:.3f} ({trees:.3f})",
                f"{followed:.0f}%",
                f"{np.sum(misses <= 0.05)} of {misses.size} ({misses.max():.0%})",
            ]
        )
    header = [
        "task",
        "mean cost",
        "balanced accuracy",
        "AUROC (all)",
        "rules follow",
        "costs met (worst)",
    ]
    report("afa_defaults", header, rows, save=save)


def spambase(data: Path, memory: Memory, *, save: bool) -> None:
    task, rows = load_tasks(data)["spambase"], []
    for label, method in {"AFA": methods.by_budget, FIXED: methods.forward_selection}.items():
        curves = np.array([memory.cache(method)(task, seed) for seed in range(N_SPAM_SPLITS)])
        columns = (curves[:, task.budgets.index(budget), 1] for budget in GDFS)
        rows.append([label, *(f"{each.mean():.3f} ± {sem(each):.3f}" for each in columns)])
    rows.append(["GDFS, as published", *map(str, GDFS.values())])
    report("afa_spambase", ["method", *(f"{n} features" for n in GDFS)], rows, save=save)


def _plot(tasks: dict[str, Task], runs: dict[str, list[dict[str, Any]]]) -> Figure:
    figure = Figure(figsize=(12, 6), layout="constrained")
    *axes, spare = figure.subplots(2, 4).flat
    for ax, (name, task) in zip(axes, tasks.items(), strict=True):
        for method in (*OURS, FIXED, LASSO):
            grid, heights = _heights(task, runs[name], method)
            ax.plot(grid, heights.mean(axis=0), label=f"AFA {method}" if method in OURS else method)
        trees = np.mean([run["trees"] for run in runs[name]])
        ax.axhline(trees, color="gray", linestyle=":", label="trees, all features")
        unit = "dollars" if task.costs else "features"
        ax.set(title=name, xlabel=f"mean cost, {unit}", ylabel="AUROC")
        ax.set_ylim(bottom=(trees + 0.5) / 2 - 0.05)
    spare.legend(*axes[0].get_legend_handles_labels(), loc="center")
    spare.set_axis_off()
    return figure
