"""CoW's orderbook API. Only a whole, well-formed success can say that an order is absent."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from attrs import define, field

from botkit import emit
from botkit.abi import ZERO_ADDRESS, from_hex, to_hex
from botkit.config import Secret
from botkit.reads import Absent, Found, HttpClient, Lookup, ProviderError, RetryPolicy, Unavailable
from bots.indexer.facts import OrderbookReply
from bots.indexer.policies import BookOrder, Executed
from bots.indexer.policies.lifecycle import Status

UIDS_PER_REQUEST = 128
RETRY = RetryPolicy(
    first_wait_seconds=0.25,
    longest_wait_seconds=2,
    jitter=False,
    budget_seconds=4,
    retry_event="ob:retry",
    unavailable_event="ob:unavailable",
)
_STATUSES: dict[str, Status] = {
    "open": "open",
    "presignaturePending": "open",
    "fulfilled": "fulfilled",
    "expired": "expired",
    "cancelled": "cancelled",
}
_DIGITS = re.compile("[0-9]{1,78}")
_UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, OverflowError)


def orderbook_client(chain_name: str, url: Secret, requests_per_second: int) -> HttpClient:
    """An HTTP client for a chain's orderbook, which keeps within its rate limit."""
    return HttpClient(
        f"{chain_name}-orderbook",
        url,
        retry=RETRY,
        requests_per_second=0.98 * requests_per_second,  # the server's second is not quite ours
        max_response_bytes=64 * 2**20,  # a page of orders, each with its app data
    )


@define
class Orderbook:
    """Reads orders from CoW's orderbook. `failure` is that of the last request, if it failed."""

    http: HttpClient
    failure: ProviderError | None = field(default=None, init=False)
    unreadable_items: int = field(default=0, init=False)

    async def by_uids(self, uids: Sequence[bytes]) -> dict[bytes, Lookup[BookOrder]]:
        """Whether each order is found, absent or unavailable. It raises for no outage."""
        lookups = dict[bytes, Lookup[BookOrder]]()
        for first in range(0, len(uids), UIDS_PER_REQUEST):
            some = uids[first : first + UIDS_PER_REQUEST]
            body = [to_hex(uid) for uid in some]
            page = await self._read("by_uids", "/api/v1/orders/by_uids", wrapped=True, body=body)
            if isinstance(page, Unavailable):  # and the rest would fare no better
                return lookups | dict.fromkeys(uids[first:], page)
            lookups |= _lookups(page, some)
        return lookups

    async def account_page(
        self, owner: bytes, offset: int, limit: int
    ) -> OrderbookReply | Unavailable:
        """A page of an owner's orders, newest first. One of fewer than `limit` is the last."""
        path = f"/api/v1/account/{to_hex(owner)}/orders"
        params = {"offset": offset, "limit": limit}
        return await self._read("account_orders", path, wrapped=False, params=params)

    async def serves_listings(self) -> bool:
        """Whether it serves the listing of an owner that has no orders.

        If it does, the last failure was about one owner, and is no outage.
        """
        self.failure = None
        return not isinstance(await self.account_page(ZERO_ADDRESS, 0, 1), Unavailable)

    async def _read(
        self, label: str, path: str, *, wrapped: bool, **request: Any
    ) -> OrderbookReply | Unavailable:
        try:
            page = await self.http.read(
                path, lambda json: _page(json, wrapped), label=label, **request
            )
        except ProviderError as error:
            self.failure = self.failure if error.kind == "cooldown" and self.failure else error
            return Unavailable(str(error))
        self.failure = None
        if count := len(page.unreadable):
            self.unreadable_items += count
            message = f"{count} items from {self.http.name} could not be read, and count as unknown"
            emit("ob:unreadable", message, "warning", endpoint=label, items=count)
        return page


def _lookups(page: OrderbookReply, uids: Sequence[bytes]) -> dict[bytes, Lookup[BookOrder]]:
    found = {order.uid: Found(order) for order in page.orders}
    doubt = Unavailable("the orderbook's answer could not be read")
    unsure = set(uids if None in page.unreadable else page.unreadable)
    return {
        uid: found[uid] if uid in found else doubt if uid in unsure else Absent() for uid in uids
    }


def _page(json: Any, wrapped: bool) -> OrderbookReply:
    if not isinstance(json, list):
        raise TypeError("not a list")
    orders, unreadable = [], []
    for item in json:
        try:
            orders.append(_order(item["order"] if wrapped else item))
        except _UNREADABLE:  # an error item too: that order exists, and could not be rendered
            unreadable.append(_uid_within(item))
    return OrderbookReply(orders, unreadable)


def _uid_within(item: Any) -> bytes | None:
    with suppress(*_UNREADABLE):
        return from_hex((item.get("order") or item.get("error") or item)["uid"], 56)
    return None


def _amount(text: str) -> int:
    if not _DIGITS.fullmatch(text) or int(text) >> 256:
        raise ValueError("not a uint256")
    return int(text)


def _order(json: Any) -> BookOrder:
    fee = json.get("executedFee") or json.get("executedSurplusFee") or "0"  # the name until 2024
    executed = map(_amount, (json["executedSellAmount"], json["executedBuyAmount"], fee))
    return BookOrder(
        uid=from_hex(json["uid"], 56),
        status=_STATUSES[json["status"]],
        executed=Executed(*executed),
        sell_amount=_amount(json["sellAmount"]),
        buy_amount=_amount(json["buyAmount"]),
        fee_amount=_amount(json["feeAmount"]),
        created_at=int(datetime.fromisoformat(json["creationDate"]).timestamp()),
        kind={"sell": "sell", "buy": "buy"}[json["kind"]],
        receiver=from_hex(json["receiver"], 20) if json.get("receiver") else None,
        signature=from_hex(json["signature"]) if json.get("signingScheme") == "eip1271" else b"",
    )
