"""Finding the `id` and `label` cells in a CSV or xlsx file, however it was saved."""

import codecs
import csv
import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import blake2b, file_digest
from itertools import islice
from pathlib import Path
from typing import Any

from skactive._checks import require
from skactive.campaign._cells import clean, fold, is_blank
from skactive.campaign._writing import CLASSES_SHEET, STAMP

MAX_BYTES = 20 * 10**6
_MAX_UNPACKED_BYTES = 10 * MAX_BYTES
_MAX_CELLS = MAX_BYTES
_HASH = partial(blake2b, digest_size=16)
_HEADER_WITHIN = 100
_SEPARATORS = ",;\t|"
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_CODE_PAGES = (
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "mac_roman"),
    *("cp850", "cp866", "cp874", "cp932", "gb18030", "cp949", "cp950", "latin-1"),
)


@dataclass(frozen=True, eq=False)
class Entry:
    where: str  # such as "row 7", counted as a spreadsheet does
    id: Any
    label: Any
    others: dict[str, Any] = field(default_factory=dict)  # the rest of the row, by column
    after_label: Sequence[str] = ()  # the names of the columns to its right

    def other(self, name: str) -> Any:
        return next((cell for own, cell in self.others.items() if own.lower() == name), None)


@dataclass(frozen=True)
class Sheet:
    entries: list[Entry]
    separator: str | None = None  # None for a workbook, whose cells have types
    encoding_is_guessed: bool = False
    has_more: bool = False  # than the entries and a title: comments, other worksheets or rows
    stamp: str | None = None
    name: str = ""
    digest: bytes = b""

    @property
    def n_blank(self) -> int:
        return sum(is_blank(entry.label) for entry in self.entries)


def read_sheet(
    path: Path, *, encoding: str | None = None, words: Collection[Any] = (), answers: str = "label"
) -> Sheet:
    """Read a file by its content, whatever its suffix.

    Known `words` help to tell the encoding, and the labels are in the column `answers`.
    """
    with path.open("rb") as file:
        content = b"" if path.stat().st_size > MAX_BYTES else file.read(MAX_BYTES + 1)
    if max(path.stat().st_size, len(content)) > MAX_BYTES:
        raise _too_large(path, f"{MAX_BYTES // 10**6} MB")
    if not content.strip():
        raise ValueError(f"{path.name} is empty. Ask for the file again.")
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(
            f"{path.name} is an old .xls workbook, or has a password. Save it as .xlsx with no "
            "password, or as CSV."
        )
    if content.startswith(b"PK\x03\x04"):
        sheet = _read_workbook(path, content, answers)
    else:
        sheet = _read_csv(path, content, encoding, words, answers)
    return replace(sheet, name=path.name, digest=_HASH(content).digest())


def digest_of(path: Path) -> bytes:
    """The `digest` of a file that need not be a sheet, nor small."""
    with path.open("rb") as file:
        return file_digest(file, _HASH).digest()


def _read_csv(
    path: Path, content: bytes, encoding: str | None, words: Collection[Any], answers: str
) -> Sheet:
    encoding, is_guessed = (encoding, False) if encoding else _find_encoding(content, words)
    try:
        text = content.decode(encoding).replace("\0", "").removeprefix("\ufeff")
    except (UnicodeDecodeError, LookupError) as error:
        raise ValueError(
            f"{path.name} cannot be read as {encoding}: {error}. Save it as CSV in UTF-8, or pass "
            "the right encoding."
        ) from error
    with _long_fields():
        text, separator = _from_header(path, text, answers)
        entries, has_more = _entries(path, _csv_rows(path, text, separator), answers)
    return Sheet(entries, separator, is_guessed, has_more)


def _find_encoding(content: bytes, words: Collection[Any]) -> tuple[str, bool]:
    for mark, encoding in _MARKS.items():
        if content.startswith(mark):
            return encoding, False
    for encoding in ("utf-16-le", "utf-16-be"):
        if "label" in content[:20_000].decode(encoding, "ignore").lower():
            return encoding, False
    with suppress(UnicodeDecodeError):
        content.decode("utf-8")
        return "utf-8", False
    clues = [word.lower() for word in words if isinstance(word, str) and not word.isascii()][:200]
    found = {}
    for encoding in _CODE_PAGES if clues else ("cp1252", "latin-1"):
        with suppress(UnicodeDecodeError):
            text = content.decode(encoding).lower()
            found[encoding] = sum(clue in text for clue in clues)
    best = max(found, key=found.__getitem__)
    return best, not found[best]


