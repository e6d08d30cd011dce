"""Sheets going out of a campaign, and coming back."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skactive._data import Pool
from skactive._files import draft_of
from skactive._typing import IntArray, Rows
from skactive.campaign import _ledger, _right_rows, _sheet_log
from skactive.campaign._changes import Changes
from skactive.campaign._display import shown
from skactive.campaign._ids import Id
from skactive.campaign._importing import ImportReport, Matched, author, match_sheet, read_for
from skactive.campaign._label_cells import LabelOptions, label_reader
from skactive.campaign._ledger import Ledger
from skactive.campaign._lists import from_predictions, parts, to_cell
from skactive.campaign._overwriting import check_replaceable
from skactive.campaign._project import Project, check_labeler
from skactive.campaign._reading import digest_of
from skactive.campaign._writing import check_target, with_own_columns, write_table


def export_batch(
    project: Project,
    path: Path,
    n: int | None,
    *,
    columns: Any,
    suggest: bool,
    audit: bool,
    labeler: str | None,
    again: bool | str,
) -> list[Id]:
    check_suggest(suggest, audit)
    check_target(path, 0)
    data, model = project.data, project.model
    handed_out: list[Id] = []

    def write(db: Connection, ledger: Ledger, ids: list[Id]) -> None:
        own: dict[str, list[Any]] = {"id": ids}
        if suggest:
            own["suggestion"] = list(map(to_cell, model.predict(ledger, ids)))
        own["label"] = [None] * len(ids)
        table = with_own_columns(shown(data.display, data.ids.positions(ids), columns), own)
        rows = zip(*table.values(), strict=True)
        choices = [] if ledger.has_lists and not ledger.tags else sorted(model.classes(ledger))
        stamp = _right_rows.stamp(db, data, ids)
        write_table(draft, list(table), rows, choices, several=ledger.has_lists, stamp=stamp)
        digest = digest_of(draft)
        _sheet_log.add(db, "batch", path.name, digest, _right_rows.sent_cells(table))

    try:
        with draft_of(path) as draft:
            check_replaceable(project, path)
            handed_out = project.hand_out(
                n, audit=audit, labeler=labeler, again=again, source=path.name, deliver=write
            )
    except BaseException:
        if handed_out:  # only the renaming failed, as when the file is open in a spreadsheet
            project.release(handed_out)
        raise
    return handed_out


def check_suggest(suggest: bool, audit: bool) -> None:
    if suggest and audit:
        raise ValueError(
            "A suggestion would sway the labels that the model is judged by. Leave out `suggest` "
            "for audit rows."
        )


def import_labels(
    project: Project, path: Path, labeler: str | None, encoding: str | None, options: LabelOptions
) -> ImportReport:
    check_labeler(labeler)
    model, sheet = project.model, read_for(project, path, encoding, options.new_classes)

    def match(db: Connection) -> tuple[Ledger, Matched]:
        ledger = project.read(db)
        return ledger, match_sheet(
            db, project.data, sheet, label_reader(sheet, model, ledger, options)
        )

    with project.file.transaction() as db:  # a faulty sheet need not take the write lock
        version, (ledger, matched) = _ledger.last_action(db), match(db)
    with project.file.transaction(write=True) as db:
        if _ledger.last_action(db) != version:
            ledger, matched = match(db)
        if ledger.consensus and labeler is None:
            labeler = author(db, matched.labels, path.name)
        labelers = {id_: labeler or ledger.pending.get(id_) for id_ in matched.labels}
        changes = Changes(db, ledger, matched, labelers)
        outcomes, news = changes.sort()
        matched.check_storable(news)
        action = project.answer(db, "import", path.name, news, labelers)
        is_known = "import" in _sheet_log.kinds_with(db, sheet.digest)
        if news or (labelers and not is_known):
            rows = [(id_, label, labelers[id_]) for id_, label in changes.labels.items()]
            _sheet_log.add(db, "import", path.name, sheet.digest, rows, action)
    given = {value for label in news.values() for value in parts(label)}
    classes = given.difference(model.classes(ledger)) if model.classifies else ()
    new_classes = sorted(classes, key=_by_type)
    return ImportReport(path.name, **outcomes, n_blank=sheet.n_blank, new_classes=new_classes)


def _by_type(label: Any) -> tuple[bool, Any]:
    return isinstance(label, str), label


def undo_import(project: Project) -> list[Id]:
    with project.file.transaction(write=True) as db:
        if (action := _ledger.last_import(db)) is None:
            raise ValueError("There is no import to undo. To change a label, teach its id again.")
        return _ledger.undo(db, action)


def export_labels(project: Project, path: Path, columns: Any) -> None:
    with project.file.transaction() as db:
        ledger = project.read(db)
        last = {answer.id: answer for answer in _ledger.history(db) if not answer.undone}
        stamp = _right_rows.stamp(db, project.data, list(last))
    check_target(path, len(last))
    own: dict[str, list[Any]] = {
        "id": list(last),
        "label": [to_cell(ledger.labels[id_]) for id_ in last],
        "labeler": [answer.labeler for answer in last.values()],
        "time": [answer.time.isoformat(timespec="seconds") for answer in last.values()],
        "audit": [id_ in ledger.audit for id_ in last],
    }
    if (consensus := ledger.consensus) is not None:
        names = {id_: list(consensus.by_row.get(id_, ())) for id_ in last}
        own["labeler"] = [consensus.settled_by.get(i, "; ".join(names[i])) for i in last]
        own["n_answers"] = [len(names[i]) + bool(consensus.settled_by.get(i)) for i in last]
        if consensus.classifies:
            own["confidence"] = [round(consensus.confidence[id_], 6) for id_ in last]
    data = project.data
    table = with_own_columns(shown(data.display, data.ids.positions(last), columns), own)
    _write(project, path, "labels", list(table), zip(*table.values(), strict=True), stamp)


def export_predictions(project: Project, path: Path, columns: Any) -> None:
    data, ledger = project.data, project.ledger()
    remaining = np.delete(np.arange(len(data.ids)), data.ids.positions(ledger.latest))
    check_target(path, len(remaining))
    learner = project.model.current(ledger)
    estimator = learner.estimator_  # which raises during a cold start, and says why
    has_confidence = (
        is_classifier(estimator) and hasattr(estimator, "predict_proba") and not ledger.has_lists
    )
    rejected = project.model.rejected(ledger, sorted(ledger.given_up.difference(ledger.latest)))
    blank = data.ids.positions(rejected)
    remaining = np.setdiff1d(remaining, blank, assume_unique=True)
    names = ["prediction", "confidence"][: 1 + has_confidence]

    def predict(rows: Rows) -> list[list[Any]]:
        found = [list(map(to_cell, from_predictions(learner.predict(rows), ledger.tags)))]
        if "confidence" in names:
            found.append(learner.predict_proba(rows).max(axis=1).round(6).tolist())
        return found

    def table(positions: IntArray, values: list[list[Any]]) -> dict[str, Any]:
        own = {"id": data.ids.values[positions].tolist(), **dict(zip(names, values, strict=True))}
        return with_own_columns(shown(data.display, positions, columns), own)

    def rows() -> Iterator[tuple[Any, ...]]:
        start = 0
        try:
            for values in Pool(data.X, learner.chunk_size).map(predict, remaining):
                end = start + len(values[0])
                yield from zip(*table(remaining[start:end], values).values(), strict=True)
                start = end
        except Exception:
            project.model.check_takes(ledger, data.ids.values[remaining[start:]].tolist())
            raise
        yield from zip(*table(blank, [[None] * len(blank) for _ in names]).values(), strict=True)

    _write(project, path, "predictions", list(table(remaining[:0], [[] for _ in names])), rows())


def _write(
    project: Project,
    path: Path,
    kind: str,
    header: Sequence[str],
    rows: Iterable[Sequence[Any]],
    stamp: str | None = None,
) -> None:
    with draft_of(path) as draft:
        check_replaceable(project, path)
        write_table(draft, header, rows, stamp=stamp)
        digest = digest_of(draft)
    # A campaign that is read-only can still export. The record only spares a later refusal.
    with suppress(OSError), project.file.transaction(write=True) as db:
        _sheet_log.add(db, kind, path.name, digest)
