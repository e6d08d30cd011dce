"""A folder of images. They are listed here, and decoded only when they are used."""

import os
from collections import defaultdict, deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from skactive._cli.files.limits import check_limit
from skactive._cli.files.table import Column, Table, listing, objects

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".gif", ".bmp", ".webp", ".tif", ".tiff")
_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}


def read_images(folder: Path) -> Table:
    files = []
    left_out: dict[str, list[str]] = defaultdict(list)
    for count, (name, entry) in enumerate(_walk(folder, left_out), start=1):
        check_limit("rows", count, "files")
        if not name.lower().endswith(SUFFIXES):
            left_out["files of other types"].append(name)
        elif not entry.is_file() or not entry.stat().st_size:
            left_out["empty files"].append(name)
        elif name.encode(errors="replace").decode() != name:
            left_out["files whose names are not valid Unicode"].append(name)
        else:
            files.append(name)
    notes = [f"Left out {why}: {listing(sorted(names))}." for why, names in left_out.items()]
    if not files:
        found = f"The folder has no images ({', '.join(SUFFIXES)}). For a table, name its file."
        raise ValueError(" ".join([found, *notes]))
    files.sort()
    folders = objects(name.rpartition("/")[0] or None for name in files)
    columns = [Column("file", objects(files)), Column("folder", folders)]
    return Table(columns, np.arange(1, len(files) + 1), notes)


def _walk(root: Path, left_out: dict[str, list[str]]) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Each file that is not hidden, with its path from `root`. No folder is entered twice."""
    seen = set(root.resolve().parents)
    waiting = deque([""])
    while waiting:
        prefix = waiting.popleft()
        if (real := (root / prefix).resolve()) in seen:
            left_out["links that lead back to a folder"].append(prefix)
            continue
        seen.add(real)
        with os.scandir(real) as entries:
            for entry in sorted(entries, key=lambda each: each.name):
                name = prefix + entry.name
                if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_NAMES:
                    continue
                if entry.is_symlink() and not os.path.exists(entry):
                    left_out["broken links"].append(name)
                elif not entry.is_dir():
                    yield name, entry
                elif entry.is_symlink():  # last, so that a folder is listed under its own name
                    waiting.append(f"{name}/")
                else:
                    waiting.appendleft(f"{name}/")
