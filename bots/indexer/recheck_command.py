"""`botkit indexer recheck`."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from functools import partial
from secrets import token_hex

from sqlalchemy import Connection

from botkit import now
from botkit.ops import CommandFailed, Invocation
from bots.indexer.config import Config
from bots.indexer.cow.chains import CHAINS
from bots.indexer.orders_command import address, indexed_chains
from bots.indexer.store.progress import Progress
from bots.indexer.store.rechecks import Recheck
from bots.indexer.store.rows import Rows
from bots.indexer.store.tables import generators, rechecks
from bots.indexer.tree import open_database


def add_options(parser: ArgumentParser) -> None:
    """Add the command's arguments."""
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument("--owner", type=address, help="a user, a Safe or a proxy")
    subject.add_argument("--generator", type=_event_id, metavar="EVENT_ID", help="one generator")
    subject.add_argument("--blocks", type=_blocks, metavar="FIRST-LAST", help="a range of blocks")
    parser.add_argument(
        "--chain",
        choices=[chain.name for chain in CHAINS],
        metavar="NAME",
        help="only this chain; --blocks needs it if there are several",
    )


def recheck(call: Invocation[Config]) -> int:
    """Leave a request in the database, where the chain's writer finds it."""
    args = call.args
    first, last = args.blocks or (None, None)
    request = Recheck(f"{now():.0f}-{token_hex(4)}", args.owner, args.generator, first, last)
    with open_database(call.config, call.folder.path) as database:
        chains = [
            indexed
            for indexed in indexed_chains(database, call.config)
            if indexed.block is not None and args.chain in (None, indexed.chain.name)
        ]
        if not chains:
            raise CommandFailed(f"{args.chain} is not indexed in this database")
        if args.blocks:
            _require_range(chains, *args.blocks)
        names = database.write_now(partial(_insert, request=request, chains=chains))
    if not names:
        raise CommandFailed("there is no generator with that id")
    lines = [
        f"Asked for a recheck of {request} on {', '.join(names)}.",
        "A running indexer starts on it within seconds; `indexer_backlog` shows what is left.",
    ]
    call.printer.result("recheck.requested", lines, id=request.id, chains=names)
    return 0


def _insert(connection: Connection, request: Recheck, chains: list[Progress]) -> list[str]:
    names = []
    for indexed in chains:
        rows = Rows(connection, indexed.chain)
        if not request.generator_id or rows.present(generators.c.event_id, [request.generator_id]):
            rows.insert(rechecks, [request])
            names.append(indexed.chain.name)
    return names


def _require_range(chains: list[Progress], first: int, last: int) -> None:
    indexed, *others = chains
    if others:
        raise CommandFailed("several chains are indexed; say whose blocks these are with --chain")
    if last < indexed.start_block or first > (indexed.block or 0):
        known = f"{indexed.start_block:,} to {indexed.block:,}"
        raise CommandFailed(f"{indexed.chain.name} is indexed only from block {known}")


def _event_id(text: str) -> str:
    if not re.fullmatch("[0-9]{75}", text.strip()):
        raise ArgumentTypeError("must be a generator's eventId, which has 75 digits")
    return text.strip()


def _blocks(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,15})(?:(?:-|\.\.|:)([0-9]{1,15}))?", text.strip())
    if not found or int(found[1]) > int(found[2] or found[1]):
        raise ArgumentTypeError("must be a block, or a first and a last as in 19000000-19001000")
    return int(found[1]), int(found[2] or found[1])
