"""The GraphQL routes."""

from collections.abc import Callable
from functools import partial

import litestar
from graphql import GraphQLError
from litestar import MediaType, Response, get, post
from sqlalchemy import Connection

from bots.indexer.api import errors, openapi, queries
from bots.indexer.api.documents import Operation, Request
from bots.indexer.api.execution import Execution
from bots.indexer.api.limits import HEAVY, BadRequest, UsageCounter
from bots.indexer.api.loading import Loader
from bots.indexer.api.state import ApiState, HttpRequest


@post("/", status_code=200, request_max_body_size=HEAVY.request_bytes)
async def by_post(request: HttpRequest, state: ApiState) -> Response[bytes]:
    body = await request.body()
    return await _answer(state, partial(Request.from_body, body), len(body))


@get("/")
async def by_get(request: HttpRequest, state: ApiState) -> Response[bytes]:
    if "query" not in request.query_params:
        return openapi.page()
    size = len(request.scope["query_string"])
    return await _answer(state, partial(Request.from_url, request.query_params), size)


async def _answer(state: ApiState, read: Callable[[], Request], size: int) -> Response[bytes]:
    def work(connection: Connection, meter: UsageCounter) -> bytes:
        meter.count_request(size)
        operation = Operation.of(read(), meter.limits)
        chain_status = partial(queries.chain_status, connection, state.config)
        return Execution(operation, Loader(connection, meter), chain_status).reply()

    return Response(await state.lanes.run(work), media_type=MediaType.JSON)


ROUTERS = [
    litestar.Router(
        path,
        route_handlers=[by_post, by_get],
        exception_handlers={BadRequest: errors.bad_query, GraphQLError: errors.invalid_query},
    )
    for path in ("/graphql", "/")
]
