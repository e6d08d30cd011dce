"""Finding which labelling tool wrote a file's records, if any did."""

import ast
import json
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

from skactive.campaign._cells import fold
from skactive.campaign._exchange import doccano, label_studio
from skactive.campaign._exchange.sheet import Entry, Sheet, SheetFile
from skactive.campaign._exchange.tasks import (
    ID,
    TABLE,
    Record,
    as_cell,
    as_id,
    checked_values,
    record_error,
)
from skactive.campaign._values import NO_TAGS


def from_records(file: SheetFile, records: list[Record]) -> Sheet:
    """The entries of a JSON file."""
    first = records[0][1] if records else {}
    if label_studio.is_task(first):
        return label_studio.read_tasks(file, records)
    if label_studio.is_flat(first):
        return label_studio.read_flat(file, records, is_table=False)
    is_export = {"time", "audit"} <= first.keys() or file.label_column != "label"
    if doccano.is_example(first) and (ID in first or not is_export):
        return doccano.read(file, {None: records}, is_table=False)
    return Sheet([_plain_entry(file, *record, is_export) for record in records])


def from_table(file: SheetFile, sheet: Sheet) -> Sheet:
    """The sheet as it is, unless it is a tool's export, whose `id` need not be the campaign's."""
    names = sheet.entries[0].others if sheet.entries and not sheet.tool else {}
    first = dict.fromkeys(map(_tool_key, names))
    if label_studio.is_flat(first):
        tasks = label_studio.read_flat(file, as_records(sheet), is_table=True)
    elif ID in first:
        tasks = doccano.read(file, {None: as_records(sheet)}, is_table=True)
    else:
        is_like = bool(first) and doccano.may_be_csv_row(sheet.entries[0])
        return replace(sheet, ids_may_be_the_tools=True) if is_like else sheet
    return replace(
        tasks,
        separator=sheet.separator,
        encoding_is_guessed=sheet.encoding_is_guessed,
        has_more=tasks.has_more or sheet.has_more,
    )


def as_records(sheet: Sheet) -> list[Record]:
    key = cache(_tool_key)
    records = [
        (x.where, {"id": x.id, "label": x.label} | {key(name): x.others[name] for name in x.others})
        for x in sheet.entries
    ]
    for _, record in records:
        if isinstance(text := record.get(TABLE), str):
            # Label Studio writes it as JSON, and doccano as Python. If a spreadsheet has cut it,
            # there is only less to compare.
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                parse = json.loads if label_studio.is_flat(record) else ast.literal_eval
                record[TABLE] = {str(name): cell for name, cell in dict(parse(text)).items()}
    return records


def _tool_key(name: str) -> str:
    """A column's name as the tool wrote it, if it is one of the tool's and was retyped."""
    key = fold(name).replace(" ", "_")
    return key if key in (ID, TABLE, *label_studio.FLAT_KEYS) else name


def _plain_entry(file: SheetFile, where: str, record: dict[str, Any], is_export: bool) -> Entry:
    """A row of a table that was written as JSON, as by `export_labels`."""
    if missing := [key for key in ("id", file.label_column) if key not in record]:
        raise record_error(
            file,
            where,
            f"it has no {missing[0]!r}. Import an export of Label Studio or doccano, or objects "
            "with the keys 'id' and 'label'.",
        )
    others = {key: as_cell(value) for key, value in record.items()}
    label = record[file.label_column]
    del others["id"], others[file.label_column]
    values = label if isinstance(label, list) else [label]
    if not checked_values(file, where, values):
        label = NO_TAGS if is_export and label == [] else None
    elif len(values) > 1:
        label = "[" + "; ".join(f'"{value}"' for value in values) + "]"
    else:
        label = values[0]
    return Entry(where, as_id(record["id"]), label, others)
