"""Polls of handlers, which anyone may have written."""

from collections.abc import Sequence

import trio

from botkit.abi import Call
from botkit.chain import Block, CallOutcome, Rpc
from botkit.reads import ProviderError
from bots.indexer.cow.orders import Order
from bots.indexer.cow.polls import PollRefusal, read_poll

_CALL_SECONDS = 10
_PROVIDERS_OWN_FAILURES = ("lagging", "pruned", "rate_limit", "quota", "cooldown", "wrong_chain")


async def poll(
    rpc: Rpc, block: Block, calls: Sequence[Call[bytes]]
) -> list[Order | PollRefusal | None]:
    """What each handler says, or None where the node gave no answer in ten seconds.

    A contract can make a node hang, fail or answer at any length, so none of those is an outage.
    """

    def is_final(outcome: CallOutcome) -> bool:
        """A call that ran out of gas, perhaps a neighbour's doing, gives no reason."""
        return len(calls) == 1 or read_poll(outcome.succeeded, outcome.data) != PollRefusal()

    batch = rpc.batch(block, multicall=True)
    answers = [batch.outcome(call, is_final=is_final) for call in calls]
    try:
        with trio.move_on_after(_CALL_SECONDS):
            await batch.send()
    except ProviderError as error:
        if error.status == 429 or error.kind in _PROVIDERS_OWN_FAILURES:
            raise
    return [
        read_poll(answer.value.succeeded, answer.value.data) if answer.known else None
        for answer in answers
    ]
