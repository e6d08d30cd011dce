"""Exporting batches, labels and predictions, without overwriting anyone's work."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from sqlite3 import Connection
from typing import Any, Literal

import numpy as np
from sklearn.base import is_classifier

from skactive._data import Pool
from skactive._typing import BoolArray, IntArray, Rows
from skactive._utils import draft_of
from skactive.campaign._alignment import LABEL_EXPORT_COLUMNS, cell_hash, make_stamp, sent_cells
from skactive.campaign._annotations import receipts
from skactive.campaign._cells import cell_value, fold, is_blank, whole_number
from skactive.campaign._data import Data, display_columns, match_columns
from skactive.campaign._exchange import check_target, config_of, digest_of, read_sheet, write_table
from skactive.campaign._exchange.sheet import LabelList, Question, Sheet, Table
from skactive.campaign._importing import MatchedSheet, SheetDiff, match_sheet, read_campaign_sheet
from skactive.campaign._matching import LabelOptions, label_reader
from skactive.campaign._project import Project, QueryOptions
from skactive.campaign._store import records
from skactive.campaign._store.records import Ledger
from skactive.campaign._values import Id, from_predictions, to_cell


def export_batch(
    project: Project, path: Path, n: int | None, options: QueryOptions, columns: Any, suggest: bool
) -> list[Id]:
    check_suggest(suggest, options)
    check_target(path, 0)
    data, model = project.data, project.model
    handed_out: list[Id] = []

    def write(db: Connection, ledger: Ledger, ids: list[Id]) -> None:
        own: dict[str, list[Any]] = {"id": ids}
        if suggest:
            own["suggestion"] = list(map(_as_cell, model.predict(ledger, ids)))
        own["label"] = [None] * len(ids)
        cells = _with_data(data, columns, own)
        choices = [] if ledger.has_lists and not ledger.tags else sorted(model.classes(ledger))
        stamp = make_stamp(db, data, ids)
        scores = partial(_scores, project, ledger, ids, own.get("suggestion", []))
        question = Question(_kind(project, ledger), suggest, scores)
        table = Table(list(cells), list(_rows(cells)), choices, ledger.has_lists, stamp, question)
        digest = write_table(draft, table)
        records.add_sheet(db, "batch", path.name, digest, sent_cells(cells))
        if ids and (config := config_of(path, table)):
            _write_config(db, *config)

    try:
        with draft_of(path) as draft:
            check_replaceable(project, path)
            handed_out = project.query(n, options, path.name, deliver=write)
    except BaseException:
        if handed_out:  # only the renaming failed, as when the file is open in a spreadsheet
            project.release(handed_out)
        raise
    return handed_out


def _kind(project: Project, ledger: Ledger) -> Literal["class", "tags", "number", "outputs"]:
    if ledger.has_lists:
        return "outputs" if ledger.tags is None else "tags"
    return "class" if project.model.classifies else "number"


def _scores(project: Project, ledger: Ledger, ids: list[Id], suggestions: list[Any]) -> list[Any]:
    """The model's probability that each suggestion is right, or None."""
    suggested = [id_ for id_, label in zip(ids, suggestions, strict=True) if label is not None]
    learner = project.model.current(ledger) if suggested and project.model.classifies else None
    if learner is None or not hasattr(learner.estimator_, "predict_proba"):
        return [None] * len(ids)
    proba = learner.predict_proba(project.data.take(suggested))
    if ledger.tags is None:
        scores = proba.max(axis=1)
    elif isinstance(proba, list):  # (n, 2) for each tag
        scores = np.prod([each.max(axis=1) for each in proba], axis=0)
    else:  # (n, n_tags)
        scores = np.maximum(proba, 1 - proba).prod(axis=1)
    found = dict(zip(suggested, map(cell_value, scores.astype(float).round(6)), strict=True))
    return list(map(found.get, ids))


def _write_config(db: Connection, path: Path, content: bytes) -> None:
    """Write a tool's settings, unless someone has put their own there."""
    if path.exists() and not (path.is_file() and records.sheet_kinds(db, digest_of(path))):
        if not path.is_file() or path.read_bytes() != content:
            warnings.warn(
                f"{path} is not as this campaign wrote it, so it was kept, and may not fit the new "
                "tasks. Remove it to get a new labelling config with the next batch.",
                stacklevel=6,
            )
        return
    with draft_of(path) as draft:
        draft.write_bytes(content)
        records.add_sheet(db, "batch", path.name, digest_of(draft))


def _as_cell(label: Any) -> Any:
    return LabelList(label) if isinstance(label, tuple) else label


def check_suggest(suggest: bool, options: QueryOptions) -> None:
    if suggest and options.again == "suspect":
        raise ValueError(
            "The model has learned the suspect labels, and would suggest them again. Leave out "
            "`suggest`."
        )
    if suggest and options.audit:
        raise ValueError(
            "A suggestion would bias the labels that the model is scored on. Leave out `suggest` "
            "for audit rows."
        )


