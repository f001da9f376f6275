"""The indexer's supervision tree.

indexer             outlives every halt
├─ Readiness        judges the database
└─ mainnet, ...     one for each chain; each halts and resumes alone
   ├─ Recorder      the only writer
   ├─ OrderFollower new blocks' logs
   ├─ Poller        removals, start times and polled types
   ├─ Confirmer     the orderbook
   └─ Scanner       old blocks' logs, and rechecks
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path

import trio

from botkit import Address, Outage, RestartPolicy, ResumePolicy, Supervisor, emit
from botkit.abi import keccak
from botkit.chain import Rpc
from botkit.config import ConfigError
from botkit.reads import HttpClient, ProviderError, Refresh
from bots.indexer.actors import Confirmer, OrderFollower, Poller, Readiness, Recorder, Scanner
from bots.indexer.actors.recorder import Bulletin
from bots.indexer.actors.store import Store
from bots.indexer.clients.logs import LogReader
from bots.indexer.clients.orderbook import Orderbook, orderbook_client
from bots.indexer.config import ChainConfig, Config
from bots.indexer.policies.scans import SUBJECTS
from bots.indexer.store.database import Database

_CHECK_SECONDS = 3
_STRETCH_BLOCKS = 10_000


def folder_name(config: Config) -> str:
    """The name of the writer's state folder. Each database has one of its own."""
    general, url = config.general, config.general.database_url
    where = url.reveal() if url else ""
    if where.startswith("sqlite:///"):
        where = str(Path(where.removeprefix("sqlite:///")).resolve())
    # Of a server's URL, only what follows the password.
    suffix = general.name or (keccak(where.rpartition("@")[2].encode())[:4].hex() if url else None)
    return f"indexer-{suffix}" if suffix else "indexer"


def identity(config: Config) -> str:
    """The name of this process's state folder. A replica's is not the writer's."""
    return folder_name(config) + ("-api" if config.general.api_only else "")


def open_database(config: Config, folder: Path) -> closing[Database]:
    """The database of `config`. `folder` is the writer's state folder or a replica's."""
    home = folder.with_name(folder_name(config)) if config.general.api_only else folder
    home.mkdir(mode=0o700, exist_ok=True)
    return closing(Database(config.general.database_url, home))


@asynccontextmanager
async def build(config: Config, folder: Path) -> AsyncIterator[Supervisor]:
    """The indexer, ready to `run`. `folder` is its state folder."""
    if not (config.chains or config.general.api_only):
        raise ConfigError("no chain is on: set MAINNET_RPC_URL, GNOSIS_RPC_URL or another chain's")
    if config.ignored:
        message = f"these settings have no effect here: {', '.join(config.ignored)}"
        emit("config.ignored", message, "warning", settings=config.ignored)
    async with AsyncExitStack() as stack:
        database = stack.enter_context(open_database(config, folder))
        try:
            await database.read(lambda connection: None)  # to migrate it, or refuse it
        except Outage:
            if not config.uses_postgres:  # a server may come back, but a bad path will not
                raise
        root, rpcs = Supervisor("indexer", permanent=True), {}
        readiness = root.add(Readiness, database, config)
        for settings in () if config.general.api_only else config.chains:
            name = settings.chain.name
            node = HttpClient(f"{name}-rpc", *settings.rpc_urls, timeout_seconds=30)
            book = orderbook_client(
                name, settings.orderbook_url, config.general.requests_per_second
            )
            rpcs[name] = Rpc(
                await stack.enter_async_context(node), settings.chain.id, limits=settings.limits
            )
            orderbook = Orderbook(await stack.enter_async_context(book))
            root.nest(_chain(config, settings, database, rpcs[name], orderbook, readiness))
        await _refuse_other_chains(rpcs)
        yield root


def _chain(
    config: Config,
    settings: ChainConfig,
    database: Database,
    rpc: Rpc,
    orderbook: Orderbook,
    readiness: Address[Refresh],
) -> Supervisor:
    chain = settings.chain
    supervisor = Supervisor(
        chain.name,
        restart=RestartPolicy(strategy="rest_for_one"),  # a new Recorder must win the lock anew
        resume=ResumePolicy(longest_first_wait_seconds=60),  # resuming costs no gas here
    )
    reader, bulletin = LogReader(rpc, config.general, chain), Bulletin()
    recorder = supervisor.add(Recorder, database, settings, reader.sources, bulletin, readiness)
    store = Store(database, settings, recorder, bulletin)
    supervisor.add(
        OrderFollower,
        store=store,
        reader=reader,
        rpc=rpc,
        filters=reader.filters_for(SUBJECTS),
        name=chain.name,
        start_block=settings.start_block,
        most_blocks=max(_STRETCH_BLOCKS, settings.limits.log_blocks),  # `rpc` splits it further
        full_headers=False,
    )
    supervisor.add(Poller, store, rpc)
    supervisor.add(Confirmer, store, orderbook)
    supervisor.add(Scanner, store, rpc, reader)
    return supervisor


async def _refuse_other_chains(rpcs: dict[str, Rpc]) -> None:
    """An endpoint that is down now is checked before its first use instead."""
    wrong = []

    async def check(variable: str, endpoint: Rpc) -> None:
        try:
            await endpoint.check_chain()
        except ProviderError as error:
            if error.kind == "wrong_chain":
                wrong.append(f"{variable}: answers with another chain id than {endpoint.chain_id}")

    with trio.move_on_after(_CHECK_SECONDS):
        async with trio.open_nursery() as nursery:
            for name, rpc in rpcs.items():
                main, *fallbacks = rpc.endpoints()
                nursery.start_soon(check, f"{name.upper()}_RPC_URL", main)
                for position, fallback in enumerate(fallbacks, 1):
                    variable = f"{name.upper()}_FALLBACK_RPC_URLS (number {position})"
                    nursery.start_soon(check, variable, fallback)
    if wrong:
        raise ConfigError(*sorted(wrong))
