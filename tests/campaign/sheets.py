"""Editing an exported sheet as a labeller would."""

import csv

from openpyxl import load_workbook


def read(path):
    """The rows below the header, as dicts."""
    if path.suffix == ".csv":
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))
    header, *rows = load_workbook(path).active.values
    return [dict(zip(header, row, strict=True)) for row in rows]


def write(path, rows):
    table = [list(rows[0]), *(list(row.values()) for row in rows)]
    if path.suffix == ".csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(table)
        return path
    book = load_workbook(path)
    book.active.delete_rows(1, book.active.max_row)
    for number, row in enumerate(table, start=1):
        for column, value in enumerate(row, start=1):
            cell = book.active.cell(number, column, value)
            cell.data_type = "s" if isinstance(value, str) else cell.data_type
    book.save(path)
    return path


def edit(path, **columns):
    """Set columns to a list of values, or to a function of each row."""
    rows = read(path)
    for name, values in columns.items():
        values = [values(row) for row in rows] if callable(values) else values
        for row, value in zip(rows, values, strict=True):
            row[name] = value
    return write(path, rows)


def column(path, name):
    return [row[name] for row in read(path)]
