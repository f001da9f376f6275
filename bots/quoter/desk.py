"""What outlives every actor: the settings, the clients and the journal."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from attrs import frozen

from botkit.abi import to_hex
from botkit.chain import Journal, Rpc
from botkit.config import Secret
from botkit.reads import HttpClient, RetryPolicy
from bots.quoter.adoption import adopt
from bots.quoter.api import MorphoApi
from bots.quoter.bench import Bench
from bots.quoter.config import Config
from bots.quoter.discovery import Discovery
from bots.quoter.display import Amounts
from bots.quoter.ledger import Ledger
from bots.quoter.midnight.contracts import Midnight
from bots.quoter.observer import Observer
from bots.quoter.reference_rate import ReferenceRate

_URGENT_SECONDS = 3


@frozen
class Desk:
    """`urgent_rpc` has its own connections and no cooldowns, so no read holds up a cancel."""

    config: Config
    journal: Journal
    ledger: Ledger
    midnight: Midnight
    observer: Observer
    urgent_rpc: Rpc


def folder_name(config: Config) -> str:
    return f"quoter-{config.chain.id}-{to_hex(config.maker.address)}"


@asynccontextmanager
async def open_desk(
    config: Config, folder: Path, *, scratch: bool = False, retry: RetryPolicy | None = None
) -> AsyncIterator[Desk]:
    """`folder` is any under `$XDG_STATE_HOME/botkit`. A `scratch` desk changes nothing on disk."""
    async with AsyncExitStack() as stack:
        usual = config.setup.request_timeout_ms / 1000

        async def client(
            name: str, *urls: Secret, timeout: float = usual, cooldowns: bool = True
        ) -> HttpClient:
            http = HttpClient(
                name, *urls, retry=retry, timeout_seconds=timeout, cooldowns=cooldowns
            )
            return await stack.enter_async_context(http)

        chain, maker = config.chain, config.maker.address
        urls = chain.rpc_url, *chain.fallback_rpc_urls
        rpc = Rpc(await client("rpc", *urls), chain.id)
        # With another node to turn to, a stop cannot afford to wait long on a silent one.
        timeout = min(usual, _URGENT_SECONDS) if chain.fallback_rpc_urls else usual
        urgent_rpc = Rpc(await client("rpc", *urls, timeout=timeout, cooldowns=False), chain.id)
        api = MorphoApi(await client("morpho-api", config.apis.morpho_base_url), maker)
        token, reference = config.contracts.loan_asset_address, None
        blue_market = config.markets.reference_market_id
        if config.variable_rate_markets and chain.archive_rpc_url and blue_market:
            archive = Rpc(await client("archive-rpc", chain.archive_rpc_url), chain.id)
            reference = ReferenceRate(archive, blue_market, token)

        # A read-only run has a folder of its own, and looks at the real journal.
        home = folder.with_name(folder_name(config)) if config.identity.readonly else folder
        journal = Journal(home / "journal.db", scratch=scratch or config.identity.readonly)
        midnight = Midnight(config.contracts.midnight_address, maker)
        ledger = Ledger(stack.enter_context(journal), midnight, Amounts(token))
        adopt(config, folder.parent.parent, ledger)
        discovery = Discovery(config, rpc, ledger)
        bench = Bench(config.setup.stale_after_seconds)
        observer = Observer(config, rpc, api, ledger, discovery, reference, bench)
        yield Desk(config, journal, ledger, midnight, observer, urgent_rpc)
