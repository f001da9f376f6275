"""What the quoter has on offer in its sandbox, as a taker would see it."""

from bots.quoter.midnight.ticks import BPS, WAD, apr, price

NO_POLLING = {"fillPollSeconds": 3600}
"""For `setup`, where a test counts requests or runs for hours."""


def offers(world, *, buy):
    """The takeable offers of one side, best first."""
    side = [item.offer for item in world.takeable() if item.offer.buy == buy]
    return sorted(side, key=lambda offer: offer.tick, reverse=buy)


def worth(offer):
    """The assets that change hands if all of it is taken."""
    return offer.max_units * price(offer.tick) // WAD


def depth(world, *, buy):
    return sum(map(worth, offers(world, buy=buy)))


def rates_bps(world, *, buy):
    """Each offer's rate as it was made, best first."""
    side = offers(world, buy=buy)
    return [apr(offer.tick, offer.market.maturity - offer.start) / BPS for offer in side]