def export_labels(project: Project, path: Path, columns: Any) -> None:
    with project.file.transaction() as db:
        ledger = project.read(db)
        last = {answer.id: answer for answer in records.history(db) if not answer.undone}
        stamp = make_stamp(db, project.data, list(last))
    check_target(path, len(last))
    own: dict[str, list[Any]] = {
        "id": list(last),
        "label": [_as_cell(ledger.labels[id_]) for id_ in last],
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
    cells = _with_data(project.data, columns, own)
    _write(project, path, "labels", Table(list(cells), _rows(cells), stamp=stamp))


def export_predictions(
    project: Project,
    path: Path,
    columns: Any,
    ledger: Ledger,
    accept: Callable[[], BoolArray] | None = None,
) -> None:
    """Write the unlabelled rows, or with `accept`, every row with its status and result."""
    data = project.data
    remaining = np.delete(
        np.arange(len(data.ids)), data.ids.positions(() if accept else ledger.latest)
    )
    check_target(path, len(remaining))
    accepted = accept() if accept else None
    learner = project.model.current(ledger)
    estimator = learner.estimator_  # which raises during a cold start, and says why
    has_confidence = (
        is_classifier(estimator) and hasattr(estimator, "predict_proba") and not ledger.has_lists
    )
    rejected = project.model.rejected(ledger, sorted(ledger.dropped.difference(ledger.latest)))
    blank = data.ids.positions(rejected)
    remaining = np.setdiff1d(remaining, blank, assume_unique=True)
    names = ["prediction", "confidence"][: 1 + has_confidence]

    def predict(rows: Rows) -> list[list[Any]]:
        found = [list(map(_as_cell, from_predictions(learner.predict(rows), ledger.tags)))]
        if "confidence" in names:
            found.append(learner.predict_proba(rows).max(axis=1).round(6).tolist())
        return found

    def cells(positions: IntArray, values: list[list[Any]]) -> dict[str, Any]:
        own = {"id": data.ids.values[positions].tolist(), **dict(zip(names, values, strict=True))}
        if accepted is not None:
            own |= _results(ledger, own["id"], own["prediction"], accepted[positions].tolist())
        return _with_data(data, columns, own, positions)

    def rows() -> Iterator[tuple[Any, ...]]:
        start = 0
        try:
            for values in Pool(data.X, learner.chunk_size).map(predict, remaining):
                end = start + len(values[0])
                yield from _rows(cells(remaining[start:end], values))
                start = end
        except Exception:
            project.model.check_predictable(ledger, data.ids.values[remaining[start:]].tolist())
            raise
        yield from _rows(cells(blank, [[None] * len(blank) for _ in names]))

    header = list(cells(remaining[:0], [[] for _ in names]))
    _write(project, path, "predictions", Table(header, rows()))


def _results(
    ledger: Ledger, ids: list[Id], predictions: list[Any], accepted: list[bool]
) -> dict[str, list[Any]]:
    def result(id_: Id, prediction: Any, is_accepted: bool) -> tuple[str, Any]:
        if id_ in ledger.latest:
            return "answered", _as_cell(ledger.labels[id_])
        return ("accepted", prediction) if is_accepted else ("open", None)

    rows = list(map(result, ids, predictions, accepted))
    return {"status": [row[0] for row in rows], "result": [row[1] for row in rows]}


def _write(project: Project, path: Path, kind: str, table: Table) -> None:
    with draft_of(path) as draft:
        check_replaceable(project, path)
        digest = write_table(draft, table)
    # A campaign that is read-only can still export. The record only lets it overwrite later.
    with suppress(OSError), project.file.transaction(write=True) as db:
        records.add_sheet(db, kind, path.name, digest)


def _with_data(
    data: Data, columns: Any, own: dict[str, Any], positions: IntArray | None = None
) -> dict[str, Any]:
    """`own["id"]`, the data's `columns`, then the rest of `own`, with no name used twice."""
    positions = data.ids.positions(own["id"]) if positions is None else positions
    found, taken = display_columns(data.display, positions, columns), {*own, "label"}
    found = {f"{name} (data)" if fold(name) in taken else name: found[name] for name in found}
    return {"id": own["id"], **found, **own}


def _rows(cells: dict[str, Any]) -> Iterator[tuple[Any, ...]]:
    return zip(*cells.values(), strict=True)


def check_replaceable(project: Project, path: Path) -> None:
    """Raise unless all that the file holds came from the campaign, or has gone into it."""
    if not path.is_file() or not path.stat().st_size:
        return
    if path.samefile(project.file.path):
        raise FileExistsError(f"{path} is the campaign itself. Choose another name.")
    if finding := _unsaved_work(project, path):
        raise FileExistsError(
            f"{path} exists, and may hold labels that were never imported: {finding}. Choose "
            "another name, or move or remove the file."
        )


def _unsaved_work(project: Project, path: Path) -> str | None:
    digest = digest_of(path)
    with project.file.transaction() as db:
        kinds = records.sheet_kinds(db, digest)
        was_predictions = records.last_export_kind(db, path.name) == "predictions"
    if kinds - {"import"}:
        return None  # it is as the campaign wrote it
    try:
        sheet = read_campaign_sheet(project, path)
    except ValueError:
        if was_predictions:
            return "it was changed since it was exported"
        return None if _is_predictions(project, path) else "it cannot be read as a sheet"
    with project.file.transaction() as db:
        ledger = project.read(db)
        # An import may have needed options that are not known here.
        options = LabelOptions(new_classes=True)
        is_read = kinds or sheet.tool
        read_label = str if is_read else label_reader(sheet, project.model, ledger, options)
        try:
            matched = match_sheet(db, project.data, sheet, read_label)
        except ValueError:
            return "it has rows that cannot be imported as they are"
        if sheet.tool:
            are_stored = _annotations_are_stored(db, matched, was_imported=bool(kinds))
        else:
            are_stored = bool(kinds) or SheetDiff(db, ledger, matched, {}).are_stored()
        if not are_stored or _awaits_answers(db, ledger, matched):
            return "import_labels would add to the campaign"
        if finding := _edits_outside_labels(db, sheet, matched):
            return finding
        unknown = _unrecorded_suggestions(db, matched)
    predictions = map(to_cell, project.model.predict(ledger, unknown))
    if list(map(cell_hash, predictions)) != list(map(cell_hash, unknown.values())):
        return "a suggestion may have been typed over"
    return None


def _annotations_are_stored(db: Connection, matched: MatchedSheet, was_imported: bool) -> bool:
    """An import that changed nothing stays on record when the one before it is undone."""
    pairs = zip(matched.entries, matched.ids, strict=True)
    annotated = [(id_, each.values) for entry, id_ in pairs for each in entry.annotations]
    if not annotated or not was_imported:
        return not annotated
    taken = receipts(db)
    return all(id_ in taken for id_, values in annotated if values)


def _awaits_answers(db: Connection, ledger: Ledger, matched: MatchedSheet) -> bool:
    """Whether the labeller who got this sheet has yet to answer one of its labelled rows."""
    if not ledger.consensus:
        return False
    asked = records.ever_asked(db, matched.labels)
    owed = {(id_, name) for id_, name, source in asked if source == matched.name}
    return bool(owed - {(each.id, each.labeler) for each in records.history(db, matched.labels)})


def _edits_outside_labels(db: Connection, sheet: Sheet, matched: MatchedSheet) -> str | None:
    if sheet.has_more:
        more = (
            "drafts, or other work" if sheet.tool else "other worksheets, or text outside the table"
        )
        return f"it has comments, {more}"
    for column in matched.columns:
        if not column.is_untouched:
            return f"something was typed in the column {column.name!r}"
    harmless = {fold(column.name) for column in matched.columns} | {"suggestion"}
    if unknown := _other_columns(
        sheet, harmless | (LABEL_EXPORT_COLUMNS if matched.times else set())
    ):
        return f"the campaign does not keep what is in the column {unknown[0]!r}"
    if matched.times:
        names = {fold(each.labeler) for each in records.history(db, matched.ids)} | {""}
        cells = (fold(entry.other("labeler")) for entry in matched.entries)
        if not all(cell in names or set(cell.split("; ")) <= names for cell in cells):
            return "something was typed in the column 'labeler'"
    if len(matched.entries) < len(sheet.entries) and any(
        not is_blank(cell)
        for entry in set(sheet.entries).difference(matched.entries)
        for cell in entry.others.values()
    ):
        return "it has rows that are not this campaign's"
    return None


def _unrecorded_suggestions(db: Connection, matched: MatchedSheet) -> dict[Id, Any]:
    """The suggestions in unlabelled rows that differ from any that a batch recorded."""
    sent = records.shown_cells(db, matched.ids)
    return {
        id_: cell
        for entry, id_ in zip(matched.entries, matched.ids, strict=True)
        if is_blank(entry.label) and not is_blank(cell := entry.other("suggestion"))
        if cell_hash(cell) not in sent.get((id_, "suggestion"), ())
    }


def _is_predictions(project: Project, path: Path) -> bool:
    """Whether the file is laid out as `export_predictions` does it, and has nothing more."""
    try:
        sheet = read_sheet(path, column="prediction")
    except ValueError:
        return False
    unknown = _other_columns(sheet, {"confidence"})
    return not sheet.has_more and len(match_columns(project.data.display, unknown)) == len(unknown)


def _other_columns(sheet: Sheet, harmless: set[str]) -> list[str]:
    filled = {
        name: None
        for entry in sheet.entries
        for name, cell in entry.others.items()
        if fold(name) not in harmless and not is_blank(cell)
    }
    return [name for name in filled if not _is_row_numbers(sheet, name)]


def _is_row_numbers(sheet: Sheet, name: str) -> bool:
    """pandas saves its index as a column with no name."""
    numbers = [whole_number(entry.others.get(name)) for entry in sheet.entries]
    is_unnamed = fold(name) == "column 1" or fold(name).startswith("unnamed: ")
    return is_unnamed and set(numbers) == set(range(len(numbers)))
