"""Storing what a labeller did: answers, skips, and taking them back."""

import threading
from typing import Any

from skactive._page._rows import Rows, check_of, id_of, label_from_json, state_of

_MOST_REMEMBERED = 10_000


class Steps:
    """Stores each step once, however often it is sent, and never over a change that it missed.

    A step has a `uid` and a `kind`. For each of its `rows` it has the state that the page showed
    `before`, and the state that it wants `after`.
    """

    def __init__(self, rows: Rows, labeler: str | None) -> None:
        self.labeler, self._rows, self._campaign = labeler, rows, rows.campaign
        self._refusals: dict[str, str | None] = {}
        self._lock = threading.Lock()

    def store(self, step: dict[str, Any]) -> str | None:
        """None once the step is on disk, or else why it is refused. An OSError may pass in time."""
        with self._lock:
            if (uid := step["uid"]) not in self._refusals:
                try:
                    self._store(step)
                except ValueError as error:
                    self._refusals[uid] = str(error)
                else:
                    self._refusals[uid] = None
            if len(self._refusals) > _MOST_REMEMBERED:
                del self._refusals[next(iter(self._refusals))]
            return self._refusals.get(uid)

    def _store(self, step: dict[str, Any]) -> None:
        campaign, labeler, task = self._campaign, self.labeler, self._campaign.task
        stored = self._rows.show([id_of(sent["key"]) for sent in step["rows"]])
        pairs = zip(stored, step["rows"], strict=True)
        due = {row.id: sent["after"] for row, sent in pairs if _is_due(row, sent, task)}
        match step["kind"]:
            case "answer":
                labels = [label_from_json(after["label"], task) for after in due.values()]
                campaign.teach(list(due), labels, labeler=labeler, picked=step["picked"] is True)
            case "skip":
                campaign.skip(list(due), labeler=labeler)
            case "undo":
                campaign.undo(list(due), labeler=labeler)
            case "clear":
                campaign.withdraw(list(due))
                campaign.release(list(due))
            case other:
                raise ValueError(f"Unknown step {other!r}. Reload the page.")


def _is_due(row: Any, sent: dict[str, Any], task: Any) -> bool:
    """Whether the row has yet to be changed. Raises if it is not as the page showed it."""

    def is_in(state: dict[str, Any]) -> bool:
        label = None if state["label"] is None else label_from_json(state["label"], task)
        return (label, state["isSkipped"]) == (row.label, row.state == "skipped")

    if sent["check"] != check_of(row):
        raise ValueError(f"The row {row.id!r} no longer holds what the page showed.")
    if is_in(sent["after"]):
        return False
    if not is_in(sent["before"]):
        now = state_of(row)["label"] or row.state
        raise ValueError(
            f"The row {row.id!r} was changed elsewhere meanwhile, and is now {now!r}. To change "
            "that, find it in the history."
        )
    return True
