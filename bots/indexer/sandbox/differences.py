"""A way in which the database is not what the world is, and how long that may last."""

from typing import Literal

from attrs import field, frozen

Source = Literal["trade", "log", "call", "poll", "lookup", "listing"]

ALLOWED_SECONDS: dict[Source, int] = {
    "trade": 20,  # a known order's fill
    "log": 60,  # a creation, a root, a proxy, a flash loan, a rollback
    "call": 60,  # a removal, or a polled type's order in a new period
    "poll": 300,  # a polled type's order after its owner's balance has changed
    "lookup": 180,  # a status, a fee, or an order that is known only by its trade
    "listing": 3900,  # an order that neither a poll nor a trade has shown
}


@frozen
class Difference:
    """One thing that the database lacks or has wrong, which may only be a matter of time.

    `source` is how the indexer could learn the truth, and `since` is from when. `since` is None if
    that is unknown, as when the indexer has stored something that was never so.
    """

    what: str
    source: Source = "log"
    since: float | None = field(default=None, eq=False)

    @property
    def needs_orderbook(self) -> bool:
        return self.source in ("lookup", "listing")
