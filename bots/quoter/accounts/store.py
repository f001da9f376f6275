"""The stored entries, and the cursor that says how far they are complete.

Each entry is kept with the market's holding after it. So the holding at any time is one look-up,
however many fills there are, and a reorg is undone by deleting entries.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from attrs import astuple, frozen

from botkit.chain import Mark, Trail
from bots.quoter.accounts.database import AccountsError, Database
from bots.quoter.accounts.entries import (
    AccountEntry,
    MarketReading,
    Place,
    post_event,
    post_reading,
)
from bots.quoter.accounts.holding import Holding, Volume, mark_price
from bots.quoter.midnight.events import PositionEvent
from bots.quoter.midnight.market import Market, Position

T = TypeVar("T")

END_OF_TIME = 2**62
_ENTRY = "kind, market, time, block, hash, buy, units, assets, rate, settlement_fee, pending_fee"


@frozen
class AccountsReading:
    """The maker's cash and positions, as the chain had them at one block."""

    place: Place
    cash: int
    markets: Mapping[bytes, MarketReading]


class Accounts:
    """One maker's accounts in one loan token. Every method may raise `AccountsError`."""

    def __init__(self, database: Database, maker: bytes, loan_token: bytes) -> None:
        self.database = database
        self.maker = maker
        self.loan_token = loan_token

    # AccountsReading

    def trail(self) -> Trail:
        """The cursor. Its tip is the last block accounted for, or None before the opening."""
        row = self.database.row("SELECT trail FROM cursor")
        return _trail(row[0]) if row else Trail()

    def opened_at(self) -> int | None:
        row = self.database.row("SELECT time FROM transfers ORDER BY id LIMIT 1")
        return row[0] if row else None

    def gaps(self) -> list[tuple[int, int]]:
        """The times between which no node had the logs."""
        return list(self.database.rows("SELECT since, until FROM gaps ORDER BY since"))

    def known_markets(self) -> set[bytes]:
        """The ids of the markets whose terms are stored, in any loan token."""
        return {market_id for (market_id,) in self.database.rows("SELECT market FROM markets")}

    def maturities(self) -> dict[bytes, int]:
        """The maturity of each market in this loan token, by id, the earliest first."""
        query = (
            "SELECT market, maturity FROM markets WHERE loan_token = ? ORDER BY maturity, market"
        )
        return dict(self.database.rows(query, self.loan_token))

    def holding(self, market_id: bytes, before: int = END_OF_TIME) -> Holding | None:
        """The holding after the market's last entry before that time, if it has one."""
        row = self.database.row(
            "SELECT holding FROM entries WHERE market = ? AND time < ?"
            " ORDER BY time DESC, id DESC LIMIT 1",
            market_id,
            before,
        )
        return _holding(row[0]) if row else None

    def first_entry(self, market_id: bytes) -> tuple[AccountEntry, Holding] | None:
        query = f"SELECT {_ENTRY}, holding FROM entries WHERE market = ? ORDER BY time, id LIMIT 1"
        row = self.database.row(query, market_id)
        return (_entry(row[:-1]), _holding(row[-1])) if row else None

    def entries(
        self, since: int, until: int = END_OF_TIME, market_id: bytes | None = None
    ) -> Iterator[AccountEntry]:
        """The entries from `since` to just before `until`, oldest first."""
        where = "time >= ? AND time < ?" + (" AND market = ?" if market_id else "")
        query = f"SELECT {_ENTRY} FROM entries WHERE {where} ORDER BY time, id"
        return map(_entry, self.database.rows(query, since, until, *filter(None, [market_id])))

    def last_fills(self, count: int) -> list[AccountEntry]:
        """The newest `count` fills, oldest first."""
        query = f"SELECT {_ENTRY} FROM entries WHERE kind = 'fill' ORDER BY id DESC LIMIT ?"
        return list(map(_entry, self.database.rows(query, count)))[::-1]

    def cash_from_outside(self, before: int = END_OF_TIME) -> int:
        """The opening balance, plus all that came or went other than through these markets."""
        row = self.database.row(
            "SELECT total FROM transfers WHERE time < ? ORDER BY time DESC, id DESC LIMIT 1", before
        ) or self.database.row("SELECT total FROM transfers ORDER BY id LIMIT 1")
        return int(row[0]) if row else 0

    def target_bps(self, market_id: bytes, time: int) -> int | None:
        """The target rate at that time, or else the first that the market ever had."""
        query = "SELECT rate_bps FROM targets WHERE market = ?"
        row = self.database.row(
            f"{query} AND time <= ? ORDER BY time DESC LIMIT 1", market_id, time
        ) or self.database.row(f"{query} ORDER BY time LIMIT 1", market_id)
        return row[0] if row else None

    # Writing

    @contextmanager
    def moving(self, before: Trail, after: Trail) -> Iterator[None]:
        """Store the `with` block's changes and move the cursor to `after`, or do neither.

        Raises `AccountsError` if the cursor is no longer at `before`, as `report` may move it too.
        """
        with self.database.transaction():
            if self.trail() != before:
                raise AccountsError("another process has written to the accounts")
            yield
            self.database.change("DELETE FROM cursor")
            self.database.change("INSERT INTO cursor VALUES (?)", json.dumps(after.to_json()))

    def add_market(self, market: Market) -> None:
        values = market.id, market.loan_token, market.maturity
        self.database.change("INSERT OR IGNORE INTO markets VALUES (?, ?, ?)", *values)

    def add_gap(self, since: int, until: int) -> None:
        self.database.change("INSERT INTO gaps VALUES (?, ?)", since, until)

    def add_target(self, market_id: bytes, time: int, rate_bps: int) -> None:
        """Record a market's target rate.

        The first target also gives the opening position its cost, if nothing has changed that
        position yet.
        """
        before = self.target_bps(market_id, time)
        if rate_bps != before:
            self.database.change("REPLACE INTO targets VALUES (?, ?, ?)", market_id, time, rate_bps)
        if before is None and (first := self.first_entry(market_id)):
            opening, holding = first
            if opening.kind == "opening" and holding == self.holding(market_id):
                self.database.change("DELETE FROM entries WHERE market = ?", market_id)
                reading = MarketReading(holding.position, holding.loss_factor)
                self._post_readings({market_id: reading}, Place(opening.time, opening.block))

    def post(self, events: Sequence[tuple[PositionEvent, Place]]) -> list[AccountEntry]:
        """Enter these events in order, except those of markets in another loan token."""
        maturities = self.maturities()
        holdings: dict[bytes, Holding] = {}
        posted: list[tuple[AccountEntry, Holding]] = []
        for event, place in events:
            if (market_id := event.market_id) not in maturities:
                continue
            before = holdings.get(market_id) or self.holding(market_id) or Holding()
            entry, holdings[market_id] = post_event(
                before, event, place, maker=self.maker, maturity=maturities[market_id]
            )
            # Every trade comes after an update, which would double the file for nothing.
            if posted and posted[-1][0] == place.entry("update", market_id):
                posted.pop()
            posted.append((entry, holdings[market_id]))
        self._insert(posted)
        return [entry for entry, _ in posted]

    def reconcile(self, reading: AccountsReading) -> list[AccountEntry]:
        """Enter whatever makes the accounts agree with a reading at their newest block."""
        entries = self._post_readings(reading.markets, reading.place)
        holdings = filter(None, map(self.holding, self.maturities()))
        from_outside = reading.cash - sum(holding.cash_flow for holding in holdings)
        if self.opened_at() is None or from_outside != self.cash_from_outside():
            self.database.change(
                "INSERT INTO transfers (time, block, total) VALUES (?, ?, ?)",
                reading.place.time,
                reading.place.block,
                str(from_outside),
            )
        return entries

    def undo_after(self, mark: Mark) -> list[AccountEntry]:
        """Delete all that came from later blocks, and return the entries among it."""
        where, values = "time >= ? AND block > ?", (mark.timestamp, mark.number)
        rows = self.database.rows(f"SELECT {_ENTRY} FROM entries WHERE {where}", *values)
        undone = list(map(_entry, rows))
        for table in ("entries", "transfers"):
            self.database.change(f"DELETE FROM {table} WHERE {where}", *values)
        return undone

    def _post_readings(
        self, readings: Mapping[bytes, MarketReading], place: Place
    ) -> list[AccountEntry]:
        posted = []
        for market_id, maturity in self.maturities().items():
            if reading := readings.get(market_id):
                price = mark_price(self.target_bps(market_id, place.time), maturity - place.time)
                if change := post_reading(
                    self.holding(market_id), market_id, reading, place, price
                ):
                    posted.append(change)
        self._insert(posted)
        return [entry for entry, _ in posted]

    def _insert(self, posted: Sequence[tuple[AccountEntry, Holding]]) -> None:
        rows = [(*_row(entry), json.dumps(astuple(holding))) for entry, holding in posted]
        statement = f"INSERT INTO entries ({_ENTRY}, holding) VALUES ({', '.join('?' * 12)})"
        self.database.change_many(statement, rows)


