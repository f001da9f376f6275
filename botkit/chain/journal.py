"""What a bot may have left on the chain: a list of things to check there, never the truth itself.

The file is SQLite with one table, `records(section, key, value)`, where `value` is the JSON of an
attrs instance with bytes as hex. `PRAGMA user_version` holds the version of that layout. A record
class may gain fields with defaults; renaming or removing one needs a migration.
"""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from cattrs.preconf.json import make_converter

from botkit.abi import from_hex, to_hex
from botkit.chain.salvage import file_size, is_sound, salvage, version_of, wal_path
from botkit.chain.transactions.migration import key_nonces_by_account
from botkit.events import emit

T = TypeVar("T")

VERSION = 2
_LOCK_WAIT_MS = 250  # only a reader that is closing the file can hold a lock, and only for a moment
_UNUSABLE = (OSError, sqlite3.Error, ValueError)
_DELETE = "DELETE FROM records WHERE (section, key) = (?, ?)"
_REPLACE = "REPLACE INTO records VALUES (?, ?, ?)"
_converter = make_converter()
_converter.register_unstructure_hook(bytes, to_hex)
_converter.register_structure_hook(bytes, lambda text, _: from_hex(text))
_damage: ContextVar[list[str] | None] = ContextVar("botkit.journal.damage", default=None)


class JournalError(Exception):
    """The journal cannot be opened, read or written.

    After a failed `commit`, do not act on the record: a crash would leave no trace of the action.
    """


@contextmanager
def salvaging() -> Iterator[list[str]]:
    """In this block a `Journal` opens whatever its file's state, with the records that can be read.

    `halt` and other emergency commands run in it. The list that it yields collects the `damage` of
    each journal that is opened.
    """
    damage: list[str] = []
    token = _damage.set(damage)
    try:
        yield damage
    finally:
        _damage.reset(token)


class Journal:
    """A bot's durable notes of what it may have left on the chain, in the SQLite file at `path`.

    Use it as a context manager, and reach its records through `section`. They are mirrored in
    memory, so that a failing disk cannot stop a cancel. So keep it small, and let only the process
    that holds the state folder's lock write to it. Any other opens it as `scratch`: a copy of the
    file, if there is one, whose changes are never stored.

    Raises `JournalError` if the file cannot be opened, is damaged, or is from a newer botkit. A
    damaged file is never changed. In `halt` and other emergency commands it opens instead with the
    records that can be read, as does one that cannot be written; `commit` then raises.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> from attrs import frozen
        >>> @frozen
        ... class Offer:
        ...     price: int
        >>> with TemporaryDirectory() as folder:
        ...     with Journal(Path(folder, "journal.db")) as journal:
        ...         journal.section("offers", Offer).commit("first", Offer(101))
        ...     with Journal(Path(folder, "journal.db")) as journal:
        ...         journal.section("offers", Offer)["first"]
        Offer(price=101)
    """

    def __init__(self, path: Path, *, scratch: bool = False) -> None:
        self.damage: str | None = None
        """Why records may be missing, if any may be."""
        self._path = path
        self._scratch = scratch
        self._sections: dict[str, Section[Any]] = {}
        self._damage_reports = _damage.get()
        self._unwritable: str | None = None
        self._last_write_failed = False
        try:
            self._db = _open(path, scratch=scratch)
        except _UNUSABLE as error:
            self._unwritable = f"cannot open {path}: {error}"
            if self._damage_reports is None:
                raise JournalError(self._unwritable) from error
            self._db = self._salvage()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def section(self, name: str, record: type[T]) -> "Section[T]":
        """The records stored under `name`, each an instance of the attrs class `record`.

        Asking again gives the same object, so use one class for a name. The class may later gain
        fields with defaults. Raises `JournalError` if a stored record does not fit it.
        """
        if name not in self._sections:
            self._sections[name] = Section(self, name, dict(self._read(name, record)))
        return self._sections[name]

    def _read(self, section: str, record: type[T]) -> Iterator[tuple[str, T]]:
        problem = f"cannot read the {section} in {self._path}"
        try:
            query = "SELECT key, value FROM records WHERE section = ? ORDER BY rowid"
            for key, value in self._db.execute(query, [section]).fetchall():
                try:
                    yield key, _converter.loads(value, record)
                except (ValueError, TypeError, ExceptionGroup):
                    self._found_damage(problem)
        except sqlite3.Error:
            self._found_damage(problem)

    def _salvage(self) -> sqlite3.Connection:
        found = salvage(self._path)
        db = sqlite3.connect(":memory:", isolation_level=None)
        _upgrade(db)
        db.executemany(_REPLACE, found.rows)
        whole = found.whole and found.version <= VERSION
        if found.version == 1:
            try:
                key_nonces_by_account(db)
            except ValueError:
                whole = False
        if not whole:
            self._found_damage(f"{self._path} cannot be read whole")
        return db

    def _found_damage(self, problem: str) -> None:
        if self._damage_reports is None:
            raise JournalError(problem)
        if not self.damage:
            self.damage = self._unwritable = problem
            self._damage_reports.append(problem)
            emit("journal.damaged", f"{problem}; going on with what can be read", "error")

    def _write(self, section: str, records: Mapping[str, object], *, durable: bool) -> None:
        """Write all of them or none. A record of None is deleted.

        A cancel comes with hundreds of notes, so none of them waits for the disk to sync.
        Such a write outlives the process, and after the next durable one, a loss of power too.
        """
        if not all(isinstance(key, str) for key in records):
            # SQLite would store 3 as "3", and after a restart the record would seem to be missing.
            raise TypeError(f"a key of the journal's {section} must be a str")
        if self._unwritable and not self._scratch:
            raise JournalError(self._unwritable)
        waits_for_lock, self._last_write_failed = durable or not self._last_write_failed, True
        try:
            self._db.execute(f"PRAGMA busy_timeout = {_LOCK_WAIT_MS if waits_for_lock else 0}")
            self._db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            with self._db:
                self._db.execute("BEGIN")
                for key, record in records.items():
                    if record is None:
                        self._db.execute(_DELETE, [section, key])
                    else:
                        self._db.execute(_REPLACE, [section, key, _converter.dumps(record)])
        except sqlite3.Error as error:
            raise JournalError(f"cannot write {self._path}: {error}") from error
        self._last_write_failed = False


