"""From the cells of a CSV file or a worksheet to a table, without what surrounds it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skactive._cli.files.header import (
    SAMPLE_ROWS,
    could_be_names,
    find_header,
    is_units_row,
    known_names,
)
from skactive._cli.files.limits import check_shape
from skactive._cli.files.numbers import is_number
from skactive._cli.files.table import (
    Column,
    Table,
    cell_text,
    is_filled,
    listing,
    objects,
    row_list,
    stored_numbers,
)
from skactive.campaign._cells import clean, fold

_FOOTER_ROWS = 10
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|average|mean|count)\b\W*(\(.*\))?")
_REMARK = re.compile(
    r"(sources?|notes?|totals?) ?:|(generated|exported|printed|downloaded)( on| by| at| from|:)"
    r"|\(?[0-9,]+ (rows?|records?)\b|page [0-9]+ of|end of (report|file|data)|[#*]+ |©"
)


@dataclass(frozen=True)
class Grid:
    """Every row of a sheet, one after another."""

    values: list[Any]
    widths: Sequence[int]
    # In a CSV file a row of another width is a sign of damage. In a worksheet it is not.
    separator: str | None = None
    ends_in_line: bool = False


def read_grid(grid: Grid, header: int | None, expected: Collection[str]) -> Table:
    values, cells, filled, rows, widths = _filled_rows(grid)
    notes: list[str] = []
    is_used = np.asarray(filled.any(axis=0))
    if header is None:
        at = find_header(cells[:SAMPLE_ROWS, is_used], rows, expected, notes)
    elif header and header not in rows:
        raise ValueError(f"--header {header}: that row is empty. The first is row {rows[0]}.")
    else:
        at = int(np.searchsorted(rows, header)) if header else None
    body = np.arange(0 if at is None else at + 1, len(rows))
    names: list[str | None] = [None] * cells.shape[1]
    if at is not None:
        names = [cell or "" for cell in cells[at]]
        if at:
            titles = listing(next(filter(None, row)) for row in cells[:at])
            notes.append(f"The column names are in row {rows[at]}. Left out above them: {titles}.")
        body = _without_repeats(cells, rows, at, body, notes)
        if len(body) and is_units_row(cells[body[:100]]):
            units = listing(filter(None, cells[body[0]]))
            notes.append(f"Left out row {rows[body[0]]}, which seems to hold units: {units}.")
            body = body[1:]
    elif is_used.sum() == 1:
        names[int(np.argmax(is_used))] = "text"
    if is_used.sum() == 1:
        _check_not_packed(names[int(np.argmax(is_used))] or "", expected)
    body = _without_footer(cells, filled.sum(axis=1)[body], rows, body, notes)
    if grid.separator and len(body):
        width = int(widths[at] if at is not None else np.bincount(widths[body]).argmax())
        has_row_names = (widths[body] == width + 1).all() and np.array_equal(
            cells[body, 0], np.arange(1, len(body) + 1).astype(str)
        )
        if has_row_names and cells[body, width].any():  # R names no column for them
            names, width = ["", *names[:-1]], width + 1
        _check_widths(grid, values, widths, rows, body, width, notes)
    columns = [
        Column(name, cells[body, i], None if grid.separator else stored_numbers(values[body, i]))
        for i, name in enumerate(names)
        if is_used[i]
    ]
    return Table(columns, rows[body], notes, grid.separator)


def _filled_rows(grid: Grid) -> tuple[np.ndarray, ...]:
    """For the rows that are not empty: their values, texts, filled cells, numbers and widths."""
    widths = np.array(grid.widths, dtype=int)
    rows = np.flatnonzero(widths)
    widths = widths[rows]
    check_shape(len(rows), widths.max(initial=0))
    is_present = np.arange(widths.max(initial=0)) < widths[:, None]
    values, cells = np.full((2, *is_present.shape), None)
    values[is_present] = objects(grid.values)
    cells[is_present] = objects(map(str.strip if grid.separator else cell_text, grid.values))
    filled = is_filled(cells)
    cells[~filled] = None
    kept = filled.any(axis=1)
    if not kept.any():
        raise ValueError("It is empty.")
    if kept.all():
        return values, cells, filled, rows + 1, widths
    return values[kept], cells[kept], filled[kept], rows[kept] + 1, widths[kept]


def _without_repeats(
    cells: np.ndarray, rows: np.ndarray, at: int, body: np.ndarray, notes: list[str]
) -> np.ndarray:
    """The body without the header and titles that joined files repeat."""
    names = list(map(fold, cells[at]))
    spellings = {how(x) for x in cells[at] if x for how in (str, str.lower, str.upper, str.title)}
    first = cells[:, np.argmax(is_filled(cells[at]))]
    repeats = []
    for i in body[objects(map(spellings.__contains__, first[body])).astype(bool)]:
        found = list(map(fold, cells[i]))
        if found == names:
            titles = range(max(i - at, at + 1), i)
            repeats += [j for j in titles if (cells[j] == cells[j - i + at]).all()] + [i]
        elif len(set(found) & set(names) - {""}) > max(1, np.count_nonzero(cells[i]) / 2):
            raise ValueError(
                f"Row {rows[i]} is a second header, with other columns or another order "
                f"({listing(filter(None, cells[i]))}). Give the joined parts the same columns."
            )
    if not repeats:
        return body
    notes.append(f"Left out the repeated header in {row_list(rows[repeats])}.")
    return np.setdiff1d(body, repeats)


def _without_footer(
    cells: np.ndarray, counts: np.ndarray, rows: np.ndarray, body: np.ndarray, notes: list[str]
) -> np.ndarray:
    """The body without the totals and remarks under it. A row in doubt stays, with a note.

    `counts` has the number of filled cells in each row of the body.
    """
    if len(body) < 2:
        return body
    gaps = np.flatnonzero(np.diff(rows[body]) > 1) + 1
    # An empty row sets a footer apart only where the table itself has hardly any.
    last_gaps = gaps[gaps >= len(body) - _FOOTER_ROWS]
    last_block = last_gaps[-1] if len(last_gaps) and len(gaps) <= 3 else len(body)
    end = len(body)
    while end > max(1, len(body) - _FOOTER_ROWS):
        label, *others = filter(None, cells[body[end - 1]])
        fewest = counts[: min(end - 1, last_block)].min()
        is_total = _TOTAL.fullmatch(fold(label)) and others and all(map(is_number, others))
        if is_total and end <= last_block:
            # Among texts with numbered classes, "total" can be a text like any other.
            is_total = counts[end - 1] < fewest or _is_sum(cells[body[:end]])
        is_apart = end > last_block
        is_remark = not others and (
            (is_apart or fewest > 1) if _REMARK.match(fold(label)) else (is_apart and fewest > 2)
        )
        if not (is_total or is_remark):
            break
        end -= 1
    if end < len(body):
        found = listing(next(filter(None, row)) for row in cells[body[end:]])
        notes.append(f"Left out {row_list(rows[body[end:]])}, under the table: {found}.")
    start = last_block if last_block < end else end - 1
    label = next(filter(None, cells[body[start]]))
    if start and (
        (start == last_block and counts[start:end].max() < counts[:start].max())
        or counts[start] < counts[:start].min()
        or _TOTAL.fullmatch(fold(label))
        or _REMARK.match(fold(label))
    ):
        notes.append(
            f"Kept {row_list(rows[body[start:end]])} ({listing([label])}) as data. Delete any "
            "remark or total under the table."
        )
    return body[:end]


def _is_sum(cells: np.ndarray) -> bool:
    """Whether the last row holds the sum of some column, whatever the decimal mark."""
    for column in cells.T:
        try:
            *parts, total = (float((x or "0").replace(",", ".")) for x in column)
        except ValueError:
            continue
        if np.count_nonzero(parts) > 1 and np.isclose(sum(parts), total, rtol=1e-3):
            return True
    return False


def _check_not_packed(name: str, expected: Collection[str]) -> None:
    parts = re.split(r"[,;|](?! )", name)
    if len(parts) > 1 and could_be_names(parts) and known_names(parts, expected):
        raise ValueError(
            f"Its only column is called {clean(name)!r}, so whole rows seem to lie in single "
            "cells. Check --separator, or split them with a spreadsheet's Text to Columns."
        )


def _check_widths(
    grid: Grid,
    values: np.ndarray,
    widths: np.ndarray,
    rows: np.ndarray,
    body: np.ndarray,
    width: int,
    notes: list[str],
) -> None:
    wide, short = body[widths[body] > width], body[widths[body] < width]
    is_uniform = np.ptp(widths[body]) == 0
    for i in wide:
        row = values[i, : widths[i]]
        # "Yes, please," has an empty last cell too, so the space after the comma has to tell.
        is_split = not is_uniform and any(x[:1] == " " and x.strip() for x in row[1:])
        if is_split or "".join(row[width:]).strip():
            raise ValueError(
                f"Row {rows[i]} has {widths[i]} cells, and the table has {width} columns: "
                f"{listing([str(grid.separator).join(row)])}. Put quotation marks around a text "
                f"that holds {grid.separator!r}. If the file is split wrongly, pass --separator "
                "('none' for one column) or --header."
            )
    # A separator at the end of the header alone makes no row short.
    n_columns = max(np.flatnonzero(is_filled(values[: body[0] + 1]).any(axis=0))) + 1
    short = short[widths[short] < n_columns]
    if grid.ends_in_line and short.tolist() == [len(rows) - 1]:
        raise ValueError(
            f"Row {rows[-1]}, the last, stops after {widths[-1]} of {width} cells, so the file "
            "seems cut off. Copy it again, or complete or delete that row."
        )
    if len(short):
        notes.append(
            f"Fewer than {width} cells in {row_list(rows[short])}: the last ones are taken as "
            "empty. A text that holds a line break needs quotation marks around it."
        )
