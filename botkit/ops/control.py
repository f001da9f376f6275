"""The bot's side of `halt` and `resume`, which reach it through its state folder, never a port.

An order comes by two ways at once. The socket needs no room on the disk, and answers with the
status of that moment. `order.json` outlives a bot that dies before it obeys, and works on a file
system without sockets, where `status.json` holds the answer.
"""

from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

import trio
from attrs import asdict, evolve

from botkit.actors import Supervisor
from botkit.events import emit
from botkit.ops.health import data_time
from botkit.ops.latches import WHOLE_BOT
from botkit.ops.orders import (
    ORDER_FILE,
    STATUS_FILE,
    OperatorOrder,
    Status,
    filed_order,
    waiting_halt,
)
from botkit.ops.requests import Answerer, reply_to
from botkit.ops.sockets import listening, serve_callers
from botkit.ops.state import StateFolder

POLL_SECONDS = 0.1
_REMEMBERED_ORDERS = 100


class Control:
    """Obeys orders for one supervisor. Start `serve`, then run the supervisor with `latches`."""

    def __init__(
        self,
        folder: StateFolder,
        root: Supervisor,
        halt: Callable[[str], None],
        answerer: Answerer | None = None,
    ) -> None:
        self.latches = folder.latches()
        self._folder = folder
        self._root = root
        self._halt = halt
        self._answerer = answerer
        self._published: Status | None = None
        self._obeyed = deque[str](maxlen=_REMEMBERED_ORDERS)
        self._order_file = self._order_file_version()
        if (order := filed_order(folder.path)) and order.order == "halt":
            self._obeyed.append(order.id)
        if order := waiting_halt(folder.path):
            self.latches[WHOLE_BOT] = order.reason

    async def serve(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Obey until cancelled. A bot that no order could reach is halted from the start."""
        with ExitStack() as stack:
            async with trio.open_nursery() as nursery:
                try:
                    listener = stack.enter_context(listening(self._folder.path))
                    nursery.start_soon(
                        serve_callers, listener, self._respond, partial(reply_to, self._answerer)
                    )
                except OSError as error:
                    message = f"no socket, so `halt` needs a disk that can be written: {error}"
                    emit("control.degraded", message, "warning")
                    if not self._publish():
                        self._halt(f"`halt` could not reach it through {self._folder.path}")
                task_status.started()
                while True:
                    await trio.sleep(POLL_SECONDS)
                    self._obey_the_file()
                    self._publish()

    def _respond(self, order: OperatorOrder | None) -> Status:
        self._obey_the_file()  # first, so that an older order there cannot undo this one
        self._obey(order)
        status = self._status()
        return evolve(status, order=order.id) if order else status

    def _obey_the_file(self) -> None:
        if (version := self._order_file_version()) != self._order_file:
            self._order_file = version
            self._obey(filed_order(self._folder.path))

    def _order_file_version(self) -> object:
        """A value that changes whenever the order file does.

        It opens nothing, so that running out of descriptors does not look like a damaged order.
        """
        try:
            found = (self._folder.path / ORDER_FILE).stat()
        except OSError:
            return None
        return found.st_ino, found.st_ctime_ns, found.st_size

    def _obey(self, order: OperatorOrder | None) -> None:
        if not order or order.id in self._obeyed:
            return
        self._obeyed.append(order.id)
        if order.order == "halt":
            self._halt(order.reason)
        else:
            self._root.resume()
            self.latches.clear()

    def _status(self) -> Status:
        supervisors = [
            {
                "name": supervisor.name,
                "phase": supervisor.phase,
                "reason": supervisor.reason,
                "latched": supervisor.latched,
                "data_time": min(filter(None, map(data_time, supervisor.actors)), default=None),
            }
            for supervisor in self._root.statistics()
            if not supervisor.permanent
        ]
        return Status(self._obeyed[-1] if self._obeyed else None, supervisors)

    def _publish(self) -> bool:
        """Bring the files up to date, and say whether that worked."""
        with suppress(OSError):  # a full disk is no reason to stop quoting or cancelling
            self.latches.save()  # first: an order that is marked as obeyed is not obeyed again
            if (status := self._status()) != self._published:
                self._folder.write(STATUS_FILE, asdict(status))
                self._published = status
            return True
        return False
