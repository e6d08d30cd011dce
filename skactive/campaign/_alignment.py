"""Checking that a returned sheet is about this campaign's rows, and shows each beside its id.

Its cells are compared with the data, allowing for what spreadsheets and people do to them.
"""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from difflib import SequenceMatcher
from enum import Enum, auto
from functools import cached_property, lru_cache
from hashlib import blake2b
from sqlite3 import Connection
from typing import Any

import numpy as np

from skactive.campaign._cells import (
    CUT_MARK,
    SPREADSHEET_ERROR,
    CellError,
    cell_value,
    clean,
    fold,
    parse_number,
)
from skactive.campaign._data import Data, match_columns
from skactive.campaign._exchange.sheet import Entry, Sheet
from skactive.campaign._store import records
from skactive.campaign._store.file import get_setting
from skactive.campaign._values import Id

#: The columns that exports add. In a sheet, a column with such a name need not show the data.
LABEL_EXPORT_COLUMNS = {"labeler", "time", "audit", "n_answers", "confidence"}
OWN_COLUMNS = {"id", "label", "suggestion", "prediction", *LABEL_EXPORT_COLUMNS}

_MIN_LENGTH = 12  # letters or digits, from which a cell that matches identifies its row
_MAX_OVERTYPED = 20
_STAMPED_ROWS = 8

_TEMPORAL = date | time | timedelta
_COMPARABLE = str | int | float | Decimal | _TEMPORAL | np.generic | os.PathLike | list | tuple
_NOISE = re.compile(rf"_x00[01][0-9a-f]_|{re.escape(fold(CUT_MARK))}$|0x[0-9a-f]{{6,}}|[\W_]")
_DATE = re.compile(r"[0-9]{1,4}[-/.:] ?\w.{0,30}")
_AS_UTF8_MISREAD = ("cp1252", "cp1251", "cp1250", "cp1253", "mac_roman", "latin-1")
_MISSING = {"nan", "na", "none", "null", "nat"}
_MIN_SIMILARITY = 0.8
_COMPARED = 1000  # characters


class Match(Enum):
    """How a cell compares with the value that was shown in it."""

    SAME = auto()
    UNREADABLE = auto()  # a program blanked or mangled it, which says nothing about the row
    TYPED = auto()  # a person added a note, or typed a mark in its place
    EDITED = auto()  # a few letters differ
    DIFFERENT = auto()


@dataclass(frozen=True)
class ShownColumn:
    """A column of the sheet, beside the values that the campaign has for the same ids."""

    name: str
    source: Any  # the column of the data, as `match_columns` names it
    cells: list[Any]
    values: list[Any]
    matches: list[Match]

    @cached_property
    def is_shuffled(self) -> bool:
        """Whether the cells that differ are each other's values, as after sorting one column."""
        rows = [row for row, each in enumerate(self.matches) if each is Match.DIFFERENT]
        cells, values = ([alnum(part[row]) for row in rows] for part in (self.cells, self.values))
        return len(rows) > 1 and cells != values and Counter(cells) == Counter(values)

    @property
    def is_untouched(self) -> bool:
        return set(self.matches) <= {Match.SAME, Match.UNREADABLE}

    @property
    def proves_ids(self) -> bool:
        """Whether other ids than the right ones could hardly have given this column."""
        pairs = zip(self.cells, self.matches, strict=True)
        texts = {alnum(cell) for cell, each in pairs if each is Match.SAME}
        is_varied = 2 * len(texts) > len(self.cells) and sum(map(len, texts)) >= _MIN_LENGTH
        return self.is_untouched and is_varied

    def identifies(self, row: int) -> bool:
        if self.matches[row] is not Match.SAME:
            return False
        return len(alnum(self.cells[row])) >= _MIN_LENGTH and self._has_no_repeats

    @cached_property
    def _has_no_repeats(self) -> bool:
        keys = list(filter(None, map(alnum, self.cells)))
        return len(set(keys)) > 0.9 * len(keys)


