"""Trades, Merkle roots, the listings' cursors, scans, rechecks and the writers' fence.

The logs that an older database lacks are not fetched here. Its cursors name no `sources`, so the
next writer scans for them.
"""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, PrimaryKeyConstraint, false, text, true

from bots.indexer.store.columns import PlainText, Uint256

revision = "0002"
down_revision = "0001"

_IS_POLLED = """generators.decode_error IS NULL
    AND generators.order_type NOT IN ('TWAP', 'StopLoss', 'CirclesBackingOrder')"""
_ITS_GENERATOR = """SELECT 1 FROM generators
    WHERE event_id = creations.generator_id AND generators.chain_id = creations.chain_id"""


def upgrade() -> None:
    _create_tables()
    _extend_cursors()
    _extend_generators()
    _extend_creations()
    _extend_orders()
    # Polled types may have traded between two polls, which the owners' listings will show.
    op.execute(
        f"""INSERT INTO listings (chain_id, owner, requests, owed_at, retry_at, failures, "offset",
            pass_requests, met_bookmark, refused)
        SELECT DISTINCT chain_id, owner, 1, 0, 0, 0, 0, 0, false, false FROM generators
        WHERE {_IS_POLLED}"""
    )


def _create_tables() -> None:
    op.create_table(
        "writers",
        Column("chain_id", BigInteger, primary_key=True, autoincrement=False),
        Column("epoch", BigInteger, nullable=False),
    )
    op.create_table(
        "trades",
        Column("chain_id", BigInteger, nullable=False, autoincrement=False),
        Column("order_uid", PlainText, nullable=False),
        Column("tx_hash", PlainText, nullable=False),
        Column("ordinal", BigInteger, nullable=False),
        Column("owner", PlainText, nullable=False),
        Column("block_number", BigInteger, nullable=False),
        Column("log_index", BigInteger, nullable=False),
        Column("sell_token", PlainText, nullable=False),
        Column("buy_token", PlainText, nullable=False),
        Column("sell_amount", Uint256, nullable=False),
        Column("buy_amount", Uint256, nullable=False),
        Column("fee_amount", Uint256, nullable=False),
        Column("retry_at", BigInteger),
        Column("attempts", BigInteger, nullable=False),
        Column("signed_hash", PlainText),
        PrimaryKeyConstraint("order_uid", "tx_hash", "ordinal", "chain_id"),
    )
    _index("trades", "owner")
    _index("trades", "block_number")
    _index("trades", "retry_at", sparse=True)
    _index("trades", "signed_hash", sparse=True)
    op.create_table(
        "merkle_roots",
        Column("chain_id", BigInteger, nullable=False, autoincrement=False),
        Column("event_id", PlainText, nullable=False),
        Column("owner", PlainText, nullable=False),
        Column("resolved_owner", PlainText, nullable=False),
        Column("root", PlainText, nullable=False),
        Column("status", PlainText, nullable=False),
        Column("location", PlainText, nullable=False),
        Column("proofs", PlainText, nullable=False),
        Column("order_count", BigInteger, nullable=False),
        Column("tx_hash", PlainText, nullable=False),
        Column("block_number", BigInteger, nullable=False),
        Column("block_timestamp", BigInteger, nullable=False),
        Column("replaced_at_block", BigInteger),
        PrimaryKeyConstraint("event_id", "chain_id"),
    )
    _index("merkle_roots", "owner")
    _index("merkle_roots", "resolved_owner")
    _index("merkle_roots", "block_number")
    _index("merkle_roots", "replaced_at_block")
    op.create_table(
        "listings",
        Column("chain_id", BigInteger, nullable=False, autoincrement=False),
        Column("owner", PlainText, nullable=False),
        Column("requests", BigInteger, nullable=False),
        Column("back_to", BigInteger),
        Column("owed_at", BigInteger),
        Column("retry_at", BigInteger),
        Column("failures", BigInteger, nullable=False),
        Column("bookmark", PlainText),
        Column("offset", BigInteger, nullable=False),
        Column("pass_requests", BigInteger, nullable=False),
        Column("pass_bookmark", PlainText),
        Column("met_bookmark", Boolean, nullable=False),
        Column("refused", Boolean, nullable=False),
        PrimaryKeyConstraint("owner", "chain_id"),
    )
    _index("listings", "retry_at", sparse=True)
    _index("listings", "owed_at", sparse=True)
    op.create_table(
        "scans",
        Column("chain_id", BigInteger, nullable=False, autoincrement=False),
        Column("id", PlainText, nullable=False),
        Column("subjects", JSON, nullable=False),
        Column("owners", JSON),
        Column("next_block", BigInteger, nullable=False),
        Column("last_block", BigInteger, nullable=False),
        PrimaryKeyConstraint("id", "chain_id"),
    )
    op.create_table(
        "rechecks",
        Column("chain_id", BigInteger, nullable=False, autoincrement=False),
        Column("id", PlainText, nullable=False),
        Column("owner", PlainText),
        Column("generator_id", PlainText),
        Column("first_block", BigInteger),
        Column("last_block", BigInteger),
        Column("done_through", PlainText),
        PrimaryKeyConstraint("id", "chain_id"),
    )


