"""SQLAlchemy engines for the two kinds of database."""

from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, exc

from botkit.config import ConfigError, Secret
from bots.indexer.store.urls import postgres_url


def open_engine(url: Secret | None, folder: Path) -> sa.Engine:
    """With no `url`, it is SQLite in `folder`. It connects to nothing yet. Raises `ConfigError`."""
    if url is None:
        return _sqlite(sa.URL.create("sqlite", database=str(folder / "indexer.db")))
    try:
        if url.reveal().startswith("sqlite"):
            return _sqlite(sa.make_url(url.reveal()))
        return _postgres(postgres_url(url.reveal()))
    except ImportError:
        raise ConfigError("DATABASE_URL: PostgreSQL needs botkit's `postgres` extra") from None
    except (exc.ArgumentError, ValueError):
        raise ConfigError("DATABASE_URL: is not a valid URL") from None


def is_pooled(connection: Connection) -> bool:
    """Whether it goes through a pooler, which may give each transaction another session."""
    return bool(connection.info.get("pooled"))


def _postgres(url: sa.URL) -> sa.Engine:
    engine = sa.create_engine(url, hide_parameters=True, pool_pre_ping=True, max_overflow=30)

    @sa.event.listens_for(engine, "connect", insert=True)
    def look_for_a_pooler(connection: Any, record: Any) -> None:
        # A pooler greets its clients with a process id that it has made up.
        (process_id,) = connection.execute("SELECT pg_backend_pid()").fetchone()
        if process_id != connection.info.backend_pid:
            record.info["pooled"] = True
            connection.prepare_threshold = None  # a prepared statement belongs to one session
        connection.rollback()

    return engine


def _sqlite(url: sa.URL) -> sa.Engine:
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
