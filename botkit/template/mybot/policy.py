"""What to offer. A policy is a pure function of frozen values, and money is integers."""

from attrs import frozen

from .config import Pricing


@frozen
class Reading:
    """The feed's price, and our offer as of one block. An `offer` of 0 means that we have none."""

    price: int
    offer: int
    block_number: int = 0


def next_offer(pricing: Pricing, reading: Reading) -> int | None:
    """The price to post, or None to leave the offer as it is."""
    wanted = -(-reading.price * (10_000 + pricing.markup_bps) // 10_000)  # rounded up
    is_close_enough = abs(reading.offer - wanted) * 10_000 <= wanted * pricing.tolerance_bps
    return None if is_close_enough and reading.offer > reading.price else wanted
