"""A bot's state folder: its lock, its latches, and how the bot in it stands."""

import fcntl
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from botkit.ops.errors import AlreadyRunning, Unlockable
from botkit.ops.files import read_json, write_json
from botkit.ops.latches import Latches
from botkit.ops.orders import OperatorOrder, Status, filed_status, waiting_halt
from botkit.ops.requests import send_request
from botkit.ops.sockets import ask_all, remove_sockets


class StateFolder:
    """The folder where a bot keeps its state, and through which commands reach it while it runs.

    Its `path` is `$XDG_STATE_HOME/botkit/NAME`, with that variable taken from `environ`. It is made
    if it is missing, readable by its owner alone. A command has its own as `call.folder`.
    """

    def __init__(self, name: str, environ: Mapping[str, str]) -> None:
        home = Path(environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        self.path = home / "botkit" / name
        self.locked = False
        """Whether the lock is held through this object."""
        with suppress(OSError):  # `lock` reports it, and a cancel can do without the folder
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)

    @contextmanager
    def lock(self, *, shared: bool = False, wait_seconds: float = 1) -> Iterator[None]:
        """Be the only process that acts for this bot, during the block or until the process dies.

        With `shared`, others that ask the same may hold it too. It blocks for up to `wait_seconds`,
        since commands take the lock for an instant to see whether a bot runs. Then it raises
        `AlreadyRunning`, even if the holder is this very process. Raises `CommandFailed` if the
        folder cannot be locked at all.
        """
        give_up_at = time.monotonic() + wait_seconds
        while not (locks := self._try_lock(fcntl.LOCK_SH if shared else fcntl.LOCK_EX)):
            if time.monotonic() >= give_up_at:
                held = self.path / "lock"
                message = f"another copy is running: it holds {held}, so this one does nothing"
                raise AlreadyRunning(message)
            time.sleep(0.05)
        with locks:
            if not shared:
                remove_sockets(self.path)
            self.locked = True
            try:
                yield
            finally:
                self.locked = False

    def running(self) -> list[dict[str, Any]] | None:
        """The state of each supervisor that can halt, or None if no process holds the lock.

        Each has `name`, `phase`, `reason`, `latched` and `data_time`. Compare the result with None:
        a process that is starting may give an empty list. It blocks for up to 2 s on a silent one.
        """
        try:
            with self.lock(wait_seconds=0):
                return None
        except Unlockable:
            return None
        except AlreadyRunning:
            return [state for status in self.ask() if status for state in status.supervisors]

    def ask(self, order: OperatorOrder | None = None) -> list[Status | None]:
        """The status of each process here, after it has obeyed `order`; None for a silent one.

        Where no process has a socket, it is the status file, which may be from before the order.
        """
        return ask_all(self.path, order) or [filed_status(self.path)]

    async def request(self, request: object, *, timeout: float = 60) -> Any:
        """Send a JSON value to the running bot's `Bot.answer`, and return what that returns.

        Raises `ConfigError` if that did, and `CommandFailed` for any other failure, or for no
        answer in `timeout` seconds. The bot may still act on a request that has timed out.
        """
        return await send_request(self.path, request, timeout)

    def halt_reason(self) -> str | None:
        """Why the bot waits for `resume`, if it does, or will as soon as it next runs."""
        order = waiting_halt(self.path)
        reason = order.reason if order else next(iter(self.latches().values()), None)
        return "no reason was given" if reason == "" else reason

    def latches(self) -> Latches:
        """The halts that wait for `resume`, read afresh. Change them only under the lock."""
        return Latches(self.path / "latches.json")

    def read(self, name: str) -> Any:
        """The JSON in the file `name`, or None if there is none. Raises `OSError` if damaged."""
        return read_json(self.path / name)

    def write(self, name: str, value: object) -> None:
        """Store `value` as JSON in the file `name`, or raise `OSError`.

        The file is replaced whole, so that neither a reader nor a crash sees half of it.
        """
        write_json(self.path / name, value)

    def _try_lock(self, mode: int) -> ExitStack | None:
        """Lock the folder and the file `lock` in it, or whichever of them the disk allows.

        The folder needs no write, and stays locked if the file is deleted. The file is what 0.1.0
        locks, and what a network file system can lock.
        """
        targets = [(self.path, os.O_RDONLY), (self.path / "lock", os.O_RDWR | os.O_CREAT)]
        failures = []
        with ExitStack() as locks:
            for path, flags in targets:
                try:
                    descriptor = os.open(path, flags, 0o600)
                    locks.callback(os.close, descriptor)
                    fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
                except BlockingIOError:
                    return None
                except OSError as error:
                    failures.append(error.strerror)
            if len(failures) == len(targets):
                raise Unlockable(f"cannot lock {self.path}: {failures[0]}")
            return locks.pop_all()
