"""The database: its transactions, its migrations, and what its failures mean."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from math import ceil
from pathlib import Path
from threading import Lock
from typing import TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection, exc

from botkit import Outage, in_thread
from botkit.config import ConfigError, Secret
from botkit.ops import CommandFailed
from bots.indexer.store.engines import open_engine
from bots.indexer.store.failures import DatabaseFailure
from bots.indexer.store.tables import metadata
from bots.indexer.store.writers import LOCK_SPACE, Writer

__all__ = ["REVISION", "Database", "DatabaseUnavailable", "Writer"]

T = TypeVar("T")

REVISION = "0002"
_READ_SECONDS = 10
_DOUBLED = sa.text(
    "SELECT relname FROM pg_class WHERE oid = ANY(CAST(:tables AS text[])::regclass[])"
    " AND pg_relation_size(oid) / 8192 > 2 * relpages + 16"
)


class DatabaseUnavailable(Outage):
    """It quotes neither the SQL, the URL nor the server."""

    def __init__(self, failure: DatabaseFailure) -> None:
        why = f"DATABASE_URL: {failure.remedy}" if failure.remedy else failure.cause
        super().__init__(f"the database is unavailable ({why})")
        self.too_slow = failure.cause in ("SQLITE_INTERRUPT", "57014")


class Database:
    """At `url`, or else SQLite in `folder`. It is migrated when it is first used.

    If that first use shows the URL to be wrong, it raises `ConfigError`. Every other failure of
    the database is `DatabaseUnavailable`, since a running indexer should outlast even a revoked
    password.
    """

    def __init__(self, url: Secret | None, folder: Path) -> None:
        self._engine = open_engine(url, folder)
        self._has_url = url is not None
        self._untried = True
        self._postgres = self._engine.dialect.name == "postgresql"
        self._current = False
        self._migrating = Lock()

    def close(self) -> None:
        self._engine.dispose()

    async def read(self, query: Callable[[Connection], T], *, seconds: float = _READ_SECONDS) -> T:
        """Run `query` in a thread, on one snapshot, for `seconds` at most."""
        return await in_thread(partial(self.read_now, query, seconds=seconds), abandon=True)

    def read_now(self, query: Callable[[Connection], T], *, seconds: float = _READ_SECONDS) -> T:
        with self._failures(), self._connect() as connection, self._time_limit(connection, seconds):
            return query(connection)

    def lead(self, chain_id: int) -> Writer | None:
        """The right to write a chain, or None if another process has it."""
        with self._failures():
            return Writer.take_over(chain_id, self._connect)

    def write(self, writer: Writer, change: Callable[[Connection], T]) -> T:
        """All of `change`, or none of it. It fails once another writer has taken over."""
        with self._failures(), writer.connection.begin():
            if not writer.holds_the_chain():
                raise DatabaseUnavailable(
                    DatabaseFailure("another process has taken over the chain")
                )
            if self._postgres:
                _refresh_statistics(writer.connection)
            return change(writer.connection)

    def write_now(self, change: Callable[[Connection], T]) -> T:
        """One short transaction by any process. It must leave the writer's own rows alone."""
        with (
            self._failures(),
            self._connect().execution_options(writing=True) as connection,
            connection.begin(),
        ):
            return change(connection)

    def resign(self, writer: Writer) -> None:
        writer.close()

    @contextmanager
    def _failures(self) -> Iterator[None]:
        is_first_use, self._untried = self._untried, False
        try:
            yield
        except (exc.DBAPIError, exc.DisconnectionError, exc.TimeoutError) as error:
            failure = DatabaseFailure.of(error)
            if failure.remedy and not self._has_url:
                failure = DatabaseFailure(failure.cause)
            if failure.remedy and is_first_use:
                raise ConfigError(f"DATABASE_URL: {failure.remedy}") from None
            if failure.remedy or not _is_a_bug(error):
                raise DatabaseUnavailable(failure) from None
            raise

    def _connect(self) -> Connection:
        with self._migrating:
            if not self._current:
                self._migrate()
                self._current = True
        return self._engine.connect()

    def _migrate(self) -> None:
        with self._engine.connect() as connection:
            if _revision(connection) == REVISION:
                return
        from alembic import command, config, script  # slow to import, and seldom needed

        with self._engine.execution_options(writing=True).begin() as connection:
            if self._postgres:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(LOCK_SPACE, 0)))
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", f"{__package__}:migrations")
            known = [
                migration.revision
                for migration in script.ScriptDirectory.from_config(settings).walk_revisions()
            ]
            if _revision(connection) not in (None, *known):
                raise CommandFailed(
                    "the database was written by a newer botkit; upgrade to open it"
                )
            command.upgrade(settings, "head")

    @contextmanager
    def _time_limit(self, connection: Connection, seconds: float) -> Iterator[None]:
        if self._postgres:
            connection.execution_options(
                isolation_level="REPEATABLE READ", postgresql_readonly=True
            )
            connection.exec_driver_sql(f"SET LOCAL statement_timeout = {ceil(seconds * 1000)}")
            yield
            return
        deadline, driver = time.monotonic() + seconds, connection.connection.driver_connection
        assert driver
        driver.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
        try:
            yield
        finally:
            with suppress(sqlite3.ProgrammingError):  # already closed
                driver.set_progress_handler(None, 0)


def _refresh_statistics(connection: Connection) -> None:
    """A backfill outruns autovacuum, and plans made for small tables would scan large ones."""
    for table in connection.scalars(_DOUBLED, {"tables": list(metadata.tables)}).all():
        connection.exec_driver_sql(f"ANALYZE (SKIP_LOCKED) {table}")


def _revision(connection: Connection) -> str | None:
    if not sa.inspect(connection).has_table("botkit_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM botkit_version").scalar()


def _is_a_bug(error: Exception) -> bool:
    """Whether a statement was at fault, and not the database."""
    faults = exc.DataError, exc.IntegrityError, exc.ProgrammingError, exc.NotSupportedError
    return isinstance(error, faults) and not error.connection_invalidated
