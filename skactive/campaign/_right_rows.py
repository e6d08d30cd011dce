"""Checking that a returned sheet is about this campaign's rows, and shows each beside its id."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from sqlite3 import Connection
from typing import Any

from skactive.campaign import _ledger, _sheet_log
from skactive.campaign._cells import clean, fold, is_blank
from skactive.campaign._data import Data
from skactive.campaign._display import plain, showable, shown
from skactive.campaign._file import get_setting
from skactive.campaign._ids import Id
from skactive.campaign._likeness import Likeness, hashed, key, likeness
from skactive.campaign._reading import Entry, Sheet
from skactive.campaign._writing import OWN_COLUMNS

_TELLING = 12  # letters or digits, from which a cell that matches vouches for its row
_MOST_OVERTYPED = 20
_WITNESSES = 8


@dataclass(frozen=True)
class ShownColumn:
    """A column of the sheet, beside the values that the campaign has for the same ids."""

    name: str
    source: Any  # the column of the data, as `showable` names it
    cells: list[Any]
    values: list[Any]
    likenesses: list[Likeness]

    @cached_property
    def is_shuffled(self) -> bool:
        """Whether the cells that differ are each other's values, as after sorting one column."""
        rows = [row for row, each in enumerate(self.likenesses) if each is Likeness.OTHER]
        cells, values = ([key(part[row]) for row in rows] for part in (self.cells, self.values))
        return len(rows) > 1 and cells != values and Counter(cells) == Counter(values)

    @property
    def is_untouched(self) -> bool:
        return set(self.likenesses) <= {Likeness.SAME, Likeness.UNREADABLE}

    def vouches_for(self, row: int) -> bool:
        if self.likenesses[row] is not Likeness.SAME:
            return False
        return len(key(self.cells[row])) >= _TELLING and self._has_no_repeats

    @cached_property
    def _has_no_repeats(self) -> bool:
        keys = list(filter(None, map(key, self.cells)))
        return len(set(keys)) > 0.9 * len(keys)


def shown_columns(
    db: Connection, data: Data, entries: Sequence[Entry], ids: list[Id], *, may_be_garbled: bool
) -> list[ShownColumn]:
    """The columns of the sheet that show the campaign's data, under its name or another."""
    names = list(dict.fromkeys(name for entry in entries for name in entry.others))
    cells = {name: [entry.others.get(name) for entry in entries] for name in names}
    sources = showable(data.display, names)
    if strangers := [x for x in names if x not in sources and fold(x) not in OWN_COLUMNS]:
        everything = shown(data.display, data.ids.positions(ids))
        for own, source in showable(data.display, everything).items():
            renamed = (name for name in strangers if _are_same_texts(cells[name], everything[own]))
            sources |= {} if source in sources.values() else dict.fromkeys(renamed, source)
    columns = []
    for name, source in sources.items():
        values = _values(data, source, ids)
        found = _compared(cells[name], values, may_be_garbled)
        columns.append(ShownColumn(name, source, cells[name], values, found))
    if any(each is not Likeness.SAME for column in columns for each in column.likenesses):
        _allow_what_was_sent(columns, ids, _sheet_log.shown_cells(db, ids))
    return [each for each in columns if _shows_the_data(each, entries[0].after_label)]


