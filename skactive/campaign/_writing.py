"""Writing CSV and xlsx files in which text stays text."""

import codecs
import csv
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from skactive._checks import require
from skactive.campaign._cells import CUT_MARK, fold
from skactive.campaign._display import plain

_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_WORKSHEET_ROWS = 2**20 - 1
_CELL_UNITS = 32_767  # of UTF-16
_SHOWN_IN_FULL = 10**11  # a spreadsheet rounds longer numbers when it saves as CSV

#: The columns that exports add. In a sheet, a column with such a name need not show the data.
OWN_COLUMNS = frozenset(
    (
        "id",
        "label",
        "suggestion",
        "prediction",
        "confidence",
        "labeler",
        "time",
        "audit",
        "n_answers",
    )
)
#: The name of the document property in which a workbook says where it is from.
STAMP = "skactive"
CLASSES_SHEET = "classes"


def check_target(path: Path, n_rows: int) -> None:
    """Raise now if a table of `n_rows` could not be written here."""
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise ValueError(f"The file name must end in .csv or .xlsx, got {path.name!r}.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The folder {path.parent} does not exist. Create it.")
    if _is_workbook(path):
        require("openpyxl", extra="sheets", needed_by="Writing an xlsx file")
        if n_rows > _WORKSHEET_ROWS:
            raise ValueError(
                f"A worksheet holds {_WORKSHEET_ROWS:,} rows, not {n_rows:,}. Use .csv."
            )


def with_own_columns(shown: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """`own["id"]`, the data's columns, then the rest of `own`, with no name used twice."""
    taken = {*own, "label"}
    data = {f"{name} (data)" if fold(name) in taken else name: each for name, each in shown.items()}
    return {"id": own["id"], **data, **own}


def write_table(
    path: Path,
    header: Sequence[str],
    rows: Iterable[Sequence[Any]],
    choices: Sequence[Any] = (),
    *,
    several: bool = False,
    stamp: str | None = None,
) -> None:
    """Write a table. In a workbook, the last column gets a drop-down of any `choices`.

    If a cell may name `several` of them, other text in it draws no warning. A CSV file has no
    room for the `stamp`.
    """
    if _is_workbook(path):
        _write_workbook(path, header, rows, choices, several, stamp)
    else:
        _write_csv(path, header, rows)


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with TemporaryFile() as body, path.open("wb") as file:
        writer = csv.writer(codecs.getwriter("utf-8")(body, "replace"))
        writer.writerow(map(_defused, header))
        writer.writerows(map(_defused, row) for row in rows)
        body.seek(0)
        # Excel garbles UTF-8 that has no mark, and simple readers trip on one.
        file.write(b"" if all(map(bytes.isascii, body)) else codecs.BOM_UTF8)
        body.seek(0)
        shutil.copyfileobj(body, file)


def _defused(value: Any) -> Any:
    value = plain(value)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _write_workbook(
    path: Path,
    header: Sequence[str],
    rows: Iterable[Sequence[Any]],
    choices: Sequence[Any],
    several: bool,
    stamp: str | None,
) -> None:
    from openpyxl import Workbook
    from openpyxl.packaging.custom import StringProperty
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter

    book = Workbook()
    sheet = book.active
    sheet.title, sheet.freeze_panes = "rows", "A2"
    wrapped = Alignment(wrap_text=True, vertical="top")
    for number, row in enumerate((header, *rows), start=1):
        for column, value in enumerate(row, start=1):
            _put(sheet.cell(number, column), value).alignment = wrapped
    for column, cells in enumerate(sheet.iter_cols(max_row=min(sheet.max_row, 200)), start=1):
        cells[0].font = Font(bold=True)
        longest = max(len(str(cell.value or "")) for cell in cells)
        sheet.column_dimensions[get_column_letter(column)].width = min(80, max(14, longest + 2))
    if choices and sheet.max_row > 1:
        _add_drop_down(book, get_column_letter(len(header)), choices, several)
    if stamp is not None:
        book.custom_doc_props.append(StringProperty(name=STAMP, value=stamp))
    book.save(path)


def _put(cell: Any, value: Any) -> Any:
    value = plain(value)
    if isinstance(value, int) and abs(value) >= _SHOWN_IN_FULL:
        value = str(value)
    if isinstance(value, str):
        cell.value = _cut(_NOT_IN_XML.sub("\ufffd", value))
        cell.data_type, cell.quotePrefix = "s", True  # and it stays text when it is edited
    else:
        cell.value = value
    return cell


def _cut(text: str) -> str:
    if len(units := text.encode("utf-16-le")) <= 2 * _CELL_UNITS:
        return text
    return units[: 2 * (_CELL_UNITS - len(CUT_MARK))].decode("utf-16-le", "ignore") + CUT_MARK


def _add_drop_down(book: Any, column: str, choices: Sequence[Any], several: bool) -> None:
    from openpyxl.worksheet.datavalidation import DataValidation

    # On a sheet of their own, since a list within the rule allows no commas and 255 characters.
    sheet, listing = book.active, book.create_sheet(CLASSES_SHEET)
    listing.sheet_state = "hidden"
    for number, choice in enumerate(choices, start=1):
        _put(listing.cell(number, 1), choice)
    rule = DataValidation(
        type="list",
        formula1=f"{CLASSES_SHEET}!$A$1:$A${len(choices)}",
        allow_blank=True,
        showErrorMessage=not several,
        errorStyle="warning",
        error="This is not one of the known classes.",
    )
    rule.add(f"{column}2:{column}{sheet.max_row}")
    sheet.add_data_validation(rule)
    if isinstance(choices[0], str):
        for cell in sheet[column][1:]:
            cell.number_format = "@"  # or a class such as "1-2" would turn into a date
