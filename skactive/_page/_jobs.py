"""What the page asks of the model. Each job takes the campaign, and runs in the worker."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

_N_LIKELIEST = 9  # one for each digit key

#: The downloads, each with the method that writes it.
DOWNLOADS = {
    "labels.csv": "export_labels",
    "labels.xlsx": "export_labels",
    "predictions.csv": "export_predictions",
    "report.html": "export_report",
}


def pick(campaign: Any, n: int, besides: list[Any]) -> tuple[list[Any], dict[Any, Any]]:
    """The next rows, and suggestions for those and for the rows that are on the screen."""
    ids = campaign.peek(n, besides=besides).tolist()
    return ids, _suggested(campaign, [*ids, *besides])


def find(campaign: Any, n: int, criteria: dict[str, Any]) -> dict[Any, Any]:
    """Rows for a grid, in order, each with its suggestion."""
    return _suggested(campaign, campaign.search(n=n, **criteria).tolist())


def suspects(campaign: Any, n: int) -> list[Any]:
    return campaign.find_label_errors()[:n].tolist()


def progress(campaign: Any) -> dict[str, Any]:
    status = campaign.status()
    counts = ("rows", "labeled", "pending", "skipped", "audit", "audited", "unlabeled")
    skipped = campaign.show(campaign.skipped, columns=[])
    return {
        "counts": {name: getattr(status, f"n_{name}") for name in counts},
        "nAuditSkipped": sum(row.is_audit and row.label is None for row in skipped),
        "classes": [[str(name), count] for name, count in status.class_counts.items()],
        "coldStart": status.cold_start,
        "score": status.quality and status.quality._asdict(),
        "recall": status.recall and str(status.recall),
        "stop": status.stop_reason,
        "cautions": [text for text in (status.caveat, status.audit_caveat) if text],
    }


def estimates(campaign: Any) -> list[list[Any]]:
    """The name, value and interval of each class's share of the pool, or of the label's mean."""
    is_number = campaign.task.kind == "number"
    found = {"mean": campaign.estimate_mean()} if is_number else campaign.estimate_shares()
    return [
        [None if name is None else str(name), each.value, each.low, each.high]
        for name, each in found.items()
    ]


def download(campaign: Any, name: str, columns: Any) -> bytes:
    with TemporaryDirectory() as folder:
        getattr(campaign, DOWNLOADS[name])(path := Path(folder, name), columns=columns)
        return path.read_bytes()


def _suggested(campaign: Any, ids: list[Any]) -> dict[Any, Any]:
    return dict(zip(ids, campaign.suggest(ids, _N_LIKELIEST), strict=True))
