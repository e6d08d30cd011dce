"""Excel workbooks, through openpyxl."""

import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any

import openpyxl

from skactive._cli.files.data import ReadOptions
from skactive._cli.files.header import TOP_ROWS
from skactive._cli.files.layout import Grid, read_grid
from skactive._cli.files.limits import check_limit
from skactive._cli.files.table import Table, listing
from skactive.campaign._cells import fold

_ABOUT_THE_DATA = re.compile(r"read ?me|notes|info|instructions|about|cover|legend|codebook")
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-F])_")


def read_workbook(content: bytes, options: ReadOptions, expected: Collection[str]) -> Table:
    with _damage_explained(), zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = archive.infolist()
    if not any(part.filename.endswith("workbook.xml") for part in parts):
        raise ValueError(
            "It is a zip archive, or a document other than an xlsx workbook. Unpack it, or save "
            "it as .xlsx or CSV."
        )
    check_limit("bytes", sum(part.file_size for part in parts), "bytes when unpacked")
    with _opened(content, data_only=False) as book:
        name, notes = _choose_sheet(book, options.sheet, expected)
        grid, formulas = _read_sheet(book[name])
    if formulas:
        with _opened(content, data_only=True) as book:
            _fill_in_results(book[name], grid, formulas)
    table = read_grid(grid, options.header, expected)
    return replace(table, notes=notes + table.notes)


@contextmanager
def _damage_explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a broken archive surfaces as any of a dozen types
        raise ValueError(
            f"The workbook is damaged or cut off ({error}). Save it again as .xlsx or CSV."
        ) from error


@contextmanager
def _opened(content: bytes, *, data_only: bool) -> Iterator[Any]:
    # openpyxl warns about formatting that is not read.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        with _damage_explained():
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=data_only)
        with closing(book):
            yield book


def _rows(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # some programs state them wrongly
    with _damage_explained():
        yield from sheet.iter_rows()


def _choose_sheet(
    book: Any, wanted: str | None, expected: Collection[str]
) -> tuple[str, list[str]]:
    names = [sheet.title for sheet in book.worksheets]
    if wanted is not None:
        for name in names:
            if fold(name) == fold(wanted):
                return name, []
        raise ValueError(f"--sheet: there is no sheet {wanted!r}, only {listing(names, 40)}.")
    tops = {}
    for name in names:
        rows = ([fold(x.value) for x in row if x.value is not None] for row in _rows(book[name]))
        if top := list(islice(filter(any, rows), TOP_ROWS)):
            tops[name] = top
    if not tops:
        raise ValueError("It is empty.")
    visible = [name for name in tops if book[name].sheet_state == "visible"]
    matching = [x for x in visible if expected and any({*expected} <= {*row} for row in tops[x])]
    of_data = [name for name in visible if not _ABOUT_THE_DATA.fullmatch(fold(name))]
    if len(found := matching or of_data or visible) != 1:
        raise ValueError(
            f"It has data in the sheets {listing(tops, 40)}{'' if visible else ', all hidden'}. "
            "Choose one with --sheet."
        )
    others = [name for name in tops if name != found[0]]
    note = f"Read the sheet {found[0]!r}, and not {listing(others)}. --sheet chooses another."
    return found[0], [note] if others else []


def _read_sheet(sheet: Any) -> tuple[Grid, set[int]]:
    """The sheet, and the positions of its formulas among the values."""
    values: list[Any] = []
    widths, formulas = [], set()
    for row in _rows(sheet):
        width = len(row)
        while width and row[width - 1].value is None:  # cells with a format and no value
            width -= 1
        for cell in row[:width]:
            if cell.data_type == "f":
                formulas.add(len(values))
            values.append(_value(cell))
        widths.append(width)
        check_limit("cells", len(values))
    return Grid(values, widths), formulas


def _fill_in_results(sheet: Any, grid: Grid, formulas: set[int]) -> None:
    start = 0
    for row, width in zip(_rows(sheet), grid.widths, strict=True):
        for position, cell in enumerate(row[:width], start=start):
            if position not in formulas:
                continue
            if cell.value is None and cell.data_type == "n":  # an empty result has the type "str"
                raise ValueError(
                    f"Cell {cell.coordinate} has a formula whose result was not saved. Open the "
                    "workbook in a spreadsheet program, and save it again."
                )
            grid.values[position] = _value(cell)
        start += width


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str) and "_x00" in value:
        return _ESCAPED_CONTROL.sub(lambda found: chr(int(found[1], 16)), value)
    if type(value) is int and not cell.number_format.strip("0"):  # a code, such as 007
        return str(value).zfill(len(cell.number_format))
    return value
