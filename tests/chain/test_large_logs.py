"""A log may hold megabytes of anyone's choosing. They cost bounded memory, and halt nothing."""

import pytest

from botkit.abi import Call
from botkit.chain import Rpc
from botkit.config import Secret
from botkit.reads import HttpClient
from botkit.testing import network, simulated
from tests.support.following import LOGGER, Chain, until

LARGE = bytes(100_000)


def chain_with_large_logs(blocks, logs_per_block):
    """No reply may hold over two of them, unless it is of a single block."""
    chain = Chain()
    for _ in range(blocks):
        for _ in range(logs_per_block):
            chain.node.queue(LOGGER, Call(LOGGER, LARGE, "log", bytes))
        chain.node.mine()
    chain.node.mine(100)
    with network(chain.provider):
        http = HttpClient("rpc", Secret("http://node.invalid"), max_response_bytes=500_000)
    chain.rpc = Rpc(http, chain.node.chain_id)
    return chain


@simulated
async def test_a_block_whose_logs_outgrow_the_usual_reply_is_still_read():
    chain = chain_with_large_logs(blocks=1, logs_per_block=4)
    async with chain.following() as events:
        await until(events, "sync.done")
    assert [log.data for log in chain.seen] == [LARGE] * 4


@pytest.mark.parametrize(
    ("limit", "most_logs"), [("_LOGS_PER_PIECE", 2), ("LOGS_PER_STRETCH", 4)], ids=str
)
@simulated
async def test_large_logs_are_held_and_applied_a_few_at_a_time(monkeypatch, limit, most_logs):
    monkeypatch.setattr("botkit.chain.logs.reading._LOGS_PER_PIECE", 10**6)
    monkeypatch.setattr(f"botkit.chain.logs.reading.{limit}", 150)
    chain = chain_with_large_logs(blocks=12, logs_per_block=1)
    async with chain.following() as events:
        await until(events, "sync.done")
    assert len(chain.seen) == 12
    assert max(len(step.logs) for step in chain.steps) <= most_logs
