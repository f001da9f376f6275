"""What only a real process shows: signals, exit codes, resource limits and its own output."""

import fcntl
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.ops.toy import PROGRAM
from tests.support.processes import PATIENCE, events_of, eventually


@contextmanager
def toy(*arguments, actors="", **options):
    with Path("log").open("a") as log:
        process = subprocess.Popen(
            [sys.executable, PROGRAM, *arguments, "--json"],
            env={**os.environ, "TOY_ACTORS": actors},
            **{"stdout": log, **options},
        )
    with process:
        try:
            yield process
        finally:
            process.kill()


def logged(name):
    whole_lines = Path("log").read_text().rpartition("\n")[0]
    return [event for event in events_of(whole_lines) if event["event"] == name]


def test_a_blocked_loop_is_reported_and_sigterm_still_ends_the_process():
    with toy("start", "--stop-timeout", "0.1", actors="Sleeper") as bot:
        (blocked,) = eventually(lambda: logged("loop.blocked"))
        bot.terminate()
        assert bot.wait(PATIENCE) == 1
    assert blocked["where"][-1].startswith("toy.py:")
    assert logged("bot.stopped")[0]["leftovers"] == ["offer"]


def test_sigterm_ends_a_process_in_which_no_thread_can_run():
    with toy("start", "--stop-timeout", "0.1", actors="Backtracker", stderr=subprocess.PIPE) as bot:
        eventually(lambda: logged("trouble.begins"))
        time.sleep(0.5)
        bot.terminate()
        assert bot.wait(PATIENCE) == 1
        assert b"toy.py" in bot.stderr.read() or logged("bot.stopped")


def test_an_actor_that_never_ends_does_not_keep_a_command_alive():
    with toy("once", actors="Immortal") as command:
        assert command.wait(PATIENCE) == 1
    assert logged("command.failed")


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_pause_is_not_a_block_and_a_full_disk_defeats_neither_halt_nor_later_logging():
    def fill_the_disk(pid=0):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))

    with toy("start", "--port", "0") as bot:
        eventually(lambda: logged("offer.posted"))
        bot.send_signal(signal.SIGSTOP)
        time.sleep(1.5)
        bot.send_signal(signal.SIGCONT)
        fill_the_disk(bot.pid)
        with toy("halt", preexec_fn=fill_the_disk) as halt:
            assert halt.wait(PATIENCE) == 0
        port = logged("http.serving")[0]["port"]
        assert "halted" in httpx.get(f"http://127.0.0.1:{port}/readyz").text
        resource.prlimit(bot.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        bot.terminate()
        assert bot.wait(PATIENCE) == 0
    assert (len(logged("bot.stopped")), logged("loop.blocked")) == (1, [])


@pytest.mark.skipif(sys.platform != "linux", reason="needs F_SETPIPE_SZ")
@pytest.mark.parametrize("output", ["closed", "stuck"])
def test_halt_does_not_need_its_output(output):
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)))
    close = (lambda: os.closerange(1, 3)) if output == "closed" else None
    with toy("halt", stdout=writer, stderr=writer, preexec_fn=close) as halt:
        assert halt.wait(PATIENCE) == 0
    os.close(reader)
    os.close(writer)
