"""The indexer's API, as an ASGI app."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from litestar import Litestar

from bots.indexer.api import errors, graphql, openapi, rest
from bots.indexer.api.lanes import Lanes
from bots.indexer.api.limits import LIGHT
from bots.indexer.api.outbox import UnsentReplies
from bots.indexer.api.state import ApiState
from bots.indexer.config import Config
from bots.indexer.store.database import Database
from bots.indexer.tree import open_database

# On every reply, and not only where the request has an `Origin`, so that a cache may share it.
_CORS = [
    (b"access-control-allow-origin", b"*"),
    (b"access-control-allow-methods", b"GET, POST"),
    (b"access-control-allow-headers", b"*"),
]


class Api:
    """The routes, and what holds for all of them: HEAD, CORS and the bound on unsent replies."""

    def __init__(self, database: Database, config: Config) -> None:
        self.database = database
        self._outbox = UnsentReplies()
        self._routes = Litestar(
            [*rest.ROUTES, *graphql.ROUTERS, openapi.as_json, openapi.as_page],
            state=ApiState({"lanes": Lanes(database, self._outbox), "config": config}),
            exception_handlers=errors.HANDLERS,
            openapi_config=None,
            before_request=errors.refuse_odd_urls,
            logging_config=None,  # or it takes over the root logger
            debug=False,  # whatever LITESTAR_DEBUG says
            pdb_on_exception=False,
        )

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        async def send_reply(message: Any) -> None:
            if message["type"] == "http.response.start":
                await send({**message, "headers": [*message["headers"], *_CORS]})
            elif (size := len(message.get("body", b""))) > LIGHT.reply_bytes:
                with self._outbox.sending(size):
                    await send(message)
            else:
                await send(message)

        if scope["type"] == "http":
            scope = {
                **scope,
                # The server leaves the body out of the answer to a HEAD.
                "method": "GET" if scope["method"] == "HEAD" else scope["method"],
                # No route needs the host, and Litestar fails on a malformed one.
                "server": None,
                "headers": [header for header in scope["headers"] if header[0] != b"host"],
            }
        await self._routes(scope, receive, send_reply)


@asynccontextmanager
async def open_api(config: Config, folder: Path) -> AsyncIterator[Api]:
    """The ASGI app that serves the database of `config`. `folder` is the bot's state folder."""
    with open_database(config, folder) as database:
        yield Api(database, config)
