"""Reads the maker's whole position from the chain, at one block."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from attrs import define, evolve, field, frozen

from botkit import Outage
from botkit.abi import to_hex
from botkit.chain import Answer, Block, Rpc
from bots.quoter.config import STRATEGIES, Essentials
from bots.quoter.ledger import Ledger
from bots.quoter.midnight.contracts import Ratifier
from bots.quoter.midnight.market import Market, MarketState, Position
from bots.quoter.policies import MarketView, Publication, Snapshot, Standing
from bots.quoter.policies.checks import UNANSWERED, Facts, Unanswered
from bots.quoter.policies.controls import DAY_SECONDS
from bots.quoter.policies.settings import SlotId
from bots.quoter.policies.state import Balances, RecentFill

T = TypeVar("T")

OLDEST_HEAD_SECONDS = 60


@frozen
class ChainReading:
    """One look at the chain. Its `facts` hold whatever was answered, even if the rest failed."""

    head: Block
    facts: Facts
    outcome: Snapshot | Outage

    def snapshot(self) -> Snapshot:
        """The whole reading, or the `Outage` that left it incomplete."""
        if isinstance(self.outcome, Outage):
            raise self.outcome
        return self.outcome


@define
class ChainReader:
    """Reads a header, and then one batch: the ether balance and a multicall of all the rest.

    A market whose own reads fail gets a `stale` view, and the others are read as usual.
    """

    config: Essentials
    rpc: Rpc
    ledger: Ledger
    _terms: dict[bytes, Market] = field(factory=dict, init=False)  # they never change
    _stale_views: dict[bytes, MarketView] = field(factory=dict, init=False)

    async def snapshot(self) -> Snapshot:
        """Everything that the chain knows, or an `Outage`."""
        return (await self.read()).snapshot()

    async def read(self) -> ChainReading:
        """Read everything at one block, which is no older than any that the ledger has seen."""
        midnight, ledger = self.config.midnight, self.ledger
        token, ratifier = self.config.contracts.loan_asset_address, self.config.maker.ratifier
        market_ids = self.config.allowlist
        head = await self.rpc.head(
            at_least=ledger.newest_block, max_age_seconds=OLDEST_HEAD_SECONDS
        )
        batch = self.rpc.batch(head, multicall=True)
        ether = batch.balance(midnight.maker)
        balance = batch.try_call(midnight.balance(token))
        allowance = batch.try_call(midnight.allowance(token))
        authorised = batch.try_call(midnight.is_authorized(ratifier))
        serves = batch.try_call(Ratifier(ratifier, midnight.maker).midnight())
        new_ids = [market_id for market_id in market_ids if market_id not in self._terms]
        terms = {market_id: batch.try_call(midnight.market(market_id)) for market_id in new_ids}
        states = {market_id: batch.try_call(midnight.state(market_id)) for market_id in market_ids}
        positions = {
            market_id: batch.try_call(midnight.position(market_id)) for market_id in market_ids
        }
        standings = ledger.check(batch, head, ledger.watched(head.timestamp))
        outcome: Snapshot | Outage
        try:
            await batch.send()
        except Outage as outage:
            outcome, markets = outage, self._markets(terms)
            cash_on_offer = 0
        else:
            ledger.saw_block(head.number)
            markets, counted = (
                self._markets(terms),
                tuple(filter(_belongs_in_snapshot, standings())),
            )
            views = {
                market_id: self._view(
                    market, states[market_id].value, positions[market_id].value, counted, head
                )
                for market_id, market in markets.items()
                if market
            }
            cash_on_offer = sum(
                standing.assets_to_spend
                for standing in counted
                if standing.publication.kind in STRATEGIES and not standing.stale
            )
            wallet = Balances(ether.value, balance.value or 0, allowance.value or 0)
            outcome = Snapshot(
                block_number=head.number,
                time=head.timestamp,
                cash=min(wallet.balance, wallet.allowance),
                markets=views,
                standings=counted,
                wallet=wallet,
            )
            outcome = self._with_records(outcome)
        facts = Facts(
            ether_wei=_answered(ether),
            allowance=_answered(allowance),
            authorised=_answered(authorised),
            ratifier_midnight=_answered(serves),
            markets=markets,
            cash_on_offer=cash_on_offer,
        )
        return ChainReading(head, facts, outcome)

    def _with_records(self, snapshot: Snapshot) -> Snapshot:
        """Adds the risk controls, and as much of the ledger as the policies need."""
        ledger, guards = self.ledger, self.config.guards
        latest = dict[SlotId, Publication]()
        for tree in sorted(ledger.all(), key=lambda tree: (tree.serial, tree.expiry)):
            if tree.kind in STRATEGIES:
                latest[tree.kind, tree.markets[0]] = tree
        views = {
            market_id: evolve(view, halted=ledger.halted_markets.get(to_hex(market_id)))
            for market_id, view in snapshot.markets.items()
        }
        fills, gas_spent_wei = list[RecentFill](), 0
        if periods := [breaker.period_seconds for breaker in guards.fill_breakers.values()]:
            fills = [
                RecentFill(fill.time, fill.market_id, fill.buy, fill.units)
                for fill in ledger.fills_since(snapshot.time - max(periods))
            ]
        if guards.daily_gas_budget_wei:
            costs = ledger.gas_since(snapshot.time - DAY_SECONDS)
            gas_spent_wei = sum(cost.fee_wei for cost in costs)
        return evolve(
            snapshot,
            markets=views,
            latest_trees=latest,
            guards=guards,
            fills=tuple(fills),
            gas_spent_wei=gas_spent_wei,
        )

    def _markets(self, asked: Mapping[bytes, Answer[Market | None]]) -> dict[bytes, Market | None]:
        """The terms of each market that has been answered for; None if Midnight lacks it."""
        for market_id, answer in asked.items():
            if answer.known and answer.value and answer.value.id == market_id:
                self._terms[market_id] = answer.value
        return {
            market_id: self._terms.get(market_id)
            for market_id in self.config.allowlist
            if market_id in self._terms or asked[market_id].known
        }

    def _view(
        self,
        market: Market,
        state: MarketState | None,
        position: Position | None,
        standings: Sequence[Standing],
        head: Block,
    ) -> MarketView:
        here = [standing for standing in standings if market.id in standing.publication.markets]
        if state and position and not any(standing.stale for standing in here):
            accrued = position.accrued(state.loss_factor, market.maturity, head.timestamp)
            view = MarketView(
                market=market,
                credit=accrued.credit,
                pending_fee=accrued.pending_fee,
                loss_factor=state.loss_factor,
                tick_spacing=max(1, state.tick_spacing),
                continuous_fee=state.continuous_fee,
            )
            exposure = view.credit + sum(standing.units_to_buy for standing in here)
            self._stale_views[market.id] = evolve(view, stale=True, last_exposure=exposure)
            return view
        return self._stale_views.get(market.id) or self._never_read(market)

    def _never_read(self, market: Market) -> MarketView:
        """The view of a market that has never been read. Its exposure is taken to be its cap."""
        entries = (entry for entry in self.config.entries if entry.market_id == market.id)
        cap = max((entry.limits.market_exposure for entry in entries), default=0)
        return MarketView(
            market=market, credit=0, tick_spacing=1, continuous_fee=0, stale=True, last_exposure=cap
        )


def _answered(answer: Answer[T]) -> T | Unanswered:
    return answer.value if answer.known else UNANSWERED


def _belongs_in_snapshot(standing: Standing) -> bool:
    """The bot's own trees do until the Canceller ends them, and others while they are takeable."""
    return standing.publication.kind != "unknown" or standing.takeable
