"""Calls to contracts that anyone may have written."""

from collections.abc import Callable, Sequence

import trio

from botkit.abi import Call
from botkit.chain import Block, CallOutcome, Rpc
from botkit.reads import ProviderError

CALL_SECONDS = 10
_NO_CONTRACTS_DOING = ("lagging", "pruned", "rate_limit", "quota", "cooldown", "wrong_chain")


async def ask_strangers(
    rpc: Rpc,
    block: Block,
    calls: Sequence[Call[object]],
    *,
    is_final: Callable[[CallOutcome], bool],
    seconds: float = CALL_SECONDS,
) -> list[CallOutcome | None]:
    """Each call's outcome, or None where the node gave none within `seconds`.

    A contract can make a node hang, fail or answer at any length, so none of those is an outage.
    """
    batch = rpc.batch(block, multicall=True)
    answers = [batch.outcome(call, is_final=is_final) for call in calls]
    try:
        with trio.move_on_after(seconds):
            await batch.send()
    except ProviderError as error:
        if error.status == 429 or error.kind in _NO_CONTRACTS_DOING:
            raise
    return [answer.value if answer.known else None for answer in answers]
