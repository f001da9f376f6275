"""Judges what the indexer has stored, by the chain and by the orderbook's own records."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from pathlib import Path

from attrs import define, frozen

from botkit import now
from botkit.abi import from_hex, short
from bots.indexer.cow.handlers import decode_input
from bots.indexer.cow.orders import owner_of, valid_to_of
from bots.indexer.cow.params import Params
from bots.indexer.cow.twap import Twap
from bots.indexer.sandbox.market import Market
from bots.indexer.sandbox.orderbook import bought_for

_GRACE_SECONDS = 60  # for a new fact to be indexed


@frozen
class Stored:
    status: str | None
    sold: int
    bought: int
    precomputed: bool


def stored_orders(database: Path) -> dict[bytes, Stored]:
    """Read with no help from the indexer's own code."""
    query = """SELECT order_uid, o.status, executed_sell_amount, executed_buy_amount, order_type
        FROM orders o JOIN generators ON event_id = conditional_order_generator_id"""
    try:
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as db:
            rows = db.execute(query).fetchall()
    except sqlite3.OperationalError:  # there is none yet
        return {}
    return {
        from_hex(uid): Stored(
            status, int.from_bytes(sold or b""), int.from_bytes(bought or b""), kind == "TWAP"
        )
        for uid, status, sold, bought, kind in rows
    }


@lru_cache(maxsize=4096)
def _uids(chain_id: int, owner: bytes, params: Params, time: int) -> list[bytes]:
    decoded = decode_input(chain_id, params)
    if decoded.order_type != "TWAP" or not decoded.fields:
        return []
    twap = Twap.of(decoded.fields, time)
    return [twap.part(index).uid(chain_id, owner) for index in range(min(twap.count, 1000))]


@define
class Auditor:
    market: Market

    def violations(self, stored: dict[bytes, Stored]) -> Iterator[str]:
        """No final status without a successful answer that bears it out."""
        book = self.market.orderbook
        for uid, order in stored.items():
            asked_at = book.answered_at.get(uid, 0)
            match order.status:
                case "fulfilled" if uid not in book.said_fulfilled:
                    yield f"{short(uid)} is stored as fulfilled, which the orderbook never said"
                case "expired" if asked_at <= valid_to_of(uid):
                    yield f"{short(uid)} is stored as expired, with no answer since it expired"
                case "cancelled" if asked_at <= self.market.withdrawn_at.get(owner_of(uid), 2**63):
                    yield f"{short(uid)} is stored as cancelled, with no answer since a removal"

    def shortfall(self, stored: dict[bytes, Stored]) -> str | None:
        """How the database differs from that of an indexer that met no fault."""
        node = self.market.node
        book = self.market.orderbook
        settled = now() - _GRACE_SECONDS
        expected = dict[bytes, int]()
        for block, owner, params in self.market.created():
            for uid in _uids(node.chain_id, owner, params, block.timestamp):
                expected.setdefault(uid, block.timestamp)
        if node.reorged_at > settled:
            return None
        for uid in (
            uid for uid, order in stored.items() if order.precomputed and uid not in expected
        ):
            return f"{short(uid)} is stored, and is no order of this chain's"
        for uid in (uid for uid, created_at in expected.items() if created_at < settled):
            if (order := stored.get(uid)) is None:
                return f"{short(uid)} is missing"
            if valid_to_of(uid) < settled and order.status in (None, "open"):
                return f"{short(uid)} is over, and has no final status"
            sold = book.sold(uid) if uid in book.posted else 0
            if sold and sold == book.sold(uid, by=settled):
                terms = book.posted[uid].order
                right = (sold, bought_for(terms, sold), sold == terms.sell_amount)
                if (order.sold, order.bought, order.status == "fulfilled") != right:
                    return f"{short(uid)} has not the fills that the orderbook shows"
            elif order.sold and not sold:
                return f"{short(uid)} has a fill that the orderbook does not show"
        return None
