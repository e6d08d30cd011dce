"""Never writing over the campaign, or over anything that may be someone's work."""

from pathlib import Path
from sqlite3 import Connection
from typing import Any

from skactive.campaign import _ledger, _sheet_log
from skactive.campaign._cells import fold, is_blank, whole_number
from skactive.campaign._changes import Changes
from skactive.campaign._display import showable
from skactive.campaign._ids import Id
from skactive.campaign._importing import Matched, match_sheet, read_for
from skactive.campaign._label_cells import LabelOptions, label_reader
from skactive.campaign._ledger import Ledger
from skactive.campaign._likeness import hashed
from skactive.campaign._lists import to_cell
from skactive.campaign._project import Project
from skactive.campaign._reading import Sheet, digest_of, read_sheet

_OF_LABELS = {"labeler", "time", "audit", "n_answers", "confidence"}


def check_replaceable(project: Project, path: Path) -> None:
    """Raise unless all that the file holds came from the campaign, or has gone into it."""
    if not path.is_file() or not path.stat().st_size:
        return
    if path.samefile(project.file.path):
        raise FileExistsError(f"{path} is the campaign itself. Choose another name.")
    if finding := _work_in(project, path):
        raise FileExistsError(
            f"{path} exists, and may hold labels that were never imported: {finding}. Choose "
            "another name, or move or remove the file."
        )


def _work_in(project: Project, path: Path) -> str | None:
    digest = digest_of(path)
    with project.file.transaction() as db:
        kinds = _sheet_log.kinds_with(db, digest)
        was_predictions = _sheet_log.last_written(db, path.name) == "predictions"
    if kinds - {"import"}:
        return None  # it is as the campaign wrote it
    try:
        sheet = read_for(project, path)
    except ValueError:
        if was_predictions:
            return "it was changed since it was exported"
        return None if _is_predictions(project, path) else "it cannot be read as a sheet"
    with project.file.transaction() as db:
        ledger = project.read(db)
        # An import may have needed options that are not known here.
        options = LabelOptions(new_classes=True)
        read_label = str if kinds else label_reader(sheet, project.model, ledger, options)
        try:
            matched = match_sheet(db, project.data, sheet, read_label)
        except ValueError:
            return "it has rows that cannot be imported as they are"
        are_stored = bool(kinds) or Changes(db, ledger, matched, {}).are_stored()
        if not are_stored or _is_owed(db, ledger, matched):
            return "import_labels would add to the campaign"
        if finding := _typed_elsewhere(db, sheet, matched):
            return finding
        unknown = _unrecorded_suggestions(db, matched)
    predictions = map(to_cell, project.model.predict(ledger, unknown))
    if list(map(hashed, predictions)) != list(map(hashed, unknown.values())):
        return "a suggestion may have been typed over"
    return None


def _is_owed(db: Connection, ledger: Ledger, matched: Matched) -> bool:
    """Another labeller's equal answer does not stand for that of whoever got this sheet."""
    if not ledger.consensus:
        return False
    asked = _ledger.ever_asked(db, matched.labels)
    owed = {(id_, name) for id_, name, source in asked if source == matched.name}
    return bool(owed - {(each.id, each.labeler) for each in _ledger.history(db, matched.labels)})


def _typed_elsewhere(db: Connection, sheet: Sheet, matched: Matched) -> str | None:
    if sheet.has_more:
        return "it has comments, other worksheets, or text outside the table"
    for column in matched.columns:
        if not column.is_untouched:
            return f"something was typed in the column {column.name!r}"
    harmless = {fold(column.name) for column in matched.columns} | {"suggestion"}
    if strangers := _other_columns(sheet, harmless | (_OF_LABELS if matched.times else set())):
        return f"the campaign does not keep what is in the column {strangers[0]!r}"
    if matched.times:
        names = {fold(each.labeler) for each in _ledger.history(db, matched.ids)} | {""}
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


def _unrecorded_suggestions(db: Connection, matched: Matched) -> dict[Id, Any]:
    """Those in unlabelled rows that are not known to have gone out as they are."""
    sent = _sheet_log.shown_cells(db, matched.ids)
    return {
        id_: cell
        for entry, id_ in zip(matched.entries, matched.ids, strict=True)
        if is_blank(entry.label) and not is_blank(cell := entry.other("suggestion"))
        if hashed(cell) not in sent.get((id_, "suggestion"), ())
    }


def _is_predictions(project: Project, path: Path) -> bool:
    """Whether the file is laid out as `export_predictions` does it, and has nothing more."""
    try:
        sheet = read_sheet(path, answers="prediction")
    except ValueError:
        return False
    strangers = _other_columns(sheet, {"confidence"})
    return not sheet.has_more and len(showable(project.data.display, strangers)) == len(strangers)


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
