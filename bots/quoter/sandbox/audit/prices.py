"""Whether offers are priced from the truth, and leave a taker no sure profit."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from botkit import now
from bots.quoter.midnight import payload
from bots.quoter.midnight.market import Market
from bots.quoter.midnight.offers import Offer
from bots.quoter.midnight.ticks import BPS, YEAR, apr
from bots.quoter.policies import LadderSettings
from bots.quoter.policies.risk import inventory_skew_bps
from bots.quoter.policies.settings import Entry
from bots.quoter.sandbox.audit.case import Case
from bots.quoter.sandbox.audit.evidence import SeenTree

_RATE_AGE_SECONDS = 120  # a reading is reused for a minute, and its cycle may be slow
_BOOK_AGE_SECONDS = 300  # a stranger's offer may move rungs for this long after it has expired
LONGEST_API_LAG_SECONDS = 3600
_ROUNDING_BPS = 2
_CLEARANCE_BPS = 10
_TICK_STEP = 1.025  # a rate is rounded to a tick in the maker's favour, by up to this ratio


def rate_bps(offer: Offer) -> float:
    """An offer's annual rate at its start."""
    if offer.rate is not None:
        return offer.rate * YEAR / BPS
    return apr(offer.tick, offer.market.maturity - offer.start) / BPS


def sure_loss(case: Case, new: SeenTree) -> str | None:
    """A buy that is dearer than a sell, among the trees of one market, whether live or dead.

    It is judged only where the target never moves, since a move may rightly cost the maker.
    """
    if not has_one_target(case, new.market):
        return None
    here = (tree for tree in case.evidence.trees.values() if tree.market.id == new.market.id)
    offers = [item.offer for tree in here for item in tree.items]
    buys, sells = (
        [rate_bps(offer) for offer in offers if offer.buy == buy] for buy in (True, False)
    )
    if buys and sells and min(buys) < max(sells):
        rates = f"lends at {min(buys):.0f} bps and sells at {max(sells):.0f}"
        return f"since {new}, a taker has a sure profit: the maker {rates}"
    return None


def has_one_target(case: Case, market: Market) -> bool:
    """Whether all of a market's entries quote around one rate, which never moves."""
    entries = (entry for entry in case.first_config.entries if entry.market_id == market.id)
    targets = {entry.target_rate.hardcoded_rate_bps for entry in entries}
    return len(targets) == 1 and None not in targets and _has_stock_planner(case)


def premium_bps(entry: Entry) -> int:
    return entry.quote_premium_bps if isinstance(entry, LadderSettings) else entry.premium_bps


def rate_in_ladder(case: Case, market: Market, *, buy: bool, rung: float) -> int:
    """About where a rung is now, or for a bootstrap alone, where its offer is."""
    entry = next(entry for entry in case.first_config.entries if entry.market_id == market.id)
    offset = entry.offset_bps(0) + rung * entry.step_bps if isinstance(entry, LadderSettings) else 0
    return max(1, round(centres(case, entry, market, now())[0] + (offset if buy else -offset)))


