"""HTTP in front of the database."""

import json
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import httpx
import trio
from attrs import define, field
from graphql import GraphQLError
from sqlalchemy import Connection

from botkit import in_thread
from bots.indexer.api import graphql, openapi, rest
from bots.indexer.api.entities import BadRequest
from bots.indexer.config import Config
from bots.indexer.store.database import Database, DatabaseUnavailable
from bots.indexer.store.progress import progress
from bots.indexer.tree import open_database

_AT_ONCE = 4
_MOST_WAITING = 200
_CORS = {
    "access-control-allow-origin": "*",
    "access-control-allow-methods": "GET, POST",
    "access-control-allow-headers": "*",
}
_PATHS = {
    re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", route.path)): route for route in rest.ROUTES
}


@define
class Api:
    """An HTTP handler. Queries run in a few threads, so that none holds up the indexing."""

    database: Database
    config: Config
    _turns: trio.CapacityLimiter = field(factory=lambda: trio.CapacityLimiter(_AT_ONCE), init=False)

    async def __call__(self, request: httpx.Request) -> httpx.Response:
        if request.url.path == "/health":
            response = httpx.Response(200)
        elif self._turns.statistics().tasks_waiting >= _MOST_WAITING:
            response = _failure(503, "too many requests are waiting")
        else:
            try:
                async with self._turns:
                    response = await self._route(request)
            except DatabaseUnavailable as error:
                slow = "this query takes too long; narrow it"
                response = (
                    _failure(400, slow)
                    if error.too_slow
                    else _failure(503, "the database is unavailable")
                )
        response.headers.update(_CORS)
        return response

    async def _route(self, request: httpx.Request) -> httpx.Response:
        method = "GET" if request.method == "HEAD" else request.method
        match method, request.url.path:
            case "OPTIONS", _:
                return httpx.Response(204)
            case "POST", "/graphql" | "/":
                return await self._graphql(request.content)
            case "GET", "/ready":
                chains = await self.database.read(
                    lambda connection: progress(connection, self.config)
                )
                ready = chains and all(each.backfilled for each in chains)
                return httpx.Response(200) if ready else httpx.Response(503, text="backfilling\n")
            case "GET", "/openapi.json":
                return _json(200, openapi.document())
            case "GET", "/docs" | "/graphql" | "/":
                return httpx.Response(200, html=openapi.page())
            case "GET", path:
                for pattern, route in _PATHS.items():
                    if found := pattern.fullmatch(path):
                        return await self._rest(route, {**request.url.params, **found.groupdict()})
        return _failure(404, "there is no such route; see /docs")

    async def _rest(self, route: rest.Route, given: dict[str, str]) -> httpx.Response:
        values, errors = [], []
        for parameter in route.parameters:
            try:
                values.append(parameter.read(given.get(parameter.name)))
            except BadRequest as error:
                errors.append(error)
        try:
            if not errors:
                return await self._answer(
                    lambda connection: route.answer(connection, self.config, *values)
                )
        except BadRequest as error:
            errors.append(error)
        issues = [{"code": "custom", "path": [e.parameter], "message": str(e)} for e in errors]
        return _json(400, {"success": False, "error": {"issues": issues, "name": "ZodError"}})

    async def _graphql(self, body: bytes) -> httpx.Response:
        if len(body) > graphql.MOST_BODY_BYTES:
            return _failure(413, f"the body may be {graphql.MOST_BODY_BYTES:,} bytes")
        try:
            request = await in_thread(graphql.parse, body, abandon=True)
            return await self._answer(
                lambda connection: graphql.execute(
                    request, connection, lambda: rest.chain_status(connection, self.config)
                )
            )
        except BadRequest as error:
            return _failure(400, str(error))
        except GraphQLError as error:
            return _json(400, {"errors": [error.formatted]})

    async def _answer(self, query: Callable[[Connection], object]) -> httpx.Response:
        return await self.database.read(lambda connection: _json(200, query(connection)))


def _json(status: int, body: object) -> httpx.Response:
    # In ASCII, so that half of a surrogate pair in a client's text cannot break the encoding.
    return httpx.Response(
        status, content=json.dumps(body), headers={"content-type": "application/json"}
    )


def _failure(status: int, message: str) -> httpx.Response:
    return _json(status, {"errors": [{"message": message}]})


@asynccontextmanager
async def open_api(config: Config, folder: Path) -> AsyncIterator[Api]:
    with open_database(config, folder) as database:
        yield Api(database, config)