def wrong_rows(
    db: Connection, data: Data, entries: Sequence[Entry], ids: list[Id], columns: list[ShownColumn]
) -> list[tuple[str, str]]:
    """The place and the finding for each labelled row that shows another row than its id's."""
    # A few corrected typing errors are harmless. Many small differences are other texts.
    differing = [
        (column, {Likeness.OTHER, Likeness.EDITED} if _mostly_edited(column) else {Likeness.OTHER})
        for column in columns
    ]
    faults = {}
    for row in range(len(ids)):
        faulty = [column for column, kinds in differing if column.likenesses[row] in kinds]
        if faulty and any(column.vouches_for(row) for column in columns):
            faulty = [column for column in faulty if column.is_shuffled]
        if faulty:
            faults[row] = faulty
    are_few = len(faults) <= min(max(1, len(ids) // 10), len(ids) - 2, _MOST_OVERTYPED)
    problems = []
    for row, (column, *more) in faults.items():
        if is_blank(entries[row].label):
            continue
        if more or not are_few or not _was_overtyped(db, data, ids, column, row):
            cell, value = _short(column.cells[row]), _short(column.values[row])
            finding = (
                f"the column {column.name!r} shows {cell}, but the id {ids[row]!r} is {value}."
            )
            problems.append((entries[row].where, finding))
    return problems


def _was_overtyped(
    db: Connection, data: Data, ids: list[Id], column: ShownColumn, row: int
) -> bool:
    """Whether it is the cell that was changed. If the id was, the cell shows a row that is out."""
    held = _ledger.ever_held(db)
    if ids[row] not in held and not held.isdisjoint(ids):
        return False
    out = _values(data, column.source, list(_ledger.held(db, "pending")))
    rivals = (likeness(column.cells[row], value) for value in [*column.values, *out])
    return Likeness.SAME not in rivals


def sent_cells(table: Mapping[str, Sequence[Any]]) -> list[tuple[Id, dict[str, str]]]:
    """What to remember of a batch: a hash of each cell that it shows."""
    names = [name for name in table if name not in ("id", "label")]
    return [
        (id_, {fold(name): hashed(table[name][row]) for name in names})
        for row, id_ in enumerate(table["id"])
    ]


def stamp(db: Connection, data: Data, ids: list[Id]) -> str:
    """A text for a workbook to carry, which tells its campaign and the data of a few rows."""
    witnesses = _witnesses(db, data, ids[:_WITNESSES])
    return " ".join([_digest(get_setting(db, "seed")), *map(":".join, witnesses)])


def is_foreign(db: Connection, data: Data, sheet: Sheet, ids: list[Id]) -> bool:
    """Whether another campaign wrote the sheet, and had other data under the same ids."""
    campaign, *witnesses = (sheet.stamp or "").split() or [""]
    if campaign in ("", _digest(get_setting(db, "seed"))):
        return False
    theirs = dict(witness.partition(":")[::2] for witness in witnesses)
    shared = [id_ for id_ in ids if _digest(id_) in theirs]
    return any(theirs[id_] != values for id_, values in _witnesses(db, data, shared))


def _witnesses(db: Connection, data: Data, ids: list[Id]) -> Iterable[tuple[str, str]]:
    prints = data.fingerprints(db, data.ids.positions(ids))
    return zip(map(_digest, ids), map(_digest, prints), strict=True)


def _digest(value: Any) -> str:
    return blake2b(ascii(value).encode(), digest_size=4).hexdigest()


def _shows_the_data(column: ShownColumn, after_label: Sequence[str]) -> bool:
    """A list made elsewhere may have notes under the name of a column of the data."""
    if fold(column.name) in OWN_COLUMNS:
        return column.is_untouched
    if column.name not in after_label:  # where no export puts the data
        return True
    values = set(map(key, column.values))
    pairs = zip(column.cells, column.likenesses, strict=True)
    found = [each is Likeness.SAME or key(cell) in values for cell, each in pairs if key(cell)]
    return 2 * sum(found) >= len(found)


def _values(data: Data, source: Any, ids: list[Id]) -> list[Any]:
    table = shown(data.display, data.ids.positions(ids), None if source is None else [source])
    return next(iter(table.values()))


def _compared(cells: list[Any], values: list[Any], may_be_garbled: bool) -> list[Likeness]:
    found = list(map(likeness, cells, values))
    texts = {key(value) for value in values if isinstance(value, str)} - {""}
    spellings = {fold(value) for value in values if isinstance(value, str)} - {""}
    for row, (cell, value) in enumerate(zip(cells, values, strict=True)):
        if not (isinstance(value, str) or plain(value) is None) or cell == plain(value):
            continue
        if key(cell) in texts and key(cell) != key(value):  # however alike, it is another row's
            is_number = found[row] is Likeness.SAME and key(cell).isdigit()
            found[row] = found[row] if is_number else Likeness.OTHER
        elif fold(cell) in spellings and fold(cell) != fold(value):  # "C++" is not "C#"
            found[row] = Likeness.OTHER
        elif may_be_garbled and found[row] is Likeness.OTHER and not clean(value).isascii():
            found[row] = Likeness.UNREADABLE
    return found


def _allow_what_was_sent(
    columns: list[ShownColumn], ids: list[Id], sent: dict[tuple[Id, str], set[str]]
) -> None:
    """The data may have changed since a batch went out."""
    for column in columns:
        name = fold(column.name).removeprefix("'")
        for row, id_ in enumerate(ids):
            was_shown = sent.get((id_, name), set())
            if column.likenesses[row] is Likeness.SAME or was_shown <= {hashed(column.values[row])}:
                continue
            if hashed(column.cells[row]) in was_shown:
                column.likenesses[row] = Likeness.SAME


def _are_same_texts(cells: list[Any], values: list[Any]) -> bool:
    """Whether a column holds these texts, in any order."""
    texts = {key(value) for value in values if isinstance(value, str)}
    texts = {text for text in texts if len(text) >= _TELLING}
    return len(texts) > 0.8 * len(values) and 2 * len(texts & set(map(key, cells))) > len(values)


def _mostly_edited(column: ShownColumn) -> bool:
    return column.likenesses.count(Likeness.EDITED) > max(1, len(column.cells) // 2)


def _short(value: Any) -> str:
    text = clean(plain(value))
    return repr(text if len(text) <= 40 else f"{text[:40]}...")
