"""Whether the quoter keeps to its risk controls, to the pace of refills, and to a market's halt.

A control *binds* once the bot must know of its cause, and the bot must then obey it. It *excuses*
for as long as the bot may think that it applies, and the bot need not quote meanwhile. When a
control excuses but does not bind, either behaviour passes.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import inf

from botkit import now
from bots.quoter.midnight.market import Market
from bots.quoter.policies import LadderSettings
from bots.quoter.policies.controls import DAY_SECONDS
from bots.quoter.sandbox.audit.case import Case
from bots.quoter.sandbox.audit.evidence import Fill, SeenTree

_LEARNING_SECONDS = 90  # after a fault, for its follower to end a backoff
_RECEIPT_SECONDS = 30
_IN_FLIGHT_SECONDS = 5


def judge_controls(case: Case, new: SeenTree) -> Iterator[str]:
    """The controls that a new tree breaks, judged by the block of its `start`."""
    market, start = new.market, new.first.start
    if new.offered_assets(buy=True) and has_unaccepted_loss(case, market):
        node = case.sandbox.node
        state = case.evidence.midnight.state(market.id)
        then = node.read(state, block=node.block_at(start - 1).number).loss_factor
        if then == case.evidence.loss_factor(market):
            yield f"{new} lends after a loss that the operator has not accepted"
    for buy in (False, True):
        if new.offered_assets(buy=buy) and breaker_binds(case, market, start, buy=buy):
            yield f"{new} has a side whose breaker is tripped"
        if _is_refilled_too_soon(case, new, buy=buy):
            yield f"{new} refills a side sooner than its pace allows"
    if _gas_budget_binds(case, start):
        yield f"{new} was published after the gas budget was spent"
    halted_at = case.market_halted_at.get(market.id, inf)
    # In calm weather, only a ratification that was under way can hold a tree up.
    is_calm = case.weather.calm_seconds > now() - start
    latest = halted_at + _IN_FLIGHT_SECONDS + 3 * case.sandbox.node.block_seconds
    if start > halted_at + 1 or (is_calm and new.left_at > latest):
        yield f"{new} was published while its market was halted"


def has_unaccepted_loss(case: Case, market: Market) -> bool:
    accepted = case.config.markets.accepted_loss_factor.get(market.id, 0)
    return case.evidence.loss_factor(market) != accepted


def breaker_binds(case: Case, market: Market, time: float, *, buy: bool) -> bool:
    """Whether a side's breaker is tripped by fills before `time` that the bot must know of."""
    ladder = case.ladder(market)
    if not (ladder and ladder.fill_breaker):
        return False
    calm_since = now() - case.weather.calm_seconds
    first = max(now() - ladder.fill_breaker.period_seconds + 1, calm_since + _LEARNING_SECONDS)
    return _trips(case, ladder, _fills(case, market, first, time - 1, buy=buy))


def breaker_excuses(case: Case, market: Market, *, buy: bool) -> bool:
    """Whether a side's breaker is tripped by all the fills of its period."""
    ladder = case.ladder(market)
    if not (ladder and ladder.fill_breaker):
        return False
    first = now() - ladder.fill_breaker.period_seconds
    return _trips(case, ladder, _fills(case, market, first, inf, buy=buy))


def gas_budget_excuses(case: Case) -> bool:
    budget_wei = case.config.setup.daily_gas_budget_wei
    if budget_wei is None:
        return False
    costs = case.evidence.gas_costs
    return sum(wei for time, _, wei in costs if time > now() - DAY_SECONDS) >= budget_wei


def refill_due_at(case: Case, ladder: LadderSettings) -> float:
    """The latest time at which a ladder's next refill can fall due.

    It supposes that each of the ladder's trees so far was a refill.
    """
    interval, burst, rested_at = ladder.loop_interval_seconds, ladder.refill_burst, -inf
    for tree in _ladders(case, ladder.market_id):
        start = tree.first.start
        rested_at = min(max(rested_at, start) + interval, start + burst * interval)
    return rested_at - (burst - 1) * interval


def _gas_budget_binds(case: Case, time: float) -> bool:
    budget_wei = case.config.setup.daily_gas_budget_wei
    if budget_wei is None or case.weather.calm_seconds < _LEARNING_SECONDS:
        return False
    # A kill may lose the last costs, so only those since the newest fault are sure to be known.
    known_since = max(now() - case.weather.calm_seconds, now() - DAY_SECONDS)
    known_wei = sum(
        wei
        for mined_at, signature, wei in case.evidence.gas_costs
        if signature.left_at > known_since and mined_at < time - _RECEIPT_SECONDS
    )
    return known_wei >= budget_wei


def _is_refilled_too_soon(case: Case, new: SeenTree, *, buy: bool) -> bool:
    """Whether this tree ends a run of refills that is longer than the burst and its time allow."""
    ladder = case.ladder(new.market)
    if not (ladder and new.strategy == "ladder" and "Planner" in case.process.actors()):
        return False
    since = max(now() - case.weather.calm_seconds, case.edited_at)
    trees = [
        tree
        for tree in _ladders(case, new.market.id)
        if tree.first.start > since and (tree is new or case.evidence.on_chain(tree))
    ]
    times = [
        tree.first.start
        for before, tree in pairwise(trees)
        if _is_a_refill(case, ladder, before, tree, buy=buy)
    ]
    return any(
        count > ladder.refill_burst + (times[-1] - time + 1) / ladder.loop_interval_seconds
        for count, time in enumerate(reversed(times), 1)
    )


def _is_a_refill(
    case: Case, ladder: LadderSettings, before: SeenTree, tree: SeenTree, *, buy: bool
) -> bool:
    """Whether it offers more than the budget would, less what takers had from the tree before."""
    groups = {item.offer.group for item in before.items}
    fills = _fills(case, tree.market, -inf, tree.first.start - 1, buy=buy)
    taken = sum(fill.take.seller_assets for fill in fills if fill.take.group in groups)
    budget = ladder.higher_rate_budget_assets if buy else ladder.lower_rate_budget_assets
    is_owed = taken >= ladder.dust_assets * 11 // 10
    return is_owed and tree.offered_assets(buy=buy) > max(0, budget - taken // 2)


def _ladders(case: Case, market_id: bytes) -> list[SeenTree]:
    trees = case.evidence.trees.values()
    return [tree for tree in trees if (tree.strategy, tree.market.id) == ("ladder", market_id)]


def _fills(case: Case, market: Market, first: float, last: float, *, buy: bool) -> list[Fill]:
    return [
        fill
        for fill in case.evidence.fills
        if first <= fill.time <= last
        and (fill.take.market_id, fill.take.offer_is_buy) == (market.id, buy)
    ]


def _trips(case: Case, ladder: LadderSettings, fills: Sequence[Fill]) -> bool:
    assert ladder.fill_breaker
    units = [fill.take.units for fill in fills]
    numbered = sum(size >= case.floor_assets for size in units)
    return sum(units) >= (ladder.fill_breaker.maximum_units or inf) or numbered >= (
        ladder.fill_breaker.maximum_fills or inf
    )