def _open(path: Path, *, scratch: bool) -> sqlite3.Connection:
    with ExitStack() as on_failure:
        if scratch:
            db = on_failure.enter_context(
                closing(sqlite3.connect(":memory:", isolation_level=None))
            )
            _inspect(path, copy_to=db)
        else:
            _inspect(path)
            path.touch(mode=0o600)
            db = sqlite3.connect(path, isolation_level=None, timeout=_LOCK_WAIT_MS / 1000)
            on_failure.callback(db.close)
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        _upgrade(db)
        on_failure.pop_all()
    return db


def _inspect(path: Path, copy_to: sqlite3.Connection | None = None) -> None:
    """Raise unless the file is sound. It only reads: a writer would change a damaged file."""
    if not file_size(path):
        if file_size(wal_path(path)):  # SQLite would delete it
            raise ValueError("it is empty, but its write-ahead log is not")
        return
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
        if version_of(db) > VERSION:
            raise ValueError("it was written by a newer botkit; upgrade to open it")
        if not is_sound(db):
            raise ValueError("it is damaged")
        if copy_to:
            db.backup(copy_to)


def _upgrade(db: sqlite3.Connection) -> None:
    version = version_of(db)
    if version == 0:
        db.executescript(
            "BEGIN; CREATE TABLE records (section TEXT, key TEXT, value TEXT NOT NULL,"
            f" PRIMARY KEY (section, key)); PRAGMA user_version = {VERSION}; COMMIT"
        )
    elif version == 1:
        db.execute("BEGIN")
        key_nonces_by_account(db)
        db.execute(f"PRAGMA user_version = {VERSION}")
        db.execute("COMMIT")


class Section(Mapping[str, T], Generic[T]):
    """One kind of a `Journal`'s records, as a mapping by key. Get it from `Journal.section`.

    Reading never touches the disk. Use `commit` before an action that a crash must not forget, and
    `note` for what the chain could tell you again. Make records frozen: a change in place is never
    stored. A key that is not a `str` raises `TypeError`.
    """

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
        """Store a record, and wait until the disk has it. Call it before acting on the record.

        Raises `JournalError` if it cannot, and then nothing has changed.
        """
        self.commit_all({key: record})

    def commit_all(self, records: Mapping[str, T | None]) -> None:
        """As `commit`, for many records in one write: all or none. A record of None is dropped."""
        self._journal._write(self._name, records, durable=True)
        for key, record in records.items():
            if record is None:
                self._records.pop(key, None)
            else:
                self._records[key] = record

    def note(self, key: str, record: T) -> None:
        """Store a record without waiting for the disk. Use it for what the chain can tell again.

        A failed write does not raise: it logs `journal.unwritable`, and the record holds in memory.
        """
        self._try_write(key, record)
        self._records[key] = record

    def forget(self, key: str) -> None:
        """Drop a record, if there is one. As with `note`, a failed write is only logged."""
        self._records.pop(key, None)
        self._try_write(key, None)

    def _try_write(self, key: str, record: T | None) -> None:
        try:
            self._journal._write(self._name, {key: record}, durable=False)
        except JournalError as error:
            emit("journal.unwritable", str(error), "error")
