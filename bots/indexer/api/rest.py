"""The REST routes. Each names its parameters once, for both validation and the OpenAPI document."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from attrs import frozen
from sqlalchemy import Connection

from bots.indexer.api.entities import ENTITIES, BadRequest, Entity, shown
from bots.indexer.config import Config
from bots.indexer.store.progress import progress
from bots.indexer.store.rows import Query
from bots.indexer.store.tables import ENUMS, flash_loan_orders, generators, orders

Json = dict[str, Any]

MOST_UNPAGED = 20_000
ORDER_FIELDS = (
    "orderUid",
    "chainId",
    "status",
    "sellAmount",
    "buyAmount",
    "feeAmount",
    "validTo",
    "creationDate",
    "executedSellAmount",
    "executedBuyAmount",
)
GENERATOR_FIELDS = (
    "eventId",
    "chainId",
    "orderType",
    "owner",
    "resolvedOwner",
    "status",
    "hash",
    "ownerAddressType",
)
LOAN_FIELDS = tuple(name for name in ENTITIES["flashLoanOrder"].fields if "enrich" not in name)
PART_COUNTS = {
    "filledParts": "fulfilled",
    "openParts": "open",
    "unfilledParts": "unfilled",
    "expiredParts": "expired",
    "cancelledParts": "cancelled",
}


@frozen
class Parameter:
    name: str
    pattern: str
    expects: str
    convert: Callable[[str], Any] = str
    required: bool = False

    def read(self, text: str | None) -> Any:
        if text is None and not self.required:
            return None
        if text is None or not re.fullmatch(self.pattern, text):
            raise BadRequest(self.name, f"must be {self.expects}")
        return self.convert(text)


@frozen
class Route:
    """`answer` gets the parameters' values in order."""

    path: str
    summary: str
    answer: Callable[..., Json]
    parameters: Sequence[Parameter] = ()


def _count(name: str, *, required: bool = False) -> Parameter:
    return Parameter(name, "[0-9]{1,15}", "a whole number", int, required)


def _choice(name: str, enum: str) -> Parameter:
    return Parameter(name, "|".join(ENUMS[enum]), f"one of: {', '.join(ENUMS[enum])}")


OWNER = Parameter("owner", "0[xX][0-9a-fA-F]{40}", "an address", str.lower, required=True)


def owned_by(owner: str) -> sa.ColumnElement[bool]:
    return sa.or_(generators.c.owner == owner, generators.c.resolved_owner == owner)


def _equal(*pairs: tuple[sa.ColumnElement[Any], Any]) -> list[sa.ColumnElement[bool]]:
    return [column == value for column, value in pairs if value is not None]


def _json(entity: Entity, names: Sequence[str], values: Iterable[Any]) -> Json:
    return {name: shown(entity.fields[name], v) for name, v in zip(names, values, strict=False)}


def orders_by_owner(
    connection: Connection,
    _config: Config,
    owner: str,
    chain_id: int | None,
    status: str | None,
    address_type: str | None,
    limit: int | None,
    offset: int | None,
) -> Json:
    def page(query: Query) -> Sequence[Any]:
        most = MOST_UNPAGED + 1 if limit is None else min(limit, MOST_UNPAGED + 1)
        if len(rows := connection.execute(query.limit(most).offset(offset)).all()) > MOST_UNPAGED:
            raise BadRequest("limit", f"must be given, and at most {MOST_UNPAGED}, for this owner")
        return rows

    order, generator, loan = (
        ENTITIES[n] for n in ("discreteOrder", "conditionalOrderGenerator", "flashLoanOrder")
    )
    g, o, f = generators.c, orders.c, flash_loan_orders.c
    columns = [
        *(order.fields[n] for n in ORDER_FIELDS),
        *(generator.fields[n] for n in GENERATOR_FIELDS),
    ]
    wanted = _equal(
        (g.chain_id, chain_id), (g.owner_address_type, address_type), (o.status, status)
    )
    query = sa.select(*columns).join_from(
        generators, orders, o.conditional_order_generator_id == g.event_id
    )
    query = query.where(owned_by(owner), *order.only, *wanted).order_by(
        g.event_id, o.valid_to, o.order_uid
    )
    found = []
    for row in page(query):
        parent = _json(generator, GENERATOR_FIELDS, row[len(ORDER_FIELDS) :])
        found.append(
            {
                **_json(order, ORDER_FIELDS, row),
                "generatorId": parent["eventId"],
                "generator": parent,
            }
        )
    loans: Sequence[Any] = ()
    if status in (None, "fulfilled") and address_type != "cowshed_proxy":
        query = sa.select(*(loan.fields[name] for name in LOAN_FIELDS))
        query = query.where(f.owner == owner, *_equal((f.chain_id, chain_id)))
        loans = page(query.order_by(f.block_timestamp, f.order_uid))
    return {"orders": found, "flashLoanOrders": [_json(loan, LOAN_FIELDS, row) for row in loans]}


def execution_summary(
    connection: Connection, _config: Config, event_id: str, chain_id: int
) -> Json:
    mine = orders.c.conditional_order_generator_id == event_id, orders.c.chain_id == chain_id
    query = sa.select(orders.c.status, sa.func.count()).where(*mine).group_by(orders.c.status)
    counts: Mapping[str, int] = {status: n for status, n in connection.execute(query) if status}
    parts = {name: counts.get(status, 0) for name, status in PART_COUNTS.items()}
    return {
        "generatorId": event_id,
        "chainId": chain_id,
        "totalParts": sum(counts.values()),
        **parts,
    }


def sync_progress(connection: Connection, config: Config) -> Json:
    return {
        each.chain.name: {
            "totalBlocks": each.total_blocks,
            "processedBlocks": each.done_blocks,
            "historicalBlocksFetchedPct": each.percent,
            "isRealtime": each.backfilled,
            "isComplete": each.backfilled,
        }
        for each in progress(connection, config)
    }


def chain_status(connection: Connection, config: Config) -> Json:
    return {
        each.chain.name: {
            "id": each.chain.id,
            "block": {"number": each.block or 0, "timestamp": each.time or 0},
        }
        for each in progress(connection, config)
    }


ROUTES = (
    Route(
        "/api/orders/by-owner/{owner}",
        "The orders of an address and of its proxies, oldest first. Paging applies to each list.",
        orders_by_owner,
        [
            OWNER,
            _count("chainId"),
            _choice("status", "discreteOrderStatus"),
            _choice("ownerAddressType", "addressType"),
            _count("limit"),
            _count("offset"),
        ],
    ),
    Route(
        "/api/generator/{eventId}/execution-summary",
        "A generator's parts by status. Candidates are not counted, and an unknown id has none.",
        execution_summary,
        [
            Parameter("eventId", "[!-~]{1,200}", "an event id", required=True),
            _count("chainId", required=True),
        ],
    ),
    Route("/api/sync-progress", "How far each chain is indexed.", sync_progress),
    Route("/status", "Each chain's newest indexed block.", chain_status),
)
