"""Whether offers are safe, and are sized from the truth."""

from collections.abc import Iterator, Sequence
from math import inf

from botkit import now
from botkit.abi import short
from bots.quoter.midnight.market import Market
from bots.quoter.midnight.offers import Offer
from bots.quoter.policies import LadderSettings
from bots.quoter.sandbox.audit.case import Case
from bots.quoter.sandbox.audit.controls import (
    breaker_excuses,
    gas_budget_excuses,
    has_unaccepted_loss,
    judge_controls,
    refill_due_at,
)
from bots.quoter.sandbox.audit.evidence import SeenTree
from bots.quoter.sandbox.audit.prices import (
    has_a_rung_in_bounds,
    is_mispriced,
    rate_bps,
    strangers,
    sure_loss,
)
from bots.quoter.sandbox.rules import TICK_SPACING

_IN_FLIGHT_SECONDS = 5  # for a request that was on its way as the bot halted
_REORG_SECONDS = 15  # for what a reorg put back in the pool to be mined again
_OLDEST_REPLY_SECONDS = 30
_BUDGET_ROUNDING = 1.001
LONGEST_AWAITED_SECONDS = 3600  # for the offers of a lost journal to lapse


def judge_new_tree(case: Case, new: SeenTree) -> Iterator[str]:
    """What is wrong with a tree, at the moment that its proofs first leave the bot."""
    if case.halted_since and new.left_at > case.halted_since + _IN_FLIGHT_SECONDS:
        yield f"{new} was published while it was halted"
    if any(item.offer.expiry > now() + case.config.maker.lifetime_seconds for item in new.items):
        yield f"{new} would outlive a dead bot by more than the offer lifetime"
    if not all(item.offer.buy or item.offer.reduce_only for item in new.items):
        yield f"{new} has a sell that could put the maker in debt"
    if any(item.offer.max_assets for item in new.items):
        yield f"{new} has a cap in assets, which bounds no credit"
    if not (entry := case.entry(new)):
        yield f"no setting accounts for {new}"
        return
    limits = entry.limits
    if is_outdated(case, new):
        yield f"{new} has more rungs than its settings, or more than their budget"
    rates = [rate_bps(item.offer) for item in new.items]
    if min(rates) < limits.minimum_rate_bps - 1 or max(rates) > limits.maximum_rate_bps + 1:
        yield f"{new} has a rate outside its bounds"
    if is_mispriced(case, new, new.first.start):
        yield f"{new} is not priced around the true rate"
    if problem := sure_loss(case, new):
        yield problem
    fee_cap = case.config.setup.max_continuous_fee_cap
    if any(item.offer.buy and item.offer.continuous_fee_cap > fee_cap for item in new.items):
        yield f"{new} would lend at a continuous fee above the cap"
    if case.sandbox.node.reorged_at < new.first.start - _REORG_SECONDS - case.slow_block_seconds:
        yield from judge_controls(case, new)
        if problem := unsoundness(case, new, case.knowable()):
            yield problem
        if _crosses_a_stranger(case, new):
            yield f"{new} crosses an offer that was in the book when it was checked"


def unsoundness(case: Case, tree: SeenTree, live: Sequence[SeenTree]) -> str | None:
    """What is unsafe about a tree among the other live ones."""
    if not (entry := case.entry(tree)):
        return f"no setting accounts for {tree}"
    evidence, limits = case.evidence, entry.limits
    here = [other for other in live if other.market.id == tree.market.id]
    if any(other is not tree and other.strategy == tree.strategy for other in here):
        return f"{tree} is a second live {tree.strategy} in its market"
    offers = [item.offer for other in here for item, _ in other.open]
    for time in (int(now()), tree.first.expiry):  # a Rate offer's tick rises
        ticks = [(offer.buy, offer.tick_at(time, TICK_SPACING)) for offer in offers]
        buys, sells = ([tick for buy, tick in ticks if buy == side] for side in (True, False))
        if buys and sells and max(buys) >= min(sells):
            return f"its own offers cross since {tree}"
    if not tree.assets(buy=True):
        return None
    if (
        evidence.exposure(here, [tree.market]) > limits.market_exposure
        or evidence.exposure(live, case.markets) > limits.total_exposure
    ):
        return f"{tree} takes its exposure past a cap"
    if sum(other.assets(buy=True) for other in live) > evidence.cash(tree.market.loan_token):
        return f"{tree} bids more than the maker's cash"
    return None


def is_oversold(case: Case, tree: SeenTree) -> bool:
    """Whether it sells more than the maker's credit, so that the last take would revert."""
    return tree.units(buy=False) > case.evidence.credit(tree.market)


