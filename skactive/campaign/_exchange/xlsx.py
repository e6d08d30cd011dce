"""Excel workbooks, through openpyxl, with a drop-down of the classes and the campaign's stamp."""

import io
import re
import warnings
import zipfile
from collections.abc import Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

from skactive._checks import require
from skactive.campaign._cells import CUT_MARK, cell_value, is_blank
from skactive.campaign._exchange.sheet import HEADER_ROWS, MAX_BYTES, Sheet, SheetFile, Table

_ZIP_SIGNATURE = b"PK\x03\x04"
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_MAX_UNPACKED_BYTES = 10 * MAX_BYTES
_MAX_CELLS = MAX_BYTES
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_MAX_ROWS = 2**20 - 1
_MAX_CELL_UNITS = 32_767  # of UTF-16
_MIN_ROUNDED = 10**11  # a spreadsheet rounds longer numbers when it saves as CSV
_STAMP = "skactive"  # the custom document property that holds the stamp
_CLASSES_SHEET = "classes"


def recognizes(content: bytes) -> bool:
    return content.startswith((_ZIP_SIGNATURE, _OLE_SIGNATURE))


def read(file: SheetFile) -> Sheet:
    if file.content.startswith(_OLE_SIGNATURE):
        raise ValueError(
            f"{file.name} is an old .xls workbook, or has a password. Save it as .xlsx with no "
            "password, or as CSV."
        )
    tables, has_more, stamp = _worksheets(file)
    filled = [name for name in tables if any(map(file.is_header, tables[name][:HEADER_ROWS]))]
    if not filled:
        raise file.no_header_error(next(iter(tables.values()), [])[:HEADER_ROWS])
    entries = []
    for name, rows in tables.items():
        if name in filled:
            prefix = f"sheet {name!r}, " if len(filled) > 1 else ""
            found, more = file.find_entries(rows, prefix, is_delimited=False)
            entries += found
        else:
            more = name != _CLASSES_SHEET and not all(map(is_blank, chain.from_iterable(rows)))
        has_more |= more
    return Sheet(entries, has_more=has_more, stamp=stamp)


def check_writable(n_rows: int) -> None:
    require("openpyxl", extra="sheets", needed_by="Writing an xlsx file")
    if n_rows > _MAX_ROWS:
        raise ValueError(f"A worksheet holds {_MAX_ROWS:,} rows, not {n_rows:,}. Use .csv.")


def write(path: Path, table: Table) -> None:
    from openpyxl import Workbook
    from openpyxl.packaging.custom import StringProperty
    from openpyxl.styles import Alignment, Font

    book = Workbook()
    sheet = book.active
    sheet.title, sheet.freeze_panes = "rows", "A2"
    wrapped = Alignment(wrap_text=True, vertical="top")
    for number, row in enumerate((table.header, *table.rows), start=1):
        for column, value in enumerate(row, start=1):
            _set_cell(sheet.cell(number, column), value).alignment = wrapped
    for cells in sheet.iter_cols(max_row=min(sheet.max_row, 200)):
        cells[0].font = Font(bold=True)
        longest = max(len(str(cell.value or "")) for cell in cells)
        sheet.column_dimensions[cells[0].column_letter].width = min(80, max(14, longest + 2))
    if table.choices and sheet.max_row > 1:
        _add_drop_down(book, sheet.cell(1, len(table.header)).column_letter, table)
    if table.stamp is not None:
        book.custom_doc_props.append(StringProperty(name=_STAMP, value=table.stamp))
    book.save(path)


def _worksheets(file: SheetFile) -> tuple[dict[str, list[Sequence[Any]]], bool, str | None]:
    """The values in each visible worksheet, whether the workbook holds more, and its stamp."""
    openpyxl = require("openpyxl", extra="sheets", needed_by="Reading an xlsx file")
    tables: dict[str, list[Sequence[Any]]] = {}
    try:
        with zipfile.ZipFile(io.BytesIO(file.content)) as archive:
            if sum(part.file_size for part in archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise OverflowError
            has_more = any("comment" in name.lower() for name in archive.namelist())
        # openpyxl warns about formatting that is not read.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            book = openpyxl.load_workbook(io.BytesIO(file.content), read_only=True, data_only=True)
            with closing(book):
                stamps = (str(each.value) for each in book.custom_doc_props if each.name == _STAMP)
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
        raise file.too_large_error(limit) from None
    except Exception as error:  # a broken archive surfaces as any of a dozen types
        raise ValueError(
            f"{file.name} is damaged, or is not an xlsx workbook ({error}). Save it again as "
            ".xlsx or as CSV."
        ) from error
    return tables, has_more or bool(hidden - {_CLASSES_SHEET}), stamp


def _set_cell(cell: Any, value: Any) -> Any:
    value = cell_value(value)
    if isinstance(value, int) and abs(value) >= _MIN_ROUNDED:
        value = str(value)
    if isinstance(value, str):
        cell.value = _truncate(_NOT_IN_XML.sub("\ufffd", value))
        cell.data_type, cell.quotePrefix = "s", True  # and it stays text when it is edited
    else:
        cell.value = value
    return cell


def _truncate(text: str) -> str:
    if len(units := text.encode("utf-16-le")) <= 2 * _MAX_CELL_UNITS:
        return text
    kept = units[: 2 * (_MAX_CELL_UNITS - len(CUT_MARK))]
    return kept.decode("utf-16-le", "ignore") + CUT_MARK


def _add_drop_down(book: Any, column: str, table: Table) -> None:
    from openpyxl.worksheet.datavalidation import DataValidation

    # On a sheet of their own, since a list within the rule allows no commas and 255 characters.
    sheet, listing = book.active, book.create_sheet(_CLASSES_SHEET)
    listing.sheet_state = "hidden"
    for number, choice in enumerate(table.choices, start=1):
        _set_cell(listing.cell(number, 1), choice)
    rule = DataValidation(
        type="list",
        formula1=f"{_CLASSES_SHEET}!$A$1:$A${len(table.choices)}",
        allow_blank=True,
        showErrorMessage=not table.multi_select,
        errorStyle="warning",
        error="This is not one of the known classes.",
    )
    rule.add(f"{column}2:{column}{sheet.max_row}")
    sheet.add_data_validation(rule)
    if isinstance(table.choices[0], str):
        for cell in sheet[column][1:]:
            cell.number_format = "@"  # or a class such as "1-2" would turn into a date
