"""Where a cache keeps its entries, which are bytes under keys of bytes: a file, or memory."""

import os
import shutil
import sqlite3
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from skactive._utils import locked

APPLICATION_ID = int.from_bytes(b"skaE")
FORMAT_VERSION = 1

_SMALLEST_DATABASE = 512  # bytes
_KEYS_AT_ONCE = 900  # old builds of SQLite take 999 parameters
_PATIENCE = 600  # seconds to wait for other writers


class FileStore:
    """An SQLite file. Each call has its own connection, so threads and processes can share it."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def open(cls, path: str | Path) -> Self:
        """The cache at `path`, which is made if there is no file. Any other file is refused."""
        store = cls(path := Path(path).expanduser().resolve())
        if not path.parent.is_dir():
            raise FileNotFoundError(f"The cache's folder {path.parent} does not exist. Create it.")
        if path.is_dir():
            raise IsADirectoryError(f"{path} is a folder. Name a file, like {path / 'vectors.db'}.")
        # SQLite takes a file of one byte for an empty database, and would write over it.
        if path.exists() and (not path.is_file() or 0 < path.stat().st_size < _SMALLEST_DATABASE):
            raise store._foreign_file()
        with store._connect("rwc") as db:
            if not _pragma(db, "page_count"):
                db.execute("BEGIN IMMEDIATE")
                if not _pragma(db, "schema_version"):  # or another process was first
                    db.execute("CREATE TABLE entries (key BLOB PRIMARY KEY, value BLOB NOT NULL)")
                    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            if _pragma(db, "application_id") != APPLICATION_ID:
                raise store._foreign_file()
            if (version := _pragma(db, "user_version")) > FORMAT_VERSION:
                raise ValueError(
                    f"The cache {path} has format {version}, and this skactive reads format "
                    f"{FORMAT_VERSION}. Upgrade skactive, or choose another path."
                )
        return store

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        found: dict[bytes, bytes] = {}
        with self._connect() as db:
            for start in range(0, len(keys), _KEYS_AT_ONCE):
                part = keys[start : start + _KEYS_AT_ONCE]
                marks = ",".join("?" * len(part))
                found.update(db.execute(f"SELECT * FROM entries WHERE key IN ({marks})", part))
        return found

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        with self._connect() as db:
            db.execute("BEGIN IMMEDIATE")
            db.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?)", entries.items())

    def after(self, count: int) -> list[tuple[bytes, bytes]]:
        """The entries that came after the first `count`."""
        with self._connect() as db:
            return db.execute("SELECT * FROM entries WHERE rowid > ?", [count]).fetchall()

    @contextmanager
    def _connect(self, mode: str = "rw") -> Iterator[sqlite3.Connection]:
        address = f"{self.path.as_uri()}?mode={mode}"
        try:
            with closing(sqlite3.connect(address, uri=True, timeout=_PATIENCE)) as db, db:
                yield db
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
                raise self._foreign_file() from error
            raise OSError(
                f"The cache {self.path} cannot be used: {error}. Check that it can be written and "
                "that the disk has room. If it is damaged, delete it to encode the rows again."
            ) from error

    def _foreign_file(self) -> ValueError:
        return ValueError(
            f"{self.path} is not a cache of CachedEncoder, and was left as it is. Give the cache "
            "a path of its own."
        )


def _pragma(db: sqlite3.Connection, name: str) -> int:
    return db.execute(f"PRAGMA {name}").fetchone()[0]


class MemoryStore:
    """A dict that copies share, and that goes along in a pickle.

    A worker gets a pickle and sends back only results. So a store that is pickled makes a private
    temporary file, the inbox, where its unpickled copies leave what they add while it lives.
    """

    def __init__(
        self, entries: dict[bytes, bytes] | None = None, inbox: Path | None = None
    ) -> None:
        self._entries = entries or {}
        self._inbox, self._n_collected, self._owns_inbox = inbox, 0, False

    @locked
    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        if not all(key in self._entries for key in keys):
            self._collect()
        return {key: self._entries[key] for key in keys if key in self._entries}

    @locked
    def put(self, entries: Mapping[bytes, bytes]) -> None:
        self._entries.update(entries)
        if not self._owns_inbox and (inbox := self._live_inbox()):
            with suppress(OSError):  # its owner may end at any moment, and this store is whole
                inbox.put(entries)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @locked
    def __reduce__(self) -> tuple[Any, ...]:
        self._collect()
        if self._live_inbox() is None:
            with suppress(OSError):  # without a temporary folder, workers keep what they encode
                folder = tempfile.mkdtemp(prefix="skactive-")
                weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
                self._inbox = FileStore.open(Path(folder, "inbox")).path
                self._n_collected, self._owns_inbox = 0, True
        return _restored, (dict(self._entries), str(self._inbox or ""), self._n_collected)

    def _collect(self) -> None:
        if inbox := self._live_inbox():
            with suppress(OSError):
                self._entries.update(new := inbox.after(self._n_collected))
                self._n_collected += len(new)

    def _live_inbox(self) -> FileStore | None:
        """An old pickle names a folder that is gone. One that others can enter is not the same."""
        with suppress(OSError):
            if self._inbox and self._inbox.is_file() and _is_private(self._inbox.parent):
                return FileStore(self._inbox)
        return None


def _is_private(folder: Path) -> bool:
    status = folder.lstat()
    return not hasattr(os, "getuid") or (status.st_uid, status.st_mode & 0o77) == (os.getuid(), 0)


def _restored(entries: dict[bytes, bytes], inbox: str, n_collected: int) -> MemoryStore:
    store = MemoryStore(entries, Path(inbox) if inbox else None)
    store._n_collected = n_collected
    return store
