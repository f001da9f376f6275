"""A whole bot, run against its sandbox inside this process."""

import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import trio

from botkit.actors import CleanupUnconfirmed, Supervisor
from botkit.events import listen, muted
from botkit.ops import Bot, StateFolder
from botkit.testing.provider import network
from botkit.testing.sandbox import Sandbox
from botkit.testing.simulation import Events

ORIGIN = "http://sandbox.invalid"


class Process:
    """What `start` would be, with a state folder that lasts from one `start` to the next."""

    def __init__(self, bot: Bot[Any], sandbox: Sandbox, home: Path, nursery: trio.Nursery) -> None:
        self.events = Events()
        self.root: Supervisor | None = None
        """None while it is dead or stopped."""
        self.exited_by_itself = False
        self.folders_lost = 0
        self._bot = bot
        self._sandbox = sandbox
        self._nursery = nursery
        self._environ = {"XDG_STATE_HOME": str(home)}
        self._ended = trio.Event()
        self._leaving = self._killed = self._clean = False
        (home / sandbox.settings_file).write_text(sandbox.settings(ORIGIN))
        self.config = bot.load(home / sandbox.settings_file, {})
        self.folder = StateFolder(bot.identity(self.config), self._environ)

    @property
    def alive(self) -> bool:
        """Whether it is running, and not on its way out."""
        return self.root is not None and not self._leaving

    async def start(self) -> None:
        """Start it, or start it again."""
        self._ended, self._leaving, self._killed = trio.Event(), False, False
        await self._nursery.start(self._live)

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

    def actors(self) -> list[str]:
        """The names of the running actors."""
        statistics = self.root.statistics() if self.root else []
        return [actor.name for each in statistics for actor in each.actors if actor.running]

    def crash(self, actor: str) -> None:
        """End an actor wherever it is waiting, as an exception there would."""
        for supervisor in self.root._subtree() if self.root else ():
            for worker in supervisor._workers():
                if worker.inbox.name == actor:
                    worker.crash(PlantedCrash())

    async def _reach(self, request: httpx.Request) -> httpx.Response:
        if self._killed:
            await trio.sleep_forever()
        return await self._sandbox(request)

    async def _live(self, task_status: trio.TaskStatus[None]) -> None:
        self._clean = False
        with network(self._reach), listen(self.events), muted(lambda: self._killed):
            async with self._bot.build(self.config, self.folder.path) as self.root:
                task_status.started()
                with suppress(CleanupUnconfirmed):
                    await self.root.run(self.folder.latches())
                    self._clean = True
        self.root = None
        self.exited_by_itself |= not self._leaving
        self._ended.set()


class PlantedCrash(Exception):
    """What `Process.crash` ends an actor with."""


@asynccontextmanager
async def running(bot: Bot[Any], sandbox: Sandbox) -> AsyncIterator[Process]:
    """Start `bot` on `sandbox` with an empty state folder, and kill it if it outlasts the block."""
    with TemporaryDirectory(prefix="botkit-") as home:
        async with trio.open_nursery() as nursery:
            process = Process(bot, sandbox, Path(home), nursery)
            await process.start()
            try:
                yield process
            finally:
                with trio.CancelScope(shield=True):  # bounded, as a kill has no clean-up
                    await process.kill()
