"""What is in the indexer's database, read with no help from the indexer's own code."""

import json
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Any

from attrs import field, frozen

from botkit.abi import from_hex

_CURSOR = "SELECT block, time, rewinds, backfilled FROM cursors"
_NEWEST_FACTS = """SELECT max(coalesce(max(ended_block), -1), coalesce(max(verified_block), -1),
    (SELECT coalesce(max(block_number), -1) FROM yields)),
    (SELECT coalesce(max(answered_block), -1) FROM orders) FROM creations"""
_ORDERS = """SELECT order_uid, conditional_order_generator_id, status, executed_sell_amount,
    executed_buy_amount, executed_fee, sell_amount, buy_amount, valid_to, creation_date,
    possible_valid_after_timestamp, updated_at_block FROM orders"""
_GENERATORS = """SELECT event_id, owner, generators.hash, order_type, status, resolved_owner,
    owner_address_type, tx_hash, transactions.block_number, block_timestamp, history_backfilled,
    additional_data FROM generators LEFT JOIN transactions ON transactions.hash = tx_hash"""
_PROXIES = "SELECT address, owner, address_type FROM owner_mappings"
_LOANS = """SELECT order_uid, owner, type, block_timestamp, executed_sell_amount,
    executed_buy_amount, sell_amount_intended FROM flash_loan_orders"""


@frozen
class Cursor:
    block: int = -1
    time: int = 0
    rewinds: int = 0
    backfilled: bool = False


@frozen
class Stored:
    """An order. With no `status` it is a candidate."""

    generator_id: str
    status: str | None
    sold: int
    bought: int
    fee: int
    sell_amount: int
    buy_amount: int
    valid_to: int
    created_at: int
    opens_at: int
    updated_at_block: int


@frozen
class StoredGenerator:
    """`origin` is the transaction, block and time of its first creation."""

    owner: bytes
    hash: bytes
    order_type: str
    status: str
    user: bytes
    owner_kind: str | None
    origin: tuple[bytes, int, int]
    has_history: bool
    total_sold: int | None


@frozen
class StoredLoan:
    user: bytes
    type: str | None
    time: int
    sold: int
    bought: int
    intended_to_sell: int


@frozen
class Snapshot:
    """One transaction's view. `proxies` gives the user behind each, and its kind."""

    cursor: Cursor = Cursor()
    orders: Mapping[bytes, Stored] = field(factory=dict)
    generators: Mapping[str, StoredGenerator] = field(factory=dict)
    proxies: Mapping[bytes, tuple[bytes, str]] = field(factory=dict)
    loans: Mapping[bytes, StoredLoan] = field(factory=dict)
    newest_fact_block: int = -1
    newest_answer_block: int = -1


def read_snapshot(database: Path) -> Snapshot:
    """It is empty if there is no database yet."""
    if not database.exists():
        return Snapshot()
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as db:
        db.execute("BEGIN")
        try:
            cursors = db.execute(_CURSOR).fetchall()
        except sqlite3.OperationalError:  # it has yet to be migrated
            return Snapshot()
        return Snapshot(
            next((Cursor(row[0] or -1, row[1] or 0, *row[2:]) for row in cursors), Cursor()),
            dict(map(_order, db.execute(_ORDERS))),
            dict(map(_generator, db.execute(_GENERATORS))),
            dict(map(_proxy, db.execute(_PROXIES))),
            dict(map(_loan, db.execute(_LOANS))),
            *db.execute(_NEWEST_FACTS).fetchone(),
        )


# A drill reads the same rows hundreds of times.


@lru_cache(maxsize=4096)
def _order(row: tuple[Any, ...]) -> tuple[bytes, Stored]:
    uid, generator_id, status = row[:3]
    sold, bought, fee, sell, buy = map(_amount, row[3:8])
    return from_hex(uid), Stored(generator_id, status, sold, bought, fee, sell, buy, *row[8:])


@lru_cache(maxsize=4096)
def _generator(row: tuple[Any, ...]) -> tuple[str, StoredGenerator]:
    id_, owner, hash_, order_type, status, user, kind, tx_hash, block, time, history, totals = row
    return id_, StoredGenerator(
        owner=from_hex(owner),
        hash=from_hex(hash_),
        order_type=order_type,
        status=status,
        user=from_hex(user),
        owner_kind=kind,
        origin=(from_hex(tx_hash), block, time),
        has_history=bool(history),
        total_sold=int(json.loads(totals)["executedSellAmount"]) if totals else None,
    )


@lru_cache(maxsize=4096)
def _proxy(row: tuple[str, str, str]) -> tuple[bytes, tuple[bytes, str]]:
    address, user, kind = row
    return from_hex(address), (from_hex(user), kind)


@lru_cache(maxsize=4096)
def _loan(row: tuple[Any, ...]) -> tuple[bytes, StoredLoan]:
    uid, user, type_, time, *amounts = row
    return from_hex(uid), StoredLoan(from_hex(user or "0x"), type_, time, *map(_amount, amounts))


def _amount(stored: bytes | None) -> int:
    return int.from_bytes(stored or b"")
