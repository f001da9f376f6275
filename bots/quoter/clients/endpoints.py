"""Tries one endpoint for every method that the quoter needs of it. No transaction is sent."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from botkit.abi import to_hex
from botkit.chain import Batch, Block, Rpc
from botkit.reads import ProviderError
from bots.quoter.clients.chain import OLDEST_HEAD_SECONDS
from bots.quoter.clients.mempool import Mempool, mempool_filter
from bots.quoter.config import Config
from bots.quoter.midnight import blue
from bots.quoter.midnight.contracts import Ratifier
from bots.quoter.midnight.deployments import DEPLOYMENTS
from bots.quoter.policies.checks import Check

_Trial = Callable[[Block], Awaitable[object]]

_NO_TRANSACTION = b"\x02"  # a type and nothing else, which no node can decode
_TEMPORARY_KINDS = ("timeout", "network", "rate_limit", "cooldown", "lagging")


async def check_node(rpc: Rpc, config: Config) -> Check:
    """Whether one endpoint serves every method that the quoter needs. `rpc` has only that one."""
    maker, token = config.maker, config.contracts.loan_asset_address
    read = partial(_read, rpc)

    async def old_logs(head: Block) -> None:
        first = await Mempool(config, rpc).lifetime_start(head)
        await rpc.logs_between(first, first, [mempool_filter(config.chain.deployment)])

    transfer = {"from": to_hex(maker.address), "to": to_hex(maker.address)}
    trials: dict[str, _Trial] = {
        "eth_call": read(lambda batch: batch.try_call(config.midnight.balance(token))),
        "eth_getBalance": read(lambda batch: batch.balance(maker.address)),
        "eth_getTransactionCount": read(
            lambda batch: (batch.nonce(maker.address), batch.nonce(maker.address, pending=True))
        ),
        "eth_maxPriorityFeePerGas": read(
            lambda batch: batch.request("eth_maxPriorityFeePerGas", [], str)
        ),
        "eth_getTransactionReceipt": read(lambda batch: batch.receipt(bytes(32))),
        f"eth_getLogs for the last {maker.lifetime_seconds} s": old_logs,
        "eth_sendRawTransaction": lambda head: _try_broadcast(rpc),
    }
    if not Ratifier(maker.ratifier, maker.address).needs_signature:
        # Every transaction but a ratification has a fixed gas limit.
        trials["eth_estimateGas"] = read(
            lambda batch: batch.request("eth_estimateGas", [transfer], str)
        )
    return await _check(rpc, trials)


async def check_archive(rpc: Rpc, market_id: bytes, window_seconds: int) -> Check:
    async def old_state(head: Block) -> None:
        then = await rpc.block_at(head.timestamp - window_seconds)
        totals = blue.totals(DEPLOYMENTS[rpc.chain_id].blue, market_id)
        await _read(rpc, lambda batch: batch.try_call(totals))(then)

    return await _check(
        rpc, {f"eth_call at a block {window_seconds / 3600:g} hours old": old_state}
    )


def _read(rpc: Rpc, ask: Callable[[Batch], object]) -> _Trial:
    async def trial(block: Block) -> None:
        ask(batch := rpc.batch(block))
        await batch.send()

    return trial


async def _try_broadcast(rpc: Rpc) -> None:
    """Broadcast bytes that are no transaction. The kind of refusal shows if the method is there."""
    try:
        await rpc.broadcast(_NO_TRANSACTION)
    except ProviderError as error:
        if error.code is None or error.kind == "unsupported" or _is_temporary(error):
            raise


async def _check(rpc: Rpc, trials: Mapping[str, _Trial]) -> Check:
    errors = dict[str, ProviderError]()
    method = "eth_chainId"
    try:
        await rpc.check_chain()
        method = "eth_getBlockByNumber"
        head = await rpc.head(max_age_seconds=OLDEST_HEAD_SECONDS)
    except ProviderError as error:
        errors[method] = error  # nothing else can be tried without these two
    else:
        for method, trial in trials.items():
            try:
                await trial(head)
            except ProviderError as error:
                errors[method] = error
    if not errors:
        return Check(rpc.name, "passed", "it serves every method that the quoter needs")
    detail = "; ".join(f"{method}: {error}" for method, error in errors.items())
    if all(map(_is_temporary, errors.values())):
        return Check(rpc.name, "unavailable", detail, "check its URL, or try again when it is back")
    remedy = f"use an endpoint on {DEPLOYMENTS[rpc.chain_id].name} with {', '.join(errors)}"
    return Check(rpc.name, "failed", detail, remedy)


def _is_temporary(error: ProviderError) -> bool:
    return error.kind in _TEMPORARY_KINDS or (error.kind == "status" and error.transient)
