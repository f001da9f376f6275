"""How `halt` and `resume` reach a running bot: through files in its state folder, never a port.

A command writes `order.json`. The bot obeys each order once, and keeps `status.json` up to date
with the id of the last order it obeyed and the phase of each supervisor. An order that a dying bot
missed is obeyed by the next.
"""

import secrets
from contextlib import suppress
from typing import Any, Literal, NoReturn

import trio

from botkit.actors import Supervisor
from botkit.ops.state import StateFolder

POLL_SECONDS = 0.1


def give_order(folder: StateFolder, order: Literal["halt", "resume"], reason: str = "") -> str:
    """Leave an order for the bot, and return its id."""
    order_id = secrets.token_hex(8)
    folder.write("order.json", {"id": order_id, "order": order, "reason": reason})
    return order_id


def obeyed(folder: StateFolder, order_id: str) -> list[dict[str, Any]] | None:
    """The supervisors that can halt, as they are since the bot obeyed this order; else None."""
    status = folder.read("status.json")
    return status["supervisors"] if status and status["order"] == order_id else None


class Control:
    """The bot's side. Make it before the supervisor runs, and run that with its `latches`."""

    def __init__(self, folder: StateFolder, supervisor: Supervisor) -> None:
        self.latches = folder.latches()
        self._folder = folder
        self._supervisor = supervisor
        self._status: dict[str, Any] = folder.read("status.json") or {"order": None}
        self._last_order = self._status["order"]
        match self._new_order():
            case {"order": "halt", "reason": reason}:
                self.latches[supervisor.name] = reason
            case {"order": "resume"}:
                self.latches.clear()

    async def serve(self) -> NoReturn:
        while True:
            with suppress(OSError):  # a full disk is no reason to stop quoting or cancelling
                self._publish()
            await trio.sleep(POLL_SECONDS)
            with suppress(OSError):
                match self._new_order():
                    case {"order": "halt", "reason": reason}:
                        self._supervisor.halt(reason)
                    case {"order": "resume"}:
                        self._supervisor.resume()

    def _new_order(self) -> Any:
        order = self._folder.read("order.json")
        if not order or order["id"] == self._last_order:
            return None
        self._last_order = order["id"]
        return order

    def _publish(self) -> None:
        supervisors = [
            {
                "name": each.name,
                "phase": each.phase,
                "reason": each.reason,
                "latched": each.latched,
                "data_time": min(
                    filter(None, (actor.health.data_time for actor in each.actors)), default=None
                ),
            }
            for each in self._supervisor.statistics()
            if not each.permanent
        ]
        status = {"order": self._last_order, "supervisors": supervisors}
        if status != self._status:
            self._folder.write("status.json", status)
            self._status = status
