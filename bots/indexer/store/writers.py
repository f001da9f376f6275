"""Makes one process a chain's writer.

An advisory lock decides who should write, and is let go the moment that its holder dies. But a
holder may lose it and not know. So whoever wins the lock also raises the chain's epoch, and each
write transaction first checks that the epoch is still its own. Two writers can so never both
commit, whatever lies between them and the database.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

import sqlalchemy as sa
from attrs import frozen
from sqlalchemy import Connection

from bots.indexer.store.engines import is_pooled
from bots.indexer.store.urls import KEEPALIVES

LOCK_SPACE = 0x626F746B
"""Advisory locks are (this, chain id), and (this, 0) to migrate."""

_NEXT_EPOCH = sa.text(
    "INSERT INTO writers (chain_id, epoch) VALUES (:chain_id, 1)"
    " ON CONFLICT (chain_id) DO UPDATE SET epoch = writers.epoch + 1 RETURNING epoch"
)
_NO_TRANSACTION_TIMEOUTS = (
    "SELECT set_config(name, '0', true) FROM pg_settings"
    " WHERE name IN ('idle_in_transaction_session_timeout', 'transaction_timeout')"
)


@frozen
class Writer:
    """The right to write one chain, until it is closed or another process takes over."""

    chain_id: int
    epoch: int
    connection: Connection
    _connections: ExitStack

    @classmethod
    def take_over(cls, chain_id: int, connect: Callable[[], Connection]) -> Self | None:
        """None if another process has the lock."""
        with ExitStack() as connections:
            connection = connections.enter_context(connect())
            if connection.dialect.name == "sqlite":
                with connection.begin():  # 8 MB, since keys are hashes and land on every page
                    connection.exec_driver_sql("PRAGMA cache_size = -8000")
            else:
                with ExitStack() as if_it_fails:
                    if_it_fails.callback(connection.invalidate)  # it may have the lock
                    won = _try_lock(connection, chain_id)
                    if_it_fails.pop_all()
                if not won:
                    return None
            connections.callback(connection.invalidate)  # back in the pool it would keep the lock
            if is_pooled(connection):
                connection = connections.enter_context(connect())
            with connection.execution_options(writing=True).begin():
                if connection.dialect.name != "sqlite":  # the last writer may hang in mid-write
                    connection.exec_driver_sql("SET LOCAL lock_timeout = '5s'")
                epoch = connection.scalar(_NEXT_EPOCH, {"chain_id": chain_id})
            return cls(chain_id, epoch, connection, connections.pop_all())

    def holds_the_chain(self) -> bool:
        """Ask it first in a transaction. If it is true, no one can take over until that ends."""
        lock = "" if self.connection.dialect.name == "sqlite" else " FOR SHARE"
        query = f"SELECT epoch FROM writers WHERE chain_id = {self.chain_id:d}{lock}"
        return self.connection.exec_driver_sql(query).scalar() == self.epoch

    def close(self) -> None:
        self._connections.close()


def _try_lock(connection: Connection, chain_id: int) -> bool:
    """Through a pooler only a transaction keeps its session, so there one is left open.

    That transaction writes nothing and keeps no snapshot, so it does not hold up vacuuming.
    """
    key = f"{LOCK_SPACE}, {chain_id:d}"
    if is_pooled(connection):
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        connection.exec_driver_sql(_NO_TRANSACTION_TIMEOUTS)
        return bool(connection.exec_driver_sql(f"SELECT pg_try_advisory_xact_lock({key})").scalar())
    with connection.begin():
        for name, value in KEEPALIVES.items():
            connection.exec_driver_sql(f"SET tcp_keepalives_{name} = {value}")
        return bool(connection.exec_driver_sql(f"SELECT pg_try_advisory_lock({key})").scalar())
