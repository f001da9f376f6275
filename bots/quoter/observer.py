"""Turns the chain and the API into a `Snapshot`."""

from collections.abc import Collection, Iterable
from math import inf

import trio
from attrs import define, evolve, field

from botkit import Halt, Outage, now
from botkit.chain import Rpc
from bots.quoter.api import MorphoApi
from bots.quoter.bench import Bench
from bots.quoter.config import Config
from bots.quoter.discovery import Discovery
from bots.quoter.ledger import Ledger
from bots.quoter.midnight.contracts import Midnight, Ratifier
from bots.quoter.midnight.market import Market
from bots.quoter.policies import Book, MarketView, Snapshot, Standing
from bots.quoter.policies.checks import Check, Expected, Facts, account_checks, book_checks
from bots.quoter.policies.state import SHORTEST_LIFETIME_SECONDS
from bots.quoter.reference_rate import ReferenceRate, WrongReference

_OLDEST_BLOCK_SECONDS = 60
_LISTINGS_EVERY_SECONDS = 60


@define
class Observer:
    """A cycle is two requests to the node, however many markets and offers there are."""

    config: Config
    rpc: Rpc
    api: MorphoApi
    ledger: Ledger
    discovery: Discovery
    reference: ReferenceRate | None
    bench: Bench
    latest: Snapshot | None = field(default=None, init=False)
    _terms: dict[bytes, Market] = field(factory=dict, init=False)  # they never change
    _listings_read_at: float = field(default=-inf, init=False)

    @property
    def expected(self) -> Expected:
        contracts, setup = self.config.contracts, self.config.setup
        return Expected(
            midnight=contracts.midnight_address,
            loan_token=contracts.loan_asset_address,
            ratifier=contracts.ratifier_address,
            reserve_wei=setup.native_reserve_wei,
            allowance=setup.maximum_lend_exposure_assets,
        )

    async def snapshot(self) -> Snapshot:
        """A whole cycle. A failed setup check is a `Halt`, and one that cannot be made an outage.

        A market whose own reads fail is benched, unless they fail for every market.
        """
        await self.discover()
        snapshot, facts = await self.read_chain()
        # Fills use up an allowance, so once it has passed, the credit that they bought counts.
        credit = sum(view.credit for view in snapshot.markets.values()) if self.latest else 0
        _enforce(
            account_checks(facts, evolve(self.expected, allowance=self.expected.allowance - credit))
        )
        _enforce(book_checks(facts, self.expected, snapshot.time, None))
        if now() - self._listings_read_at >= _LISTINGS_EVERY_SECONDS:
            listings = await self.api.listings(self.config.markets.allowlist)
            _enforce(book_checks(facts, self.expected, snapshot.time, listings))
            self._listings_read_at = now()
        quoted = {entry.market_id for entry in self.config.entries}
        wanted = [
            market_id
            for market_id in snapshot.markets
            if market_id in quoted and snapshot.seconds_left(market_id) >= SHORTEST_LIFETIME_SECONDS
        ]
        self.latest = await self._with_markets(snapshot, wanted)
        self.ledger.prune(snapshot.time)
        return self.latest

    async def discover(self) -> None:
        """Journal unknown groups. This comes before the chain is read, which then covers them."""
        listed = await self.api.offer_groups()
        await self.discovery.scan_once()
        self.discovery.note_listed(listed)

    async def read_chain(self) -> tuple[Snapshot, Facts]:
        """Everything that the chain knows, at one block no older than any seen before."""
        config, ledger = self.config, self.ledger
        midnight = Midnight(config.contracts.midnight_address, config.maker.address)
        token, ids = config.contracts.loan_asset_address, config.markets.allowlist
        head = await self.rpc.head(
            at_least=ledger.newest_block, max_age_seconds=_OLDEST_BLOCK_SECONDS
        )
        batch = self.rpc.batch(head)
        ask = batch.try_call
        ether, balance = batch.balance(midnight.maker), ask(midnight.balance(token))
        allowance = ask(midnight.allowance(token))
        authorised = ask(midnight.is_authorized(config.maker.ratifier))
        serves = ask(Ratifier(config.maker.ratifier, midnight.maker).midnight())
        terms = {each: ask(midnight.market(each)) for each in ids if each not in self._terms}
        reads = {each: (ask(midnight.state(each)), ask(midnight.position(each))) for each in ids}
        standings = ledger.check(batch, head, ledger.watched(head.timestamp))
        await batch.send()

        ledger.saw_block(head.number)
        self._terms |= {id_: a.value for id_, a in terms.items() if a.value and a.value.id == id_}
        views = {}
        for market_id, (state, position) in reads.items():
            if (market := self._terms.get(market_id)) and state.value and position.value:
                held = position.value.accrued(
                    state.value.loss_factor, market.maturity, head.timestamp
                )
                views[market_id] = MarketView(
                    market=market,
                    credit=held.credit,
                    tick_spacing=max(1, state.value.tick_spacing),
                    continuous_fee=state.value.continuous_fee,
                    book=None,
                )
        snapshot = Snapshot(
            block_number=head.number,
            time=head.timestamp,
            cash=min(balance.value or 0, allowance.value or 0),
            markets=views,
            standings=tuple(filter(_counts, standings())),
        )
        facts = Facts(
            ether_wei=ether.value,
            allowance=allowance.value,
            authorised=authorised.value,
            ratifier_midnight=serves.value,
            markets={each: views[each].market if each in views else None for each in ids},
        )
        return snapshot, facts

    async def _with_markets(self, snapshot: Snapshot, wanted: Collection[bytes]) -> Snapshot:
        variable = self.config.variable_rate_markets.intersection(wanted)
        books = dict[bytes, Book]()
        rates = dict[bytes, int]()
        failures = dict[bytes, Outage]()

        async def read_book(market_id: bytes) -> None:
            try:
                books[market_id] = await self.api.book(market_id)
            except Outage as outage:
                failures[market_id] = outage

        async with trio.open_nursery() as nursery:
            for market_id in wanted:
                nursery.start_soon(read_book, market_id)
            try:
                if variable and self.reference:
                    rates = dict.fromkeys(variable, await self.reference.read())
            except Outage as outage:
                failures |= dict.fromkeys(variable, outage)
            except WrongReference as error:
                raise Halt(f"setup check `reference` failed: {error}") from None
        if wanted and len(failures) == len(wanted):
            raise failures[next(iter(wanted))]
        self.bench.keep_only(wanted)
        troubles = {market_id: dict[str, str]() for market_id in wanted}
        for entry in self.config.entries:
            strategy, market_id = slot = entry.limits.strategy, entry.market_id
            if market_id in wanted:
                self.bench.observe(
                    slot, str(failures[market_id]) if market_id in failures else None
                )
                if reason := self.bench.reason(slot):
                    troubles[market_id][strategy] = reason
        views = dict(snapshot.markets)
        for market_id in wanted:
            views[market_id] = evolve(
                views[market_id],
                book=None if market_id in failures else books[market_id],
                reference_rate_bps=rates.get(market_id),
                troubles=troubles[market_id],
            )
        return evolve(snapshot, markets=views)


def _counts(standing: Standing) -> bool:
    """The bot's own count until the Canceller has closed them; others', while they can be taken."""
    return standing.publication.kind != "unknown" or standing.takeable


def _enforce(checks: Iterable[Check]) -> None:
    for check in checks:
        if check.status == "failed" and check.fatal:
            raise Halt(f"setup check `{check.name}` failed: {check.detail}; {check.remedy}")
