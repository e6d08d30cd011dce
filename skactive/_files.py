"""Writing a file so that it appears whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only if the block succeeds.

    If someone else writes to `path` meanwhile, their file stays.
    """
    if path.exists() and not path.is_file():  # a pipe or a device is written to, not replaced
        yield path
        return
    target = path.resolve()  # so that a link stays a link
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {target.parent} does not exist. Create it.")
    if (before := _version(target)) and not os.access(target, os.W_OK):
        raise PermissionError(f"{path} is read-only. Make it writable, or choose another name.")
    draft = target.with_name(f".{secrets.token_hex(8)}{path.suffix}")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if _version(target) not in (before, None):
            raise FileExistsError(
                f"{path} was changed by someone else while its new content was being made, and "
                "was left as it is. Look at it, or choose another name."
            )
        if before:
            with suppress(OSError):  # not every file system has permissions
                shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _version(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_mtime_ns, path.stat().st_size) if path.exists() else None
