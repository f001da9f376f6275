"""Whether offers are priced from the truth, and leave a taker no sure profit."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from bots.quoter.midnight import payload
from bots.quoter.midnight.market import Market
from bots.quoter.midnight.offers import Offer
from bots.quoter.midnight.ticks import BPS, YEAR, apr
from bots.quoter.policies import LadderSettings
from bots.quoter.policies.settings import Entry
from bots.quoter.sandbox.audit.case import Case
from bots.quoter.sandbox.audit.evidence import Seen

_RATE_AGE_SECONDS = 120  # a reading is reused for a minute, and its cycle may be slow
_BOOK_AGE_SECONDS = 300  # a stranger's offer may move rungs for this long after it has expired
_ROUNDING_BPS = 2
_CLEARANCE_BPS = 10
_TICK_STEP = 1.025  # a rate is rounded to a tick in the maker's favour, by up to this ratio


def rate_bps(offer: Offer) -> float:
    """As it was made."""
    if offer.rate is not None:
        return offer.rate * YEAR / BPS
    return apr(offer.tick, offer.market.maturity - offer.start) / BPS


def sure_loss(case: Case, new: Seen) -> str | None:
    """A buy that is dearer than a sell, among the trees of one market, whether live or dead.

    It is judged only where the target never moves, since a move may rightly cost the maker.
    """
    entries = [entry for entry in case.config.entries if entry.market_id == new.market.id]
    if not (_is_stock(case) and all(entry.target_rate.hardcoded_rate_bps for entry in entries)):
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


def is_mispriced(case: Case, tree: Seen, time: float) -> bool:
    """Whether a ladder fits no rate that was true shortly before `time`."""
    if tree.strategy != "ladder" or not _is_stock(case):
        return False
    ladder = case.ladder(tree.market)
    centres = _rates(case, ladder, tree, time, ladder.quote_premium_bps)
    slack = ladder.movement_tolerance_bps + _ROUNDING_BPS
    lowest, highest = min(centres) - slack, max(centres) + slack
    inner, outer = ladder.offset_bps(0), ladder.offset_bps(ladder.rung_count - 1)
    # Rungs may be pushed outwards: by the skew, by the bootstrap, and by others' offers.
    buy_reach, sell_reach = [highest + outer + _most_skew_bps(ladder)], [lowest - outer]
    for bootstrap in case.config.bootstrap:
        if bootstrap.market_id == tree.market.id:
            keenest = min(_rates(case, bootstrap, tree, time, bootstrap.premium_bps))
            sell_reach.append(keenest - slack - _CLEARANCE_BPS)
    for _, stranger in strangers(case, tree.market, tree.first.start - _BOOK_AGE_SECONDS):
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
    """Others' offers that outlast `time`, each with when it was mined. Nobody takes these."""
    for mined_at, data in case.evidence.venue.posted_by_strangers():
        offer = _first_offer(data)
        theirs = offer.maker != case.evidence.midnight.maker
        if theirs and offer.market.id == market.id and time <= offer.expiry:
            yield mined_at, offer


@lru_cache(maxsize=256)
def _first_offer(data: bytes) -> Offer:
    return payload.decode(data)[0].offer


def _is_stock(case: Case) -> bool:
    """A subclass of the Planner may quote around any rate that it likes."""
    return "Planner" in case.process.actors()


def _rates(case: Case, entry: Entry, tree: Seen, time: float, premium_bps: float) -> list[float]:
    """Each target that was true shortly before `time`, with the entry's premiums."""
    if fixed := entry.target_rate.hardcoded_rate_bps:
        targets: Sequence[float] = [fixed]
    else:
        average = case.evidence.venue.average_rate_bps
        targets = [average(time - age) for age in (0, 60, _RATE_AGE_SECONDS)]
    if premium := entry.maturity_premium:
        linear = premium.premium_per_year_bps * (tree.market.maturity - time) / YEAR
        premium_bps += min(linear, premium.maximum_premium_bps or linear)
    return [target + premium_bps for target in targets]


def _most_skew_bps(ladder: LadderSettings) -> int:
    if not (skew := ladder.inventory_skew):
        return 0
    return skew.max_skew_bps or ladder.maximum_rate_bps
