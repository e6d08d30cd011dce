"""CSV files: read in any common encoding and separator, and written in UTF-8."""

import codecs
import csv
import io
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from skactive.campaign._cells import cell_value
from skactive.campaign._exchange.sheet import HEADER_ROWS, MAX_BYTES, Sheet, SheetFile, Table

_SEPARATORS = ",;\t|"
_BYTE_ORDER_MARKS = {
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
_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")


def recognizes(content: bytes) -> bool:
    """CSV has no signature, so it takes every file that the formats before it leave."""
    return True


def read(file: SheetFile) -> Sheet:
    encoding, is_guessed = (file.encoding, False) if file.encoding else _find_encoding(file)
    try:
        text = file.content.decode(encoding).replace("\0", "").removeprefix("\ufeff")
    except (UnicodeDecodeError, LookupError) as error:
        raise ValueError(
            f"{file.name} cannot be read as {encoding}: {error}. Save it as CSV in UTF-8, or pass "
            "the right encoding."
        ) from error
    limit = csv.field_size_limit(MAX_BYTES)  # the whole process shares it, so it is put back
    try:
        text, separator = _from_header(file, text)
        entries, has_more = file.find_entries(_csv_rows(file, text, separator))
    finally:
        csv.field_size_limit(limit)
    return Sheet(entries, separator, is_guessed, has_more)


def check_writable(n_rows: int) -> None:
    """CSV has no limit, and needs no package."""


def write(path: Path, table: Table) -> None:
    with TemporaryFile() as body, path.open("wb") as file:
        writer = csv.writer(codecs.getwriter("utf-8")(body, "replace"))
        writer.writerow(map(_escape_formula, table.header))
        writer.writerows(map(_escape_formula, row) for row in table.rows)
        body.seek(0)
        # Excel garbles UTF-8 with no byte order mark, and simple readers trip on one.
        file.write(b"" if all(map(bytes.isascii, body)) else codecs.BOM_UTF8)
        body.seek(0)
        shutil.copyfileobj(body, file)


def _escape_formula(value: Any) -> Any:
    value = cell_value(value)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _find_encoding(file: SheetFile) -> tuple[str, bool]:
    """The encoding, and whether it is a guess that no known word supports."""
    content = file.content
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if content.startswith(mark):
            return encoding, False
    for encoding in ("utf-16-le", "utf-16-be"):
        if "label" in content[:20_000].decode(encoding, "ignore").lower():
            return encoding, False
    with suppress(UnicodeDecodeError):
        content.decode("utf-8")
        return "utf-8", False
    words = [x.lower() for x in file.known_words if isinstance(x, str) and not x.isascii()][:200]
    found = {}
    for encoding in _CODE_PAGES if words else ("cp1252", "latin-1"):
        with suppress(UnicodeDecodeError):
            text = content.decode(encoding).lower()
            found[encoding] = sum(word in text for word in words)
    best = max(found, key=found.__getitem__)
    return best, not found[best]


def _from_header(file: SheetFile, text: str) -> tuple[str, str]:
    """The text with the lines above its header emptied, and the separator that the header uses."""
    lines = list(islice(io.StringIO(text, newline=""), HEADER_ROWS))
    for number, line in enumerate(lines):
        for separator in _SEPARATORS:
            readings = [line.replace('"', "").split(separator)]
            if line.count('"') % 2:  # a column's name may hold a line break
                readings.append(next(csv.reader(lines[number:], delimiter=separator)))
            if any(file.is_header(names) for names in readings):
                return "\n" * number + text[sum(map(len, lines[:number])) :], separator
    raise file.no_header_error([[line.strip()] for line in lines])


def _csv_rows(file: SheetFile, text: str, separator: str) -> Iterator[list[str]]:
    text = re.sub(rf'" +(?=[{separator}\r\n]|\Z)', '"', text)
    lines = io.StringIO(text, newline="")
    # Strict, or a stray quote would absorb the rows below it, and take the last one's label.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    done = 0
    try:
        for row in reader:
            done += 1
            yield row
    except csv.Error as error:
        raise ValueError(
            f"{file.name}, row {done + 1}: a quotation mark is not closed, or the file is cut "
            f"short ({error}). Correct that row. Nothing was imported."
        ) from error
