"""Which row of a sheet holds the column names, if any does."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import islice

import numpy as np

from skactive._cli.files.numbers import is_missing_marker, is_number
from skactive._cli.files.table import is_filled, listing
from skactive.campaign._cells import fold

TOP_ROWS = 50  # the header is among these
SAMPLE_ROWS = 2000
_NO_UNIT = "-"

_USUAL_NAME = re.compile(
    r"(text|sentence|utterance|message|comment|review|tweet|question|query|body|content|title"
    r"|abstract|description|label|class|target|tag|intent|id|name|date)s?|category|sentiment"
)
_DATE = re.compile(r"[0-9]{1,4}([-/.])[0-9]{1,2}\1[0-9]{1,4}\b")


def known_names(row: Iterable[str | None], expected: Collection[str]) -> int:
    """How many cells are names that the user gave, or that columns often have."""
    names = [fold(cell) for cell in row if cell and len(cell) < 500]
    return sum(name in expected or bool(_USUAL_NAME.fullmatch(name)) for name in names)


def could_be_names(row: Iterable[str | None]) -> bool:
    cells = [cell.strip() for cell in row if cell and cell.strip()]
    return bool(cells) and not any(_is_value(cell) or _is_sentence(cell) for cell in cells)


def find_header(
    cells: np.ndarray, rows: np.ndarray, expected: Collection[str], notes: list[str]
) -> int | None:
    """The header's position among a sheet's first rows, with no empty row or column."""
    cells = cells[:, :200]  # so many columns say enough
    start = _table_start(cells, rows, expected)
    first, below = cells[start], cells[start + 1 :]
    if any(fold(cell) in expected for cell in first if cell):
        return start
    below = below[(below != first).any(axis=1)]  # joined files repeat their header
    votes = Counter(_vote(cell, below[:, i]) for i, cell in enumerate(first) if cell)
    numbering = [str(i) for i in range(np.count_nonzero(first))]
    if len(numbering) > 2 and list(filter(None, first)) == numbering:  # as pandas names them
        return start
    years = _years(first)
    if len(years) > 1 and set(np.diff(years)) == {1} and not _years(below[:1].ravel()):
        votes["value"] -= len(years)
    elif not votes["value"] and (votes["name"] or known_names(first, expected)):
        return start
    if votes["name"] + known_names(first, expected) >= max(votes["value"], 1) + votes["sentence"]:
        is_header = True
    else:
        is_header = not votes["value"] and not votes["sentence"]
    shown = f"Row {rows[start]} ({listing(filter(None, first))})"
    if is_header:
        notes.append(f"{shown} is taken as the column names. If it is data, pass --header 0.")
        return start
    if start:
        raise ValueError(
            f"{shown} looks like data, and no row above it has a name for each column. Pass "
            "--header with the number of the row of names, or --header 0 if there is none. If "
            "a CSV file has just one column, pass --separator none."
        )
    notes.append(f"{shown} is taken as data. If it names the columns, pass --header {rows[0]}.")
    return None


def is_units_row(cells: np.ndarray) -> bool:
    """Whether the first row has only words, such as "kg", and each above a column of numbers."""
    filled = [(x, _holds_values(cells[1:, i])) for i, x in enumerate(cells[0]) if x]
    is_above_values = len(cells) > 3 and any(has_values for _, has_values in filled)
    return is_above_values and all(
        cell == _NO_UNIT or (has_values and not (_is_value(cell) or is_missing_marker(cell)))
        for cell, has_values in filled
    )


def _table_start(cells: np.ndarray, rows: np.ndarray, expected: Collection[str]) -> int:
    """The position of the first row under any titles."""
    filled = is_filled(cells)
    counts, top = filled.sum(axis=1), cells[:TOP_ROWS]
    after_gap = np.diff(rows[: len(top)], prepend=rows[0]) > 1
    if cells.shape[1] == 1:
        for i, (cell,) in enumerate(top[:6]):
            # Among other single words, "review" may well be one of the texts.
            is_unlike = _vote(cell.lower(), cells[i + 1 :, 0]) == "name"
            signs = known_names([cell], ()) + is_unlike + (i == 0 or after_gap[i])
            if fold(cell) in expected or signs > 1:
                return i
        return 0
    width = counts[: 2 * TOP_ROWS].max()
    # A saved index has no name.
    is_wide = (counts > max(1, width / 2)) | (~filled[:, 0] & (counts == width - 1))
    start = int(np.argmax(is_wide[:TOP_ROWS]))
    if start and not could_be_names(top[start]):
        start = next((i for i in range(start) if known_names(top[i], expected)), start)
    for i in range(start + 1, len(top) - 1):
        above, row = top[start], top[i]
        if known_names(above, expected) and could_be_names(above) and counts[start] >= counts[i]:
            break
        # What lies above may be lines such as "Exported:, 1 May", or headings over groups of names.
        is_fuller = counts[i] > counts[:i].max()
        if not (is_fuller or after_gap[i]) or counts[i] < counts[start]:
            continue
        is_unique = not (cells[i + 1 :] == row)[:, filled[i]].any()
        votes = (_vote(cell, cells[i + 1 :, j]) for j, cell in enumerate(row) if cell)
        if could_be_names(row) and is_unique and (known_names(row, expected) or "name" in votes):
            start = i
    return start


def _vote(cell: str, below: Sequence[str | None] | np.ndarray) -> str | None:
    """What a column says of its first cell: a "name", a "value", a "sentence" or nothing."""
    counts = Counter(filter(None, below))
    if is_missing_marker(cell):
        return None
    if _is_value(cell) or cell in counts:
        return "value"
    sample = list(counts)[:20]
    if _holds_values(sample):
        return "name"
    if _is_sentence(cell):
        is_survey_question = cell.endswith("?") and not any(x.endswith("?") for x in counts)
        return None if is_survey_question and counts.total() >= 10 else "sentence"
    is_categorical = counts.total() >= 10 and min(counts.values()) > 1
    is_above_texts = len(cell.split()) == 1 and sum(map(_is_sentence, sample)) > 0.8 * len(sample)
    return "name" if is_categorical or (is_above_texts and not cell.istitle()) else None


def _holds_values(cells: Iterable[str | None]) -> bool:
    sample = [each for each in islice(filter(None, cells), 20) if not is_missing_marker(each)]
    return bool(sample) and all(map(_is_value, sample))


def _years(cells: Iterable[str | None]) -> list[int]:
    return [int(cell) for cell in cells if cell and re.fullmatch(r"(19|20)[0-9]{2}", cell)]


def _is_value(cell: str) -> bool:
    return len(cell) < 40 and (bool(_DATE.match(cell)) or is_number(cell))


def _is_sentence(cell: str) -> bool:
    words = cell.split(maxsplit=5)
    return len(words) > 4 or len(cell) > 60 or (cell[-1] in ".!?\u3002" and len(words) > 1)
