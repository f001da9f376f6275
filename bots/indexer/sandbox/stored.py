"""What is in the indexer's database, read with no help from the indexer's own code."""

import json
import sqlite3
import weakref
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from attrs import field, frozen

from botkit.abi import from_hex

FINAL = ("fulfilled", "expired", "cancelled")

_CURSOR = """SELECT block, time, rewinds, backfilled, (SELECT min(next_block) FROM scans)
    FROM cursors"""
_NEWEST_FACTS = """SELECT max(coalesce(max(ended_block), -1), coalesce(max(verified_block), -1),
    (SELECT coalesce(max(block_number), -1) FROM yields),
    (SELECT coalesce(max(block_number), -1) FROM trades)),
    (SELECT coalesce(max(answered_block), -1) FROM orders) FROM creations"""
_ORDERS = """SELECT order_uid, conditional_order_generator_id, status, executed_sell_amount,
    executed_buy_amount, executed_fee, sell_amount, buy_amount, valid_to, creation_date,
    possible_valid_after_timestamp, updated_at_block, current_run FROM orders"""
_GENERATORS = """SELECT event_id, owner, generators.hash, order_type, status, resolved_owner,
    owner_address_type, tx_hash, transactions.block_number, block_timestamp, merkle_root,
    additional_data FROM generators LEFT JOIN transactions ON transactions.hash = tx_hash"""
_ROOTS = """SELECT tx_hash, owner, resolved_owner, root, status, location, order_count,
    block_timestamp, replaced_at_block FROM merkle_roots"""
_TRADES = "SELECT order_uid, sell_amount FROM trades"
_PROXIES = "SELECT address, owner, address_type FROM owner_mappings"
_LOANS = """SELECT order_uid, owner, type, block_timestamp, executed_sell_amount,
    executed_buy_amount, sell_amount_intended FROM flash_loan_orders"""


@frozen
class Cursor:
    """How far the chain is indexed. `scanning_at` is the next block of any scan of old blocks."""

    block: int = -1
    time: int = 0
    rewinds: int = 0
    backfilled: bool = False
    scanning_at: int | None = None


@frozen
class StoredOrder:
    """A row of `orders`. With no `status` it is a candidate."""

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
    current_run: bool


@frozen
class StoredGenerator:
    """A row of `generators`. `origin` is the transaction, block and time of its creation."""

    owner: bytes
    hash: bytes
    order_type: str
    status: str
    user: bytes
    owner_kind: str | None
    origin: tuple[bytes, int, int]
    root: bytes | None
    total_sold: int | None

    @property
    def key(self) -> tuple[bytes, bytes, bool]:
        return self.owner, self.hash, self.root is not None


@frozen
class StoredRoot:
    owner: bytes
    user: bytes
    root: bytes
    status: str
    location: str
    generators: int
    time: int
    replaced_at_block: int | None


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
    """The database, as one read transaction saw it.

    `proxies` gives the user behind each, and its kind. `roots` are by their transactions' hashes.
    `traded` is what the stored `Trade` logs of each order have sold.
    """

    cursor: Cursor = Cursor()
    orders: Mapping[bytes, StoredOrder] = field(factory=dict)
    generators: Mapping[str, StoredGenerator] = field(factory=dict)
    proxies: Mapping[bytes, tuple[bytes, str]] = field(factory=dict)
    loans: Mapping[bytes, StoredLoan] = field(factory=dict)
    roots: Mapping[bytes, StoredRoot] = field(factory=dict)
    traded: Mapping[bytes, int] = field(factory=dict)
    newest_fact_block: int = -1
    newest_answer_block: int = -1


class SnapshotReader:
    """Reads one database again and again. It stays connected, as that is most of a read's cost."""

    def __init__(self) -> None:
        self._connection: sqlite3.Connection | None = None

    def read(self, database: Path) -> Snapshot:
        """The database as it is now. The snapshot is empty if there is no database yet."""
        if self._connection is None:
            if not database.exists():
                return Snapshot()
            address = f"{database.as_uri()}?mode=ro"
            self._connection = sqlite3.connect(address, uri=True, check_same_thread=False)
            weakref.finalize(self, self._connection.close)
        with self._connection:
            self._connection.execute("BEGIN")
            return _snapshot(self._connection)


def read_snapshot(database: Path) -> Snapshot:
    return SnapshotReader().read(database)


def _snapshot(db: sqlite3.Connection) -> Snapshot:
    try:
        cursors = db.execute(_CURSOR).fetchall()
    except sqlite3.OperationalError:  # it has yet to be migrated
        return Snapshot()
    traded = Counter[bytes]()
    for uid, sold in map(_trade, db.execute(_TRADES)):
        traded[uid] += sold
    return Snapshot(
        next((Cursor(row[0] or -1, row[1] or 0, *row[2:]) for row in cursors), Cursor()),
        dict(map(_order, db.execute(_ORDERS))),
        dict(map(_generator, db.execute(_GENERATORS))),
        dict(map(_proxy, db.execute(_PROXIES))),
        dict(map(_loan, db.execute(_LOANS))),
        dict(map(_root, db.execute(_ROOTS))),
        traded,
        *db.execute(_NEWEST_FACTS).fetchone(),
    )


# A drill reads the same rows hundreds of times.


@lru_cache(maxsize=4096)
def _order(row: tuple[Any, ...]) -> tuple[bytes, StoredOrder]:
    uid, generator_id, status = row[:3]
    sold, bought, fee, sell, buy = map(_amount, row[3:8])
    return from_hex(uid), StoredOrder(generator_id, status, sold, bought, fee, sell, buy, *row[8:])


@lru_cache(maxsize=4096)
def _generator(row: tuple[Any, ...]) -> tuple[str, StoredGenerator]:
    id_, owner, hash_, order_type, status, user, kind, tx_hash, block, time, root, totals = row
    return id_, StoredGenerator(
        owner=from_hex(owner),
        hash=from_hex(hash_),
        order_type=order_type,
        status=status,
        user=from_hex(user),
        owner_kind=kind,
        origin=(from_hex(tx_hash), block, time),
        root=from_hex(root) if root else None,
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


@lru_cache(maxsize=4096)
def _root(row: tuple[Any, ...]) -> tuple[bytes, StoredRoot]:
    tx_hash, owner, user, root = map(from_hex, row[:4])
    return tx_hash, StoredRoot(owner, user, root, *row[4:])


@lru_cache(maxsize=4096)
def _trade(row: tuple[str, bytes]) -> tuple[bytes, int]:
    return from_hex(row[0]), _amount(row[1])


def _amount(stored: bytes | None) -> int:
    return int.from_bytes(stored or b"")
