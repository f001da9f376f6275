"""The quoter's supervision tree.

quoter                  outlives every halt
├─ Sender               owns the key and the nonce
├─ Canceller
├─ quoting              halts and resumes; on a halt, asks the Canceller
│  ├─ Publisher
│  ├─ Planner
│  ├─ BootstrapPlanner
│  └─ MarketReader
├─ FillFollower         keeps the accounts, and wakes the MarketReader
├─ Waker                with a websocket; wakes the FillFollower
├─ MarketSwitch         takes `halt --market` and `resume --market`
├─ Reloader             takes `reload`
└─ Heartbeat            with a heartbeat URL
"""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path

from botkit import Supervisor, emit
from botkit.ops import Heartbeat
from botkit.reads import RetryPolicy
from bots.quoter.actors import MarketSwitch, Planner, Reloader
from bots.quoter.clients.connections import open_clients, open_node
from bots.quoter.clients.discovery import Discovery
from bots.quoter.config import STRATEGIES, Config, Essentials
from bots.quoter.ledger import open_ledger
from bots.quoter.tree.quoting import StrategyActors
from bots.quoter.tree.supervisors import build_supervisors

__all__ = ["build", "build_cleanup"]


@asynccontextmanager
async def build(
    config: Config,
    folder: Path,
    *,
    planner: type[Planner] = Planner,
    strategies: Collection[str] = STRATEGIES,
    retry: RetryPolicy | None = None,
) -> AsyncIterator[Supervisor]:
    """The quoter, ready to `run`.

    `folder` is its state folder. `planner` plans the ladders, and only `strategies` are quoted.
    `retry` takes the place of the usual policy for every read. Raises `ConfigError` if none of
    those strategies has an entry.
    """
    if config.ignored:
        message = f"these settings have no effect here: {', '.join(config.ignored)}"
        emit("config.ignored", message, "warning", settings=config.ignored)
    with open_ledger(config, folder) as ledger:
        async with open_clients(config, retry) as clients:
            discovery = Discovery(config, clients.rpc, ledger)
            supervisors = await build_supervisors(config, clients.rpc, ledger, discovery=discovery)
            actors = StrategyActors(
                supervisors, clients, ledger, discovery, planner, strategies, config
            )
            root, reader = supervisors.root, actors.add()
            root.add(MarketSwitch, ledger, reader, lambda: actors.config.allowlist)
            root.add(Reloader, actors.reload)
            url = config.monitoring.heartbeat_url or config.monitoring.betterstack_heartbeat_url
            if url and supervisors.transactions:
                root.add(Heartbeat, url, root)
            yield root


@asynccontextmanager
async def build_cleanup(config: Essentials, folder: Path) -> AsyncIterator[Supervisor]:
    """Only what `halt` needs when no quoter is running."""
    with open_ledger(config, folder, emergency=True) as ledger:
        async with open_node(config) as rpc:
            yield (await build_supervisors(config, rpc, ledger)).root