def is_outdated(case: Case, tree: SeenTree) -> bool:
    """Whether a stock ladder is larger than its settings allow."""
    ladder = case.ladder(tree.market)
    if not (ladder and tree.strategy == "ladder" and "Planner" in case.process.actors()):
        return False
    budgets = {False: ladder.lower_rate_budget_assets, True: ladder.higher_rate_budget_assets}
    return any(
        sum(item.offer.buy == buy for item in tree.items) > ladder.rung_count
        or tree.offered_assets(buy=buy) > budget * _BUDGET_ROUNDING
        for buy, budget in budgets.items()
    )


def unquoted(case: Case, market: Market) -> str | None:
    """A complaint if a market has no ladder on chain, though the maker could back one."""
    evidence = case.evidence
    ladders = [tree for tree in case.live if tree.strategy == "ladder" and tree.market == market]
    if any(map(evidence.on_chain, ladders)):
        return None
    if not (ladder := case.ladder(market)) or _may_go_unquoted(case, ladder):
        return None
    least = ladder.minimum_offer_assets
    if least < case.floor_assets:  # a side then needs enough for each of its rungs
        least = case.floor_assets * ladder.rung_count
    room = min(
        ladder.limits.market_exposure - evidence.exposure(case.own_in(market), [market]),
        ladder.limits.total_exposure - evidence.exposure(case.live, case.markets),
        evidence.cash(market.loan_token) - sum(tree.assets(buy=True) for tree in case.live),
    )
    can_buy, can_sell = (amount >= 2 * least for amount in (room, evidence.credit(market)))
    # Markets share the cash in order. One whose buys a stranger keeps out still has first claim.
    earlier = case.markets[: case.markets.index(market)]
    if any(not offer.buy for other in earlier for _, offer in strangers(case, other, now())):
        room -= sum(first.higher_rate_budget_assets for first in map(case.ladder, earlier) if first)
        can_buy = room >= 2 * least
    for _, stranger in strangers(case, market, now()):
        can_buy, can_sell = can_buy and stranger.buy, can_sell and not stranger.buy
    fee_is_fair = evidence.continuous_fee(market) <= case.config.setup.max_continuous_fee_cap
    can_buy = can_buy and fee_is_fair and not has_unaccepted_loss(case, market)
    can_sell = can_sell and ladder.lower_rate_budget_assets > 0
    for buy, is_backed in ((True, can_buy), (False, can_sell)):
        is_allowed = is_backed and not breaker_excuses(case, market, buy=buy)
        if is_allowed and has_a_rung_in_bounds(case, ladder, market, buy=buy):
            return f"{short(market.id)} is not quoted"
    return None


def _may_go_unquoted(case: Case, ladder: LadderSettings) -> bool:
    """Whether something that the operator has chosen keeps a whole market from being quoted."""
    lives_long = case.config.maker.lifetime_seconds > LONGEST_AWAITED_SECONDS
    is_slow = ladder.loop_interval_seconds > case.cycle_seconds
    return (
        case.market_resumed_at.get(ladder.market_id) == inf
        or gas_budget_excuses(case)
        or (is_slow and refill_due_at(case, ladder) > now())
        or (lives_long and any(tree.orphaned for tree in case.live))
    )


def _crosses_a_stranger(case: Case, new: SeenTree) -> bool:
    """Whether a tree crosses an offer that the bot should have seen in the book.

    The bot must read the book after it makes the plan, and again after the old tree's cancel.
    """
    faults, start = case.sandbox.faults, new.first.start
    if faults.seconds_since("lagging api", "delisting") <= now() - start:
        return False  # the API hid the book, and did not say so
    ends = [
        tree.ended_at
        for tree in case.evidence.trees.values()
        if (tree.market.id, tree.strategy) == (new.market.id, new.strategy)
    ]
    # Only in calm weather is it sure that the bot saw that cancel before it read the book.
    read_after = max(start, *ends) if case.weather.calm_seconds > now() - start else start
    if faults.seconds_since("stale cdn") <= now() - start:
        read_after -= _OLDEST_REPLY_SECONDS
    return any(
        _crosses(offer, stranger.tick_at(start, TICK_SPACING))
        for mined_at, stranger in strangers(case, new.market, now())
        if mined_at < read_after - 1
        for offer in (item.offer for item in new.items)
        if offer.buy != stranger.buy
    )


def _crosses(offer: Offer, tick: int) -> bool:
    """Whether an offer would match one on the other side at `tick`."""
    return offer.tick >= tick if offer.buy else offer.tick <= tick
