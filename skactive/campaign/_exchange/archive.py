"""doccano's download: a zip file with one export for each user, or with one named `all`."""

import io
import re
import zipfile
import zlib
from dataclasses import replace
from pathlib import PurePosixPath

from skactive.campaign._exchange import csv, doccano, json, label_studio, tools
from skactive.campaign._exchange.sheet import MAX_BYTES, Sheet, SheetFile
from skactive.campaign._exchange.tasks import Record

_SHARED = "all"  # the file of a project whose users share their annotations
_SUFFIXES = (".jsonl", ".json", ".csv")
# The header of each packed file holds its name, so this finds one in a file that is cut short too.
_EXPORT_HEADER = re.compile(rb"(?s)PK\x03\x04.{26}[^\x00-\x1f]{1,300}?\.(json|csv)")


def recognizes(content: bytes) -> bool:
    is_zip = content.startswith(b"PK\x03\x04") and b"[Content_Types].xml" not in content
    return is_zip and bool(_EXPORT_HEADER.search(content))


def read(file: SheetFile) -> Sheet:
    exports, has_more = _unpack(file)
    parts: dict[str | None, list[Record]] = {}
    kinds = set()
    for path, content in exports.items():
        member = replace(file, name=f"{file.name}, {path}", content=content)
        kinds.add(is_table := path.suffix == ".csv")
        if is_table and len(content) > MAX_BYTES:
            raise member.too_large_error(f"{MAX_BYTES // 10**6} MB")
        records = tools.as_records(csv.read(member)) if is_table else json.records_of(member)
        if any(label_studio.is_task(x) or label_studio.is_flat(x) for _, x in records[:1]):
            raise ValueError(
                f"{file.name} is not doccano's download. Unpack it, and import {path}."
            )
        own = parts.setdefault(None if path.stem == _SHARED else path.stem, [])
        own += [(f"{path}, {where}", record) for where, record in records]
    if len(kinds) > 1:
        raise ValueError(f"{file.name} holds both CSV and JSON. Unpack it, and import each file.")
    sheet = doccano.read(file, parts, is_table=True in kinds)
    return replace(sheet, has_more=sheet.has_more or has_more)


def _unpack(file: SheetFile) -> tuple[dict[PurePosixPath, bytes], bool]:
    """The exports that have any example, and whether there are other files."""
    try:
        with zipfile.ZipFile(io.BytesIO(file.content)) as archive:
            # macOS adds a hidden twin of each file that it packs.
            files = {PurePosixPath(x.filename): x for x in archive.infolist() if not x.is_dir()}
            files = {path: each for path, each in files.items() if not path.name.startswith(".")}
            if sum(each.file_size for each in files.values()) > json.MAX_BYTES:
                raise json.too_large_error(file.name)
            found = {x: archive.read(each) for x, each in files.items() if x.suffix in _SUFFIXES}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        raise ValueError(
            f"{file.name} is cut short, damaged or encrypted ({error}). Download it again."
        ) from error
    return {path: each for path, each in found.items() if each.strip()}, len(found) < len(files)