def _extend_cursors() -> None:
    op.add_column("cursors", Column("overlap", JSON))
    op.add_column("cursors", Column("sources", JSON))
    op.add_column("cursors", Column("caught_up_at", BigInteger))
    op.add_column("cursors", Column("swept_at", BigInteger))


def _extend_generators() -> None:
    op.drop_index("generators_by_history_backfilled", "generators")
    with op.batch_alter_table("generators") as table:
        table.drop_column("history_offset")
        table.add_column(Column("merkle_root", PlainText))
    _index("generators", "updated_at_block")


def _extend_creations() -> None:
    with op.batch_alter_table("creations") as table:
        table.drop_column("ended_hash")
        table.add_column(Column("root_id", PlainText))
        table.add_column(Column("proof", JSON))
        table.add_column(Column("by_cabinet", Boolean, nullable=False, server_default=false()))
        table.add_column(Column("runs_until", BigInteger))
        table.add_column(Column("check_at", BigInteger))
        table.add_column(Column("poll_at", BigInteger))
    # A TWAP's t0 is the sixth word of its input.
    op.execute(
        f"""UPDATE creations SET by_cabinet = true WHERE EXISTS ({_ITS_GENERATOR}
            AND order_type = 'TWAP' AND decode_error IS NULL
            AND substr(static_input, 3 + 5 * 64, 64) = '{"0" * 64}')"""
    )
    op.execute(
        f"""UPDATE creations SET runs_until = CASE WHEN more_at IS NOT NULL THEN {2**32 - 1} ELSE (
            SELECT coalesce(max(valid_to), 0) FROM yields JOIN orders USING (order_uid, chain_id)
            WHERE creation_id = creations.id AND yields.chain_id = creations.chain_id) END
        WHERE NOT EXISTS ({_ITS_GENERATOR} AND {_IS_POLLED})"""
    )
    op.execute(
        "UPDATE creations SET check_at = time WHERE verified_block IS NULL AND ended_block IS NULL"
    )
    op.execute(
        """UPDATE creations SET poll_at = 0
        WHERE runs_until IS NULL AND ended_block IS NULL AND finished_block IS NULL"""
    )
    _index("creations", "check_at", sparse=True)
    _index("creations", "root_id", sparse=True)
    _index("creations", "poll_at", sparse=True)


def _extend_orders() -> None:
    with op.batch_alter_table("orders") as table:
        table.alter_column("retry_at", nullable=True)
        table.add_column(Column("current_run", Boolean, nullable=False, server_default=true()))
        table.add_column(Column("kind", PlainText))
        table.add_column(Column("book_sell_amount", Uint256))
        table.add_column(Column("book_buy_amount", Uint256))
        table.add_column(Column("traded_sell_amount", Uint256))
        table.add_column(Column("traded_buy_amount", Uint256))
        table.add_column(Column("undone_at", BigInteger))
        table.add_column(Column("awaited_listing", PlainText))
    op.execute(
        """UPDATE orders SET retry_at = NULL,
            book_sell_amount = executed_sell_amount, book_buy_amount = executed_buy_amount"""
    )
    _index("orders", "retry_at", sparse=True)
    _index("orders", "awaited_listing", sparse=True)
    _index("orders", "updated_at_block")
    _index("orders", "creation_date")
    _partial_index("orders_candidates", "orders", ["order_uid", "chain_id"], "status IS NULL")
    _partial_index("orders_open", "orders", ["order_uid", "chain_id"], "status = 'open'")
    # The totals of a TWAP that was created again counted every run. A recheck mends them.
    op.execute(
        """INSERT INTO rechecks (chain_id, id, generator_id)
        SELECT chain_id, event_id, event_id FROM generators
        WHERE order_type = 'TWAP' AND creation_id != event_id"""
    )


def _index(table: str, column: str, *, sparse: bool = False) -> None:
    name = f"{table}_by_{column}"
    if sparse:
        _partial_index(name, table, [column], f"{column} IS NOT NULL")
    else:
        op.create_index(name, table, [column])


def _partial_index(name: str, table: str, columns: list[str], where: str) -> None:
    op.create_index(name, table, columns, sqlite_where=text(where), postgresql_where=text(where))
