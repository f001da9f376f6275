"""Proxies and the users behind them, and the flash-loan orders that adapters settle."""

from collections.abc import Collection, Mapping, Sequence

from botkit import now
from botkit.abi import from_hex, to_hex
from botkit.reads import Absent, Found, Lookup, Unavailable
from bots.indexer.cow.orders import valid_to_of
from bots.indexer.facts import FlashLoan, Proxy
from bots.indexer.policies import BookOrder
from bots.indexer.store.orders import RETRY_SECONDS
from bots.indexer.store.rows import Row, Rows
from bots.indexer.store.tables import flash_loan_orders, generators, owner_mappings

_MOST_HOPS = 4
_MOST_ATTEMPTS = 10


def add_proxies(rows: Rows, proxies: Sequence[Proxy]) -> None:
    mappings = [
        {
            "address": to_hex(each.address),
            "owner": to_hex(each.user),
            "user": to_hex(each.user),
            "address_type": each.kind,
            "tx_hash": to_hex(each.log.transaction_hash),
            "block_number": each.log.block_number,
            "resolution_depth": 0,
        }
        for each in proxies
    ]
    rows.insert(owner_mappings, mappings)


def add_flash_loans(rows: Rows, loans: Sequence[FlashLoan]) -> None:
    new = [
        {
            "order_uid": to_hex(loan.trade.uid),
            "adapter": to_hex(loan.adapter.address),
            "sell_token": to_hex(loan.trade.sell_token),
            "buy_token": to_hex(loan.trade.buy_token),
            "executed_sell_amount": loan.trade.sell_amount,
            "executed_buy_amount": loan.trade.buy_amount,
            "fee_amount": loan.trade.fee_amount,
            "tx_hash": to_hex(loan.adapter.log.transaction_hash),
            "block_number": loan.block.number,
            "block_timestamp": loan.block.timestamp,
            "valid_to": valid_to_of(loan.trade.uid),
            "source": "aave",
            "type": loan.type,
            "enrichment_attempts": 0,
            "retry_at": 0,
        }
        for loan in loans
    ]
    rows.insert(flash_loan_orders, new)


def resolve(rows: Rows, addresses: Collection[str]) -> None:
    """Put the right user on every row of these addresses, and of proxies that lead through them."""
    affected, mappings = set(addresses), dict[str, Row]()
    for _ in range(_MOST_HOPS):
        affected |= {row["address"] for row in rows.among(owner_mappings.c.user, affected)}
    wanted = affected
    for _ in range(_MOST_HOPS):
        found = {row["address"]: row for row in rows.among(owner_mappings.c.address, wanted)}
        mappings |= found
        wanted = {row["user"] for row in found.values()} - mappings.keys()

    def user_of(address: str) -> tuple[str, int]:
        hops = 0
        while address in mappings and hops < _MOST_HOPS:
            address, hops = mappings[address]["user"], hops + 1
        return address, hops

    kinds = {address: row["address_type"] for address, row in mappings.items()}
    resolved = []
    for address in sorted(affected & mappings.keys()):
        user, hops = user_of(address)
        depth = hops - (kinds[address] == "cowshed_proxy")  # the reference counts a shed as none
        resolved.append({"address": address, "owner": user, "resolution_depth": depth})
    rows.update(owner_mappings, resolved)
    stamp = rows.stamp
    rows.update(
        generators,
        [
            {
                "event_id": row["event_id"],
                "resolved_owner": user,
                "owner_address_type": kind,
                "updated_at_block": stamp,
            }
            for row in rows.among(generators.c.owner, affected)
            for user, kind in [(user_of(row["owner"])[0], kinds.get(row["owner"]))]
            if (user, kind) != (row["resolved_owner"], row["owner_address_type"])
        ],
    )
    loans = rows.among(flash_loan_orders.c.adapter, affected)
    rows.update(
        flash_loan_orders,
        [{"order_uid": e["order_uid"], "owner": user_of(e["adapter"])[0]} for e in loans],
    )


def mapped(rows: Rows, addresses: Collection[str]) -> set[str]:
    return {row["address"] for row in rows.among(owner_mappings.c.address, addresses)}


def enrich(rows: Rows, lookups: Mapping[bytes, Lookup[BookOrder]]) -> None:
    """The chain has proved the fill. The orderbook only adds what was intended."""
    for row in rows.among(flash_loan_orders.c.order_uid, [to_hex(uid) for uid in lookups]):
        attempts = row["enrichment_attempts"]
        match lookups[from_hex(row["order_uid"])]:
            case Found(order):
                change = {
                    "receiver": order.receiver and to_hex(order.receiver),
                    "kind": order.kind,
                    "sell_amount_intended": order.sell_amount,
                    "buy_amount_intended": order.buy_amount,
                    "enriched_at": rows.head.time,
                    "retry_at": None,
                }
            case Absent():
                again = int(now()) + 30 * 2**attempts if attempts + 1 < _MOST_ATTEMPTS else None
                change = {"enrichment_attempts": attempts + 1, "retry_at": again}
            case Unavailable():
                change = {"retry_at": int(now()) + RETRY_SECONDS}
        rows.update(flash_loan_orders, [{"order_uid": row["order_uid"], **change}])


def rewind(rows: Rows, block: int) -> None:
    gone = [
        row["address"] for row in rows.select(owner_mappings, owner_mappings.c.block_number > block)
    ]
    for table in (owner_mappings, flash_loan_orders):
        rows.delete(table, table.c.block_number > block)
    resolve(rows, gone)
