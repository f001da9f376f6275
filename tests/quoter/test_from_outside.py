"""`botkit quoter` as separate processes, against the served sandbox."""

import fcntl
import json
import os
import pty
import signal
import subprocess
import sys

import httpx
import pytest
import yaml
from eth_account import Account

from tests.support.processes import BOTKIT, botkit, events_of, eventually, served, started


@pytest.fixture
def sandbox(tmp_path):
    with served("quoter", tmp_path) as serving:
        yield serving


def quoter(*arguments):
    """One command, with the config that the sandbox wrote into the working folder."""
    done = botkit("quoter", *arguments, "--json")
    return done.returncode, events_of(done.stdout)


def standing(sandbox):
    state = sandbox.state()
    return state["takeable_offers"], state["maker_transactions"]


def test_blips_outages_and_sigterm(sandbox):
    config = yaml.safe_load(sandbox.settings.read_text())
    with started("quoter", "start", "--config", sandbox.settings, "--port", 0) as bot:
        url = f"http://127.0.0.1:{bot.until('http.serving')['port']}"
        bot.until("ladder.published")
        assert httpx.get(f"{url}/readyz").status_code == 200

        sandbox.post("fail", provider="api", count=2)
        assert [bot.until("read.retry")["status"] for _ in range(2)] == [503, 503]
        eventually(lambda: "botkit_data_age_seconds" in httpx.get(f"{url}/metrics").text)
        assert standing(sandbox) == (10, 1)

        sandbox.post("fail", provider="api", status=500)
        assert bot.until("bot.halted")["status"] == 500
        bot.until("offers.cancelled")
        assert standing(sandbox) == (0, 2)
        assert "HTTP status 500" in httpx.get(f"{url}/readyz").text
        assert httpx.get(f"{url}/healthz").status_code == 200
        sandbox.post("recover")
        bot.until("bot.resumed")
        bot.until("ladder.published")
        assert standing(sandbox) == (10, 3)
        metrics = httpx.get(f"{url}/metrics").text
        assert 'botkit_halts_total{latched="false",supervisor="quoting"} 1.0' in metrics
        assert (
            'botkit_read_retries_total{kind="status",provider="morpho-api",status="503"} 2.0'
            in metrics
        )
        for name in (
            "botkit_mailbox_depth",
            "quoter_live_offers",
            "quoter_exposure_units",
            "botkit_gas_used",
        ):
            assert f"\n{name}" in metrics

        bot.process.send_signal(signal.SIGINT)
        assert bot.stop() == 0
        assert standing(sandbox) == (0, 4)
    output = "".join(bot.lines) + metrics
    assert config["identity"]["makerPrivateKey"][2:] not in output
    assert config["chain"]["rpcUrl"].rpartition("/")[2] not in output
    assert all(
        {"time", "level", "event"} <= event.keys() for event in events_of("".join(bot.lines))
    )


def test_the_cancel_lands_after_an_rpc_outage(sandbox):
    with started("quoter", "start") as bot:
        bot.until("ladder.published")
        sandbox.post("fail", provider="rpc")
        bot.until("bot.halted")
        bot.until("read.unavailable")
        assert standing(sandbox) == (10, 1)
        sandbox.post("recover")
        bot.until("offers.cancelled")
        assert standing(sandbox) == (0, 2)


def test_halt_resume_status_and_a_second_copy(sandbox):
    with started("quoter", "start") as bot:
        bot.until("ladder.published")
        code, (refusal,) = quoter("start")
        assert code == 1
        assert "another copy" in refusal["message"]
        assert standing(sandbox) == (10, 1)
        _, (status,) = quoter("status")
        assert (status["state"], len(status["markets"][0]["trees"][0]["offers"])) == ("running", 10)
        assert quoter("halt", "--reason", "maintenance")[0] == 0
        assert standing(sandbox) == (0, 2)
        assert bot.stop() == 0
    with started("quoter", "start") as bot:
        bot.until("bot.started")
        assert bot.until("bot.halted")["reason"] == "maintenance"
        assert quoter("resume")[0] == 0
        bot.until("ladder.published")
        bot.stop(signal.SIGKILL)
    assert quoter("halt")[0] == 0  # with no bot running, it cleans up itself
    assert standing(sandbox) == (0, 4)
    _, (status,) = quoter("status")
    assert status["state"] == "stopped"
    assert status["latched"] is True
    assert status["spent"]["transactions"] == 4


def test_kill_9_between_broadcast_and_receipt_leaves_one_ladder_that_it_can_cancel(sandbox):
    with started("quoter", "start") as bot:
        bot.until("tx.sent")
        bot.stop(signal.SIGKILL)
        assert not bot.named("ladder.published")
    with started("quoter", "start") as bot:
        bot.until("ladder.published")
        assert standing(sandbox)[0] == 10
        assert bot.stop() == 0
    assert standing(sandbox)[0] == 0


