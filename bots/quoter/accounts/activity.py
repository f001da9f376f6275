"""Questions about what the bot did in a period: the gas that it spent, and what it quoted."""

import json
from collections.abc import Iterator, Sequence

from attrs import frozen

from botkit.chain import GWEI, Spending
from bots.quoter.accounts.database import Database
from bots.quoter.config import STRATEGIES


@frozen
class QuotedGroup:
    """A group of offers on one side. Its `cap` is in assets unless `in_units`."""

    buy: bool
    ticks: Sequence[int]
    cap: int
    in_units: bool


@frozen
class PastPublication:
    """A publication that was in the book from `since` until `until`."""

    since: int
    until: int
    quotes: Sequence[QuotedGroup]


def first_activity(database: Database) -> int | None:
    """When the first transaction on record was mined."""
    time: int | None = database.row("SELECT min(time) FROM transactions")[0]
    return time


def gas_by_market(database: Database, since: int, until: int) -> dict[bytes | None, Spending]:
    """The gas spent on each market in that period.

    The key None has what was for no single market, such as a cancel of adopted groups.
    """
    query = (
        "SELECT market, count(*), sum(gas), sum(fee_gwei), sum(fee_rest_wei) FROM transactions"
        " WHERE time >= ? AND time < ? GROUP BY market"
    )
    return {
        market_id: Spending(count, gas, gwei * GWEI + wei)
        for market_id, count, gas, gwei, wei in database.rows(query, since, until)
    }


def seconds_quoted(database: Database, market_id: bytes, since: int, until: int) -> int:
    """For how much of that period the market had a publication of either strategy."""
    query = "SELECT since, until FROM publications WHERE market = ? AND strategy = ?"
    query += " AND until > ? AND since < ?"
    lives = [
        life
        for strategy in STRATEGIES
        for life in database.rows(query, market_id, strategy, since, until)
    ]
    seconds, counted_to = 0, since
    for began, ended in sorted(lives):
        seconds += max(0, min(ended, until) - max(began, counted_to))
        counted_to = max(counted_to, ended)
    return seconds


def quoted_at(database: Database, market_id: bytes, time: int) -> Iterator[PastPublication]:
    """Each strategy's publication that was in the book at that time."""
    query = "SELECT since, until, quotes FROM publications WHERE market = ? AND strategy = ?"
    query += " AND until > ? ORDER BY until LIMIT 1"
    for strategy in STRATEGIES:
        if (row := database.row(query, market_id, strategy, time)) and row[0] <= time:
            yield PastPublication(
                row[0], row[1], [QuotedGroup(*quote) for quote in json.loads(row[2])]
            )
