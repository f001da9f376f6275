"""`plan`: the ladder that a config would quote, with no network and no key."""

from argparse import ArgumentParser, ArgumentTypeError

from attrs import evolve

from botkit.abi import ZERO_ADDRESS, short
from botkit.config import ConfigError
from botkit.ops import Invocation
from bots.quoter.config import NO_KEY, Config
from bots.quoter.display import draw, offer_rows
from bots.quoter.midnight.market import Market
from bots.quoter.policies import MarketView, Snapshot
from bots.quoter.policies.ladder_plan import decide_ladder
from bots.quoter.policies.safety import why_unquotable
from bots.quoter.policies.settings import Entry, TargetRate
from bots.quoter.policies.targets import with_bootstrap_rates

_UNLIMITED = 2**127
_MOST_DAYS = 36_500  # far beyond this a unit's price rounds to zero, and it has no rate


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--rate", type=_whole, metavar="BPS", help="the target rate (default: the hardcoded one)")
    about = "loan tokens in the wallet, in raw units (default: plenty)"
    add("--balance", type=_whole, default=_UNLIMITED, metavar="ASSETS", help=about)
    about = "credit in each market, in raw units (default: as many as the sells' budget)"
    add("--credit", type=_whole, metavar="UNITS", help=about)
    add("--days", type=_whole, default=30, help="days to maturity (default: 30)")


def _whole(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 39):
        raise ArgumentTypeError("must be a whole number in plain digits")
    return int(text)


def _following(entry: Entry, rate_bps: int | None) -> Entry:
    """The entry, following the rate that was given in place of its own."""
    return entry if rate_bps is None else evolve(entry, target_rate=TargetRate())


def plan(call: Invocation[Config]) -> int:
    config = evolve(call, environ={**call.environ, **NO_KEY}).config
    args, token = call.args, config.contracts.loan_asset_address
    if not config.ladder:
        raise ConfigError("ladder: must have an entry for some market")
    if args.days > _MOST_DAYS:
        raise ConfigError(f"--days: must be at most {_MOST_DAYS}")
    terms = Market(0, ZERO_ADDRESS, token, (), args.days * 86_400, 0, ZERO_ADDRESS, ZERO_ADDRESS)
    views = {
        entry.market_id: MarketView(
            market=terms,
            credit=entry.lower_rate_budget_assets if args.credit is None else args.credit,
            tick_spacing=4,
            continuous_fee=0,
            reference_rate_bps=args.rate,
        )
        for entry in config.ladder
    }
    snapshot = Snapshot(block_number=0, time=0, cash=args.balance, markets=views)
    snapshot = with_bootstrap_rates(
        snapshot, [_following(entry, args.rate) for entry in config.entries]
    )
    for entry in config.ladder:
        rate = entry.target_rate.hardcoded_rate_bps if args.rate is None else args.rate
        if rate is None:
            raise ConfigError("--rate: is required, since a ladder follows the variable rate")
        decision = decide_ladder(entry, snapshot, config.maker, rate)
        planned, outlook = decision.plan, decision.outlook
        heading = f"Market {short(entry.market_id)} at {rate} bps, {args.days} days from maturity"
        if planned and planned.standing:
            rows = offer_rows(planned.standing, terms.maturity)
            lines = [heading, *draw(rows, token), *filter(None, [outlook.notice]), ""]
            snapshot = snapshot.after(planned)
        else:
            why = why_unquotable(snapshot, entry.market_id, entry.limits) or outlook.problem
            why = why or "no rung can be funded"
            rows, lines = [], [f"{heading}: no offers, as {why}"]
        call.printer.result("ladder.planned", lines, market=entry.market_id, offers=rows)
    return 0
