"""Offers that are made without the bot: strangers', and the maker's own from another program."""

from coincurve import PrivateKey

from botkit.abi import ZERO_ADDRESS, keccak
from bots.quoter.midnight import rates, ticks
from bots.quoter.midnight.deployments import RATIFIERS, RatifierKind
from bots.quoter.midnight.market import Market
from bots.quoter.midnight.offers import Offer, grouped
from bots.quoter.midnight.trees import Item, Tree
from bots.quoter.sandbox.rules import TICK_SPACING


def address_of(key: PrivateKey) -> bytes:
    return keccak(key.public_key.format(compressed=False)[1:])[12:]


def offer_at(
    rate_bps: int,
    *,
    maker: bytes,
    ratifier: bytes,
    market: Market,
    buy: bool,
    assets: int,
    start: int,
    seconds: int,
) -> Offer:
    """An offer for any ratifier, capped in assets, that accepts any continuous fee."""
    seconds_left, rate = market.maturity - start, None
    tick = ticks.tick_at_or_above(ticks.rate_price(rate_bps, seconds_left), TICK_SPACING)
    if RATIFIERS[ratifier] is RatifierKind.RATE:
        rate = rates.per_second(rate_bps, buy=buy)
        tick = rates.best_tick(rate, seconds_left, TICK_SPACING, buy=buy)
    return Offer(
        market=market,
        buy=buy,
        maker=maker,
        start=start,
        expiry=min(start + seconds, market.maturity),
        tick=tick,
        receiver=ZERO_ADDRESS if buy else maker,
        ratifier=ratifier,
        max_assets=assets,
        continuous_fee_cap=2**32,
        rate=rate,
    )


def alone(offer: Offer, key: PrivateKey) -> Item:
    """Make an offer into a group and a tree of its own, signed by `key` if it needs that."""
    tree = Tree.of(grouped([offer]))
    if offer.kind is not RatifierKind.ECRECOVER:
        return tree.items(None)[0]
    signature = key.sign_recoverable(tree.digest, hasher=None)
    return tree.items(signature[:64] + bytes([signature[64] + 27]))[0]
