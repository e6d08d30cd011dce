"""A column of texts as numbers, with the decimal mark that the column itself shows."""

import math
import re
from contextlib import suppress
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skactive.campaign._cells import (
    SPREADSHEET_ERROR,
    AmbiguousNumberError,
    CellError,
    decimal_marks,
    fold,
    infer_decimal_marks,
    parse_number,
    to_number,
)

_MISSING = ("NA", "N/A", "n.a.", "NaN", "NULL", "None", "<NA>", "\\N", "?", "-", "--", ".", "")
_FOLDED_MISSING = {*map(fold, _MISSING), "\u2013", "\u2014"}
_CURRENCY = re.compile(r"\s*[$€£¥₹]\s*")
_INFINITE = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)


def is_missing_marker(cell: str) -> bool:
    text = fold(cell)
    return text in _FOLDED_MISSING or bool(SPREADSHEET_ERROR.fullmatch(text))


def is_number(cell: str) -> bool:
    return bool(_readings(cell))


def has_decimal_commas(cells: np.ndarray) -> bool:
    return "," in decimal_marks(_bare(x)[0] for x in cells if x and "," in x and is_number(x))


def column_numbers(
    cells: np.ndarray, rows: np.ndarray, decimal: str | None, separator: str | None, *, commas: bool
) -> np.ndarray | None:
    """Floats with NaN for missing cells, or None if any other cell is not a number.

    `commas` says that the file has decimal commas elsewhere.
    """
    if not all(is_missing_marker(x) or is_number(x) for x in islice(filter(None, cells), 5)):
        return None
    if (plain := _plain_numbers(cells, decimal)) is not None:
        return plain
    codes, distinct = pd.factorize(cells)
    readings = []
    for cell in distinct:
        readings.append({".": math.nan} if is_missing_marker(cell) else _readings(cell))
        if not readings[-1]:
            return None
    if len({sign.strip() for cell in distinct for sign in _CURRENCY.findall(cell)}) > 1:
        return None
    values = np.array([*(next(iter(each.values())) for each in readings), math.nan])
    if unclear := [i for i, each in enumerate(readings) if len(set(each.values())) > 1]:
        texts = [_bare(cell)[0] for cell in distinct if not is_missing_marker(cell)]
        shown = decimal_marks(texts)
        mark = shown.pop() if len(shown) == 1 else decimal
        likely = set() if mark or shown else infer_decimal_marks(texts, separator)
        likely -= {"."} if commas else set()
        for i in unclear:
            try:
                if not mark:
                    to_number(_bare(distinct[i])[0], likely)
            except AmbiguousNumberError as error:
                raise ValueError(
                    f"row {rows[np.argmax(codes == i)]}: {error.finding} Name the decimal mark "
                    "with --decimal . or --decimal ,"
                ) from error
            values[i] = readings[i][mark or min(likely)]
    return values[codes]


def _plain_numbers(cells: np.ndarray, decimal: str | None) -> np.ndarray | None:
    """The fast path, for numbers with no mark other than one clear decimal mark."""
    texts = pa.array(cells, pa.large_string())
    texts = pc.if_else(pc.is_in(texts, pa.array(_MISSING, texts.type)), None, texts)
    for mark in ".,":
        if len(marked := texts.filter(pc.match_substring(texts, mark))):
            if (decimal_marks(marked[:100].to_pylist()) or set(decimal or "")) != {mark}:
                return None
            texts = pc.replace_substring(texts, ",", ".") if mark == "," else texts
            break
    try:
        return texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _bare(cell: str) -> tuple[str, int]:
    """A number without its currency, percent sign or accountant's minus, and their divisor."""
    text, divisor = _CURRENCY.sub("", cell, count=1), 1
    if text.startswith("(") and text.endswith(")"):
        text, divisor = text[1:-1], -1
    elif text.endswith("-"):
        text, divisor = text[:-1], -1
    return (text[:-1], 100 * divisor) if text.endswith("%") else (text, divisor)


def _readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that fits it."""
    if _INFINITE.fullmatch(cell):
        return {".": float(cell)}
    (text, divisor), found = _bare(cell), {}
    for mark in ".,":
        with suppress(CellError):
            found[mark] = parse_number(text, mark) / divisor
    return found
