"""Why the published learning loss trails random picks, and what each option gains."""

from pathlib import Path

from benchmarks._report import report
from benchmarks.nets.curves import gains, results
from benchmarks.nets.intervals import with_interval

TASKS = {"digits": "digits", "mnist": "MNIST"}
ROWS = (
    *("random", "learning_loss", "its net, with random picks", "its net with stop_gradient=0"),
    *('LearningLoss(joint=False, inputs="layers")', "LearningLoss(joint=False)"),
    *('LossHerding(inputs="layers")', "LossHerding()", "max_herding", "margin"),
)


def compare(data: Path, cache: Path | None, *, save: bool) -> None:
    header, rows = ["method"], [[method] for method in ROWS]
    against_margin = ["LossHerding() less margin"]
    for task, title in TASKS.items():
        scores, shares = results(task, ROWS, data, cache)
        header += [f"{title}: mean gain", "one class (%)"]
        n_sizes = scores["margin"].shape[1]  # random's curve may be longer
        for method, row in zip(ROWS, rows, strict=True):
            gain = with_interval(gains(scores, method).mean(axis=1), "+")
            row += [
                "" if method == "random" else gain,
                f"{shares[method][:, 1:n_sizes].mean():.0f}",
            ]
        difference = gains(scores, "LossHerding()", "margin").mean(axis=1)
        against_margin += [with_interval(difference, "+"), ""]
    report("nets_ablation", header, [*rows, against_margin], save=save)
