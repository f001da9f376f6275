"""Reading an owner's listing at the orderbook: all of it once, and from then on what is new.

A listing is newest first, so new orders push the others down: a pass may see an order twice, and
misses none. Each pass leaves a bookmark near the top, at which the next one stops.
"""

from collections.abc import Sequence

from attrs import evolve, frozen

from botkit.actors.policies import doubled
from bots.indexer.policies.lifecycle import BookOrder

PAGE_SIZE = 1000
MOST_ORDERS = 1_000_000
_SMALL_PAGE_SIZE = 100
# The newest few may be of a generator whose creation is not stored yet, so they are read again.
_BOOKMARK_DEPTH = 20
_REFRESH_SECONDS = 3600
_MOST_LOOKUPS_OF_UNKNOWN = 10
_FAILURES_BEFORE_REFUSAL = 4


@frozen
class Listing:
    """How far an owner's listing is read. Its fields are the columns of `tables.listings`."""

    owner: str
    requests: int = 0
    back_to: int | None = None
    owed_at: int | None = None
    retry_at: int | None = None
    failures: int = 0
    bookmark: str | None = None
    offset: int = 0
    pass_requests: int = 0
    pass_bookmark: str | None = None
    met_bookmark: bool = False
    refused: bool = False

    @property
    def keeps_failing(self) -> bool:
        """Whether its next page has failed for over a minute."""
        return self.failures >= _FAILURES_BEFORE_REFUSAL

    @property
    def page_size(self) -> int:
        """How many orders to ask for next. What is new mostly fits a small page."""
        return _SMALL_PAGE_SIZE if self.bookmark and not self.offset else PAGE_SIZE


def requested(listing: Listing, owed_at: int, back_to: int | None = None) -> Listing:
    """The listing once a pass is wanted, without which something is missing from `owed_at` on.

    The pass reads what is new and, with `back_to`, every order that was created since that time.
    """
    return evolve(
        listing,
        requests=listing.requests + 1,
        back_to=_least(listing.back_to, back_to),
        owed_at=_least(listing.owed_at, owed_at),
        retry_at=listing.retry_at if listing.failures else 0,
    )


def after_page(
    listing: Listing, asked: Listing, orders: Sequence[BookOrder], size: int, now: int
) -> Listing:
    """Once the page that was `asked` for has come, with `size` items, of which `orders` parsed.

    Its `retry_at` is None if the pass is over and has met every request.
    """
    uids = [f"0x{order.uid.hex()}" for order in orders]
    listing = evolve(listing, failures=0, refused=False, retry_at=now)
    if asked.offset == 0:
        top = uids[:_BOOKMARK_DEPTH]
        listing = evolve(
            listing,
            pass_requests=asked.requests,
            pass_bookmark=top[-1] if top else None,
            met_bookmark=False,
        )
    offset, met_bookmark = asked.offset + size, listing.met_bookmark or listing.bookmark in uids
    deep_enough = listing.back_to is None or any(o.created_at < listing.back_to for o in orders)
    if size >= asked.page_size and offset < MOST_ORDERS and not (met_bookmark and deep_enough):
        return evolve(listing, offset=offset, met_bookmark=met_bookmark)
    listing = evolve(listing, offset=0, bookmark=listing.pass_bookmark)
    if listing.requests > listing.pass_requests:  # the pass began too early for those
        return listing
    return evolve(listing, back_to=None, owed_at=None, retry_at=None)


def after_failure(listing: Listing, now: int, *, serves_others: bool) -> Listing:
    """The same page is asked for again later, and other owners' go first.

    A listing that keeps failing while the orderbook `serves_others` is `refused`. Readiness does
    not wait for it, or any one owner could keep the indexer unready.
    """
    wait = int(doubled(5, listing.failures, 120))
    refused = listing.keeps_failing and serves_others
    return evolve(listing, failures=listing.failures + 1, refused=refused, retry_at=now + wait)


def refreshed_later(listing: Listing, now: int) -> Listing:
    """With a pass due in an hour, since a polled type can yield an order that no poll sees."""
    return evolve(listing, retry_at=now + _REFRESH_SECONDS)


def next_lookup_of_unknown(absences: int, now: int) -> int | None:
    """When to ask again about an order that has traded, yet is unknown to the orderbook."""
    return (
        now + int(doubled(10, absences - 1, 3600)) if absences < _MOST_LOOKUPS_OF_UNKNOWN else None
    )


def _least(*times: int | None) -> int | None:
    return min((time for time in times if time is not None), default=None)
