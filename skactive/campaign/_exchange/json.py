"""JSON and JSON lines. A batch is written as a tool's tasks, and other tables as plain records."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skactive.campaign._cells import cell_value
from skactive.campaign._exchange import tools
from skactive.campaign._exchange.sheet import LabelList, Sheet, SheetFile, Table
from skactive.campaign._exchange.tasks import Record, record_error

#: Label Studio writes about 1 kB for each annotated task, besides its data.
MAX_BYTES = 200 * 10**6
_START = re.compile(r'\s*(\[\s*)*(\{\s*(["}]|\Z)|\[\s*(\]\s*)?\Z)')
_SPACE = re.compile(r"\s*")


@dataclass(frozen=True)
class JsonFormat:
    tasks: Callable[[Table], Iterable[dict[str, Any]]]
    as_lines: bool

    def recognizes(self, content: bytes) -> bool:
        return is_json(content)

    def read(self, file: SheetFile) -> Sheet:
        return tools.from_records(file, records_of(file))

    def check_writable(self, n_rows: int) -> None:
        """JSON has no limit, and needs no package."""

    def write(self, path: Path, table: Table) -> None:
        records = self.tasks(table) if table.question else _plain_records(table)
        # In ASCII, since doccano guesses a file's encoding.
        lines = (json.dumps(record, allow_nan=False) for record in records)
        with path.open("w", encoding="ascii", newline="\n") as file:
            if self.as_lines:
                file.writelines(f"{line}\n" for line in lines)
            else:
                file.write("[")
                file.writelines(f"{',' * bool(n)}\n{line}" for n, line in enumerate(lines))
                file.write("\n]\n")


def is_json(content: bytes) -> bool:
    return bool(_START.match(content[:1000].decode(json.detect_encoding(content), "ignore")))


def too_large_error(name: str) -> ValueError:
    return ValueError(
        f"{name} is too large: the size limit for JSON, and for an unpacked zip file, is "
        f"{MAX_BYTES // 10**6} MB. Export the tasks in several parts, or as JSON-MIN."
    )


def records_of(file: SheetFile) -> list[Record]:
    """The objects in a list, or on the lines of a file."""
    encoding = file.encoding or json.detect_encoding(file.content)
    try:
        values = list(_values(file.content.decode(encoding).removeprefix("\ufeff")))
    except (UnicodeDecodeError, LookupError) as error:
        raise ValueError(
            f"{file.name} cannot be read as {encoding}: {error}. Export it again, or pass the "
            "right encoding."
        ) from error
    except ValueError as error:
        raise ValueError(
            f"{file.name} is cut short, or is not valid JSON ({error}). Export it again. Nothing "
            "was imported."
        ) from None
    records: list[Record] = []
    for line, value in values:
        for item in value if isinstance(value, list) else [value]:
            where = f"item {len(records) + 1}" if item is not value else f"line {line}"
            if not isinstance(item, dict):
                raise record_error(file, where, "it is not an object, as a task is. Remove it.")
            records.append((where, item))
    return records


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value in the text, and the line on which it starts."""
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        line, start = line + text.count("\n", start, space.end()), space.end()
        value, end = decoder.raw_decode(text, start)
        yield line, value


def _plain_records(table: Table) -> Iterator[dict[str, Any]]:
    def plain(cell: Any) -> Any:
        return list(map(cell_value, cell)) if isinstance(cell, LabelList) else cell_value(cell)

    return (dict(zip(table.header, map(plain, row), strict=True)) for row in table.rows)
