"""What `halt` and `resume` tell a bot, what it answers, and the files that hold each."""

import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

from attrs import Factory, asdict, frozen

from botkit.ops.files import Damaged, read_json, record_halt, write_json

ORDER_FILE = "order.json"
STATUS_FILE = "status.json"
_NO_FILE = object()
_STATE_KEYS = {"name", "phase", "reason", "latched", "data_time"}


@frozen
class OperatorOrder:
    """An order to halt or resume. A bot obeys each `id` once, however often it arrives."""

    order: Literal["halt", "resume"]
    reason: str = ""
    id: str = Factory(lambda: secrets.token_hex(8))

    @classmethod
    def parse(cls, value: object) -> Self | None:
        match value:
            case {"order": "halt" | "resume" as order, "reason": str(reason), "id": str(order_id)}:
                return cls(order, reason, order_id)
        return None


@frozen
class Status:
    """The id of the last order that a bot obeyed, and each of its supervisors that can halt."""

    order: str | None
    supervisors: list[dict[str, Any]]

    @classmethod
    def parse(cls, value: object) -> Self | None:
        match value:
            case {"order": str() | None as order, "supervisors": list(states)} if all(
                isinstance(state, dict) and state.keys() >= _STATE_KEYS for state in states
            ):
                return cls(order, states)
        return None


def file_order(folder: Path, order: OperatorOrder) -> None:
    """Leave an order in the folder, as far as the disk allows. It also goes by socket."""
    with suppress(OSError):
        if order.order == "halt":
            record_halt(folder / ORDER_FILE, asdict(order))
        else:
            (folder / ORDER_FILE).unlink(missing_ok=True)  # a full disk must not keep an old halt
            write_json(folder / ORDER_FILE, asdict(order))


def filed_order(folder: Path) -> OperatorOrder | None:
    """The order in the folder. One that cannot be read may be a halt, so it is one."""
    path = folder / ORDER_FILE
    with suppress(Damaged):
        if (value := read_json(path, missing=_NO_FILE)) is _NO_FILE:
            return None
        if order := OperatorOrder.parse(value):
            return order
    return OperatorOrder("halt", f"{path} is damaged or unreadable, and may hold a halt")


def filed_status(folder: Path) -> Status | None:
    """The status that a bot last wrote, of whatever age; None if there is none to read."""
    try:
        return Status.parse(read_json(folder / STATUS_FILE))
    except Damaged:
        return None


def waiting_halt(folder: Path) -> OperatorOrder | None:
    """A filed halt that no bot is known to have obeyed.

    A filed `resume` is never kept for the next start, since a halt may have come after it.
    """
    order, status = filed_order(folder), filed_status(folder)
    if order and order.order == "halt" and not (status and status.order == order.id):
        return order
    return None
