"""How often the quoter asks each provider, and what that comes to in a day."""

from collections.abc import Sequence
from math import ceil

from attrs import frozen

from bots.quoter.policies.controls import DAY_SECONDS
from bots.quoter.policies.settings import BootstrapSettings, Entry

# Morpho refuses more than 750 requests in a minute, and bans an address for a week above 3,334 in
# ten. This pace allows 420 and 1,500, which leaves room for a read-only copy beside the bot.
API_REQUESTS_PER_SECOND = 2
API_BURST = 300
_POLLING_REQUESTS_PER_SECOND = 0.5  # for each kind of polling; the rest is kept for publishing

GROUPS_PER_PAGE = 100
MARKETS_PER_LISTING = 20
LISTINGS_EVERY_SECONDS = 60
RATE_EVERY_SECONDS = 60
FLOOR_EVERY_SECONDS = 3600
LOGS_EVERY_SECONDS = 30  # when nothing hints at a fill
_CROSSED_EVERY_SECONDS = 30
_REQUESTS_PER_BOOK = 2


_READS_PER_MULTICALL = 1500
_CALLS_PER_TRANSACTION = 14  # the Sender's, from its first look to the receipt
_REORG_WATCH_SECONDS = 1200  # after a transaction, the Sender looks once a minute for this long
_CHAIN_ID_EVERY_SECONDS = 600
_CALLS_PER_LOGS = 3
_CALLS_PER_RATE = 6  # two headers, and two calls at each


def groups_interval_seconds(groups: int) -> float:
    """The least time between two listings of this many groups."""
    return _pages(groups) / _POLLING_REQUESTS_PER_SECOND


def crossed_interval_seconds(markets: int) -> float:
    """The time between two looks at a book, when strangers keep rungs out of this many."""
    return max(_CROSSED_EVERY_SECONDS, markets * _REQUESTS_PER_BOOK / _POLLING_REQUESTS_PER_SECOND)


@frozen
class DailyUsage:
    """What a day of quoting asks of each provider, with renewals but no fills or moves."""

    node_calls: int
    archive_calls: int
    api_requests: int


def daily_usage(
    entries: Sequence[Entry],
    *,
    allowed_markets: int,
    cycle_seconds: int,
    lifetime_seconds: int,
    transactions_per_tree: int,
    fill_poll_seconds: int,
) -> DailyUsage:
    """An estimate for a maker who can fund every rung."""
    groups = sum(map(_groups, entries))
    renewals = len(entries) * DAY_SECONDS / lifetime_seconds
    cycles = DAY_SECONDS / cycle_seconds + renewals  # the reader wakes for each expiry

    def rounded_up_to_cycles(seconds: float) -> float:
        """How many times a day something is read that is due after so many seconds."""
        return DAY_SECONDS / (ceil(seconds / cycle_seconds) * cycle_seconds)

    contract_reads = 4 + 2 * allowed_markets + groups + 2 * len(entries)
    calls_per_reading = 2 + ceil(contract_reads / _READS_PER_MULTICALL)
    node_calls = (
        (cycles + renewals) * calls_per_reading
        + renewals * transactions_per_tree * _CALLS_PER_TRANSACTION
        + DAY_SECONDS / 60 * min(1, _REORG_WATCH_SECONDS / lifetime_seconds)
        + rounded_up_to_cycles(_CHAIN_ID_EVERY_SECONDS)
        + DAY_SECONDS / fill_poll_seconds
        + DAY_SECONDS / max(LOGS_EVERY_SECONDS, fill_poll_seconds) * _CALLS_PER_LOGS
    )
    listing_requests = 2 * ceil(len({entry.market_id for entry in entries}) / MARKETS_PER_LISTING)
    api_requests = (
        rounded_up_to_cycles(groups_interval_seconds(groups)) * _pages(groups)
        + rounded_up_to_cycles(LISTINGS_EVERY_SECONDS) * listing_requests
        + rounded_up_to_cycles(FLOOR_EVERY_SECONDS)
        + renewals * (_REQUESTS_PER_BOOK + 1)
    )
    variable = any(entry.target_rate.hardcoded_rate_bps is None for entry in entries)
    archive_calls = rounded_up_to_cycles(RATE_EVERY_SECONDS) * _CALLS_PER_RATE if variable else 0
    return DailyUsage(
        round(node_calls),
        round(archive_calls),
        round(min(api_requests, DAY_SECONDS * API_REQUESTS_PER_SECOND)),
    )


def _pages(groups: int) -> int:
    return max(1, ceil(groups / GROUPS_PER_PAGE))


def _groups(entry: Entry) -> int:
    if isinstance(entry, BootstrapSettings):
        return 1
    sides = 2 if entry.lower_rate_budget_assets else 1
    return sides if entry.group_mode == "per-book" else sides * entry.rung_count