def test_readonly_one_cycle_and_invalidate(sandbox, monkeypatch, tmp_path):
    code, (checked,) = quoter("setup-check")
    assert code == 0
    assert [check["name"] for check in checked["checks"]] == [
        *("maker", "rpc", "chain", "native-balance", "loan-allowance", "ratifier"),
        *("books", "offers", "reference", "quotes", "position-health"),
    ]
    code, events = quoter("--readonly", "--private-key", "not-loaded", "ladder")
    assert (code, events[1]["event"], standing(sandbox)) == (0, "readonly.make", (0, 0))

    code, events = quoter("ladder")
    assert (code, standing(sandbox)) == (0, (10, 1))
    offers = next(event for event in events if event["event"] == "ladder.published")["offers"]
    assert (quoter("invalidate", offers[0]["group"])[0], standing(sandbox)) == (0, (9, 2))

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "elsewhere"))
    code, (*_, checked) = quoter("setup-check")
    (failed,) = (check for check in checked["checks"] if check["status"] == "failed")
    assert code == 1
    assert failed["name"] == "offers"
    assert "invalidate" in failed["remedy"]
    sandbox.post("fail", provider="api")
    assert (quoter("invalidate")[0], standing(sandbox)) == (0, (0, 3))


def test_a_keystores_password_is_asked_for_without_echo(sandbox, tmp_path):
    key = yaml.safe_load(sandbox.settings.read_text())["identity"]["makerPrivateKey"]
    keystore = Account.encrypt(key, "open sesame", kdf="pbkdf2", iterations=2)
    (tmp_path / "key.json").write_text(json.dumps(keystore))
    ours, theirs = pty.openpty()
    command = [BOTKIT, "quoter", "--keystore", "key.json", "--interactive", "setup-check"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(command, start_new_session=True, **streams) as process:
        shown = b""
        while b"password: " not in shown:
            shown += os.read(ours, 4096)
        os.write(ours, b"open sesame\n")
        while b"position-health" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert process.returncode == 0
    assert b"sesame" not in shown


def test_the_demo_tells_the_whole_story():
    code, events = quoter("demo")
    story = iter(event["event"] for event in events)
    expected = (
        "ladder.published offer.filled ladder.published read.retry bot.halted offers.cancelled"
    )
    expected += " bot.resumed ladder.published offers.cancelled bot.stopped demo.totals"
    assert (code, all(name in story for name in expected.split())) == (0, True)
    assert events[-1]["gas"] == sum(event.get("gas_used", 0) for event in events)


def test_a_stuck_reader_of_its_output_holds_up_no_stop(sandbox):
    ours, theirs = os.pipe()
    os.write(theirs, bytes(fcntl.fcntl(theirs, fcntl.F_GETPIPE_SZ)))
    with subprocess.Popen([BOTKIT, "quoter", "start"], stdout=theirs) as process:
        try:
            eventually(lambda: standing(sandbox) == (10, 1))
            process.terminate()
            assert (process.wait(60), standing(sandbox)) == (0, (0, 2))
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


BLOCKING_QUOTER = """
import functools, sys, time, attrs
from botkit.ops import run_command
from bots.quoter.actors import Planner
from bots.quoter.cli import bot

class Blocking(Planner):
    def target_bps(self, settings, view):
        print("blocked", file=sys.stderr, flush=True)
        time.sleep(3600)

blocking = attrs.evolve(bot, build=functools.partial(bot.build, planner=Blocking))
sys.exit(run_command(blocking, ["start", "--json", "--stop-timeout", "0.1"]))
"""


def test_with_its_loop_blocked_sigterm_names_the_live_tree_and_halt_then_cancels_it(sandbox):
    assert quoter("ladder")[0] == 0
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", BLOCKING_QUOTER], text=True, **pipes) as process:
        try:
            assert process.stderr.readline() == "blocked\n"
            process.terminate()
            (leftover,) = events_of(process.communicate(timeout=60)[0])[-1]["leftovers"]
        finally:
            process.kill()
    assert (process.returncode, leftover.startswith("ladder tree")) == (1, True)
    assert (quoter("halt")[0], standing(sandbox)) == (0, (0, 2))


def test_halt_from_another_state_folder_does_not_claim_success(sandbox, monkeypatch, tmp_path):
    assert quoter("ladder")[0] == 0
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "sudo"))
    code, (*_, failure) = quoter("halt")
    assert code == 1
    assert "live offers" in failure["message"]
    assert "until `resume`" in quoter("ladder")[1][0]["message"]


def test_the_sandbox_replaces_its_own_config_and_no_other(tmp_path):
    for _ in range(2):
        with served("quoter", tmp_path) as sandbox:
            assert sandbox.url in sandbox.settings.read_text()
    sandbox.settings.write_text(
        real := "rpcUrl: http://127.0.0.1:8545 # and the only copy of a key"
    )
    assert (quoter("sandbox", "--dir", tmp_path)[0], sandbox.settings.read_text()) == (2, real)
