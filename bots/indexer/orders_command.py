"""`botkit indexer orders OWNER`."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from collections import Counter, defaultdict
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from botkit.ops import CommandFailed, Invocation, table
from bots.indexer.config import Config
from bots.indexer.cow.chains import BY_ID
from bots.indexer.store.progress import progress
from bots.indexer.store.tables import flash_loan_orders, generators, orders
from bots.indexer.tree import open_database

Json = dict[str, Any]

_BAR_WIDTH = 10


def add_options(parser: ArgumentParser) -> None:
    def address(text: str) -> Any:
        if not re.fullmatch("0x[0-9a-f]{40}", owner := text.strip().lower()):
            raise ArgumentTypeError("must be an address")
        return owner

    parser.add_argument("owner", type=address, help="a user, a Safe or a proxy")


def list_orders(call: Invocation[Config]) -> int:
    owner = call.args.owner
    with open_database(call.config, call.folder.path) as database:
        chains = database.read_now(lambda connection: progress(connection, call.config))
        if all(each.block is None for each in chains):
            raise CommandFailed(
                "nothing is indexed in this database yet; run `botkit indexer start`"
            )
        found, loans = database.read_now(lambda connection: _find(connection, owner))
    rows = [_row(each) for each in found]
    rows += [
        (
            BY_ID[e["chainId"]].name,
            _date(e["blockTimestamp"]),
            "flash loan",
            "fulfilled",
            e["type"] or "",
            "",
            "",
        )
        for e in loans
    ]
    heading = ("chain", "created", "type", "status", "progress", "sold", "bought")
    lines = [
        f"{len(rows) or 'No'} orders of {owner}.",
        *(["", *table([heading, *rows], right=(5, 6))] if rows else []),
    ]
    lines += [
        f"{e.chain.name} is still backfilling, so some may be missing."
        for e in chains
        if not e.backfilled
    ]
    call.printer.result("orders", lines, owner=owner, generators=found, flashLoanOrders=loans)
    return 0


def _owned_by(owner: str) -> sa.ColumnElement[bool]:
    return sa.or_(generators.c.owner == owner, generators.c.resolved_owner == owner)


def _find(connection: sa.Connection, owner: str) -> tuple[list[Json], list[Json]]:
    g, o, f = generators.c, orders.c, flash_loan_orders.c
    parts = defaultdict[str, list[Json]](list)
    joined = sa.select(orders).join(generators, o.conditional_order_generator_id == g.event_id)
    for row in connection.execute(joined.where(_owned_by(owner)).order_by(o.valid_to)):
        parts[row.conditional_order_generator_id].append(
            {
                "orderUid": row.order_uid,
                "status": row.status or "candidate",
                "validTo": row.valid_to,
                "executedSellAmount": str(row.executed_sell_amount or 0),
                "executedBuyAmount": str(row.executed_buy_amount or 0),
            }
        )
    found = [
        {
            "eventId": row.event_id,
            "chainId": row.chain_id,
            "owner": row.owner,
            "orderType": row.order_type,
            "status": row.status,
            "parts": (row.decoded_params or {}).get("n") if row.order_type == "TWAP" else None,
            "orders": parts[row.event_id],
        }
        for row in connection.execute(
            generators.select().where(_owned_by(owner)).order_by(g.event_id)
        )
    ]
    columns = (
        f.order_uid.label("orderUid"),
        f.chain_id.label("chainId"),
        f.block_timestamp.label("blockTimestamp"),
        f.type,
    )
    loans = connection.execute(
        sa.select(*columns).where(f.owner == owner).order_by(f.block_timestamp)
    )
    return found, [dict(row) for row in loans.mappings()]


def _row(generator: Json) -> tuple[str, ...]:
    counts = Counter(order["status"] for order in generator["orders"])
    filled, planned = counts.pop("fulfilled", 0), int(generator["parts"] or 0)
    bar = (
        f"[{'#' * min(_BAR_WIDTH, _BAR_WIDTH * filled // planned):-<{_BAR_WIDTH}}] "
        if planned
        else ""
    )
    words = [f"{bar}{filled}{f' of {planned}' if planned else ''} filled"]
    words += [
        f"{count} {status}" for status, count in sorted(counts.items()) if status != "candidate"
    ]
    sums = (
        sum(int(order[name]) for order in generator["orders"])
        for name in ("executedSellAmount", "executedBuyAmount")
    )
    chain, created = BY_ID[generator["chainId"]].name, _date(int(generator["eventId"][:10]))
    return (
        chain,
        created,
        generator["orderType"],
        generator["status"],
        ", ".join(words),
        *(f"{n:,}" for n in sums),
    )


def _date(time: int) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M}"