def has_a_rung_in_bounds(case: Case, ladder: LadderSettings, market: Market, *, buy: bool) -> bool:
    """Whether the best rung of a side is within the rate bounds, wherever its centre may be."""
    rates = centres(case, ladder, market, now() // 30 * 30)
    inner, slack = ladder.offset_bps(0), _slack_bps(case, ladder, rates)
    if buy:
        skew_bps = inventory_skew_bps(ladder, case.evidence.credit(market))
        lowest, highest = min(rates) + inner, max(rates) + inner + skew_bps
    else:
        under_bootstrap = _under_bootstrap(case, market, now() // 30 * 30)
        lowest, highest = min([min(rates) - inner, *under_bootstrap]), max(rates) - inner
    return ladder.minimum_rate_bps <= lowest - slack and highest + slack <= ladder.maximum_rate_bps


def is_mispriced(case: Case, tree: SeenTree, time: float) -> bool:
    """Whether a ladder fits no rate that was true shortly before `time`."""
    ladder = case.ladder(tree.market)
    if not (ladder and tree.strategy == "ladder" and _has_stock_planner(case)):
        return False
    rates = centres(case, ladder, tree.market, time)
    slack = _slack_bps(case, ladder, rates)
    lowest, highest = min(rates) - slack, max(rates) + slack
    inner, outer = ladder.offset_bps(0), ladder.offset_bps(ladder.rung_count - 1)
    # Rungs may be pushed outwards: by the skew, by the bootstrap, and by others' offers.
    buy_reach, sell_reach = [highest + outer + _most_skew_bps(ladder)], [lowest - outer]
    sell_reach += (rate - slack for rate in _under_bootstrap(case, tree.market, time))
    api_lagged = case.sandbox.faults.seconds_since("lagging api") <= now() - tree.first.start + 1
    book_age = _BOOK_AGE_SECONDS + api_lagged * LONGEST_API_LAG_SECONDS
    for _, stranger in strangers(case, tree.market, tree.first.start - book_age):
        (sell_reach if stranger.buy else buy_reach).append(rate_bps(stranger))
    for offer in (item.offer for item in tree.items):
        if offer.buy:
            least, most = lowest + inner, max(buy_reach) * _TICK_STEP
            least = min(least, ladder.maximum_rate_bps / _TICK_STEP)  # rounding stops at a bound
        else:
            least, most = min(sell_reach) / _TICK_STEP, highest - inner
            most = max(most, ladder.minimum_rate_bps * _TICK_STEP)
        if not least <= rate_bps(offer) <= most:
            return True
    return False


def strangers(case: Case, market: Market, time: float) -> Iterator[tuple[int, Offer]]:
    """Others' offers that outlast `time`, each with the time at which it was mined.

    Nobody takes these, so each stays whole until it expires.
    """
    for mined_at, data in case.evidence.stand_ins.posted_by_strangers():
        offer = _first_offer(data)
        theirs = offer.maker != case.evidence.midnight.maker
        if theirs and offer.market.id == market.id and time <= offer.expiry:
            yield mined_at, offer


@lru_cache(maxsize=256)
def _first_offer(data: bytes) -> Offer:
    return payload.decode(data)[0].offer


def _has_stock_planner(case: Case) -> bool:
    """Whether the bot runs `Planner` itself. A subclass may quote around any rate."""
    return "Planner" in case.process.actors()


def centres(case: Case, entry: Entry, market: Market, time: float) -> list[float]:
    """Each target that was true shortly before `time`, with the entry's premiums."""
    if fixed := entry.target_rate.hardcoded_rate_bps:
        targets: Sequence[float] = [fixed]
    else:
        average = case.evidence.stand_ins.average_rate_bps
        targets = [average(time - age) for age in (0, 60, _RATE_AGE_SECONDS)]
    total_bps: float = premium_bps(entry)
    if premium := entry.maturity_premium:
        linear = premium.premium_per_year_bps * (market.maturity - time) / YEAR
        total_bps += min(linear, premium.maximum_premium_bps or linear)
    return [target + total_bps for target in targets]


def _slack_bps(case: Case, ladder: LadderSettings, rates: Sequence[float]) -> float:
    """How far a rung may be from its true rate: the tolerance, rounding and compounding.

    The bot's average compounds over the window, and the sandbox's does not.
    """
    compounding = max(rates) ** 2 / 10_000 * case.config.markets.lookback_seconds / YEAR
    return ladder.movement_tolerance_bps + _ROUNDING_BPS + compounding


def _under_bootstrap(case: Case, market: Market, time: float) -> list[float]:
    """The rate to which a bootstrap may hold the sells down, if the market has one."""
    return [
        min(centres(case, bootstrap, market, time)) - _CLEARANCE_BPS
        for bootstrap in case.config.bootstrap
        if bootstrap.market_id == market.id
    ]


def _most_skew_bps(ladder: LadderSettings) -> int:
    if not (skew := ladder.inventory_skew):
        return 0
    return skew.max_skew_bps or ladder.maximum_rate_bps
