"""The file formats in which rows go out and labels come back, one module a format.

To add a format, write a module here with the four functions of `sheet.Format`, and add one line to
`FORMATS`. A format knows nothing of campaigns: it writes a `Table` and reads a `Sheet`. Matching
cells to ids and classes, atomic writes and the refusal to overwrite work are done for it.

A labelling tool is no format of its own, since it exports JSON, CSV and zip files alike. Its module
turns tasks into entries and back, and `tools` finds which tool wrote a file.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from hashlib import blake2b, file_digest
from pathlib import Path
from typing import Any

from skactive.campaign._exchange import archive, csv, doccano, json, label_studio, tools, xlsx
from skactive.campaign._exchange.sheet import MAX_BYTES, Format, Sheet, SheetFile, Table

#: A file is written by its suffix, and read by the first format that recognizes its content.
FORMATS: dict[str, Format] = {
    ".xlsx": xlsx,
    ".json": json.JsonFormat(label_studio.tasks, as_lines=False),
    ".jsonl": json.JsonFormat(doccano.examples, as_lines=True),
    ".csv": csv,  # last, since it recognizes anything
}
_HASH = partial(blake2b, digest_size=16)


def read_sheet(
    path: Path, encoding: str | None = None, words: Collection[Any] = (), column: str = "label"
) -> Sheet:
    """Read a file whose labels are in `column`. Known `words` help to detect the encoding."""
    with path.open("rb") as file:
        start = file.read(MAX_BYTES + 1)
        is_json = json.is_json(start)
        if is_json and path.stat().st_size > json.MAX_BYTES:
            raise json.too_large_error(path.name)
        content = start + file.read(json.MAX_BYTES) if is_json else start
    source = SheetFile(path.name, content, column, encoding, words)
    if len(content) > MAX_BYTES and not is_json:
        raise source.too_large_error(f"{MAX_BYTES // 10**6} MB")
    if not content.strip():
        raise ValueError(f"{path.name} is empty. Ask for the file again.")
    reader = next(each for each in FORMATS.values() if each.recognizes(content))
    read = archive.read if archive.recognizes(content) else reader.read
    try:
        sheet = tools.from_table(source, read(source))
    except RecursionError:
        raise ValueError(f"{path.name} is nested too deeply to be an export of labels.") from None
    return replace(sheet, name=path.name, digest=_HASH(content).digest())


def check_target(path: Path, n_rows: int) -> None:
    """Raise now if a table of `n_rows` could not be written here."""
    if path.suffix.lower() not in FORMATS:
        raise ValueError(
            "The file name must end in .csv or .xlsx, or in .json (Label Studio) or .jsonl "
            f"(doccano), got {path.name!r}."
        )
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The folder {path.parent} does not exist. Create it.")
    FORMATS[path.suffix.lower()].check_writable(n_rows)


def write_table(path: Path, table: Table) -> bytes:
    """Write the table in the format of the suffix, and return the file's digest."""
    FORMATS[path.suffix.lower()].write(path, table)
    return digest_of(path)


def config_of(path: Path, table: Table) -> tuple[Path, bytes] | None:
    """The place and content of the file that a tool needs beside this batch, if it needs one."""
    if path.suffix.lower() != ".json":
        return None
    return path.with_suffix(".config.xml"), label_studio.config(table)


def digest_of(path: Path) -> bytes:
    """The `Sheet.digest` of any file, of any size."""
    with path.open("rb") as file:
        return file_digest(file, _HASH).digest()
