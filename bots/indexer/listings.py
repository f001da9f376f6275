"""Owners' listings, read so that one whose listing keeps failing holds up no other."""

from collections.abc import Sequence

from attrs import define, field

from botkit import Backoff, ResumePolicy
from botkit.reads import Lookup, Unavailable
from bots.indexer.cow.orders import valid_to_of
from bots.indexer.orderbook import PAGE_SIZE, Orderbook, Page
from bots.indexer.policies import BookOrder

_OWNERS_KEPT = 256
_RESTS = ResumePolicy(longest_wait_seconds=300, good_probes=1, flap_window_seconds=0)
_TRIES_OF_A_DOUBTFUL_PAGE = 4


@define
class Listings:
    orderbook: Orderbook
    _fills: dict[bytes, tuple[int, Page]] = field(factory=dict, init=False)  # with the chain's time
    _backoff: Backoff[bytes] = field(
        factory=lambda: Backoff(_RESTS, most_keys=_OWNERS_KEPT), init=False
    )

    def resting(self) -> list[bytes]:
        """Owners that are not to be asked about just now."""
        return [owner for owner in self._backoff if not self._backoff.is_due(owner)]

    async def look_up(
        self, owner: bytes, uids: Sequence[bytes], time: int
    ) -> dict[bytes, Lookup[BookOrder]]:
        """For orders that expired before `time`, so that one listing serves for good."""
        taken_at, listing = self._fills.get(owner, (0, Page([], [])))
        if taken_at > max(map(valid_to_of, uids)):
            return listing.lookups(uids)
        if not self._backoff.is_due(owner):
            return dict.fromkeys(uids, Unavailable("its owner's listing failed a moment ago"))
        fresh = await self.orderbook.account_fills(owner)
        lookups = fresh.lookups(uids) if isinstance(fresh, Page) else dict.fromkeys(uids, fresh)
        unanswered = any(isinstance(lookup, Unavailable) for lookup in lookups.values())
        self._backoff.record(owner, ok=not unanswered)
        if isinstance(fresh, Page) and not fresh.unreadable:
            self._fills[owner] = time, fresh
            if len(self._fills) > _OWNERS_KEPT:
                del self._fills[next(iter(self._fills))]
        return dict(lookups)

    async def page(self, owner: bytes, offset: int) -> tuple[Sequence[BookOrder], int | None]:
        """The orders at an offset, and the offset to ask for next: None after the last page."""
        page = await self.orderbook.account_page(owner, offset)
        tries = 1 + self._backoff.failures(owner)
        if isinstance(page, Unavailable) or (page.unreadable and tries < _TRIES_OF_A_DOUBTFUL_PAGE):
            self._backoff.record(owner, ok=False)
            return page.orders if isinstance(page, Page) else (), offset
        self._backoff.record(owner, ok=True)
        return page.orders, offset + PAGE_SIZE if page.size >= PAGE_SIZE else None
