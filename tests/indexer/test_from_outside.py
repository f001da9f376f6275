"""`botkit indexer` as separate processes."""

import os
import pty
import re
import signal
import subprocess
import time
from pathlib import Path

import httpx
import pytest

from botkit.abi import to_hex
from bots.indexer.sandbox import stand_ins
from bots.indexer.sandbox.world import SAFE, USER
from tests.support.anvil import running_anvil
from tests.support.cow import all_fulfilled, install_cow
from tests.support.processes import BOTKIT, botkit, events_of, eventually, served, serving, started


@pytest.fixture
def sandbox(tmp_path):
    with served("indexer", tmp_path) as serving_:
        yield serving_


def address_of(bot):
    return f"http://127.0.0.1:{bot.until('http.serving')['port']}"


def counts(url):
    query = "{ g: conditionalOrderGenerators { totalCount } o: discreteOrders { totalCount } }"
    data = httpx.post(f"{url}/graphql", json={"query": query}).json()["data"]
    return data["g"]["totalCount"], data["o"]["totalCount"]


def test_it_serves_what_it_indexed_and_shows_an_unavailable_orderbook(sandbox):
    sandbox.post("fail", provider="orderbook", status=429)
    with started("indexer", "start", "--config", sandbox.settings, "--port", 0) as bot:
        url = address_of(bot)
        assert bot.until("ob:unavailable")["status"] == 429
        assert "orderbook unavailable" in httpx.get(f"{url}/readyz").text
        assert (
            'indexer_orderbook_available{chain="mainnet"} 0.0' in httpx.get(f"{url}/metrics").text
        )
        eventually(lambda: counts(url)[1] == 5)  # those that Trade logs show to be filled
        sandbox.post("recover")
        eventually(lambda: httpx.get(f"{url}/readyz").status_code == 200)

        def statuses():
            reply = httpx.get(f"{url}/api/orders/by-owner/{to_hex(SAFE)}").json()
            return {order["status"] for order in reply["orders"]}

        eventually(lambda: statuses() == {"fulfilled", "cancelled", "open"})
        listing = botkit("indexer", "orders", to_hex(USER), "--config", sandbox.settings).stdout
        assert all(words in listing for words in ("1 of 3 filled, 2 expired", "flash loan"))
        assert (bot.stop(), bot.named("bot.halted")) == (0, [])


def test_schemathesis_finds_nothing_in_the_openapi_document(sandbox):
    with started("indexer", "start", "--config", sandbox.settings, "--port", 0) as bot:
        url = address_of(bot)
        eventually(lambda: httpx.get(f"{url}/readyz").status_code == 200)
        program = Path(BOTKIT).with_name("schemathesis")
        options = ["--checks", "all", "--seed", "1", "--max-examples", "20", "--no-color"]
        done = subprocess.run(
            [program, "run", f"{url}/openapi.json", *options], capture_output=True, text=True
        )
        assert (done.returncode, "Tested: 9" in done.stdout) == (0, True), done.stdout
        assert bot.named("http.failed") == []


def test_a_node_on_another_chain_is_refused(sandbox):
    variables = {
        "GNOSIS_RPC_URL": f"{sandbox.url}/rpc/SECRETKEY",
        "GNOSIS_ORDERBOOK_URL": sandbox.url,
    }
    done = botkit("indexer", "start", env={**os.environ, **variables})
    assert done.returncode == 2
    assert "GNOSIS_RPC_URL: answers with another chain id" in done.stderr
    assert "SECRETKEY" not in done.stdout + done.stderr


def test_a_terminal_gets_a_progress_bar(sandbox):
    ours, theirs = pty.openpty()
    environ = {**os.environ, "ETH_GET_LOGS_BLOCK_RANGE_1": "1000", "COLUMNS": "100"}
    with subprocess.Popen(
        [BOTKIT, "indexer", "start", "-c", sandbox.settings], stdout=theirs, env=environ
    ) as process:
        shown = b""
        while b"sync.done" not in shown:
            shown += os.read(ours, 4096)
        process.kill()
    os.close(ours)
    os.close(theirs)
    bars = re.findall(rb"\[([#-]{20})\] mainnet ([\d.]+)%, .*? left", shown)
    assert len({bar for bar, _ in bars}) > 1
    for bar, percent in bars:
        assert bar.count(b"#") == pytest.approx(float(percent) / 5, abs=0.6)


def test_killing_the_writer_hands_its_chain_to_the_standby(sandbox, postgres):
    environ = {**os.environ, "DATABASE_URL": postgres.new_database()}
    indexer = ("indexer", "start", "--config", sandbox.settings)
    with started(*indexer, env=environ) as writer:
        writer.until("sync.done")
        with (
            started(*indexer, env=environ) as standby,
            started("indexer", "start", "--api-only", "--port", 0, env=environ) as replica,
        ):
            url = address_of(replica)
            standby.until("writer.standby")
            for _ in range(30):
                sandbox.post("trade")
            writer.stop(signal.SIGKILL)
            standby.until("writer.leading")
            standby.until("generators.created")
            eventually(lambda: counts(url)[0] == sandbox.state()["generators"])
            eventually(lambda: httpx.get(f"{url}/readyz").status_code == 200)


@pytest.mark.anvil
def test_from_anvil_through_kills_and_a_real_reorg():
    with (
        running_anvil(1, "--timestamp", str(int(time.time()) - 9000)) as anvil,
        serving(all_fulfilled) as book,
    ):
        install_cow(anvil)
        anvil("anvil_setBlockTimestampInterval", 12)
        for salt in range(120):
            anvil.transact(SAFE, stand_ins.create(stand_ins.twap(salt, n=2, t=1, t0=1)))
        variables = {"RPC_URL": anvil.url, "ORDERBOOK_URL": book, "START_BLOCK": "0"}
        environ = {**os.environ, "ETH_GET_LOGS_BLOCK_RANGE_1": "10"}
        environ |= {f"MAINNET_{name}": value for name, value in variables.items()}
        for event in ("bot.started", "generators.created", "orders.updated"):
            with started("indexer", "start", env=environ) as doomed:
                doomed.until(event)
        with started("indexer", "start", "--port", 0, env=environ) as bot:
            url = address_of(bot)
            eventually(lambda: counts(url) == (120, 240))
            anvil("anvil_reorg", 3, [])
            assert bot.until("chain.reorg")["depth"] >= 3
            anvil.transact(SAFE, stand_ins.create(stand_ins.twap(999, n=3, t=1, t0=1)))
            eventually(lambda: counts(url) == (118, 237))


def test_the_demo_tells_the_whole_story():
    done = botkit("indexer", "demo", "--json")
    story = iter(f"{event['event']} {event['message']}" for event in events_of(done.stdout))
    expected = [
        "sync.progress",
        "429); retrying in 2.00",
        "ob:unavailable",
        "1 fulfilled, 2 undecided",
        "2 cancelled, 1 fulfilled",
        "chain.reorg",
    ]
    assert done.returncode == 0
    assert all(any(words in line for line in story) for words in expected)
