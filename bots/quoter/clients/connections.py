"""One client for each provider, so that everything asked of it shares one budget."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from attrs import frozen

from botkit.chain import Rpc, RpcLimits
from botkit.reads import HttpClient, RetryPolicy
from bots.quoter.clients.api import OLDEST_REPLY_SECONDS, MorphoApi
from bots.quoter.config import Apis, Config, Essentials
from bots.quoter.config.chain import ChainSettings
from bots.quoter.policies.usage import API_BURST, API_REQUESTS_PER_SECOND


@frozen
class Clients:
    """The providers that a config names. The `archive` is for variable rates."""

    rpc: Rpc
    api: MorphoApi
    archive: Rpc | None


@asynccontextmanager
async def open_clients(config: Config, retry: RetryPolicy | None = None) -> AsyncIterator[Clients]:
    chain = config.chain
    async with AsyncExitStack() as stack:
        rpc = await stack.enter_async_context(open_node(config, retry))
        api = await stack.enter_async_context(open_api(config, config.apis, retry))
        archive = None
        if chain.archive_rpc_url:
            history = _client(config, retry)("archive-rpc", chain.archive_rpc_url)
            archive = Rpc(await stack.enter_async_context(history), chain.id)
        yield Clients(rpc, api, archive)


@asynccontextmanager
async def open_node(config: Essentials, retry: RetryPolicy | None = None) -> AsyncIterator[Rpc]:
    chain = config.chain
    async with _client(config, retry)("rpc", chain.rpc_url, *chain.fallback_rpc_urls) as http:
        yield Rpc(http, chain.id, limits=_limits(chain))


@asynccontextmanager
async def open_api(
    config: Essentials, apis: Apis, retry: RetryPolicy | None = None
) -> AsyncIterator[MorphoApi]:
    async with _client(config, retry)(
        "morpho-api",
        apis.morpho_base_url,
        requests_per_second=API_REQUESTS_PER_SECOND,
        burst=API_BURST,
        headers={"x-api-key": apis.morpho_api_key} if apis.morpho_api_key else {},
        max_age_seconds=OLDEST_REPLY_SECONDS,
    ) as http:
        yield MorphoApi(http, config.maker.address, config.chain.id)


def _client(config: Essentials, retry: RetryPolicy | None) -> partial[HttpClient]:
    return partial(HttpClient, retry=retry, timeout_seconds=config.setup.request_timeout_ms / 1000)


def _limits(chain: ChainSettings) -> RpcLimits:
    usual = RpcLimits()
    return RpcLimits(
        calls_per_second=chain.rpc_calls_per_second or usual.calls_per_second,
        batch_calls=chain.rpc_batch_calls or usual.batch_calls,
        log_blocks=chain.rpc_log_blocks or usual.log_blocks,
    )
