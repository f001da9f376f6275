"""Morpho's HTTP API. It trails the chain, so it only ever adds to what must be checked there."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from attrs import frozen

from botkit.abi import checksummed, from_hex, to_hex
from botkit.reads import HttpClient, ProviderError
from bots.quoter.midnight import payload
from bots.quoter.midnight.contracts import CHAIN_ID
from bots.quoter.midnight.ticks import MAX_TICK
from bots.quoter.midnight.trees import Item, Tree
from bots.quoter.policies import Book, Group, Publication
from bots.quoter.policies.checks import Listing
from bots.quoter.policies.usage import GROUPS_PER_PAGE, MARKETS_PER_LISTING

T = TypeVar("T")

OLDEST_REPLY_SECONDS = 30  # Morpho caches for 5 s at most; a CDN in trouble, for minutes
_PREFIX = "/v0/midnight"
_MOST_PAGES = 100


@frozen
class ListedGroup:
    """One of the maker's groups, as the API lists it."""

    group: Group
    markets: tuple[bytes, ...]
    loan_token: bytes
    expiry: int

    @property
    def publication(self) -> Publication:
        """Its record in the ledger, should this bot not have made it."""
        return Publication(
            key=self.group.id,
            kind="unknown",
            markets=self.markets,
            groups=(self.group,),
            expiry=self.expiry,
        )


@frozen
class MorphoApi:
    """The routes that one maker uses."""

    http: HttpClient
    maker: bytes

    async def offer_groups(self) -> list[ListedGroup]:
        """All of the maker's groups that the API knows, or `ProviderError`; never some of them."""
        path = f"/users/{checksummed(self.maker)}/offer-groups"
        return await self._pages(path, {"limit": GROUPS_PER_PAGE}, _listed_group, "offer-groups")

    async def book(self, market_id: bytes) -> Book:
        """The best offers of everyone but the maker, whose own the journal knows better."""

        def ticks(json: Any) -> list[int]:
            offers = (row["offer"] for row in _rows(json))
            return [_tick(o) for o in offers if from_hex(o["maker"], 20) != self.maker]

        path = f"{_PREFIX}/books/{to_hex(market_id)}/{{}}/takeable-offers"
        bids = await self.http.read(path.format("bids"), ticks, label="takeable-offers")
        asks = await self.http.read(path.format("asks"), ticks, label="takeable-offers")
        return Book(max(bids, default=None), min(asks, default=None))

    async def listings(self, market_ids: Sequence[bytes]) -> dict[bytes, Listing]:
        """Those of these markets that the API lists."""
        found = dict[bytes, Listing]()
        for first in range(0, len(market_ids), MARKETS_PER_LISTING):
            ids = ",".join(map(to_hex, market_ids[first : first + MARKETS_PER_LISTING]))
            wanted: dict[str, str | int] = {"market_ids": ids, "listed": "true", "limit": 100}
            markets = await self._pages("/markets", wanted, _terms, "markets")
            wanted = {"ids": ids, "limit": MARKETS_PER_LISTING}
            books = {row[0] for row in await self._pages("/books", wanted, _terms, "books")}
            found |= {id_: Listing(token, time, id_ in books) for id_, token, time in markets}
        return found

    async def broken_rules(self, tree: Tree) -> list[str]:
        """The rules that a tree breaks. It goes unsigned: whoever sees a signature can take it."""
        unsigned = payload.encode([Item(offer) for offer in tree.offers])
        body = {"chain_id": CHAIN_ID, "payload": to_hex(unsigned)}
        path = f"{_PREFIX}/mempool/validate"
        return await self.http.read(path, _rules, body=body, label="validate")

    async def _pages(
        self, path: str, params: Mapping[str, str | int], parse: Callable[[Any], T], label: str
    ) -> list[T]:
        rows, cursors = list[T](), list[str]()
        while len(cursors) < _MOST_PAGES:
            query = {
                "chain_ids": CHAIN_ID,
                **params,
                **({"cursor": cursors[-1]} if cursors else {}),
            }
            page, cursor = await self.http.read(
                _PREFIX + path, partial(_page, parse, cursors), params=query, label=label
            )
            rows += page
            if cursor is None:
                return rows
            cursors.append(cursor)
        raise ProviderError(self.http.name, "too_large")


def _rows(json: Any, key: str = "data") -> list[Any]:
    if not isinstance(rows := json[key], list):
        raise TypeError("not a list")
    return rows


def _page(parse: Callable[[Any], T], seen: list[str], json: Any) -> tuple[list[T], str | None]:
    cursor = json["cursor"]
    if cursor is not None and (cursor in seen or not 0 < len(cursor.encode()) <= 4096):
        raise ValueError("a cursor that leads nowhere")
    return [parse(row) for row in _rows(json)], cursor


def _whole(value: Any) -> int:
    if not re.fullmatch(r"[0-9]{1,78}", str(value)):
        raise ValueError("not a whole number")
    return int(value)


def _tick(offer: Any) -> int:
    if (tick := _whole(offer["tick"])) > MAX_TICK:
        raise ValueError("no such tick")
    return tick


def _terms(json: Any) -> tuple[bytes, bytes, int]:
    market_id = from_hex(json["market_id"], 32)
    loan_token = from_hex(json["loan_token"], 20)
    return market_id, loan_token, _whole(json["maturity"])


def _listed_group(json: Any) -> ListedGroup:
    offers, assets = _rows(json, "offers"), _whole(json["max_assets"])
    group = Group(
        from_hex(json["id"], 32),
        buy=offers[0]["buy"] is not False,
        ticks=tuple(map(_tick, offers)),
        cap=assets or _whole(json["max_units"]),
        in_units=not assets,
    )
    markets = tuple(dict.fromkeys(from_hex(offer["market_id"], 32) for offer in offers))
    loan_token = from_hex(offers[0]["market"]["loan_token"], 20)
    return ListedGroup(group, markets, loan_token, max(_whole(o["expiry"]) for o in offers))


def _rules(json: Any) -> list[str]:
    # Only a rule's name is kept, and only if it looks like one: bodies never reach a log.
    names = (issue["rule"] for issue in _rows(json["data"], "issues"))
    return sorted({name if re.fullmatch("[a-z_]{1,40}", name) else "unnamed" for name in names})
