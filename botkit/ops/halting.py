"""The `halt` and `resume` commands."""

from contextlib import suppress
from typing import Any

import trio
from attrs import evolve

from botkit.actors import CleanupUnconfirmed
from botkit.events import emit
from botkit.ops.bot import Invocation
from botkit.ops.control import POLL_SECONDS
from botkit.ops.errors import AlreadyRunning, Unlockable
from botkit.ops.latches import WHOLE_BOT
from botkit.ops.orders import OperatorOrder, file_order
from botkit.ops.state import StateFolder
from botkit.ops.supervising import stoppable

_RESUME_SECONDS = 10
_UNCONFIRMED = "its clean-up is not confirmed"


async def halt(call: Invocation[Any]) -> int:
    """The `halt` command. Returns 0 only once the clean-up is confirmed."""
    name, folder = call.bot.name, call.folder
    order = OperatorOrder("halt", call.args.reason)
    file_order(folder.path, order)
    if doubt := await _carry_out(call, order):
        emit("halt.unconfirmed", f"{name} is ordered to halt, but {doubt}", "error")
        return 1
    if call.bot.confirm_halt:
        await call.bot.confirm_halt(call)
    message = f"{name} is halted and cleaned up, until `resume` (state: {folder.path})"
    emit("halt.confirmed", message)
    return 0


async def resume(call: Invocation[Any]) -> int:
    """The `resume` command. Returns 0 once the running bot has obeyed, or no halt is stored."""
    name, folder = call.bot.name, call.folder
    order = OperatorOrder("resume")
    file_order(folder.path, order)
    with trio.move_on_after(_RESUME_SECONDS):
        while True:
            with suppress(AlreadyRunning), folder.lock(wait_seconds=0):
                folder.latches().clear()
                if reason := folder.halt_reason():
                    emit("resume.unconfirmed", f"{name} will start halted: {reason}", "error")
                    return 1
                emit("resume.confirmed", f"{name} is not running; it will start unhalted")
                return 0
            if await _states_after(folder, order) is not None:
                emit("resume.confirmed", f"{name} resumes as soon as any clean-up is confirmed")
                return 0
            await trio.sleep(POLL_SECONDS)
    emit("resume.unconfirmed", f"{name} is running but has not taken the order", "error")
    return 1


async def _carry_out(call: Invocation[Any], order: OperatorOrder) -> str | None:
    """Have the running bot clean up, or do it here. Returns why that is in doubt, if it is."""
    give_up_at = trio.current_time() + call.args.timeout
    while (seconds_left := give_up_at - trio.current_time()) > 0:
        try:
            with call.folder.lock(wait_seconds=0):
                call.folder.latches()[WHOLE_BOT] = order.reason
                return await _clean_up(call, order, seconds_left)
        except Unlockable as error:
            doubt = await _clean_up(call, order, seconds_left)
            return doubt or f"a running copy may not have heard: {error}"
        except AlreadyRunning:
            if _are_halted_and_clean(await _states_after(call.folder, order) or []):
                return None
        await trio.sleep(POLL_SECONDS)
    return _UNCONFIRMED


def _are_halted_and_clean(states: list[dict[str, Any]]) -> bool:
    # A supervisor that is nested in a halted one has cleaned up and stopped.
    awake = [state for state in states if state["phase"] != "stopped"]
    return bool(awake) and all(state["phase"] == "halted" and state["latched"] for state in awake)


async def _states_after(folder: StateFolder, order: OperatorOrder) -> list[dict[str, Any]] | None:
    """The supervisors that can halt, if every running process has obeyed this very order."""
    states = []
    for status in await trio.to_thread.run_sync(folder.ask, order):
        if not status or status.order != order.id:
            return None
        states += status.supervisors
    return states


async def _clean_up(call: Invocation[Any], order: OperatorOrder, seconds: float) -> str | None:
    from botkit.chain.journal import salvaging  # imported late, so that `--help` stays quick

    if call.bot.build_cleanup:
        build, config = call.bot.build_cleanup, call.config
    else:
        build, config = call.bot.build, evolve(call, emergency=False).config
    with salvaging() as damage:
        async with build(config, call.folder.path) as root:
            root.stop(seconds)
            try:
                with stoppable(call, root, seconds):
                    await root.run({root.name: order.reason})
            except CleanupUnconfirmed:
                return _UNCONFIRMED
    return f"only what could be read is cleaned up: {damage[0]}" if damage else None
