"""Owners' listings, read so that one whose listing keeps failing holds up no other."""

from collections.abc import Sequence
from typing import Any

import trio
from attrs import define, field

from botkit.reads import Lookup, Unavailable
from bots.indexer.cow.orders import valid_to_of
from bots.indexer.orderbook import PAGE_SIZE, Orderbook, Page
from bots.indexer.policies import BookOrder

_OWNERS_KEPT = 256
_FIRST_REST_SECONDS = 5
_LONGEST_REST_SECONDS = 300
_TRIES_OF_A_DOUBTFUL_PAGE = 4


@define
class Listings:
    orderbook: Orderbook
    _fills: dict[bytes, tuple[int, Page]] = field(factory=dict, init=False)  # with the chain's time
    _failures: dict[bytes, tuple[int, float]] = field(factory=dict, init=False)  # and rest until

    def resting(self) -> list[bytes]:
        """Owners that are not to be asked about just now."""
        return [
            owner for owner, (_, until) in self._failures.items() if trio.current_time() < until
        ]

    async def look_up(
        self, owner: bytes, uids: Sequence[bytes], time: int
    ) -> dict[bytes, Lookup[BookOrder]]:
        """For orders that expired before `time`, so that one listing serves for good."""
        taken_at, listing = self._fills.get(owner, (0, Page([], [])))
        if taken_at > max(map(valid_to_of, uids)):
            return listing.lookups(uids)
        if owner in self.resting():
            return dict.fromkeys(uids, Unavailable("its owner's listing failed a moment ago"))
        fresh = await self.orderbook.account_fills(owner)
        lookups = fresh.lookups(uids) if isinstance(fresh, Page) else dict.fromkeys(uids, fresh)
        self._note(owner, failed=any(isinstance(each, Unavailable) for each in lookups.values()))
        if isinstance(fresh, Page) and not fresh.unreadable:
            self._fills[owner] = time, fresh
            _trim(self._fills)
        return dict(lookups)

    async def page(self, owner: bytes, offset: int) -> tuple[Sequence[BookOrder], int | None]:
        """The orders at an offset, and the offset to ask for next: None after the last page."""
        page = await self.orderbook.account_page(owner, offset)
        tries = 1 + self._failures.get(owner, (0, 0))[0]
        if isinstance(page, Unavailable) or (page.unreadable and tries < _TRIES_OF_A_DOUBTFUL_PAGE):
            self._note(owner, failed=True)
            return page.orders if isinstance(page, Page) else (), offset
        self._note(owner, failed=False)
        return page.orders, offset + PAGE_SIZE if page.size >= PAGE_SIZE else None

    def _note(self, owner: bytes, *, failed: bool) -> None:
        count, _ = self._failures.pop(owner, (0, 0))
        if failed:
            rest = min(_FIRST_REST_SECONDS << min(count, 10), _LONGEST_REST_SECONDS)
            self._failures[owner] = count + 1, trio.current_time() + rest
            _trim(self._failures)


def _trim(by_owner: dict[bytes, Any]) -> None:
    if len(by_owner) > _OWNERS_KEPT:
        del by_owner[next(iter(by_owner))]
