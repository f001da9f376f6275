"""A stand-in for CoW's orderbook API."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from math import inf
from typing import Any

import httpx
from attrs import define, field

from botkit import now
from botkit.abi import ZERO_ADDRESS, from_hex, to_hex
from bots.indexer.cow.orders import SELL, Order, owner_of, valid_to_of
from bots.indexer.sandbox.fills import Executed, Fills

PREFIX = "/api/v1/"


@define
class Posted:
    """An order in the orderbook.

    `delays` maps a fill's index among the order's fills to how long after its block it shows.
    """

    order: Order
    signature: bytes
    created_at: int
    delays: dict[int, float] = field(factory=dict)


@define
class Orderbook:
    """The orderbook's routes, as an HTTP handler that records what it has answered.

    `by_uids` leaves out the orders in `forgotten`, and gives an error for those in `broken`. An
    order is also forgotten `forgets_after_seconds` after it expired.
    """

    fills: Fills
    before_each: Callable[[], None] = lambda: None
    posted: dict[bytes, Posted] = field(factory=dict)
    forgotten: set[bytes] = field(factory=set)
    broken: set[bytes] = field(factory=set)
    names_what_is_broken: bool = True
    answered_at: dict[bytes, float] = field(factory=dict)
    """When each UID was last asked about, and given an answer."""
    said: dict[bytes, dict[Executed, str]] = field(factory=dict)
    """For each UID, the executed amounts that it has shown, and the status that went with them."""
    listed: set[bytes] = field(factory=set)
    """The UIDs that an owner's listing has shown."""
    forgets_after_seconds: float = inf

    def shows(self, uid: bytes) -> Executed:
        """What it has noticed of an order's fills by now."""
        delays = self.posted[uid].delays if uid in self.posted else {}
        fills = self.fills.of(uid)
        for place, fill in enumerate(fills):
            if place in delays and now() < fill.block.timestamp + delays[place]:
                return Executed.of(fills[:place])
        return Executed.of(fills)

    async def __call__(self, request: httpx.Request) -> httpx.Response:
        self.before_each()
        try:
            match request.method, request.url.path.removeprefix(PREFIX).split("/"):
                case "POST", ["orders", "by_uids"]:
                    return self._by_uids(request.content)
                case "GET", ["orders", uid] if from_hex(uid, 56) in self.posted:
                    return httpx.Response(200, json=self._json(from_hex(uid)))
                case "GET", ["account", owner, "orders"]:
                    return self._account(from_hex(owner, 20), request.url.params)
        except (ValueError, TypeError):
            return httpx.Response(400, text="Request body deserialize error")
        return _error(404, "NotFound")

    def _by_uids(self, content: bytes) -> httpx.Response:
        if len(content) > 16 * 1024:
            return httpx.Response(413, text="The request payload is too large")
        if len(uids := [from_hex(uid, 56) for uid in json.loads(content)]) > 128:
            return httpx.Response(400, text="at most 128 order UIDs may be asked for")
        items: list[Any] = []
        for uid in sorted(set(uids)):
            if uid in self.broken:
                named = {"uid": to_hex(uid)} if self.names_what_is_broken else {}
                items.append({"error": {**named, "description": "cannot be rendered"}})
                continue
            self.answered_at[uid] = now()
            if uid in self.posted and now() - valid_to_of(uid) > self.forgets_after_seconds:
                self.forgotten.add(uid)
            if uid in self.posted and uid not in self.forgotten:
                items.append({"order": self._json(uid)})
        return httpx.Response(200, json=items)

    def _account(self, owner: bytes, params: httpx.QueryParams) -> httpx.Response:
        offset, limit = int(params.get("offset", 0)), int(params.get("limit", 10))
        if not 1 <= limit <= 1000 or offset < 0:
            return _error(400, "LIMIT_OUT_OF_BOUNDS")
        uids = [uid for uid in reversed(self.posted) if owner_of(uid) == owner][
            offset : offset + limit
        ]
        self.answered_at |= dict.fromkeys(uids, now())
        self.listed.update(uids)
        return httpx.Response(200, json=[self._json(uid) for uid in uids])

    def _json(self, uid: bytes) -> dict[str, Any]:
        posted, executed = self.posted[uid], self.shows(uid)
        order, created = posted.order, datetime.fromtimestamp(posted.created_at, UTC)
        unfilled = "expired" if order.valid_to < now() else "open"
        status = unfilled if executed.left_of(order) else "fulfilled"
        self.said.setdefault(uid, {})[executed] = status
        return {
            "uid": to_hex(uid),
            "owner": to_hex(owner_of(uid)),
            "creationDate": created.isoformat().replace("+00:00", "Z"),
            "status": status,
            "sellToken": to_hex(order.sell_token),
            "buyToken": to_hex(order.buy_token),
            "receiver": None if order.receiver == ZERO_ADDRESS else to_hex(order.receiver),
            "sellAmount": str(order.sell_amount),
            "buyAmount": str(order.buy_amount),
            "feeAmount": str(order.fee_amount),
            "validTo": order.valid_to,
            "appData": to_hex(order.app_data),
            "kind": "sell" if order.kind == SELL else "buy",
            "partiallyFillable": order.partially_fillable,
            "signingScheme": "eip1271" if posted.signature else "presign",
            "signature": to_hex(posted.signature),
            "executedSellAmount": str(executed.sold),
            "executedBuyAmount": str(executed.bought),
            "executedFee": str(executed.fee),
            "executedFeeAmount": "0",
            "executedFeeToken": to_hex(order.sell_token),
        }


def _error(status: int, kind: str) -> httpx.Response:
    return httpx.Response(status, json={"errorType": kind, "description": kind})
