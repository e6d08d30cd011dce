"""JSON lines, and a JSON array of records."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from skactive._cli.files.limits import check_limit, check_shape
from skactive._cli.files.table import Column, Table, cell_text, listing

_BETWEEN = re.compile(r"[\s,]*")


def read_records(text: str) -> Table:
    if re.match(r"\s*\{.*\}\s*\n\s*\{", text):
        check_limit("rows", text.count("\n"), "lines")
    records, rows = [], []
    notes: list[str] = []
    for line, value in _values(text):
        records.append(value)
        rows.append(line)
    if len(records) == 1:
        records = _unwrapped(records[0], notes)
        rows = list(range(1, len(records) + 1))
    columns: dict[str, list[Any]] = {}
    for position, record in enumerate(records):
        if isinstance(record, str):
            record = {"text": record}
        elif not isinstance(record, dict | None):
            raise ValueError(
                f"Record {rows[position]} is {listing([json.dumps(record)])}. Each record must be "
                'an object, such as {"text": "..."}, or a text.'
            )
        for name, value in _flattened(record or {}):
            if name not in columns:
                check_shape(len(records), len(columns) + 1)
                columns[name] = [None] * len(records)
            if columns[name][position] is not None:
                raise ValueError(f"Record {rows[position]} has {name!r} twice. Rename one.")
            columns[name][position] = value
    # A null in place of a nested object is not a column of its own.
    parents = {name[:i] for name in columns for i, x in enumerate(name) if x == "."}
    found = [Column.from_values(cell_text(name) or "", values) for name, values in columns.items()]
    found = [each for each in found if each.name not in parents or any(each.cells)]
    return Table(found, np.array(rows, dtype=int), notes)


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value in the text, with the line on which it starts."""
    decode = json.JSONDecoder(object_pairs_hook=_unique, strict=False).raw_decode
    line, start, end = 1, 0, 0
    while (found := _BETWEEN.match(text, end)) and found.end() < len(text):
        line += text.count("\n", start, found.end())
        start = found.end()
        try:
            value, end = decode(text, start)
        except json.JSONDecodeError as error:
            where = f"line {error.lineno}, column {error.colno}"
            raise ValueError(
                f"The JSON that starts on line {line} is broken or cut off ({error.msg}: {where}). "
                "Correct or delete it."
            ) from error
        except (ValueError, RecursionError) as error:
            raise ValueError(f"The JSON on line {line} cannot be read: {error}.") from error
        yield line, value


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs) and (lost := [k for k, v in pairs if v not in (record[k], None)]):
        raise ValueError(f"an object has two values for {lost[0]!r}")
    return record


def _unwrapped(document: Any, notes: list[str]) -> list[Any]:
    """The records in a file that is a single JSON value."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    lists = [k for k, v in document.items() if v and isinstance(v, list) and isinstance(v[0], dict)]
    if len(lists) == 1:
        notes.append(f"Read the records under {lists[0]!r}.")
        return document[lists[0]]
    if lists or (document and all(isinstance(x, list | dict) for x in document.values())):
        raise ValueError(
            f"It is one JSON object, with the keys {listing(document)}, and not a list of "
            "records. Save one object for each row: in pandas, to_json(orient='records')."
        )
    return [document]


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
