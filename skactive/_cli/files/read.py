"""From a path to its cells: unpacking, decoding, and telling the format by the content."""

import gzip
import io
import math
import re
import zlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import pandas as pd
from charset_normalizer import from_bytes

from skactive._cli.files.data import DataFile, Kind, ReadOptions
from skactive._cli.files.delimited import read_delimited
from skactive._cli.files.images import SUFFIXES, read_images
from skactive._cli.files.limits import LIMITS, check_limit
from skactive._cli.files.parquet import read_parquet
from skactive._cli.files.records import read_records
from skactive._cli.files.references import FIRST_TAG, read_references
from skactive._cli.files.table import Table, plain_lines, tidy
from skactive._cli.files.workbook import read_workbook
from skactive.campaign._cells import fold

_FORMATS = "CSV, xlsx, JSON lines, Parquet or RIS"
# One Latin code page only: a few accents in English text fit them all equally well.
_ENCODINGS = [
    *("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"),
    *("cp1252", "cp1251", "cp932", "gb18030", "cp949"),
]
_OTHER_BINARY = {
    rb"\xd0\xcf\x11\xe0": "an old .xls workbook, or has a password. Save it as .xlsx, with none",
    rb"%PDF-": f"a PDF document. Save the data as {_FORMATS}",
    rb"SQLite format 3\0": "an SQLite database, as a campaign is. Name the file of data",
    rb"BZh[1-9]1AY|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd|Rar!\x1a|(?s:.{257})ustar[\0 ]": (
        "an archive. Unpack it first"
    ),
}
_OTHER_TEXT = {
    r"(?i)<(!doctype html|\?xml|html[ >]|table[ >])": (
        f"a web page or XML. Download the data itself, or save it as {_FORMATS}"
    ),
    r"\{\\rtf": "a rich text document. Save it as plain text",
    r"FN .*\nVR |%0 \w|(%.*\n\s*)*@\w+\{.*,\s*\n": (
        "a list of references, but not RIS. Export it as RIS"
    ),
}
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"(?:[^"\\\n]|\\.)*"\s*:')
_CONTROL = re.compile("[\x01-\x08\x0e-\x1a]")


def read_data(
    path: Path, options: ReadOptions | None = None, *, expected: Collection[str] = ()
) -> DataFile:
    """Read a file or a folder of images. The column names in `expected` help find the header."""
    options = options or ReadOptions()
    try:
        kind, table = _read(path, options, set(map(fold, expected)))
        table = tidy(table)
    except ValueError as error:
        raise ValueError(f"{path.name or path}: {error}") from error
    cells = pd.DataFrame({each.name: each.cells for each in table.columns}, dtype=object)
    numbers = {str(each.name): each.numbers for each in table.columns if each.numbers is not None}
    return DataFile(
        path, kind, cells, table.rows, table.notes, options.decimal, table.separator, numbers
    )


def _read(path: Path, options: ReadOptions, expected: set[str]) -> tuple[Kind, Table]:
    if path.is_dir():
        return "images", read_images(path)
    content = _unpacked(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in SUFFIXES:
        raise ValueError("It is a single image. Name the folder that holds the images.")
    if content.startswith(b"PK\x03\x04"):
        return "table", read_workbook(content, options, expected)
    if re.match(rb"PAR1[\0-\x08\x15\x19]", content):
        return "table", read_parquet(content)
    for signature, problem in _OTHER_BINARY.items():
        if re.match(signature, content):
            raise ValueError(f"It is {problem}.")
    text, notes = _decoded(content, options.encoding)
    del content
    kind, table = _read_text(text, suffix, options, expected)
    return kind, replace(table, notes=notes + table.notes)


def _read_text(
    text: str, suffix: str, options: ReadOptions, expected: set[str]
) -> tuple[Kind, Table]:
    if text.startswith("```") and text.rstrip().endswith("\n```"):  # copied from a chat
        text = text[text.index("\n") : text.rindex("```")]
    head = text[:5000].lstrip()
    if re.fullmatch(r"[\s,;|]*", text):
        raise ValueError("It is empty.")
    if options.separator is None:
        is_json = suffix in (".json", ".jsonl", ".ndjson")
        if _JSON_START.match(head) or (is_json and re.search(r'^[\[{]|^".*"\n|":', head)):
            return "table", read_records(text)
        first_tag = FIRST_TAG.search(text if suffix == ".ris" else head)
        if first_tag and (suffix == ".ris" or '"' not in head[: first_tag.start()]):
            return "references", read_references(text)
        for start, problem in _OTHER_TEXT.items():
            if re.match(start, head):
                raise ValueError(f"It is {problem}. If it is a table, pass --separator.")
        if suffix == ".ris":
            raise ValueError(
                "No RIS record starts in it, with a line such as 'TY  - JOUR'. Export it again as "
                "RIS. If it is a table, pass --separator."
            )
    return "table", read_delimited(text, options, expected, is_plain_text=suffix == ".txt")


def _unpacked(path: Path) -> bytes:
    check_limit("bytes", path.stat().st_size)
    content = path.read_bytes()
    if not content.startswith(b"\x1f\x8b"):
        return content
    try:
        with gzip.open(io.BytesIO(content)) as file:
            # Seeking stops at the end, and keeps nothing in memory.
            check_limit("bytes", file.seek(LIMITS["bytes"] + 1), "bytes when unpacked")
            file.rewind()
            return file.read()
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(
            f"The gzip file is damaged or cut off ({error}). Copy it again."
        ) from error


def _decoded(content: bytes, encoding: str | None) -> tuple[str, list[str]]:
    """The text, with Unix line ends and without the marks that belong to no cell."""
    notes = []
    if encoding:
        try:
            text = content.decode(encoding)
        except (UnicodeError, LookupError) as error:
            raise ValueError(f"It cannot be read with --encoding {encoding}: {error}.") from error
    else:
        matches = from_bytes(
            content, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
        )
        # Its ranking is by how tidy a text looks, which may put a code page before valid UTF-8.
        match = min(matches, key=lambda each: each.encoding != "utf_8", default=None)
        if match is None:
            raise ValueError(
                f"It is not {_FORMATS}, or its encoding is unusual. Save it in UTF-8, or pass "
                "--encoding."
            )
        text = str(match)
        if match.encoding != "utf_8" and not match.bom:
            sample = re.search(r"[^\0-\x7f].{0,20}", text)
            words = sample and text[max(0, sample.start() - 20) : sample.end()].split("\n")[-1]
            notes.append(
                f"The encoding is guessed to be {match.encoding}"
                + (f", which gives {words.strip()!r}" if words else "")
                + ". If that is wrong, pass --encoding."
            )
    head = text[:5000].rstrip("\0")
    if len(_CONTROL.findall(head)) + head.count("\0") > 10 + len(head) / 10:
        raise ValueError(
            f"It holds binary data, and is not {_FORMATS}. If it is text, pass --encoding, such "
            "as utf-16-le."
        )
    text = plain_lines(text).replace("\ufeff", "").rstrip("\x1a")
    if (first := text.find("\0")) >= 0:
        line = text.count("\n", 0, first) + 1
        notes.append(f"Left out NUL bytes, the first on line {line}. The file may be damaged.")
    return text.replace("\0", ""), notes
