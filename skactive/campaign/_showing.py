"""What a labeller is shown: a row's cells and images, its state, and the model's suggestion."""

import os
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from skactive._data import Pool, take
from skactive._typing import FloatArray, IntArray, Rows
from skactive.adapters._model import Model
from skactive.campaign._cells import cell_value
from skactive.campaign._model import SyncedLearner
from skactive.campaign._project import Project
from skactive.campaign._store.records import Ledger
from skactive.campaign._values import Id, as_public
from skactive.encoders import ImageEncoder
from skactive.evaluation._scoring import rows_for


class Row(NamedTuple):
    """See :meth:`skactive.Campaign.show`."""

    id: Id
    label: Any
    state: str
    is_audit: bool
    cells: dict[str, Any]
    images: dict[str, Any]


class Suggestion(NamedTuple):
    """See :meth:`skactive.Campaign.suggest`."""

    label: Any
    likeliest: dict[Any, float | None]


def rows_of(project: Project, ids: list[Id], columns: Any) -> list[Row]:
    ledger, data = project.ledger(), project.data
    shown = data.shown(ids, columns) if ids else {}
    if ids and not shown and columns is None and len(getattr(data.display, "shape", ())) > 2:
        shown = {"image": list(take(data.display, data.ids.positions(ids)))}
    # A text that only looks like a path is never opened, unless the model opens it too.
    texts_are_files = data.display is data.X and len(shown) == 1 and _reads_images(project.model)

    def row(position: int, id_: Id) -> Row:
        values = {name: column[position] for name, column in shown.items()}
        found = {name: _as_image(value, texts_are_files) for name, value in values.items()}
        images = {name: image for name, image in found.items() if image is not None}
        cells = {name: cell_value(x) for name, x in values.items() if name not in images}
        label = as_public(ledger.labels.get(id_))
        return Row(id_, label, _state(ledger, id_), id_ in ledger.audit, cells, images)

    return [row(position, id_) for position, id_ in enumerate(ids)]


def _state(ledger: Ledger, id_: Id) -> str:
    states = {"labeled": ledger.latest, "skipped": ledger.skipped, "pending": ledger.pending}
    return next((state for state, rows in states.items() if id_ in rows), "open")


def _reads_images(model: SyncedLearner) -> bool:
    return any(isinstance(part, ImageEncoder) for part in model.learner.get_params().values())


def _as_image(value: Any, texts_are_files: bool) -> Any:
    if isinstance(value, os.PathLike) or (texts_are_files and isinstance(value, str)):
        return Path(value)
    is_picture = hasattr(value, "getpixel") or getattr(value, "ndim", 0) in (2, 3)
    return value if is_picture or (texts_are_files and isinstance(value, bytes)) else None


def suggestions(
    model: SyncedLearner, ledger: Ledger, ids: Sequence[Id], n: int
) -> list[Suggestion | None]:
    asked = [id_ for id_ in dict.fromkeys(ids) if id_ not in ledger.audit]
    labels = dict(zip(asked, model.predict(ledger, asked), strict=True))
    taken = list(compress(labels, [label is not None for label in labels.values()]))
    likeliest: list[dict[Any, float | None]] = [{} for _ in taken]
    if taken and has_class_scores(model, ledger):
        scores = ClassScores(model, ledger)
        likeliest = [scores.best(row, n) for row in scores.at(model.data.ids.positions(taken))]
    found = {i: Suggestion(as_public(labels[i]), x) for i, x in zip(taken, likeliest, strict=True)}
    return list(map(found.get, ids))


def has_class_scores(model: SyncedLearner, ledger: Ledger) -> bool:
    """Whether a label is one class, or tags."""
    return model.classifies and (ledger.tags is not None or not ledger.has_lists)


class ClassScores:
    """The fitted model's probability of each class or tag, or a stand-in that ranks them."""

    def __init__(self, model: SyncedLearner, ledger: Ledger) -> None:
        self._learner, self._X = model.current(ledger), model.data.X
        self._model = Model(self._learner.estimator_)
        self._tags = ledger.tags
        self.classes = list(self._tags or np.asarray(self._model.classes).tolist())

    def at(self, positions: IntArray) -> FloatArray:
        """The scores of these rows of the pool, of shape (rows, classes)."""
        return np.concatenate(list(Pool(self._X).map(self._scores, positions)))

    def best(self, scores: FloatArray, n: int) -> dict[Any, float | None]:
        """The `n` likeliest classes of a row."""
        are_shown = self._model.supports("probabilities")
        order = np.argsort(-scores, kind="stable")[:n]
        return {self.classes[k]: float(scores[k]) if are_shown else None for k in order}

    def _scores(self, rows: Rows) -> FloatArray:
        scores = self._model.probabilities(rows_for(self._learner, rows))
        if self._tags is None:
            return scores
        if scores.shape[2] == 1:  # all the tags so far are absent, or all are present
            return np.asarray(self._learner.predict(rows), dtype=float)
        return scores[:, :, 1]
