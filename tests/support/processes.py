"""The `botkit` command as a user runs it: another process, seen through its output."""

import json
import queue
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import trio

from botkit.testing import serve

BOTKIT = str(Path(sys.executable).with_name("botkit"))
PATIENCE = 90  # seconds; only a test that is failing waits this long


def botkit(*arguments, **options):
    command = [BOTKIT, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)


def events_of(output):
    return [json.loads(line) for line in output.splitlines()]


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return value


class Running:
    def __init__(self, arguments, env):
        command = [BOTKIT, *map(str, arguments), "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen(command, text=True, env=env, **pipes)
        self.lines = []
        self._unread = queue.Queue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self.process.stdout:
            for line in self.process.stdout:
                self.lines.append(line)
                self._unread.put(line)
        self._unread.put(None)

    def until(self, name):
        """The next event of this name that no earlier call has passed over."""
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                line = self._unread.get(timeout=max(0, deadline - time.monotonic()))
            except queue.Empty:
                line = None
            assert line is not None, f"no {name} in:\n{''.join(self.lines[-30:])}"
            if (event := json.loads(line))["event"] == name:
                return event

    def named(self, name):
        return [event for event in events_of("".join(self.lines)) if event["event"] == name]

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        code = self.process.wait(PATIENCE)
        self._reader.join()
        return code


@contextmanager
def started(*arguments, env=None):
    running = Running(arguments, env)
    try:
        yield running
    finally:
        running.stop(signal.SIGKILL)


class Served:
    """A bot's served sandbox, and its control routes."""

    def __init__(self, ready):
        self.url, self.settings = ready["url"], Path(ready["settings"])

    def post(self, action, **params):
        httpx.post(f"{self.url}/sandbox/{action}", params=params).raise_for_status()

    def state(self):
        return httpx.get(f"{self.url}/sandbox/state", timeout=PATIENCE).json()


@contextmanager
def served(bot, folder):
    with started(bot, "sandbox", "--dir", folder) as sandbox:
        yield Served(sandbox.until("sandbox.ready"))


@contextmanager
def serving(handler):
    """Serve a handler on loopback, from a thread."""
    ready, found = threading.Event(), {}

    async def main():
        async with trio.open_nursery() as nursery:
            found.update(port=await nursery.start(serve, handler), scope=nursery.cancel_scope)
            found["token"] = trio.lowlevel.current_trio_token()
            ready.set()

    thread = threading.Thread(target=trio.run, args=[main])
    thread.start()
    ready.wait()
    try:
        yield f"http://127.0.0.1:{found['port']}"
    finally:
        found["token"].run_sync_soon(found["scope"].cancel)
        thread.join()
