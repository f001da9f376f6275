"""`botkit indexer orders OWNER`."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from collections import Counter
from datetime import UTC, datetime

from botkit.ops import CommandFailed, Invocation, table
from bots.indexer.config import Config
from bots.indexer.cow.chains import BY_ID
from bots.indexer.store.database import Database
from bots.indexer.store.holdings import HeldGenerator, HeldLoan, HeldRoot, holdings
from bots.indexer.store.progress import Progress, progress
from bots.indexer.tree import open_database

_BAR_WIDTH = 10
_HEADING = ("chain", "created", "type", "status", "progress", "sold", "bought")


def address(text: str) -> str:
    """Reads an argument that is an address."""
    if not re.fullmatch("0x[0-9a-f]{40}", owner := text.strip().lower()):
        raise ArgumentTypeError("must be an address")
    return owner


def indexed_chains(database: Database, config: Config) -> list[Progress]:
    """How far each chain is indexed. Raises `CommandFailed` if the database is empty."""
    chains = database.read_now(lambda connection: progress(connection, config))
    if all(indexed.block is None for indexed in chains):
        raise CommandFailed("nothing is indexed in this database yet; run `botkit indexer start`")
    return chains


def add_options(parser: ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("owner", type=address, help="a user, a Safe or a proxy")


def list_orders(call: Invocation[Config]) -> int:
    """Print an owner's generators, flash loans and roots."""
    owner = call.args.owner
    with open_database(call.config, call.folder.path) as database:
        chains = indexed_chains(database, call.config)
        held = database.read_now(lambda connection: holdings(connection, owner))
    rows = [*map(_generator_row, held.generators), *map(_loan_row, held.flash_loans)]
    lines = [f"{len(rows) or 'No'} {'order' if len(rows) == 1 else 'orders'} of {owner}."]
    lines += ["", *table([_HEADING, *rows], right=(5, 6))] if rows else []
    lines += [_root_line(root) for root in held.roots if root.proofs != "emitted"]
    lines += [
        f"{indexed.chain.name} is not yet completely indexed, so some may be missing."
        for indexed in chains
        if not indexed.complete
    ]
    call.printer.result(
        "orders",
        lines,
        owner=owner,
        generators=[_generator_json(generator) for generator in held.generators],
        flashLoanOrders=[
            {
                "orderUid": loan.order_uid,
                "chainId": loan.chain_id,
                "blockTimestamp": loan.block_timestamp,
                "type": loan.type,
            }
            for loan in held.flash_loans
        ],
        merkleRoots=[
            {
                "chainId": root.chain_id,
                "owner": root.owner,
                "root": root.root,
                "proofs": root.proofs,
            }
            for root in held.roots
        ],
    )
    return 0


def _generator_json(generator: HeldGenerator) -> dict[str, object]:
    return {
        "eventId": generator.event_id,
        "chainId": generator.chain_id,
        "owner": generator.owner,
        "orderType": generator.order_type,
        "status": generator.status,
        "parts": generator.parts,
        "orders": [
            {
                "orderUid": order.order_uid,
                "status": order.status or "candidate",
                "validTo": order.valid_to,
                "executedSellAmount": str(order.executed_sell_amount or 0),
                "executedBuyAmount": str(order.executed_buy_amount or 0),
                "currentRun": order.current_run,
            }
            for order in generator.orders
        ],
    }


def _generator_row(generator: HeldGenerator) -> tuple[str, ...]:
    current = [order for order in generator.orders if order.current_run]
    counts = Counter(order.status for order in current if order.status)
    filled, planned = counts.pop("fulfilled", 0), int(generator.parts or 0)
    if planned:
        bar = "#" * min(_BAR_WIDTH, _BAR_WIDTH * filled // planned)
        words = [f"[{bar:-<{_BAR_WIDTH}}] {filled} of {planned} filled"]
    else:
        words = [f"{filled} filled"]
    words += [f"{count} {status}" for status, count in sorted(counts.items())]
    if earlier := sum(bool(o.executed_sell_amount) for o in generator.orders if not o.current_run):
        words.append(f"{earlier} filled in earlier runs")
    return (
        BY_ID[generator.chain_id].name,
        _date(int(generator.event_id[:10])),
        generator.order_type,
        generator.status,
        ", ".join(words),
        f"{sum(order.executed_sell_amount or 0 for order in current):,}",
        f"{sum(order.executed_buy_amount or 0 for order in current):,}",
    )


def _loan_row(loan: HeldLoan) -> tuple[str, ...]:
    chain, date = BY_ID[loan.chain_id].name, _date(loan.block_timestamp)
    return chain, date, "flash loan", "fulfilled", loan.type or "", "", ""


def _root_line(root: HeldRoot) -> str:
    why = "are kept elsewhere" if root.proofs == "elsewhere" else "have no valid proofs"
    chain = BY_ID[root.chain_id].name
    return f"On {chain}, the orders under the Merkle root {root.root} {why}, and are not listed."


def _date(time: int) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M}"
