"""Digests of files, which are read again only when they have changed."""

import hashlib
import os
import time
from functools import lru_cache

_CLOCK_TICK_NS = 2 * 10**9  # of the coarsest file systems


def file_digest(path: str | os.PathLike[str]) -> bytes:
    path = os.path.abspath(path)
    status = os.stat(path)
    stamps = status.st_mtime_ns, status.st_ctime_ns
    # A second write within the same tick would leave the stamps as they are.
    is_settled = time.time_ns() - max(stamps) > _CLOCK_TICK_NS
    read = _digest if is_settled else _digest.__wrapped__
    return read(path, (status.st_ino, status.st_size, *stamps))


@lru_cache(maxsize=2**18)
def _digest(path: str, version: tuple[int, ...]) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