@contextmanager
def _long_fields() -> Iterator[None]:
    limit = csv.field_size_limit(MAX_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def _from_header(path: Path, text: str, answers: str) -> tuple[str, str]:
    """The text with the lines above its header emptied, and the separator that the header uses."""
    lines = list(islice(io.StringIO(text, newline=""), _HEADER_WITHIN))
    for number, line in enumerate(lines):
        for separator in _SEPARATORS:
            readings = [line.replace('"', "").split(separator)]
            if line.count('"') % 2:  # a column's name may hold a line break
                readings.append(next(csv.reader(lines[number:], delimiter=separator)))
            if any(_is_header(names, answers) for names in readings):
                return "\n" * number + text[sum(map(len, lines[:number])) :], separator
    raise _no_header(path, [[line.strip()] for line in lines])


def _csv_rows(path: Path, text: str, separator: str) -> Iterator[list[str]]:
    text = re.sub(rf'" +(?=[{separator}\r\n]|\Z)', '"', text)
    lines = io.StringIO(text, newline="")
    # Strict, or a stray quote would swallow the rows below it and lend their label to its own.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    done = 0
    try:
        for row in reader:
            done += 1
            yield row
    except csv.Error as error:
        raise ValueError(
            f"{path.name}, row {done + 1}: a quotation mark is not closed, or the file is cut "
            f"short ({error}). Mend that row. Nothing was imported."
        ) from error


def _read_workbook(path: Path, content: bytes, answers: str) -> Sheet:
    tables, has_more, stamp = _worksheets(path, content)
    filled = {
        name: rows
        for name, rows in tables.items()
        if any(_is_header(row, answers) for row in _top(rows))
    }
    if not filled:
        raise _no_header(path, _top(next(iter(tables.values()), [])))
    entries = []
    for name, rows in tables.items():
        if name in filled:
            prefix = f"sheet {name!r}, " if len(filled) > 1 else ""
            found, more = _entries(path, rows, answers, prefix, may_shift=False)
            entries += found
        else:
            more = name != CLASSES_SHEET and not all(is_blank(cell) for row in rows for cell in row)
        has_more |= more
    return Sheet(entries, has_more=has_more, stamp=stamp)


def _worksheets(
    path: Path, content: bytes
) -> tuple[dict[str, list[Sequence[Any]]], bool, str | None]:
    """The values in each visible worksheet, whether the workbook holds more, and its stamp."""
    openpyxl = require("openpyxl", extra="sheets", needed_by="Reading an xlsx file")
    tables: dict[str, list[Sequence[Any]]] = {}
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(part.file_size for part in archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise OverflowError
            has_more = any("comment" in name.lower() for name in archive.namelist())
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # about formatting that is not read
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            with closing(book):
                stamps = (str(each.value) for each in book.custom_doc_props if each.name == STAMP)
                stamp, n_cells = next(stamps, None), 0
                hidden = {each.title for each in book.worksheets if each.sheet_state != "visible"}
                for sheet in (each for each in book.worksheets if each.sheet_state == "visible"):
                    sheet.reset_dimensions()  # some programs state them wrongly
                    rows = tables[sheet.title] = []
                    for row in sheet.iter_rows(values_only=True):
                        rows.append(row)
                        if (n_cells := n_cells + len(row) + 1) > _MAX_CELLS:
                            raise OverflowError
    except OverflowError:
        limit = f"{_MAX_UNPACKED_BYTES // 10**6} MB unpacked, or {_MAX_CELLS:,} cells"
        raise _too_large(path, limit) from None
    except Exception as error:  # a broken archive surfaces as any of a dozen types
        raise ValueError(
            f"{path.name} is damaged, or is not an xlsx workbook ({error}). Save it again as "
            ".xlsx or as CSV."
        ) from error
    return tables, has_more or bool(hidden - {CLASSES_SHEET}), stamp


def _entries(
    path: Path,
    rows: Iterable[Sequence[Any]],
    answers: str,
    prefix: str = "",
    *,
    may_shift: bool = True,
) -> tuple[list[Entry], bool]:
    """The rows below the header, and whether some with neither id nor label hold anything."""
    entries: list[Entry] = []
    names: list[str] = []
    has_more = False
    for number, row in enumerate(rows, start=1):
        where = f"{prefix}row {number}"
        if not names:
            names = _header(path, where, row, answers) if _is_header(row, answers) else []
            after_label = names[names.index(answers) + 1 :] if names else []
            continue
        if may_shift and not all(map(is_blank, row[len(names) :])):
            raise ValueError(
                f"{path.name}, {where}: there are {len(row)} cells, but the header has "
                f"{len(names)}. Put a value that holds the separator, such as a decimal comma, "
                "in quotation marks. Nothing was imported."
            )
        beyond = (f"column {index + 1}" for index in range(len(names), len(row)))
        cells = dict(zip([*names, *beyond], row, strict=False))
        id_, label = cells.pop("id", None), cells.pop(answers, None)
        if fold(label) == answers and fold(id_) == "id":
            continue  # files that were joined repeat the header
        if not is_blank(label) or any(map(str.isalnum, fold(id_))):
            entries.append(Entry(where, id_, label, cells, after_label))
        else:
            has_more = has_more or not all(map(is_blank, cells.values()))
    if not names:
        raise _no_header(path, [])
    return entries, has_more


def _top(rows: list[Sequence[Any]]) -> list[Sequence[Any]]:
    return rows[:_HEADER_WITHIN]


def _is_header(row: Sequence[Any], answers: str) -> bool:
    return {"id", answers} <= set(map(fold, row))


def _header(path: Path, where: str, row: Sequence[Any], answers: str) -> list[str]:
    """A different name for each column."""
    names: dict[str, None] = {}
    for number, cell in enumerate(row, start=1):
        name = fold(cell) if fold(cell) in ("id", answers) else clean(cell)
        if name in names and name in ("id", answers):
            raise ValueError(f"{path.name}, {where}: two columns are named {name!r}. Rename one.")
        names[name if name and name not in names else f"{name} column {number}".strip()] = None
    return list(names)


def _no_header(path: Path, rows: list[Sequence[Any]]) -> ValueError:
    texts = (", ".join(str(cell) for cell in row if not is_blank(cell)) for row in rows)
    first = next(filter(None, texts), "")
    return ValueError(
        f"{path.name} has no header with the columns 'id' and 'label' in its first "
        f"{_HEADER_WITHIN} rows. It begins {first[:80]!r}. Restore the two column names, and save "
        "it as CSV or xlsx."
    )


def _too_large(path: Path, limit: str) -> ValueError:
    return ValueError(
        f"{path.name} is too large: the size limit is {limit}. Keep only the columns 'id' and "
        "'label', or split the file."
    )
