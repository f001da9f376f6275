"""The routes of Morpho's API that a maker uses."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import groupby, islice
from typing import Any

import httpx
from attrs import define, field

from botkit import abi, now
from botkit.abi import from_hex, to_hex
from bots.quoter.midnight import payload
from bots.quoter.midnight.contracts import Midnight
from bots.quoter.midnight.market import Market
from bots.quoter.midnight.ticks import price
from bots.quoter.sandbox.index import Index, IndexedOffer
from bots.quoter.sandbox.rate_limit import RateLimit
from bots.quoter.sandbox.rules import (
    MOST_OFFERS,
    SHORTEST_SECONDS,
    TICK_SPACING,
    broken_rules,
)

PREFIX = "/v0/midnight/"
_checksummed = cache(abi.checksummed)

Json = dict[str, Any]


@define
class Api:
    """A stand-in for Morpho's API, as an HTTP handler that answers from an `Index`."""

    index: Index
    rate_limit: RateLimit = field(factory=RateLimit, init=False)
    offers_too_small: int = field(default=0, init=False)
    """How many trees it has refused for an offer below the size floor, as a bootstrap's may be."""

    async def __call__(self, request: httpx.Request) -> httpx.Response:
        if ban_seconds := self.rate_limit.count(now()):
            refusal = _error(429, "RATE_LIMITED", "too many requests")
            refusal.headers["retry-after"] = str(ban_seconds)
            return refusal
        query = request.url.params
        try:
            match request.method, request.url.path.removeprefix(PREFIX).split("/"):
                case "GET", ["users", maker, "offer-groups"]:
                    body = self._page(self._groups(from_hex(maker, 20), query), query, 100)
                case "GET", ["books", market_id, "asks" | "bids" as side, "takeable-offers"]:
                    body = {"data": self._offers(from_hex(market_id, 32), buy=side == "bids")}
                case "GET", ["books"]:
                    body = self._page(self._books(query), query, 20)
                case "GET", ["markets"]:
                    markets = self._markets(query.get("market_ids"))
                    body = self._page([self._listing(market) for market in markets], query, 1000)
                case "GET", ["mempool", "rules"]:
                    body = self._page(self._rules(), query, 100)
                case "POST", ["mempool", "validate"]:
                    body = {"data": {"issues": self._issues(json.loads(request.content))}}
                case _:
                    return _error(404, "NOT_FOUND", "no such route")
        except (ValueError, TypeError, LookupError):
            return _error(400, "VALIDATION_ERROR", "a parameter is not valid")
        return httpx.Response(200, json=body)

    @property
    def _chain_id(self) -> int:
        return self.index.deployment.chain_id

    def _page(self, rows: Sequence[Json], query: Mapping[str, str], most: int) -> Json:
        first, limit = int(query.get("cursor") or 0), int(query.get("limit", 20))
        if first < 0 or not 0 < limit <= most:
            raise ValueError("limit")
        if "chain_ids" in query and str(self._chain_id) not in query["chain_ids"].split(","):
            rows = []
        cursor = str(first + limit) if first + limit < len(rows) else None
        return {"cursor": cursor, "data": rows[first : first + limit]}

    def _markets(self, ids: str | None) -> list[Market]:
        listed = (market for market in self.index.markets if market.id not in self.index.delisted)
        return [market for market in listed if _among(market.id, ids)]

    def _offers(self, market_id: bytes, *, buy: bool) -> list[Json]:
        if market_id in self.index.delisted:
            return []
        return [_takeable(entry) for entry in self.index.takeable(market_id, buy=buy)[:1000]]

    def _listing(self, market: Market) -> Json:
        state = self.index.chain.read(Midnight(market.midnight, b"").state(market.id))
        return {
            "market_id": to_hex(market.id),
            "chain_id": market.chain_id,
            "listed": True,
            **_terms(market),
            "tick_granularity": state.tick_spacing,
            "total_units": str(state.total_units),
            "continuous_fee_rate": str(state.continuous_fee),
        }

    def _books(self, query: Mapping[str, str]) -> list[Json]:
        return [
            {
                "market_id": to_hex(market.id),
                **_whole_market(market),
                "asks": _levels(self.index.takeable(market.id, buy=False)),
                "bids": _levels(self.index.takeable(market.id, buy=True)),
            }
            for market in self._markets(query.get("ids"))
            if market.maturity > self.index.chain.time()
        ]

    def _groups(self, maker: bytes, query: Mapping[str, str]) -> list[Json]:
        groups: dict[bytes, list[IndexedOffer]] = {}
        for entry in self.index.listed(maker):
            offer = entry.item.offer
            wanted = _among(offer.group, query.get("groups"))
            if wanted and _among(offer.market.id, query.get("market_ids")):
                groups.setdefault(offer.group, []).append(entry)
        return [_group(entries) for entries in groups.values()]

    def _rules(self) -> list[Json]:
        tokens = dict.fromkeys(market.loan_token for market in self.index.markets)
        rules: list[Json] = [
            {
                "type": "min_offer_assets_usd",
                "usd_threshold": str(self.index.floor_assets // 10**6),
            },
            {"type": "max_offers_per_tree", "max": MOST_OFFERS},
            {"type": "min_duration", "min_seconds": SHORTEST_SECONDS},
            {"type": "tick_spacing", "tick_spacing": TICK_SPACING},
            *({"type": "min_offer_assets", **self._floor(token)} for token in tokens),
        ]
        return [{**rule, "chain_id": self._chain_id} for rule in rules]

    def _floor(self, loan_token: bytes) -> Json:
        return {"loan_token": _checksummed(loan_token), "min_assets": str(self.index.floor_assets)}

    def _issues(self, body: Any) -> list[Json]:
        data = from_hex(body["payload"])
        if body["chain_id"] != self._chain_id:
            return [{"rule": "unsupported_chain", "details": None}]
        try:
            items = payload.decode(data)
        except payload.BadPayload as error:
            return [
                {"rule": f"payload_{error.fault}" if data else "empty_payload", "details": None}
            ]
        floor = self._floor(items[0].offer.market.loan_token)
        broken = broken_rules(
            items,
            self.index.deployment,
            [market.id for market in self._markets(None)],
            self.index.floor_assets,
        )
        self.offers_too_small += "min_offer_assets_usd" in broken
        return [
            {"rule": rule, "details": floor if rule == "min_offer_assets_usd" else None}
            for rule in broken
        ]


def _among(value: bytes, listed: str | None) -> bool:
    return not listed or to_hex(value) in listed.lower().split(",")


def _error(status: int, code: str, message: str) -> httpx.Response:
    error = {"code": code, "message": message, "details": None, "request_id": "sandbox"}
    return httpx.Response(status, json={"error": error})


@cache
def _terms(market: Market) -> Json:
    return {
        "loan_token": _checksummed(market.loan_token),
        "collaterals": [
            {
                "token": _checksummed(collateral.token),
                "lltv": str(collateral.lltv),
                "liquidation_cursor": str(collateral.liquidation_cursor),
                "oracle": _checksummed(collateral.oracle),
            }
            for collateral in market.collaterals
        ],
        "maturity": market.maturity,
        "rcf_threshold": str(market.rcf_threshold),
        "enter_gate": _checksummed(market.enter_gate),
        "liquidator_gate": _checksummed(market.liquidator_gate),
    }


def _whole_market(market: Market) -> Json:
    return {
        "chain_id": market.chain_id,
        "midnight": _checksummed(market.midnight),
        **_terms(market),
    }


def _offer(entry: IndexedOffer) -> Json:
    offer = entry.item.offer
    return {
        "buy": offer.buy,
        "maker": _checksummed(offer.maker),
        "start": offer.start,
        "expiry": offer.expiry,
        "tick": entry.reported_tick,
        "callback": _checksummed(offer.callback),
        "callback_data": to_hex(offer.callback_data),
        "receiver_if_maker_is_seller": _checksummed(offer.receiver),
        "ratifier": _checksummed(offer.ratifier),
        "reduce_only": offer.reduce_only,
        "max_units": str(offer.max_units),
        "max_assets": str(offer.max_assets),
        "continuous_fee_cap": str(offer.continuous_fee_cap),
    }


def _takeable(entry: IndexedOffer) -> Json:
    offer = entry.item.offer
    return {
        "market_id": to_hex(offer.market.id),
        "units": str(entry.units),
        "ratifier_data": to_hex(entry.item.ratifier_data),
        "offer": {
            **_offer(entry),
            "group": to_hex(offer.group),
            "market": _whole_market(offer.market),
        },
    }


def _group(entries: Sequence[IndexedOffer]) -> Json:
    first, offers = entries[0], [entry.item.offer for entry in entries]
    return {
        "id": to_hex(offers[0].group),
        "chain_id": offers[0].market.chain_id,
        "consumed": str(first.consumed),
        "max_assets": str(offers[0].max_assets),
        "max_units": str(offers[0].max_units),
        "created_at": first.created_at,
        "expiry": max(offer.expiry for offer in offers),
        "offers": [
            {
                **_offer(entry),
                "market_id": to_hex(entry.item.offer.market.id),
                "created_at": first.created_at,
                "market": _terms(entry.item.offer.market),
            }
            for entry in entries
        ],
    }


def _levels(entries: Sequence[IndexedOffer]) -> list[Json]:
    runs = groupby(entries, lambda entry: entry.item.offer.tick)
    by_tick = ((tick, list(level)) for tick, level in runs)
    return [
        {
            "tick": tick,
            "price": str(price(tick)),
            "units": str(sum(entry.units for entry in level)),
            "assets": str(sum(entry.assets for entry in level)),
            "count": len(level),
        }
        for tick, level in islice(by_tick, 3)
    ]
