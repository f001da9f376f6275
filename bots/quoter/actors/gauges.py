"""What `/metrics` shows of a snapshot. Amounts are raw units of the loan token."""

from collections.abc import Iterator

from botkit import Gauge
from botkit.abi import to_hex
from bots.quoter.config import Config
from bots.quoter.policies import LadderSettings, Snapshot
from bots.quoter.policies.capacity import exposure
from bots.quoter.policies.targets import target_rates


def gauges(config: Config, snapshot: Snapshot) -> Iterator[Gauge]:
    """The quoter's gauges. They include the settings that an alert would compare them with."""
    yield from _of_the_account(config, snapshot)
    yield from _of_markets(config, snapshot)
    for ladder in config.ladder:
        yield from _of_a_ladder(ladder)


def _of_the_account(config: Config, snapshot: Snapshot) -> Iterator[Gauge]:
    wallet, reserve_wei = snapshot.wallet, config.setup.native_reserve_wei
    yield Gauge("quoter_ether_wei", "The maker's ether", wallet.ether_wei)
    yield Gauge("quoter_ether_reserve_wei", "The ether that is kept for cancels", reserve_wei)
    yield Gauge("quoter_cash_assets", "The maker's loan tokens", wallet.balance)
    yield Gauge("quoter_allowance_assets", "What Midnight may draw", wallet.allowance)
    if budget_wei := snapshot.guards.daily_gas_budget_wei:
        yield Gauge("quoter_gas_budget_wei", "The most to spend in 24 hours", budget_wei)
        yield Gauge("quoter_gas_spent_wei", "Spent in the last 24 hours", snapshot.gas_spent_wei)


def _of_markets(config: Config, snapshot: Snapshot) -> Iterator[Gauge]:
    matured, targets = snapshot.matured_credit(), target_rates(config.entries, snapshot)
    for market_id, view in snapshot.markets.items():
        where = {"market": to_hex(market_id)}
        used, unredeemed = exposure(snapshot, market_id).market, matured.get(market_id, 0)
        yield Gauge("quoter_exposure_units", "Credit plus unfilled buys", used, where)
        yield Gauge("quoter_credit_units", "Credit held", view.credit, where)
        yield Gauge("quoter_matured_credit_units", "Credit to be redeemed", unredeemed, where)
        if market_id not in targets or snapshot.seconds_left(market_id) <= 0:
            continue
        yield Gauge("quoter_target_rate_bps", "Before any premium", targets[market_id], where)
        own = [
            standing
            for standing in snapshot.in_market(market_id)
            if standing.ratified and standing.publication.kind != "unknown"
        ]
        for buy, side in ((False, "sell"), (True, "buy")):
            depth, labels = sum(tree.assets(buy=buy) for tree in own), {**where, "side": side}
            yield Gauge("quoter_depth_assets", "What is left of the bot's offers", depth, labels)


def _of_a_ladder(ladder: LadderSettings) -> Iterator[Gauge]:
    where = {"market": to_hex(ladder.market_id)}
    budgets = {"sell": ladder.lower_rate_budget_assets, "buy": ladder.higher_rate_budget_assets}
    for side, budget in budgets.items():
        yield Gauge("quoter_budget_assets", "A ladder's budget", budget, {**where, "side": side})
    yield Gauge("quoter_minimum_rate_bps", "A ladder's lower bound", ladder.minimum_rate_bps, where)
    yield Gauge("quoter_maximum_rate_bps", "A ladder's upper bound", ladder.maximum_rate_bps, where)
