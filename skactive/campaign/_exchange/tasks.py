"""What the labelling tools' modules share: the keys that a campaign adds to a task, and records."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from skactive.campaign._cells import cell_value, is_blank, loose_key
from skactive.campaign._exchange.sheet import Entry, SheetFile, Table

#: An object of a JSON file or a row of a table, and its place, such as "line 7".
Record: TypeAlias = tuple[str, dict[str, Any]]

PREFIX = "skactive_"
ID = f"{PREFIX}id"  # the tools number their tasks under "id"
TABLE = f"{PREFIX}table"  # the columns that have no key of their own


def record_error(file: SheetFile, where: str, finding: str) -> ValueError:
    return ValueError(f"{file.name}, {where}: {finding} Nothing was imported.")


def regions_error(file: SheetFile, where: str, kind: str) -> ValueError:
    return record_error(
        file,
        where,
        f"it is annotated with {kind}, but a campaign takes a class, tags or a number for the "
        "whole row, and no spans, boxes or free text. Export a classification project.",
    )


def batch_rows(table: Table) -> Iterator[tuple[str, dict[str, Any], Any]]:
    """Each row's id, shown columns and suggestion."""
    if table.question and table.question.kind == "outputs":
        raise ValueError(
            "A labelling tool's file takes a class, tags or a number for each row, but these "
            "labels have several outputs. Use .csv or .xlsx."
        )
    for row in table.rows:
        cells = dict(zip(table.header, row, strict=True))
        id_, _, suggestion = cells.pop("id"), cells.pop("label"), None
        if table.question and table.question.suggests:
            suggestion = cells.pop("suggestion")
        # As text, since JavaScript and pandas round long integers.
        yield str(id_), {name: cell_value(cell) for name, cell in cells.items()}, suggestion


def as_text(cell: Any) -> str:
    return "" if cell is None else str(cell)


def as_cell(value: Any) -> Any:
    """A JSON value as a sheet would hold it."""
    return str(value) if isinstance(value, dict | list) else cell_value(value)


def as_id(value: Any) -> Any:
    """An integer in JSON is exact, where a long one in a sheet has been rounded."""
    return str(value) if isinstance(value, int) else as_cell(value)


def task_of(record: Mapping[str, Any]) -> str | None:
    """The tool's own id, spelt alike in all its formats."""
    return loose_key(record.get("id")) or None


def shown_cells(data: Mapping[str, Any]) -> dict[str, Any]:
    """The columns that a task shows, wherever in it they were put."""
    own = {name: value for name, value in data.items() if not name.startswith(PREFIX)}
    table = data.get(TABLE)
    own |= table if isinstance(table, dict) else {}
    return {name: as_cell(value) for name, value in own.items()}


def checked_values(file: SheetFile, where: str, values: Iterable[Any]) -> tuple[Any, ...]:
    """The classes or the number of an annotation, each once."""
    listed = [value for value in values if not is_blank(as_cell(value))]
    for value in listed:
        if isinstance(value, dict | list):
            raise regions_error(file, where, str(value)[:60])
        if isinstance(value, int | float) and abs(value) > sys.float_info.max:
            raise record_error(file, where, "its number is too large. Correct it.")
        if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
            raise record_error(file, where, f"{value!r} has half a character. Correct it.")
    return tuple(dict.fromkeys(listed))


def join_tasks(entries: Iterable[Entry]) -> list[Entry]:
    """One entry for each task, from an export that repeats the task for each annotation."""
    tasks: dict[Any, Entry] = {}
    for entry in entries:
        key = entry.task, entry.id, *entry.others.items()
        if (first := tasks.setdefault(key, entry)) is not entry and entry.annotations:
            where = first.where if first.annotations else entry.where
            joined = [*first.annotations, *entry.annotations]
            tasks[key] = replace(first, where=where, annotations=joined)
    return list(tasks.values())
