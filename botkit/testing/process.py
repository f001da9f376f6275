"""A whole bot, run against its sandbox inside this process."""

import os
import re
import shutil
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Protocol

import httpx
import trio

from botkit.actors import CleanupUnconfirmed, Supervisor
from botkit.actors.worker import Receive, Worker, wrap_receive
from botkit.events import listen, muted
from botkit.ops import Bot, StateFolder, problems
from botkit.testing.provider import network
from botkit.testing.simulation import Events

ORIGIN = "http://sandbox.invalid"

# A simulation has no use for a disk's durability, which would be a tenth of its time.
_MEMORY_DISK = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
_scratch_folder = ContextVar("scratch_folder", default=_MEMORY_DISK)


class World(Protocol):
    """As much of a `Sandbox` as a process needs."""

    settings_file: ClassVar[str]

    def settings(self, origin: str) -> str: ...

    async def __call__(self, request: httpx.Request) -> httpx.Response: ...


class Process:
    """A whole bot in this process, which a test can halt, stop, kill and start again.

    `running` makes one. Its state folder lasts from one `start` to the next.
    """

    def __init__(self, bot: Bot[Any], sandbox: World, home: Path, nursery: trio.Nursery) -> None:
        self.events = Events()
        self.root: Supervisor | None = None
        """The root supervisor, or None while the bot is dead or stopped."""
        self.exited_by_itself = False
        self.folders_lost = 0
        self.ordered_to_halt = False
        """True from `halt` until `resume`, whether or not the bot obeys."""
        self.disk_is_full = False
        self.hanging: dict[str, tuple[float, bool]] = {}
        """For each hanging actor, when its hang ends, and whether it is shielded."""
        self._bot = bot
        self._sandbox = sandbox
        self._nursery = nursery
        self._environ = {"XDG_STATE_HOME": str(home)}
        self._ended = trio.Event()
        self._leaving = self._killed = self._clean = self._planted = False
        (home / sandbox.settings_file).write_text(sandbox.settings(ORIGIN))
        self.config = bot.load(home / sandbox.settings_file, {})
        self.folder = StateFolder(bot.identity(self.config), self._environ)

    @property
    def alive(self) -> bool:
        """Whether it is running, and not on its way out."""
        return self.root is not None and not self._leaving

    @property
    def halted(self) -> bool:
        """Whether it says that it is halted, cleaned up or not."""
        statistics = self.root.statistics() if self.root else []
        return any(supervisor.reason for supervisor in statistics)

    @property
    def ready(self) -> bool:
        """Whether `/readyz` would pass."""
        return self.root is not None and not problems(self.root)

    def halt(self, reason: str) -> None:
        """As the `halt` command does to a running bot."""
        if self.root:
            self.ordered_to_halt = True
            self.root.halt(reason)

    def resume(self) -> None:
        """As the `resume` command does, whether or not the bot is running."""
        self.ordered_to_halt = False
        if self.root:
            self.root.resume()
        self.folder.latches().clear()

    def resume_after_planted_crashes(self) -> None:
        """Resume a bot that has latched because of `crash` or `hang`, as its operator would."""
        if self.root and self._planted and not self.ordered_to_halt:
            halts = (supervision.state.halt for supervision in self.root._supervision.subtree())
            reasons = (halt.reason for halt in halts if halt and halt.latched)
            if any(re.search("crashing: (PlantedCrash|Stuck)", reason) for reason in reasons):
                self.root.resume()

    async def start(self) -> None:
        """Start it, or start it again."""
        self._ended, self._leaving, self._killed = trio.Event(), False, False
        await self._nursery.start(self._run_bot)

    async def stop(self, deadline_seconds: float = 20) -> bool:
        """As SIGTERM does. Returns whether the clean-up was confirmed."""
        if self.root:
            self._leaving = True
            self.root.stop(deadline_seconds)
            await self._ended.wait()
        return self._clean

    async def kill(self, *, lose_folder: bool = False) -> None:
        """As SIGKILL does: from this instant nothing more of the bot's reaches the world."""
        self._killed = True
        await self.stop(0)
        if lose_folder:
            shutil.rmtree(self.folder.path)
            self.folder.path.mkdir()
            self.folders_lost += 1
            self.ordered_to_halt = False  # the latch was in that folder

    def actors(self) -> list[str]:
        """The names of the running actors."""
        return [worker.inbox.name for worker in self._workers() if worker.actor is not None]

    def crash(self, actor: str) -> None:
        """End an actor wherever it is waiting, as an exception there would."""
        self._planted = True
        for worker in self._workers():
            if worker.inbox.name == actor:
                worker.crash(PlantedCrash())

    async def hang(self, actor: str, seconds: float, *, shielded: bool = False) -> None:
        """Have an actor hang on each message for a time.

        If `shielded`, the hang cannot be cancelled, like that of a stuck thread.
        """
        self._planted, self.hanging[actor] = True, (trio.current_time() + seconds, shielded)
        await trio.sleep(seconds)
        if self.hanging.get(actor, (0, False))[0] <= trio.current_time():
            self.hanging.pop(actor, None)

    def _workers(self) -> list[Worker]:
        return self.root._supervision.subtree_workers() if self.root else []

    def _let_hang(self, actor: str, receive: Receive) -> Receive:
        root = self.root

        async def receive_late(message: object) -> None:
            if actor in self.hanging:
                until, shielded = self.hanging[actor]
                with trio.CancelScope(shield=shielded):
                    await trio.sleep_until(until)
                if self.root is not root:  # its process has ended, so the message is dropped
                    return
            await receive(message)

        return receive_late

    async def _reach(self, request: httpx.Request) -> httpx.Response:
        if self._killed:
            await trio.sleep_forever()
        return await self._sandbox(request)

    async def _run_bot(self, task_status: trio.TaskStatus[None]) -> None:
        self._clean = False
        with network(self._reach), listen(self.events), muted(lambda: self._killed):
            async with self._bot.build(self.config, self.folder.path) as self.root:
                wrap_receive.set(self._let_hang)
                task_status.started()
                with suppress(CleanupUnconfirmed):
                    await self.root.run(self.folder.latches())
                    self._clean = True
        self.root = None
        self.exited_by_itself |= not self._leaving
        self._ended.set()


class PlantedCrash(Exception):
    """What `Process.crash` ends an actor with."""


@contextmanager
def shared_scratch_folder() -> Iterator[None]:
    """Keep the block's state folders in one, which is removed even if a forked child was killed."""
    with TemporaryDirectory(prefix="botkit-", dir=_MEMORY_DISK) as folder:
        token = _scratch_folder.set(folder)
        try:
            yield
        finally:
            _scratch_folder.reset(token)


@asynccontextmanager
async def running(bot: Bot[Any], sandbox: World) -> AsyncIterator[Process]:
    """Start `bot` on `sandbox` with an empty state folder, and kill it if it outlasts the block."""
    with TemporaryDirectory(prefix="botkit-", dir=_scratch_folder.get()) as home:
        async with trio.open_nursery() as nursery:
            process = Process(bot, sandbox, Path(home), nursery)
            await process.start()
            try:
                yield process
            finally:
                with trio.CancelScope(shield=True):  # bounded, as a kill has no clean-up
                    await process.kill()
