"""The Sender with many sends at once, and a Follower's backfill from anvil."""

import multiprocessing
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import httpx
import trio
import vyper
from attrs import define

from botkit import Supervisor, listen
from botkit.abi import Abi, Call, Contract, from_hex, to_hex
from botkit.chain import (
    Advance,
    Follower,
    Journal,
    LocalSigner,
    LogFilter,
    Permit,
    Rpc,
    Send,
    Sender,
)
from botkit.config import Secret
from botkit.reads import HttpClient
from botkit.testing import Node, Provider, RpcServer, capture_events, simulate, supervised
from tests.support.anvil import running_anvil
from tests.support.processes import serving
from tests.support.rpc import connect

_LATENCY_SECONDS = 0.05
_TRANSFERS_PER_BLOCK = 15
_TOKEN = f"""
event Transfer:
    sender: indexed(address)
    receiver: indexed(address)
    amount: uint256

@external
def scatter():
    for index: uint256 in range({_TRANSFERS_PER_BLOCK}):
        chance: uint256 = convert(keccak256(abi_encode(block.number, index)), uint256)
        log Transfer(
            sender=convert(chance % 2**160, address),
            receiver=convert(chance >> 96, address),
            amount=chance % 10**24,
        )
"""


async def blocks_for_sends(count, folder):
    """From the head when they are asked for, to the block of the last. Blocks are 2 s apart."""
    node, signer, target = Node(31337), LocalSigner(Secret("0x" + "11" * 32)), bytes([9] * 20)
    node.edit(signer.address, balance=10**18)
    provider, receipts = Provider(RpcServer(node)), []
    provider.latency_seconds = _LATENCY_SECONDS

    async def send(number):
        receipts.append(await sender.ask(Send, Call(target, bytes([number]), "work", bytes)))

    with Journal(Path(folder, "journal.db")) as journal:
        root, permits = Supervisor("root", permanent=True), [Permit(target, b"")]
        sender = root.add(Sender, connect(provider), signer, journal, permits, in_flight=count)
        async with supervised(root), trio.open_nursery() as nursery:
            asked_at = node.sync().number
            for number in range(count):
                nursery.start_soon(send, number)
    assert len({receipt.hash for receipt in receipts}) == count
    return max(receipt.block_number for receipt in receipts) - asked_at


@define(kw_only=True)
class Transfers(Follower):
    event: object
    database: sqlite3.Connection

    async def apply(self, step):
        assert isinstance(step, Advance)
        rows = []
        for log in step.logs:
            sender, receiver, amount = self.event.decode(log)
            timestamp = step.blocks[log.block_number].timestamp
            rows.append((log.block_number, log.index, timestamp, sender, receiver, str(amount)))
        with self.database:
            self.database.executemany("INSERT INTO transfers VALUES (?, ?, ?, ?, ?, ?)", rows)


async def backfill(url, token, abi):
    """The rows stored, and this process's CPU time for them. Its imports are not counted."""
    event, began = Contract(token, Abi(abi)).event("Transfer"), time.process_time()
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(sqlite3.connect(Path(folder, "transfers.db"))) as database,
        Journal(Path(folder, "journal.db")) as journal,
        capture_events() as events,
    ):
        columns = "block, position, time, sender, receiver, amount, PRIMARY KEY (block, position)"
        database.execute(f"CREATE TABLE transfers ({columns})")
        async with HttpClient("rpc", Secret(url)) as http, trio.open_nursery() as nursery:
            root = Supervisor("root")
            root.add(
                Transfers,
                rpc=Rpc(http, 31337),
                filters=[LogFilter.of(event)],
                journal=journal,
                full_headers=False,
                event=event,
                database=database,
            )
            nursery.start_soon(root.run)
            await events.next("sync.done")
            root.stop()
        seconds = time.process_time() - began
        return *database.execute("SELECT count(*) FROM transfers WHERE time").fetchone(), seconds


def measure_backfill(blocks):
    compiled = vyper.compile_code(_TOKEN, output_formats=["bytecode", "abi"])
    genesis = int(time.time()) - 2 * blocks
    with running_anvil(31337, "--timestamp", str(genesis), "--prune-history", "16") as anvil:
        anvil("anvil_setBlockTimestampInterval", 2)
        token, payer = anvil.deploy(from_hex(compiled["bytecode"])), anvil("eth_accounts")[0]
        scatter = {"to": to_hex(token), "data": to_hex(Contract(token).call("scatter()").data)}
        for _ in range(blocks):
            anvil("eth_sendTransactionSync", {"from": payer, "gas": hex(200_000), **scatter})

        async def forward(request):
            async with httpx.AsyncClient(trust_env=False, verify=False, timeout=60) as client:
                headers = {"content-type": "application/json"}
                reply = await client.post(anvil.url, content=request.content, headers=headers)
            return httpx.Response(reply.status_code, content=reply.content)

        provider = Provider(forward)
        provider.latency_seconds = _LATENCY_SECONDS
        with serving(provider) as url, multiprocessing.get_context("spawn").Pool(1) as pool:
            rows, seconds = pool.apply(trio.run, (backfill, url, token, compiled["abi"]))
    assert rows == blocks * _TRANSFERS_PER_BLOCK
    return {
        "backfill_calls": provider.calls.total(),
        "backfill_logs_per_cpu_s": round(rows / seconds),
    }


def measure(tiny):
    with tempfile.TemporaryDirectory() as folder, listen(lambda event: None):
        blocks = simulate(blocks_for_sends, 20, folder)
    return {"sends20_blocks": blocks, **measure_backfill(10 if tiny else 2000)}
