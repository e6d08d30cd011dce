"""Single cells: normalising their text, parsing numbers, and showing values."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from skactive._data.columns import is_missing

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff\0"))
_PLAIN = re.compile(r"\w[\w/:-]*", re.ASCII)
_DECIMAL = re.compile(r"([+-]?)0*([0-9]+)(?:[.,]([0-9]*?)0*)?")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")

SPREADSHEET_ERROR = re.compile(r"#(n/a|[a-z/0]+[!?])|err:5[0-9]{2}")
CUT_MARK = " [cut: too long for a cell]"


class CellError(ValueError):
    """A cell that cannot be accepted. The message says why, and leaves out where."""


class AmbiguousNumberError(CellError):
    def __init__(self, text: str) -> None:
        self.finding = f"{text!r} may have a decimal mark or a thousands separator."
        super().__init__(f"{self.finding} Pass decimal=',' or decimal='.'.")


def clean(cell: Any) -> str:
    """A cell's text without stray spaces or invisible marks."""
    text = "" if cell is None else str(cell)
    if text.isascii() and "\0" not in text:  # the usual cell, and several times faster
        return " ".join(text.split())
    return " ".join(unicodedata.normalize("NFC", text.translate(_INVISIBLE)).split())


def fold(cell: Any) -> str:
    """The same for spellings that differ only in spaces, letter case or width."""
    return unicodedata.normalize("NFKC", clean(cell)).casefold()


def is_blank(cell: Any) -> bool:
    return not clean(cell)


def loose_key(cell: Any) -> str:
    """As `fold`, and also the same for `00004`, `4`, `4.0` and `'4`."""
    if isinstance(cell, str) and _PLAIN.fullmatch(cell):  # the usual id, and fast
        return (cell.lstrip("0") or "0") if cell.isdigit() else cell.lower()
    text = fold(cell).replace("\u2212", "-").removeprefix("'").lstrip()
    # "1,000" is not the number 1 for certain, so it stays as it is.
    if (number := _DECIMAL.fullmatch(text)) and not _GROUPED.fullmatch(text):
        sign, whole, fraction = number.groups()
        return sign.strip("+") + whole + (f".{fraction}" if fraction else "")
    return text


def whole_number(cell: Any) -> int | None:
    text = loose_key(cell)
    return int(text) if re.fullmatch(r"-?[0-9]{1,19}", text) and abs(int(text)) < 2**63 else None


def infer_decimal_marks(cells: Sequence[Any], separator: str | None) -> set[str]:
    """The decimal mark to read `1.250` and `1,250` by. None if the column is ambiguous."""
    if marks := decimal_marks(cells):
        return marks
    texts = [_digits(cell) for cell in cells if isinstance(cell, str)]
    grouped = list(filter(_GROUPED.fullmatch, texts))
    # A program that pads 1.25 to 1.250 would write 980 as 980.000.
    has_bare = len(texts) < len(cells) or any(re.fullmatch(r"[+-]?[0-9]+", text) for text in texts)
    if has_bare and any(text.endswith("0") for text in grouped):
        return set()
    if separator != ";":
        return {"."}
    # Spreadsheets separate with semicolons where the comma is the decimal mark.
    return set() if any("." in text for text in grouped) else {","}


def decimal_marks(cells: Iterable[Any]) -> set[str]:
    """The decimal marks that a column shows unambiguously: `1,5` does, and `1,500` does not."""
    marks = set()
    for text in (_digits(cell) for cell in cells if isinstance(cell, str)):
        found = re.findall(r"[.,]", text)
        if found and not _GROUPED.fullmatch(text):
            is_decimal = found.count(found[-1]) == 1
            marks.add(found[-1] if is_decimal else _other_mark(found[-1]))
    return marks


def to_number(cell: Any, marks: set[str]) -> float:
    """A cell's number, given the decimal `marks` that its column uses."""
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return float(cell)
    text = _digits(cell)
    if grouped := _GROUPED.fullmatch(text):
        mark = grouped[1]
        if marks != {mark}:
            raise AmbiguousNumberError(clean(cell))
    else:
        mark = min(decimal_marks([text]), default=".")
    return parse_number(cell, mark)


def parse_number(cell: Any, mark: str) -> float:
    """A cell's number, if its decimal mark is `mark`."""
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return float(cell)
    group = f"[{_other_mark(mark)} ']"
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+"
    text = _digits(cell)
    if re.fullmatch(
        rf"[+-]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[+-]?[0-9]+)?", text
    ):
        number = float(re.sub(group, "", text).replace(mark, "."))
        if math.isfinite(number):
            return number
    raise CellError(f"{clean(cell)!r} is not a number. Write a plain one, or leave the cell empty.")


def _digits(cell: Any) -> str:
    return fold(cell).replace("\u2212", "-").replace("\u2019", "'").removeprefix("'")


def _other_mark(mark: str) -> str:
    return "," if mark == "." else "."


def cell_value(value: Any) -> str | int | float | bool | None:
    """A value that any sheet can hold. Missing ones are None."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if is_missing(value):
        return None
    if isinstance(value, float) and math.isinf(value):
        return str(value)
    return value if isinstance(value, int | float) else str(value)


def printable(value: Any) -> str:
    """Text that cannot move a terminal's cursor or change its colours."""
    text = str(value).replace("\r\n", "\n")
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)
