"""`report`: what the maker traded, holds and earned in a period. It loads no key."""

import csv
import json
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

import trio
from attrs import asdict, evolve

from botkit import Outage, muted, now
from botkit.config import ConfigError
from botkit.ops import CommandFailed, Invocation, Printer, StateFolder
from bots.quoter.accounts import tables
from bots.quoter.accounts.entries import AccountEntry
from bots.quoter.accounts.page import page
from bots.quoter.accounts.recorder import ChangeRecorder
from bots.quoter.accounts.statement import Statement, draw_up
from bots.quoter.accounts.wording import Denomination
from bots.quoter.actors.bookkeeper import catch_up
from bots.quoter.clients.connections import open_node
from bots.quoter.config import NO_KEY, Essentials
from bots.quoter.ledger import Ledger, folder_name, open_accounts, open_ledger

_CATCH_UP_SECONDS = 60  # what was read by then is kept, and the next report goes on from there
_SECONDS = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_LAST_TIME = 2**37  # in the year 6325
_SAFE_INTEGER = 2**53


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    about = "a date or time such as 2027-01-31T09:00 (UTC), or an age such as 24h or 7d"
    add("--since", type=_time, metavar="WHEN", help=f"{about}; default: the first record")
    add("--until", type=_time, metavar="WHEN", help="the end, which is left out; default: now")
    add("--market", type=_id_prefix, metavar="ID", help="a market's id, or its start")
    add("--fills", action="store_true", help="list each fill and other change, in place of totals")
    add("--csv", action="store_true", help="print CSV, with amounts in raw tokens")
    add("--html", type=Path, metavar="FILE", help="also write a page with charts")
    add("--offline", action="store_true", help="do not catch up with the chain first")


async def report(call: Invocation[Essentials]) -> int:
    """Print the figures or the fills of a period, after catching up if no bot is running."""
    args = call.args
    if args.csv and call.printer.as_json:
        raise ConfigError("--csv and --json cannot both be given")
    if None not in (args.since, args.until) and args.since >= args.until:
        raise ConfigError("--since must be before --until")
    with ExitStack() as stack:
        with muted(lambda: True):  # the output may be a file of CSV
            config = evolve(call, environ={**call.environ, **NO_KEY}, emergency=True).config
            folder = StateFolder(folder_name(config), call.environ)
            ledger = stack.enter_context(
                open_ledger(config, folder.path, scratch=True, emergency=True)
            )
            is_behind = not args.offline and folder.running() is None
            trouble = await _catch_up(config, folder.path, ledger) if is_behind else None
        accounts, amount = ledger.accounts, Denomination.of(config.contracts.loan_asset_address)
        stack.enter_context(accounts.database.transaction())  # the bot may be writing
        early = ledger.early_fills()
        period = {"since": args.since, "until": args.until, "now": int(now())}
        statement = draw_up(accounts, early, **period, market=args.market or "")
        if args.market and not statement.markets:
            raise CommandFailed(f"no market of this period has an id that begins 0x{args.market}")
        if trouble:
            statement = evolve(statement, catch_up_failure=trouble)
        if args.html:
            args.html.write_text(page(accounts, statement, amount), encoding="utf-8")
        if args.fills or args.csv:
            sys.stderr.writelines(
                f"warning: {text}\n" for text in tables.warnings(statement, amount)
            )
        if args.fills:
            only = statement.markets[0].market_id if len(statement.markets) == 1 else None
            entries = chain(early, accounts.entries(statement.since, statement.until, only))
            _print_entries(_listed(entries, statement), amount, call.printer, as_csv=args.csv)
        elif args.csv:
            rows = tables.figure_rows(statement)
            csv.writer(sys.stdout).writerows([rows[0].keys(), *(row.values() for row in rows)])
        else:
            call.printer.result("report", tables.lines(statement, amount), **asdict(statement))
    return 0


async def _catch_up(config: Essentials, folder: Path, ledger: Ledger) -> str | None:
    """Do what a running bot would have done. Returns why that failed, if it did.

    It takes no lock, which would keep `start` and `halt` out.
    """
    try:
        with open_accounts(config, folder, readonly=False) as accounts:
            recorder = ChangeRecorder(ledger.journal, accounts)
            recorder.collect(ledger.all())
            recorder.save()
            async with open_node(config) as rpc:
                with trio.move_on_after(_CATCH_UP_SECONDS):
                    await catch_up(rpc, accounts, config.midnight, config.allowlist)
                    return None
    except Outage as outage:
        return str(outage)
    return f"it was given {_CATCH_UP_SECONDS} s; another `report` will go on from there"


def _listed(entries: Iterable[AccountEntry], statement: Statement) -> Iterator[AccountEntry]:
    market_ids = {row.market_id for row in statement.markets}
    for entry in entries:
        in_period = statement.since <= entry.time < statement.until
        if in_period and entry.market_id in market_ids and (entry.units or entry.assets):
            yield entry


def _print_entries(
    entries: Iterable[AccountEntry], amount: Denomination, printer: Printer, *, as_csv: bool
) -> None:
    """Straight to the output, since there may be more than would fit in memory."""
    with suppress(BrokenPipeError):  # as under `head`
        if as_csv:
            rows = chain([tables.ENTRY_COLUMNS], map(tables.entry_row, entries))
            csv.writer(sys.stdout).writerows(rows)
        elif printer.as_json:
            sys.stdout.writelines(f"{_as_event(entry)}\n" for entry in entries)
        else:
            sys.stdout.writelines(f"{tables.entry_line(entry, amount)}\n" for entry in entries)


def _as_event(entry: AccountEntry) -> str:
    fields: dict[str, object] = {"level": "info", "event": "report.entry"}
    for name, value in zip(tables.ENTRY_COLUMNS, tables.entry_row(entry), strict=True):
        fields[name] = str(value) if type(value) is int and value > _SAFE_INTEGER else value
    return json.dumps(fields)


def _time(text: str) -> int:
    time = -1.0
    if age := re.fullmatch(r"([0-9]{1,6})([mhdw])", text):
        time = max(0, now() - int(age[1]) * _SECONDS[age[2]])
    elif re.fullmatch(r"[0-9]{9,11}", text):
        time = int(text)
    else:
        with suppress(ValueError):
            moment = datetime.fromisoformat(text)
            time = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not 0 <= time <= _LAST_TIME:
        raise ArgumentTypeError("must be a date or time, Unix seconds, or an age such as 7d")
    return int(time)


def _id_prefix(text: str) -> str:
    if not (found := re.fullmatch(r"(?:0x)?([0-9a-f]{1,64})…?", text.lower())):
        raise ArgumentTypeError("must be a market's id in hex, or the start of one")
    return found[1]
