"""The SQLite file that holds the accounts. It is opened at first use, and never held in memory."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from botkit import Outage

VERSION = 1
_LOCK_WAIT_SECONDS = 0.1  # the bot's event loop waits too

# Amounts are decimal text, since SQLite's integers have 64 bits and Midnight's have 128.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS cursor (trail TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS markets (
    market BLOB PRIMARY KEY, loan_token BLOB NOT NULL, maturity INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, market BLOB NOT NULL, time INTEGER NOT NULL,
    block INTEGER NOT NULL, hash BLOB NOT NULL, buy INTEGER NOT NULL, units TEXT NOT NULL,
    assets TEXT NOT NULL, rate TEXT, settlement_fee TEXT NOT NULL, pending_fee TEXT NOT NULL,
    holding TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS entries_by_time ON entries (time);
CREATE INDEX IF NOT EXISTS entries_by_market ON entries (market, time);
CREATE TABLE IF NOT EXISTS transfers (
    id INTEGER PRIMARY KEY, time INTEGER NOT NULL, block INTEGER NOT NULL, total TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS transfers_by_time ON transfers (time);
CREATE TABLE IF NOT EXISTS gaps (since INTEGER NOT NULL, until INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS transactions (
    nonce INTEGER PRIMARY KEY, time INTEGER NOT NULL, hash BLOB NOT NULL, name TEXT NOT NULL,
    market BLOB, gas INTEGER NOT NULL, fee_gwei INTEGER NOT NULL, fee_rest_wei INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS transactions_by_time ON transactions (time);
CREATE TABLE IF NOT EXISTS publications (
    root BLOB PRIMARY KEY, market BLOB NOT NULL, strategy TEXT NOT NULL, since INTEGER NOT NULL,
    until INTEGER NOT NULL, quotes TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS publications_by_end ON publications (market, strategy, until, since);
CREATE TABLE IF NOT EXISTS targets (
    market BLOB NOT NULL, time INTEGER NOT NULL, rate_bps INTEGER NOT NULL,
    PRIMARY KEY (market, time)) WITHOUT ROWID;
PRAGMA user_version = {VERSION};
COMMIT;
"""


class AccountsError(Outage):
    """The accounts cannot be read or written. A damaged file is left as it is."""


class Database:
    """One connection. If it is `readonly`, a missing file reads as empty, and writes fail.

    Every method may raise `AccountsError`.
    """

    def __init__(self, path: Path, *, readonly: bool = False) -> None:
        self.path = path
        self._readonly = readonly
        self._connection: sqlite3.Connection | None = None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def rows(self, query: str, *values: object) -> Iterator[Any]:
        """The query's rows, one at a time, so that a year of them need not fit in memory."""
        with self._connected() as connection:
            # Not `yield from`, which would close the cursor when the connection may be closed.
            for row in connection.execute(query, values):  # noqa: UP028
                yield row

    def row(self, query: str, *values: object) -> Any:
        """The first row, or None."""
        with self._connected() as connection:
            return connection.execute(query, values).fetchone()

    def change(self, statement: str, *values: object) -> None:
        self.change_many(statement, [values])

    def change_many(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        with self._connected() as connection:
            connection.executemany(statement, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """The `with` block sees the file at one moment, and changes it wholly or not at all."""
        with self._connected() as connection, connection:
            connection.execute("BEGIN" if self._readonly else "BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            self._connection = self._connection or self._open()
            yield self._connection
        except (sqlite3.Error, OverflowError) as error:
            raise AccountsError(f"cannot use {self.path}: {error}") from None

    def _open(self) -> sqlite3.Connection:
        try:
            if not self._readonly:
                self.path.touch(mode=0o600)
            is_blank = not (self.path.exists() and self.path.stat().st_size)
        except OSError as error:
            raise AccountsError(f"cannot use {self.path}: {error.strerror}") from None
        where = f"{self.path.absolute().as_uri()}?mode={'ro' if self._readonly else 'rw'}"
        connection = sqlite3.connect(
            ":memory:" if self._readonly and is_blank else where,
            uri=True,
            isolation_level=None,
            timeout=_LOCK_WAIT_SECONDS,
        )
        with ExitStack() as on_failure:
            on_failure.callback(connection.close)
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise AccountsError(
                    f"{self.path} was written by a newer botkit; upgrade to open it"
                )
            # A loss of power may take the last writes, but takes the cursor back with them.
            connection.execute("PRAGMA synchronous = NORMAL")
            if version == 0:
                connection.execute("PRAGMA journal_mode = WAL")
                connection.executescript(_SCHEMA)
            connection.execute(f"PRAGMA query_only = {int(self._readonly)}")
            on_failure.pop_all()
        return connection
