"""Connections, transactions, migrations, and the lock that makes one process a chain's writer."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from math import ceil
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection, exc

from botkit import Outage, in_thread
from botkit.config import ConfigError, Secret
from botkit.ops import CommandFailed
from bots.indexer.store.tables import metadata

T = TypeVar("T")

REVISION = "0002"
_LOCK_SPACE = 0x626F746B  # advisory locks are (this, chain id), and (this, 0) to migrate
_READ_SECONDS = 10
# So that either end notices within half a minute if the other's machine vanishes.
_POSTGRES = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
}
_DOUBLED = sa.text(
    "SELECT relname FROM pg_class WHERE oid = ANY(CAST(:tables AS text[])::regclass[])"
    " AND pg_relation_size(oid) / 8192 > 2 * relpages + 16"
)


class DatabaseUnavailable(Outage):
    """It quotes neither the SQL, the URL nor the server."""

    def __init__(self, error: Exception) -> None:
        cause = getattr(error, "orig", error)
        code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None)
        super().__init__(f"the database is unavailable ({code or 'no connection'})")
        self.too_slow = code in ("SQLITE_INTERRUPT", "57014")


class Database:
    def __init__(self, url: Secret | None, folder: Path) -> None:
        try:
            self._engine = _engine(url, folder)
        except ImportError:
            raise ConfigError("DATABASE_URL: PostgreSQL needs botkit's `postgres` extra") from None
        except (exc.ArgumentError, ValueError):
            raise ConfigError("DATABASE_URL: is not a valid URL") from None
        self._postgres = self._engine.dialect.name == "postgresql"
        self._current = False
        self._migrating = Lock()

    def close(self) -> None:
        self._engine.dispose()

    async def read(self, query: Callable[[Connection], T], *, seconds: float = _READ_SECONDS) -> T:
        """Run `query` in a thread, on one snapshot, for `seconds` at most."""
        return await in_thread(partial(self.read_now, query, seconds=seconds), abandon=True)

    def read_now(self, query: Callable[[Connection], T], *, seconds: float = _READ_SECONDS) -> T:
        with _outages(), self._connect() as connection, self._time_limit(connection, seconds):
            return query(connection)

    def lead(self, chain_id: int) -> Connection | None:
        """A connection for writing a chain, or None if another process has it.

        The lock belongs to this connection, so a writer that has lost it cannot write either.
        """
        with _outages():
            connection = self._connect().execution_options(writing=True)
            if not self._postgres:
                with connection.begin():  # 8 MB, since keys are hashes and land on every page
                    connection.exec_driver_sql("PRAGMA cache_size = -8000")
                return connection
            try:
                with connection.begin():
                    for name in ("idle", "interval", "count"):
                        connection.exec_driver_sql(
                            f"SET tcp_keepalives_{name} = {_POSTGRES[f'keepalives_{name}']}"
                        )
                    won = connection.scalar(
                        sa.select(sa.func.pg_try_advisory_lock(_LOCK_SPACE, chain_id))
                    )
            except BaseException:
                self.resign(connection)
                raise
            if won:
                return connection
            connection.close()
            return None

    def write(self, leader: Connection, change: Callable[[Connection], T]) -> T:
        """All of `change`, or none of it."""
        with _outages(), leader.begin():
            if leader.invalidated:
                raise exc.DisconnectionError
            if self._postgres:
                _refresh_statistics(leader)
            return change(leader)

    def resign(self, leader: Connection) -> None:
        leader.invalidate()  # back in the pool it would keep the lock
        leader.close()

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
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK_SPACE, 0)))
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", f"{__package__}:migrations")
            known = [
                each.revision
                for each in script.ScriptDirectory.from_config(settings).walk_revisions()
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


def _engine(secret: Secret | None, folder: Path) -> sa.Engine:
    default = sa.URL.create("sqlite", database=str(folder / "indexer.db"))
    url = sa.make_url(secret.reveal()) if secret else default
    if url.drivername != "sqlite":
        url = url.set(drivername="postgresql+psycopg")
        options = {name: value for name, value in _POSTGRES.items() if name not in url.query}
        return sa.create_engine(
            url, hide_parameters=True, pool_pre_ping=True, max_overflow=30, connect_args=options
        )
    # The driver's own transactions would leave a failed migration half done.
    manual = {"isolation_level": None, "timeout": 30}
    engine = sa.create_engine(url, hide_parameters=True, max_overflow=30, connect_args=manual)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _record: object) -> None:
        # A power cut may lose the last transactions, whole, and they are then indexed again.
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA case_sensitive_like = ON")  # as PostgreSQL's is

    @sa.event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        if connection.get_execution_options().get("writing"):
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:  # this takes no lock and cannot fail, so it needs none of SQLAlchemy's handling
            connection.connection.cursor().execute("BEGIN")

    return engine


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except (
        exc.OperationalError,
        exc.InterfaceError,
        exc.DisconnectionError,
        exc.TimeoutError,
    ) as error:
        raise DatabaseUnavailable(error) from None
    except exc.DBAPIError as error:
        if error.connection_invalidated or type(error) in (exc.DatabaseError, exc.InternalError):
            raise DatabaseUnavailable(error) from None
        raise
