"""What to offer. A policy is a pure function of frozen values, and money is integers."""

from attrs import frozen

from .config import Pricing


@frozen
class Reading:
    """The feed's price, and our offer at one block: 0 if there is none."""

    price: int
    offer: int
    block_number: int = 0


def next_offer(pricing: Pricing, reading: Reading) -> int | None:
    """The price to post, or None to leave the offer as it is."""
    wanted = -(-reading.price * (10_000 + pricing.markup_bps) // 10_000)  # rounded up
    near = abs(reading.offer - wanted) * 10_000 <= wanted * pricing.tolerance_bps
    return None if near and reading.offer > reading.price else wanted
