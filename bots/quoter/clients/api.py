"""Morpho's HTTP API. It lags behind the chain, so the groups that it lists are checked there."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from attrs import field, frozen

from botkit import now
from botkit.abi import checksummed, from_hex, to_hex
from botkit.reads import HttpClient, ProviderError
from bots.quoter.clients.floor import SizeFloor
from bots.quoter.midnight import payload
from bots.quoter.midnight.deployments import BASE, RATIFIERS, RatifierKind
from bots.quoter.midnight.proofs import Proof
from bots.quoter.midnight.rates import best_tick
from bots.quoter.midnight.ticks import MAX_TICK, WAD, div_up, price
from bots.quoter.midnight.trees import Tree
from bots.quoter.policies import Book, Group, Publication
from bots.quoter.policies.checks import ListedMarket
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
    """The routes that one maker uses. `floor` is the smallest offer that the API takes."""

    http: HttpClient
    maker: bytes
    chain_id: int = BASE.chain_id
    floor: SizeFloor = field(factory=SizeFloor, init=False)

    async def offer_groups(self) -> list[ListedGroup]:
        """All of the maker's groups that the API knows, or `ProviderError`; never some of them."""
        path = f"/users/{checksummed(self.maker)}/offer-groups"
        return await self._pages(path, {"limit": GROUPS_PER_PAGE}, _listed_group, "offer-groups")

    async def book(self, market_id: bytes, dust_assets: int = 0) -> Book:
        """The best ticks that other makers offer. The maker's own offers come from the journal.

        Offers that have less than `dust_assets` left to take are ignored.
        """

        def ticks(json: Any) -> list[int]:
            offers = (
                (_book_tick(row), _whole(row["units"]))
                for row in _rows(json)
                if from_hex(row["offer"]["maker"], 20) != self.maker
            )
            return [
                tick for tick, units in offers if div_up(units * price(tick), WAD) >= dust_assets
            ]

        path = f"{_PREFIX}/books/{to_hex(market_id)}/{{}}/takeable-offers"
        bids = await self.http.read(path.format("bids"), ticks, label="takeable-offers")
        asks = await self.http.read(path.format("asks"), ticks, label="takeable-offers")
        return Book(max(bids, default=None), min(asks, default=None))

    async def listings(self, market_ids: Sequence[bytes]) -> dict[bytes, ListedMarket]:
        """The API's listing of each of these markets that it has, by id."""
        found = dict[bytes, ListedMarket]()
        for first in range(0, len(market_ids), MARKETS_PER_LISTING):
            ids = ",".join(map(to_hex, market_ids[first : first + MARKETS_PER_LISTING]))
            wanted: dict[str, str | int] = {"market_ids": ids, "listed": "true", "limit": 100}
            markets = await self._pages("/markets", wanted, _terms, "markets")
            wanted = {"ids": ids, "limit": MARKETS_PER_LISTING}
            books = {row[0] for row in await self._pages("/books", wanted, _terms, "books")}
            found |= {id_: ListedMarket(token, time, id_ in books) for id_, token, time in markets}
        return found

    async def broken_rules(self, tree: Tree) -> list[str]:
        """The rules that a tree breaks. It goes unsigned: whoever sees a signature can take it."""
        body = {"chain_id": self.chain_id, "payload": to_hex(payload.encode(tree.drafts()))}
        path = f"{_PREFIX}/mempool/validate"
        rules, issues = await self.http.read(path, _issues, body=body, label="validate")
        self.floor.note_refusal(issues, tree.offers[0].market.loan_token)
        return rules

    async def read_floor(self, loan_token: bytes) -> None:
        """Have `floor` take in the API's rules. May raise `ProviderError`."""
        rules = await self._pages("/mempool/rules", {"limit": 100}, lambda row: row, "rules")
        self.floor.note_rules(rules, self.chain_id, loan_token)

    async def _pages(
        self, path: str, params: Mapping[str, str | int], parse: Callable[[Any], T], label: str
    ) -> list[T]:
        rows, cursors = list[T](), list[str]()
        while len(cursors) < _MOST_PAGES:
            query = {
                "chain_ids": self.chain_id,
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


def _is_by_rate(offer: Any) -> bool:
    return RATIFIERS.get(from_hex(offer["ratifier"], 20)) is RatifierKind.RATE


def _book_tick(row: Any) -> int:
    """An offer's tick. A Rate offer's comes from its rate, since the reported tick may be old."""
    if not _is_by_rate(offer := row["offer"]):
        return _tick(offer)
    proof = Proof.decode(RatifierKind.RATE, from_hex(row["ratifier_data"]))
    if not proof or proof.rate is None:
        raise ValueError("a Rate offer without its rate")
    seconds_left = _whole(offer["market"]["maturity"]) - int(now())
    return max(0, best_tick(proof.rate, seconds_left, 4, buy=offer["buy"] is not False))


def _terms(json: Any) -> tuple[bytes, bytes, int]:
    market_id = from_hex(json["market_id"], 32)
    loan_token = from_hex(json["loan_token"], 20)
    return market_id, loan_token, _whole(json["maturity"])


def _listed_group(json: Any) -> ListedGroup:
    offers, assets = _rows(json, "offers"), _whole(json["max_assets"])
    buy, ticks = offers[0]["buy"] is not False, tuple(map(_tick, offers))
    if buy and any(map(_is_by_rate, offers)):  # the taker picks the tick, so assume the worst
        ticks = (0,) if assets else (MAX_TICK,)
    group = Group(
        from_hex(json["id"], 32),
        buy=buy,
        ticks=ticks,
        cap=assets or _whole(json["max_units"]),
        in_units=not assets,
    )
    markets = tuple(dict.fromkeys(from_hex(offer["market_id"], 32) for offer in offers))
    loan_token = from_hex(offers[0]["market"]["loan_token"], 20)
    return ListedGroup(group, markets, loan_token, max(_whole(offer["expiry"]) for offer in offers))


def _issues(json: Any) -> tuple[list[str], list[Any]]:
    """The names of the broken rules, and the issues as they are."""
    issues = _rows(json["data"], "issues")
    # A name is kept only if it looks like one: bodies never reach a log.
    names = (issue["rule"] for issue in issues)
    rules = {name if re.fullmatch("[a-z_]{1,40}", name) else "unnamed" for name in names}
    return sorted(rules), issues
