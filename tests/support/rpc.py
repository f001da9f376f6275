"""An `Rpc` in front of providers in this process."""

import httpx

from botkit.abi import Call, words
from botkit.chain import LogFilter, Rpc
from botkit.config import Secret
from botkit.reads import HttpClient
from botkit.testing import network

LOGGER = bytes([0x10] * 20)
WANTED = LogFilter([LOGGER])


def connect(*handlers, chain_id=31337, limits=None):
    """An `Rpc` with one URL for each handler."""
    urls = [Secret(f"http://{number}.invalid") for number in range(len(handlers))]
    with network(lambda request: handlers[int(request.url.host[0])](request)):
        return Rpc(HttpClient("rpc", *urls), chain_id, limits)


def error(message, code=-32000):
    """One call's refusal, for `per_call`."""
    return {"error": {"code": code, "message": message}}


def refusal(message, code=-32000, status=200):
    """A response that refuses a whole request."""
    return httpx.Response(status, json={"jsonrpc": "2.0", "id": None, **error(message, code)})


def complaints(events):
    return [event.message for event in events if event.level in ("warning", "error")]


async def balances(rpc, node, count=5):
    """Reads accounts that hold 1, 2, 3... wei, in one batch, and checks each answer."""
    accounts = [(0x1000 + number).to_bytes(20) for number in range(count)]
    for number, account in enumerate(accounts[:50], 1):
        node.edit(account, balance=number)
    batch = rpc.batch()
    answers = [batch.balance(account) for account in accounts]
    await batch.send()
    assert [answer.value for answer in answers] == [
        wei if wei <= 50 else 0 for wei in range(1, count + 1)
    ]


def write_logs(node, count, gap):
    node.edit(LOGGER, code=bytes.fromhex("365f5f37365fa0"))
    for number in range(count):
        node.transact(LOGGER, Call(LOGGER, words(number), "log", bytes))
        node.mine(gap)


async def logged_numbers(rpc, node, first=1):
    logs = await rpc.logs_between(first, node.head.number, [WANTED, WANTED])
    return [int.from_bytes(log.data) for log in logs]