def shown_columns(
    db: Connection, data: Data, entries: Sequence[Entry], ids: list[Id], *, may_be_garbled: bool
) -> list[ShownColumn]:
    """The columns of the sheet that show the campaign's data, under its name or another."""
    names = list(dict.fromkeys(name for entry in entries for name in entry.others))
    cells = {name: [entry.others.get(name) for entry in entries] for name in names}
    sources = match_columns(data.display, names)
    if unknown := [x for x in names if x not in sources and fold(x) not in OWN_COLUMNS]:
        everything = data.shown(ids)
        for own, source in match_columns(data.display, everything).items():
            renamed = (name for name in unknown if _are_same_texts(cells[name], everything[own]))
            sources |= {} if source in sources.values() else dict.fromkeys(renamed, source)
    columns = []
    for name, source in sources.items():
        values = _column_values(data, source, ids)
        found = _compare_column(cells[name], values, may_be_garbled)
        columns.append(ShownColumn(name, source, cells[name], values, found))
    if any(each is not Match.SAME for column in columns for each in column.matches):
        _allow_what_was_sent(columns, ids, records.shown_cells(db, ids))
    return [each for each in columns if _shows_the_data(each, entries[0].after_label)]


def wrong_rows(
    db: Connection, data: Data, entries: Sequence[Entry], ids: list[Id], columns: list[ShownColumn]
) -> list[tuple[str, str]]:
    """The place and the finding for each labelled row that shows another row than its id's."""
    # A few corrected typing errors are harmless. Many small differences are other texts.
    differing = [
        (column, {Match.DIFFERENT, Match.EDITED} if _mostly_edited(column) else {Match.DIFFERENT})
        for column in columns
    ]
    faults = {}
    for row in range(len(ids)):
        faulty = [column for column, kinds in differing if column.matches[row] in kinds]
        if faulty and any(column.identifies(row) for column in columns):
            faulty = [column for column in faulty if column.is_shuffled]
        if faulty:
            faults[row] = faulty
    are_few = len(faults) <= min(max(1, len(ids) // 10), len(ids) - 2, _MAX_OVERTYPED)
    problems = []
    for row, (column, *more) in faults.items():
        if not entries[row].is_answered:
            continue
        if more or not are_few or not _was_overtyped(db, data, ids, column, row):
            cell, value = _short_repr(column.cells[row]), _short_repr(column.values[row])
            finding = (
                f"the column {column.name!r} shows {cell}, but the id {ids[row]!r} is {value}."
            )
            problems.append((entries[row].where, finding))
    return problems


def _was_overtyped(
    db: Connection, data: Data, ids: list[Id], column: ShownColumn, row: int
) -> bool:
    """Whether it is the cell that was changed. If the id was, the cell shows a pending row."""
    held = records.ever_held(db)
    if ids[row] not in held and not held.isdisjoint(ids):
        return False
    out = _column_values(data, column.source, list(records.open_holds(db, "pending")))
    others = (compare_cell(column.cells[row], value) for value in [*column.values, *out])
    return Match.SAME not in others


def sent_cells(table: Mapping[str, Sequence[Any]]) -> list[tuple[Id, dict[str, str]]]:
    """What to record of a batch: a hash of each cell that it shows."""
    names = [name for name in table if name not in ("id", "label")]
    return [
        (id_, {fold(name): cell_hash(table[name][row]) for name in names})
        for row, id_ in enumerate(table["id"])
    ]


def make_stamp(db: Connection, data: Data, ids: list[Id]) -> str:
    """A text for a workbook to carry, with hashes of its campaign and the data of a few rows."""
    digests = _row_digests(db, data, ids[:_STAMPED_ROWS])
    return " ".join([_digest(get_setting(db, "seed")), *map(":".join, digests)])


def is_foreign(db: Connection, data: Data, sheet: Sheet, ids: list[Id]) -> bool:
    """Whether another campaign wrote the sheet, and had other data under the same ids."""
    campaign, *digests = (sheet.stamp or "").split() or [""]
    if campaign in ("", _digest(get_setting(db, "seed"))):
        return False
    theirs = dict(digest.partition(":")[::2] for digest in digests)
    shared = [id_ for id_ in ids if _digest(id_) in theirs]
    return any(theirs[id_] != values for id_, values in _row_digests(db, data, shared))


def _row_digests(db: Connection, data: Data, ids: list[Id]) -> list[tuple[str, str]]:
    return [(_digest(id_), _digest(hashed)) for id_, hashed in data.fingerprints(db, ids).items()]


def _digest(value: Any) -> str:
    return blake2b(ascii(value).encode(), digest_size=4).hexdigest()


def _shows_the_data(column: ShownColumn, after_label: Sequence[str]) -> bool:
    """A list made elsewhere may have notes under the name of a column of the data."""
    if fold(column.name) in OWN_COLUMNS:
        return column.is_untouched
    if column.name not in after_label:  # where no export puts the data
        return True
    values = set(map(alnum, column.values))
    pairs = zip(column.cells, column.matches, strict=True)
    found = [each is Match.SAME or alnum(cell) in values for cell, each in pairs if alnum(cell)]
    return 2 * sum(found) >= len(found)


def _column_values(data: Data, source: Any, ids: list[Id]) -> list[Any]:
    table = data.shown(ids, None if source is None else [source])
    return next(iter(table.values()))


def _compare_column(cells: list[Any], values: list[Any], may_be_garbled: bool) -> list[Match]:
    found = list(map(compare_cell, cells, values))
    texts = {alnum(value) for value in values if isinstance(value, str)} - {""}
    spellings = {fold(value) for value in values if isinstance(value, str)} - {""}
    for row, (cell, value) in enumerate(zip(cells, values, strict=True)):
        if not (isinstance(value, str) or cell_value(value) is None) or cell == cell_value(value):
            continue
        if alnum(cell) in texts and alnum(cell) != alnum(value):  # it is another row's text
            is_number = found[row] is Match.SAME and alnum(cell).isdigit()
            found[row] = found[row] if is_number else Match.DIFFERENT
        elif fold(cell) in spellings and fold(cell) != fold(value):  # "C++" is not "C#"
            found[row] = Match.DIFFERENT
        elif may_be_garbled and found[row] is Match.DIFFERENT and not clean(value).isascii():
            found[row] = Match.UNREADABLE
    return found


def _allow_what_was_sent(
    columns: list[ShownColumn], ids: list[Id], sent: dict[tuple[Id, str], set[str]]
) -> None:
    """The data may have changed since a batch went out."""
    for column in columns:
        name = fold(column.name).removeprefix("'")
        for row, id_ in enumerate(ids):
            was_shown = sent.get((id_, name), set())
            if column.matches[row] is Match.SAME or was_shown <= {cell_hash(column.values[row])}:
                continue
            if cell_hash(column.cells[row]) in was_shown:
                column.matches[row] = Match.SAME


def _are_same_texts(cells: list[Any], values: list[Any]) -> bool:
    """Whether a column holds these texts, in any order."""
    texts = {alnum(value) for value in values if isinstance(value, str)}
    texts = {text for text in texts if len(text) >= _MIN_LENGTH}
    return len(texts) > 0.8 * len(values) and 2 * len(texts & set(map(alnum, cells))) > len(values)


def _mostly_edited(column: ShownColumn) -> bool:
    return column.matches.count(Match.EDITED) > max(1, len(column.cells) // 2)


def _short_repr(value: Any) -> str:
    text = clean(cell_value(value))
    return repr(text if len(text) <= 40 else f"{text[:40]}...")


def alnum(cell: Any) -> str:
    """A cell's letters and digits, without case or accents."""
    return _alnum(cell if isinstance(cell, str) else cell_value(cell))


@lru_cache(maxsize=16, typed=True)  # one comparison asks many times
def _alnum(cell: Any) -> str:
    return _NOISE.sub("", unicodedata.normalize("NFKD", fold(cell)))


def cell_hash(cell: Any) -> str:
    return blake2b(alnum(cell).encode("utf-8", "replace"), digest_size=4).hexdigest()


def compare_cell(cell: Any, value: Any) -> Match:
    """How a `cell` compares with the `value` that was shown in it."""
    shown = cell_value(value)
    if cell == shown or cell == str(shown):
        return Match.SAME
    if not alnum(cell) and not alnum(shown) and _has_symbols(cell) and _has_symbols(shown):
        return _same_if(clean(shown).startswith(clean(cell)))
    if not alnum(cell) or SPREADSHEET_ERROR.fullmatch(fold(cell)):
        return Match.UNREADABLE
    if shown is None or not alnum(shown):
        return Match.UNREADABLE if alnum(cell) in _MISSING else Match.TYPED
    if not isinstance(value, _COMPARABLE):  # its text may differ in each process
        return Match.UNREADABLE
    if alnum(shown) in ("true", "false"):
        truth = {"true": "true", "1": "true", "false": "false", "0": "false"}.get(alnum(cell))
        return Match.UNREADABLE if truth is None else _same_if(truth == alnum(shown))
    if (numbers := _numbers(shown)) and (found := _numbers(cell)):
        return _same_if(_shows_number(cell, found, shown, numbers))
    if alnum(cell) == alnum(shown):
        return Match.SAME
    if _is_date(cell) or _is_date(shown):
        # Programs write dates in too many ways to read. Within one way, the digits must agree.
        is_like = re.sub(r"\d", "0", clean(cell)) == re.sub(r"\d", "0", clean(shown))
        differs = is_like and sorted(alnum(cell)) != sorted(alnum(shown))
        return Match.DIFFERENT if differs else Match.UNREADABLE
    return Match.TYPED if numbers else _compare_texts(clean(cell), clean(shown))


def _compare_texts(cell: str, shown: str) -> Match:
    own, wanted = alnum(cell), alnum(shown)
    if wanted.startswith(own):
        return Match.SAME
    if _is_garbled(cell, shown) or (shown[0] in "=+-@" and _numbers(cell)):
        return Match.UNREADABLE
    if len(wanted) >= 8 and (wanted in own or len(set(own)) < 3):
        return Match.TYPED
    own, wanted = own[:_COMPARED], wanted[:_COMPARED]
    # Texts made from one template differ in little but their numbers.
    is_near = re.findall(r"\d", own) == re.findall(r"\d", wanted) and (
        SequenceMatcher(None, own, wanted, autojunk=False).ratio() >= _MIN_SIMILARITY
    )
    return Match.EDITED if is_near else Match.DIFFERENT


def _has_symbols(cell: Any) -> bool:
    """Whether a text has emoji or the like, and not just the marks of a lost encoding."""
    return any(unicodedata.category(char) == "So" and char != "\ufffd" for char in clean(cell))


def _is_garbled(cell: str, shown: str) -> bool:
    """Whether the cell is the text after a trip through the wrong encoding."""
    own, wanted = (alnum(text.encode("ascii", "ignore").decode()) for text in (cell, shown))
    if shown.isascii() or not wanted.startswith(own):
        return False
    scripts = Counter(map(_script, filter(str.isalpha, shown))).most_common(1)
    if not scripts or scripts[0][0] == "LATIN":
        return 2 * len(own) >= len(wanted)
    content = shown.encode("utf-8", "replace")
    misread = (alnum(content.decode(encoding, "ignore")) for encoding in _AS_UTF8_MISREAD)
    return scripts[0][0] not in map(_script, cell) or alnum(cell) in misread


def _script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]


def _numbers(cell: Any) -> list[tuple[float, float]]:
    """Each number that a cell may mean, with the unit of its last digit."""
    if isinstance(cell, _TEMPORAL) or len(text := fold(cell_value(cell))) > 40:
        return []
    text = "".join(char for char in text if unicodedata.category(char) != "Sc").strip()
    text = re.sub(r"^\((.*)\)$", r"-\1", text)  # as accountants write a negative number
    scales = (1, 0.01) if text.endswith("%") else (1,)
    text, found = text.removesuffix("%").strip(), []
    digits, _, exponent = text.partition("e")
    for mark in ".,":
        with suppress(CellError, OverflowError):
            number = parse_number(text, mark)
            unit = 10.0 ** (int(exponent or 0) - len(digits.partition(mark)[2]))
            found += [(number * scale, unit * scale) for scale in scales]
    return found


def _shows_number(
    cell: Any, found: list[tuple[float, float]], shown: Any, numbers: list[tuple[float, float]]
) -> bool:
    for number, _ in numbers if isinstance(shown, str) else numbers[:1]:
        precision = 1e-14 if number.is_integer() else 1e-6  # of a spreadsheet, and of float32
        if any(abs(each - number) < unit * 0.999 + abs(number) * precision for each, unit in found):
            return True
    # A spreadsheet in another language takes a decimal point for a separator, and drops it.
    is_long = len(digits := alnum(cell).lstrip("0")) > 3
    return is_long and "." in str(shown) and alnum(shown).lstrip("0")[:15] == digits[:15]


def _is_date(cell: Any) -> bool:
    if isinstance(cell, _TEMPORAL):
        return True
    text = fold(cell)
    return bool(_DATE.fullmatch(text)) and sum(map(str.isalpha, text)) <= 9 and not _numbers(cell)


def _same_if(is_same: bool) -> Match:
    return Match.SAME if is_same else Match.DIFFERENT
