"""The SQLite file: its schema, its transactions, and refusing what is not a campaign."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

APPLICATION_ID = int.from_bytes(b"skac", "big")
VERSION = 1
_SECONDS_TO_WAIT = 30

# Described in doc/guide/formats.rst. Row ids have no declared type, so that SQLite
# converts neither the text "00004" nor the integer 4.
_SCHEMA = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE rows (id PRIMARY KEY, fingerprint BLOB NOT NULL) WITHOUT ROWID",
    """CREATE TABLE actions (
        id INTEGER PRIMARY KEY,
        kind TEXT NOT NULL,
        time TEXT NOT NULL,
        source TEXT,
        undone_by INTEGER REFERENCES actions)""",
    """CREATE TABLE answers (
        id INTEGER PRIMARY KEY,
        row_id NOT NULL REFERENCES rows,
        label TEXT NOT NULL,
        labeler TEXT,
        action INTEGER NOT NULL REFERENCES actions)""",
    """CREATE TABLE holds (
        id INTEGER PRIMARY KEY,
        row_id NOT NULL REFERENCES rows,
        kind TEXT NOT NULL,
        labeler TEXT,
        action INTEGER NOT NULL REFERENCES actions,
        closed_by INTEGER REFERENCES actions)""",
    "CREATE INDEX answers_by_row ON answers (row_id)",
    "CREATE INDEX holds_by_row ON holds (row_id)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
)


class CampaignFile:
    """Transactions on one file. Each has its own connection, so threads and forks are safe."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.is_closed = False
        if self.path.is_dir():
            raise IsADirectoryError(f"{self.path} is a folder. Name a file, such as labels.db.")
        if not self.path.parent.is_dir():
            raise FileNotFoundError(f"The folder {self.path.parent} does not exist. Create it.")

    def is_new(self) -> bool:
        """Whether there is no campaign here yet. Raises if there is something else."""
        if not self.path.exists() or not self.path.stat().st_size:
            return True
        # An ordinary connection might replay another program's journal into its file.
        with (
            suppress(sqlite3.Error, UnicodeDecodeError),
            closing(self._connect("immutable=1")) as db,
        ):
            self._check_format(db)
        with self.transaction() as db:
            if _is_empty(db) and not self.path.stat().st_size:  # its creation was rolled back
                return True
            self._check_format(db)
            self._check_content(db)
        return False

    @contextmanager
    def transaction(
        self, *, write: bool = False, create: bool = False
    ) -> Iterator[sqlite3.Connection]:
        """All or nothing. A write is on disk when the block ends, and excludes other writers."""
        if self.is_closed:
            raise ValueError(f"This campaign is closed. Open {self.path} again with Campaign.")
        try:
            with closing(self._connect("mode=rwc" if create else "mode=rw")) as db:
                db.execute("PRAGMA synchronous = EXTRA")
                db.execute("PRAGMA fullfsync = ON")
                db.execute("PRAGMA foreign_keys = ON")
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield db
                db.execute("COMMIT")  # closing without this rolls back
        # SQLite quotes a damaged schema in its message, which Python then fails to decode.
        except (sqlite3.DatabaseError, json.JSONDecodeError, UnicodeDecodeError) as error:
            raise self._translate_error(error) from error

    def _connect(self, options: str) -> sqlite3.Connection:
        uri = f"{sqlite_uri(self.path.as_uri())}?{options}"
        return sqlite3.connect(uri, uri=True, timeout=_SECONDS_TO_WAIT, isolation_level=None)

    def _check_format(self, db: sqlite3.Connection) -> None:
        if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise self._foreign_error()
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            raise ValueError(
                f"{self.path} has format version {version}, which is newer than this skactive "
                f"reads (up to {VERSION}). It was left untouched. Upgrade skactive."
            )
        if version < 1:
            raise self._damaged_error("it has no format version")

    def _check_content(self, db: sqlite3.Connection) -> None:
        # SQLite would fill the missing end of a page with zeros.
        if self.path.stat().st_size % db.execute("PRAGMA page_size").fetchone()[0]:
            raise self._damaged_error("it is cut short")
        if (fault := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise self._damaged_error(fault)
        if db.execute("PRAGMA foreign_key_check").fetchone():
            raise self._damaged_error("a record refers to one that is gone")
        settings = {name: json.loads(text) for name, text in db.execute("SELECT * FROM settings")}
        if not {"seed", "n_rows", "columns"} <= settings.keys():
            raise self._damaged_error("its settings are incomplete")

    def _translate_error(self, error: Exception) -> Exception:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if code == sqlite3.SQLITE_NOTADB:
            return self._foreign_error()
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR):
            return self._damaged_error(str(error))
        if code == sqlite3.SQLITE_BUSY:
            return TimeoutError(
                f"Another program has kept {self.path} locked for {_SECONDS_TO_WAIT} s. Nothing "
                "was changed. Close that program, or try again."
            )
        return OSError(
            f"{self.path} could not be used: {error}. Nothing was changed. Check that it is still "
            "there, on a local disk that has room, and that it and its folder are writable."
        )

    def _foreign_error(self) -> ValueError:
        return ValueError(
            f"{self.path} is not a skactive campaign: it is another program's file, or its header "
            "is damaged. It was left untouched. Give the path of a campaign, or of a new file."
        )

    def _damaged_error(self, fault: str) -> ValueError:
        return ValueError(
            f"{self.path} is damaged ({' '.join(fault.split())}). It was left untouched. Restore "
            "a backup, or rescue a copy with the `.recover` command of the sqlite3 program."
        )


def read_metadata(path: Path) -> dict[str, Any]:
    if not path.exists():
        raise FileNotFoundError(f"There is no campaign at {path}. Check the path.")
    if (file := CampaignFile(path)).is_new():
        return {}
    with file.transaction() as db:
        return get_setting(db, "metadata") or {}


def sqlite_uri(uri: str) -> str:
    """SQLite allows no host in a file URI, so that of a Windows share must be part of the path."""
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


def create_tables(db: sqlite3.Connection) -> bool:
    """Returns False, and does nothing, if another process was faster."""
    if is_empty := _is_empty(db):
        for statement in _SCHEMA:
            db.execute(statement)
    return is_empty


def _is_empty(db: sqlite3.Connection) -> bool:
    return db.execute("SELECT 1 FROM sqlite_master").fetchone() is None


def get_setting(db: sqlite3.Connection, name: str) -> Any:
    found = db.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
    return None if found is None else json.loads(found[0])


def set_setting(db: sqlite3.Connection, name: str, value: Any) -> None:
    db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))
