"""The indexer: a cold sync from anvil, and its queries as the database grows."""

import os
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import datetime
from functools import partial
from pathlib import Path

import trio

from benchmarks.timing import interleaved, mib
from botkit.abi import to_hex
from botkit.config import Secret
from bots.indexer.api.app import Api
from bots.indexer.config import load
from bots.indexer.sandbox import stand_ins
from bots.indexer.store.database import Database
from tests.support.anvil import running_anvil
from tests.support.cow import PAGE, PARTS, TWAPS, Client, all_fulfilled, fill_database, install_cow
from tests.support.postgres import running_postgres
from tests.support.processes import serving, started

_OWNERS = [(n + 1).to_bytes(20) for n in range(200)]


def chain_of(stack, twaps):
    genesis = int(time.time()) - 12 * (twaps + 200)
    anvil = stack.enter_context(
        running_anvil(1, "--timestamp", str(genesis), "--prune-history", "16")
    )
    install_cow(anvil)
    anvil("anvil_setBlockTimestampInterval", 12)
    for owner in _OWNERS:
        anvil("anvil_setBalance", to_hex(owner), hex(10**22))
    for salt in range(twaps):
        call = stand_ins.create(stand_ins.twap(salt, n=5, t=60))
        fields = {"from": _OWNERS[salt % len(_OWNERS)], "to": call.to, "data": call.data}
        anvil(
            "eth_sendTransactionSync",
            {"gas": hex(200_000), **{name: to_hex(value) for name, value in fields.items()}},
        )
    anvil("anvil_mine", 150)
    return anvil.url


def cold_sync(rpc_url, book_url, twaps, peaks):
    """From `bot.started` until every part has its status. Start-up is not counted."""
    with tempfile.TemporaryDirectory() as home:
        where = {
            "MAINNET_RPC_URL": rpc_url,
            "MAINNET_ORDERBOOK_URL": book_url,
            "MAINNET_START_BLOCK": "0",
        }
        environ = {"PATH": os.environ["PATH"], "XDG_STATE_HOME": home, **where}
        with started(
            "indexer", "start", env={**environ, "ORDERBOOK_REQUESTS_PER_SECOND": "1000000"}
        ) as bot:
            first, done = bot.until("bot.started"), 0
            while done < 5 * twaps:
                last = bot.until("orders.updated")
                done += last["counts"]["fulfilled"]
                peaks.append(mib(bot.process.pid))
    began, ended = (datetime.fromisoformat(event["time"]) for event in (first, last))
    return (ended - began).total_seconds()


async def three_queries(database):
    client, owner = Client(Api(database, load(None, {}))), to_hex(_OWNERS[0])
    began = time.perf_counter()
    first, *_ = (await client.query(TWAPS, resolvedOwner=owner, **PAGE))["twapOrders"]["items"]
    await client.query(PARTS, parentEventId=first["eventId"], **PAGE)
    assert len((await client.get(f"/api/orders/by-owner/{owner}")).json()["orders"]) == 50
    return time.perf_counter() - began


def query_times(urls, twaps):
    """Each owner has ten TWAPs at either size, so the answers are alike."""
    with ExitStack() as stack:
        databases = [stack.enter_context(closing(Database(Secret(url), Path()))) for url in urls]
        for database, size in zip(databases, (twaps, 10 * twaps), strict=True):
            fill_database(database, size, size // 10)
        return interleaved(
            31, *(partial(trio.run, three_queries, database) for database in databases)
        )


def measure(tiny):
    small, peaks = 10 if tiny else 200, []
    with ExitStack() as stack:
        book = stack.enter_context(serving(all_fulfilled))
        chains = {size: chain_of(stack, size) for size in (small, 10 * small)}
        syncs = (partial(cold_sync, url, book, size, peaks) for size, url in chains.items())
        short, long = interleaved(1 if tiny else 7, *syncs)
    with tempfile.TemporaryDirectory() as home:
        before, after = query_times([f"sqlite:///{home}/{name}.db" for name in "ab"], 10 * small)
    return {
        "index_events_per_s": round(10 * small / long),
        "index_peak_mib": max(peaks),
        "index_cost_at_10x": long / short,
        "query_cost_at_10x": after / before,
        "three_queries_ms": 1000 * after,
    }


def measure_long(tiny):
    twaps, peaks, fifths = 10 if tiny else 20_000, [], range(1, 6)
    with ExitStack() as stack:
        took = cold_sync(
            chain_of(stack, twaps), stack.enter_context(serving(all_fulfilled)), twaps, peaks
        )
    with running_postgres() as server:
        before, after = query_times([server.new_database() for _ in "ab"], max(10, twaps // 10))
    return {
        "index_20000_events_per_s": round(twaps / took),
        "index_20000_peak_mib_by_fifth": [round(peaks[len(peaks) * n // 5 - 1]) for n in fifths],
        "postgres_query_cost_at_10x": after / before,
        "postgres_three_queries_ms": 1000 * after,
    }