def _row(entry: AccountEntry) -> list[object]:
    """The inverse of `_entry`."""
    values = astuple(entry)
    return [*values[:6], *(None if amount is None else str(amount) for amount in values[6:])]


def _decoder(decode: Callable[[Any], T]) -> Callable[[Any], T]:
    """Has `decode` raise `AccountsError` for damage inside a value, which SQLite cannot see."""

    def checked(stored: Any) -> T:
        try:
            return decode(stored)
        except (ValueError, TypeError, LookupError):
            raise AccountsError("the accounts have a damaged record") from None

    return checked


@_decoder
def _trail(text: str) -> Trail:
    return Trail.from_json(json.loads(text))


@_decoder
def _entry(row: Sequence[Any]) -> AccountEntry:
    kind, market_id, time, block, hash_, buy, units, assets, rate, settlement_fee, pending_fee = row
    return AccountEntry(
        kind=kind,
        market_id=market_id,
        time=time,
        block=block,
        transaction=hash_,
        buy=bool(buy),
        units=int(units),
        assets=int(assets),
        rate=None if rate is None else int(rate),
        settlement_fee=int(settlement_fee),
        pending_fee=int(pending_fee),
    )


@_decoder
def _holding(text: str) -> Holding:
    position, bought, sold, *totals = json.loads(text)
    return Holding(Position(*position), Volume(*bought), Volume(*sold), *totals)
