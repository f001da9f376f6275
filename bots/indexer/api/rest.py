"""The REST routes. A parameter's description also ends the message that refuses it."""

from typing import Annotated, Any

from litestar import MediaType, Response, get
from litestar.openapi import ResponseSpec
from litestar.params import PathParameter, QueryParameter

from bots.indexer.api import queries, replies
from bots.indexer.api.state import ApiState
from bots.indexer.store.tables import ENUMS


def _whole_number(name: str) -> QueryParameter:
    # Litestar would leave `ge=0` out of the document.
    return QueryParameter(name=name, gt=-1, lt=10**15, description="a whole number")


def _choice(name: str, enum: str) -> QueryParameter:
    return QueryParameter(name=name, description=f"one of: {', '.join(ENUMS[enum])}")


def _response(reply: Any, description: str) -> ResponseSpec:
    return ResponseSpec(reply, generate_examples=False, description=description)


# `\Z` is unknown to JSON Schema, and Python's `$` lets a newline pass.
_END = "$(?!\\n)"
_OWNER = PathParameter(pattern=f"^0[xX][0-9a-fA-F]{{40}}{_END}", description="an address")
_EVENT_ID = PathParameter(
    name="eventId", pattern=f"^[!-~]{{1,200}}{_END}", description="an event id"
)
_UNAVAILABLE = {503: _response(replies.Failure, "The database is unavailable, or too busy.")}
_REFUSED = {
    400: _response(
        replies.BadParameters | replies.Failure,
        "A bad parameter, named in error.issues, or a query that takes too long.",
    ),
    414: _response(None, "The URL is too long."),
}


@get(
    "/api/orders/by-owner/{owner:str}",
    summary="The orders of an address and of its proxies, oldest first.",
    description="Paging applies to each list. One of over 20,000 needs it.",
    responses=_REFUSED | _UNAVAILABLE,
)
async def orders_by_owner(
    state: ApiState,
    owner: Annotated[str, _OWNER],
    chain_id: Annotated[int | None, _whole_number("chainId")] = None,
    status: Annotated[replies.OrderStatus | None, _choice("status", "discreteOrderStatus")] = None,
    address_type: Annotated[
        replies.AddressType | None, _choice("ownerAddressType", "addressType")
    ] = None,
    limit: Annotated[int | None, _whole_number("limit")] = None,
    offset: Annotated[int | None, _whole_number("offset")] = None,
) -> replies.OwnersOrders:
    asked = queries.OwnerQuery(owner.lower(), chain_id, status, address_type, limit, offset)
    return await state.lanes.run(
        lambda connection, meter: queries.orders_by_owner(connection, asked, meter.limits)
    )


@get(
    "/api/generator/{eventId:str}/execution-summary",
    summary="A generator's parts by status.",
    description="Of a TWAP's current run. Candidates are not counted; an unknown id has none.",
    responses=_REFUSED | _UNAVAILABLE,
)
async def execution_summary(
    state: ApiState,
    event_id: Annotated[str, _EVENT_ID],
    chain_id: Annotated[int, _whole_number("chainId")],
) -> replies.ExecutionSummary:
    return await state.lanes.run(
        lambda connection, _: queries.execution_summary(connection, event_id, chain_id)
    )


@get("/api/sync-progress", summary="How far each chain is indexed.", responses=_UNAVAILABLE)
async def sync_progress(state: ApiState) -> dict[str, replies.SyncProgress]:
    return await state.lanes.run(
        lambda connection, _: queries.sync_progress(connection, state.config)
    )


@get("/status", summary="Each chain's newest indexed block.", responses=_UNAVAILABLE)
async def chain_status(state: ApiState) -> dict[str, replies.ChainStatus]:
    return await state.lanes.run(
        lambda connection, _: queries.chain_status(connection, state.config)
    )


@get(
    "/ready",
    summary="503 until every chain's backfill has ended, and then 200.",
    media_type=MediaType.TEXT,
    responses={503: _response(None, "Backfilling, or without the database.")},
)
async def ready(state: ApiState) -> Response[str]:
    if await state.lanes.probe(lambda connection: queries.is_backfilled(connection, state.config)):
        return Response("")
    return Response("backfilling\n", status_code=503)


@get("/health", summary="200 while the process is up.")
async def health() -> str:
    return ""


ROUTES = (orders_by_owner, execution_summary, sync_progress, chain_status, ready, health)
