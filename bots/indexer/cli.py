"""`botkit indexer`."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

from botkit.ops import Bot, Command, Flag
from bots.indexer import config, orders_command, recheck_command
from bots.indexer.tree import build, identity


def _open_api(settings: config.Config, folder: Path) -> AbstractAsyncContextManager[Any]:
    # Imported late: only `start --port` needs the web framework and GraphQL.
    from bots.indexer.api.app import open_api

    return open_api(settings, folder)


bot = Bot(
    name="indexer",
    summary="Index CoW Protocol's programmatic orders, and serve them.",
    load=config.load,
    identity=identity,
    build=build,
    # PostgreSQL's own lock chooses the writer, so a standby may run on the same machine.
    shared=lambda settings: settings.uses_postgres or settings.general.api_only,
    api=_open_api,
    sandbox="bots.indexer.sandbox:IndexerSandbox",
    flags=[
        Flag(
            "--api-only", "serve the database, and index nothing", sets={"INDEXER_API_ONLY": "true"}
        )
    ],
    commands=[
        Command(
            "orders",
            "list an owner's orders",
            orders_command.list_orders,
            orders_command.add_options,
        ),
        Command(
            "recheck",
            "have an owner, a generator or some blocks read again",
            recheck_command.recheck,
            recheck_command.add_options,
        ),
    ],
)
