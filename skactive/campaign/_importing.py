"""Turning a returned sheet into labels for the right rows, all or nothing."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from skactive.campaign import _ledger, _right_rows
from skactive.campaign._cells import CellError, is_blank, loose
from skactive.campaign._data import Data
from skactive.campaign._ids import Id, some
from skactive.campaign._lists import to_cell
from skactive.campaign._matching import IdMatcher, NewClassError
from skactive.campaign._project import Project
from skactive.campaign._reading import Entry, Sheet, read_sheet

_PROBLEMS_SHOWN = 20
_IF_WRONG_ROWS = (
    "So the labels may belong to other rows: a column was sorted on its own, an id was changed, or "
    "the sheet is another campaign's. Put each id back beside its row. If the ids are right, "
    "delete the columns that differ and import the sheet again."
)


@dataclass(frozen=True, repr=False)
class ImportReport:
    """What an import did. See :meth:`skactive.Campaign.import_labels`."""

    source: str
    added: list[Id]
    corrected: list[Id]
    unchanged: list[Id]
    outdated: list[Id]
    n_blank: int
    new_classes: list[Any]

    def __repr__(self) -> str:
        text = (
            f"{self.source}: {len(self.added):,} added, {len(self.corrected):,} corrected, "
            f"{len(self.unchanged):,} unchanged, {self.n_blank:,} left blank."
        )
        if self.outdated:
            text += (
                f" Later corrections and withdrawals were kept: ids {some(self.outdated)}. To "
                "change those, use teach."
            )
        if self.new_classes:
            text += f" New classes: {some(self.new_classes, 20)}."
        return text


@dataclass(frozen=True)
class Matched:
    """A sheet in the campaign's terms. `entries` are those whose id is known, labelled or not."""

    name: str
    digest: bytes
    labels: dict[Id, Any]
    entries: list[Entry]
    ids: list[Id]
    columns: list[_right_rows.ShownColumn]
    times: dict[Id, Any]  # if `export_labels` wrote it
    former_classes: dict[Id, tuple[str, CellError]]

    def check_storable(self, ids: Collection[Id]) -> None:
        """A class that corrections did away with may stay in an old sheet, but not come back."""
        if problems := [each for id_, each in self.former_classes.items() if id_ in ids]:
            raise _refusal(self.name, problems)


def read_for(project: Project, path: Path, encoding: str | None = None, named: Any = None) -> Sheet:
    """Read a sheet, with the campaign's classes and ids as clues to its encoding."""
    ledger = project.ledger()
    words = [*project.model.classes(ledger), *(named if isinstance(named, Collection) else ())]
    return read_sheet(path, encoding=encoding, words=[*words, *ledger.pending])


def match_sheet(
    db: Connection, data: Data, sheet: Sheet, read_label: Callable[[Any], Any]
) -> Matched:
    """The sheet's labels by id. Raises with every problem and its row."""
    labels, known, former = _labels(db, data, sheet, read_label)
    entries, ids = list(known), list(known.values())
    columns = _right_rows.shown_columns(
        db, data, entries, ids, may_be_garbled=sheet.encoding_is_guessed
    )
    if problems := _right_rows.wrong_rows(db, data, entries, ids, columns):
        raise _refusal(sheet.name, problems, _IF_WRONG_ROWS)
    vouchers = (column.vouches_for(row) for column in columns for row in range(len(ids)))
    if labels and _right_rows.is_foreign(db, data, sheet, ids) and not any(vouchers):
        finding = "another campaign wrote it, in which the same ids stand for other data."
        remedy = "Import it there. If they are the same items, save it as CSV and import that."
        raise _refusal(sheet.name, [("the workbook", finding)], remedy)
    headers = {name.lower() for entry in entries[:1] for name in entry.others}
    is_export = "audit" in headers and not headers.isdisjoint({"time", "labeler"})
    times = {id_: entry.other("time") for entry, id_ in known.items()} if is_export else {}
    return Matched(sheet.name, sheet.digest, labels, entries, ids, columns, times, former)


def _labels(
    db: Connection, data: Data, sheet: Sheet, read_label: Callable[[Any], Any]
) -> tuple[dict[Id, Any], dict[Entry, Id], dict[Id, tuple[str, CellError]]]:
    """The labels, the id of each entry, and the rows whose label was a class once."""
    read_id = IdMatcher(data.ids, sheet, _ledger.ever_held(db))
    former: dict[Id, tuple[str, CellError]] = {}
    labels: dict[Id, Any] = {}
    known: dict[Entry, Id] = {}
    places: dict[Id, str] = {}
    problems: list[tuple[str, Any]] = []
    for entry in sheet.entries:
        try:
            known[entry] = read_id(entry.id)
        except CellError as error:
            problems += [] if is_blank(entry.label) else [(entry.where, error)]
        if is_blank(entry.label):
            continue
        try:
            label = read_label(entry.label)
        except NewClassError as error:
            if entry not in known or (label := _given_before(db, known[entry], entry)) is None:
                problems.append((entry.where, error))
                continue
            former[known[entry]] = entry.where, error
        except CellError as error:
            problems.append((entry.where, error))
            continue
        if (id_ := known.get(entry)) is None:
            continue
        first = places.setdefault(id_, entry.where)
        if labels.setdefault(id_, label) != label:
            conflict = f"the id {id_!r} is {label!r} here, but {labels[id_]!r} in {first}."
            problems.append((entry.where, f"{conflict} Keep one of the conflicting labels."))
    if problems:
        raise _refusal(sheet.name, problems)
    return labels, known, former


def _given_before(db: Connection, id_: Id, entry: Entry) -> Any:
    """The label in the row's history that the entry spells, or None."""
    labels = (answer.label for answer in _ledger.history(db, [id_]))
    return next((label for label in labels if loose(to_cell(label)) == loose(entry.label)), None)


def author(db: Connection, ids: Collection[Id], source: str) -> str | None:
    """The one labeller whose sheet this can be, in a campaign that pools answers."""
    if not ids:
        return None
    rows: dict[str, set[Id]] = defaultdict(set)
    by_sheet: dict[str, set[Id]] = defaultdict(set)
    for id_, labeler, sheet in _ledger.ever_asked(db, ids):
        rows[labeler].add(id_)
        by_sheet[labeler].update([id_] if sheet == source else [])
    for asked in (by_sheet, rows):
        names = sorted(name for name in asked if len(asked[name]) == len(ids))
        if len(names) == 1:
            return names[0]
    reason = f"they went to each of {some(names)}" if names else "nobody was handed them all"
    raise ValueError(
        f"Nothing was imported from {source}: a consensus needs to know who labelled its rows, "
        f"and {reason}. Pass that name as `labeler`."
    )


def _refusal(name: str, problems: Sequence[tuple[str, Any]], *remedy: str) -> ValueError:
    # Only those that are shown are put into words, which is slow for an unknown class.
    lines = [f"{where}: {problem}" for where, problem in problems[:_PROBLEMS_SHOWN]]
    if rest := len(problems) - len(lines):
        lines.append(f"and {rest:,} more")
    return ValueError("\n  ".join([f"Nothing was imported from {name}:", *lines, *remedy]))
