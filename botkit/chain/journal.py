"""What a bot may have left on the chain: a list of things to check there, never the truth itself.

The file is SQLite with one table, `records(section, key, value)`, where `value` is the JSON of an
attrs instance with bytes as hex. `PRAGMA user_version` holds the version of that layout. A record
class may gain fields with defaults; renaming or removing one needs a migration.
"""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from cattrs.preconf.json import make_converter

from botkit.abi import from_hex, to_hex
from botkit.chain.transactions.migration import key_nonces_by_account
from botkit.events import emit

T = TypeVar("T")

VERSION = 2
_converter = make_converter()
_converter.register_unstructure_hook(bytes, to_hex)
_converter.register_structure_hook(bytes, lambda text, _: from_hex(text))


class JournalError(Exception):
    """The journal cannot be opened or written."""


class Journal:
    """Durable records, mirrored in memory so that a failing disk cannot stop a cancel.

    A `scratch` journal starts as a copy of the file, if there is one, and never writes to it.
    """

    def __init__(self, path: Path, *, scratch: bool = False) -> None:
        self._path = path
        self._sections: dict[str, Section[Any]] = {}
        try:
            self._db = _copy(path) if scratch else _open(path)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise JournalError(f"{path} was written by a newer botkit; upgrade to open it")
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")
            if version == 0:
                self._db.executescript(
                    "BEGIN; CREATE TABLE records (section TEXT, key TEXT, value TEXT NOT NULL,"
                    f" PRIMARY KEY (section, key)); PRAGMA user_version = {VERSION}; COMMIT"
                )
            elif version == 1:
                self._db.execute("BEGIN")
                key_nonces_by_account(self._db)
                self._db.execute(f"PRAGMA user_version = {VERSION}")
                self._db.execute("COMMIT")
        except (OSError, sqlite3.Error, ValueError) as error:
            raise JournalError(f"cannot open {path}: {error}") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def section(self, name: str, record: type[T]) -> "Section[T]":
        """The records of one attrs class. Asking again gives the same object."""
        if name not in self._sections:
            try:
                query = "SELECT key, value FROM records WHERE section = ? ORDER BY rowid"
                rows = self._db.execute(query, [name])
                records = {key: _converter.loads(value, record) for key, value in rows}
            except (sqlite3.Error, ValueError, ExceptionGroup) as error:
                raise JournalError(f"cannot read the {name} in {self._path}") from error
            self._sections[name] = Section(self, name, records)
        return self._sections[name]

    def _write(self, section: str, key: str, record: object) -> None:
        try:
            if record is None:
                self._db.execute(
                    "DELETE FROM records WHERE (section, key) = (?, ?)", [section, key]
                )
            else:
                row = [section, key, _converter.dumps(record)]
                self._db.execute("REPLACE INTO records VALUES (?, ?, ?)", row)
        except sqlite3.Error as error:
            raise JournalError(f"cannot write {self._path}: {error}") from error


def _open(path: Path) -> sqlite3.Connection:
    path.touch(mode=0o600)
    # Only a reader that is closing the file can hold a lock, and only for a moment.
    return sqlite3.connect(path, isolation_level=None, timeout=0.25)


def _copy(path: Path) -> sqlite3.Connection:
    copy = sqlite3.connect(":memory:", isolation_level=None)
    if path.exists():
        with closing(sqlite3.connect(path)) as original:
            original.backup(copy)
    return copy


class Section(Mapping[str, T], Generic[T]):
    """Records by key. Reading never touches the disk."""

    def __init__(self, journal: Journal, name: str, records: dict[str, T]) -> None:
        self._journal = journal
        self._name = name
        self._records = records

    def __getitem__(self, key: str) -> T:
        return self._records[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)

    def commit(self, key: str, record: T) -> None:
        """Put a record on disk before acting on it, or raise `JournalError` and change nothing."""
        self._journal._write(self._name, key, record)
        self._records[key] = record

    def note(self, key: str, record: T) -> None:
        """Remember a record, on disk if possible. For what the chain could tell us again."""
        self._records[key] = record
        self._try_write(key, record)

    def forget(self, key: str) -> None:
        """Drop a record, from disk too if possible."""
        self._records.pop(key, None)
        self._try_write(key, None)

    def _try_write(self, key: str, record: T | None) -> None:
        try:
            self._journal._write(self._name, key, record)
        except JournalError as error:
            emit("journal.unwritable", str(error), "error")
