"""The commands that every bot gets."""

import gc
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import trio

from botkit.actors import CleanupUnconfirmed, Supervisor, stop_on_signals
from botkit.events import emit, listen
from botkit.ops.bot import Bot, Command, Invocation
from botkit.ops.control import POLL_SECONDS, Control, give_order, obeyed
from botkit.ops.errors import AlreadyRunning
from botkit.ops.state import StateFolder

_LOCK_WAIT_SECONDS = 1  # `halt` and `resume` take the lock for an instant to see if a bot runs


def standard_commands(bot: Bot[Any]) -> list[Command]:
    def rehearsal(name: str) -> Callable[[Invocation[Any]], int]:
        return lambda call: int(resolve_name(f"botkit.testing.commands:{name}")(call))

    demo = "watch the bot meet a blip and an outage; needs no network, key or settings"
    sandbox = "serve a stand-in chain on loopback, and write settings for `start`"
    drill = "run seeded faults in virtual time, and check that nothing breaks"
    rehearsals = [
        Command("demo", demo, rehearsal("demo")),
        Command("sandbox", sandbox, rehearsal("sandbox"), _sandbox_options),
        Command("drill", drill, rehearsal("drill"), _drill_options),
    ]
    return [
        *(rehearsals if bot.sandbox else []),
        Command("start", "run the bot until SIGTERM or SIGINT", start, add_start_options),
        Command("halt", "clean up, and stay halted until `resume`", _halt, _halt_options),
        Command("resume", "end a halt", _resume),
    ]


def _number(kind: Callable[[str], float], least: float, most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= kind(text) <= most:
            raise ArgumentTypeError(f"must be from {least} to {most}")
        return kind(text)

    return number


_SECONDS = _number(float, 0.1, 10**9)
_PORT = _number(int, 0, 65535)


def add_start_options(parser: ArgumentParser) -> None:
    """Give a command that calls `start` the options which that reads."""
    add = parser.add_argument
    add("--port", type=_PORT, help="serve /healthz, /readyz and /metrics; 0 picks a free port")
    add("--host", default="127.0.0.1", help="the address to serve on (default: 127.0.0.1)")
    about = "how long clean-up may take after a signal (default: 20)"
    add("--stop-timeout", type=_SECONDS, default=20, metavar="SECONDS", help=about)


def _halt_options(parser: ArgumentParser) -> None:
    parser.add_argument("--reason", default="ordered by the operator", help="for the bot's log")
    about = "how long to wait for the clean-up to be confirmed (default: 60)"
    parser.add_argument("--timeout", type=_SECONDS, default=60, metavar="SECONDS", help=about)


def _sandbox_options(parser: ArgumentParser) -> None:
    parser.add_argument("--dir", type=Path, required=True, help="where to write the settings")
    parser.add_argument("--port", type=_PORT, default=0, help="default: a free one")


def _drill_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--scenario", default="mixed", metavar="NAME", help="default: mixed")
    add("--seed", type=_number(int, 0, 2**63), default=0, metavar="N", help="default: 0")
    about = "run this many seeds, counting up from --seed"
    add("--seeds", type=_number(int, 1, 10**6), default=1, metavar="COUNT", help=about)


async def start(call: Invocation[Any]) -> int:
    """The `start` command: run the bot, alone in its state folder, until a signal."""
    bot, config, folder = call.bot, call.config, call.folder
    async with AsyncExitStack() as stack:
        give_up_at = trio.current_time() + _LOCK_WAIT_SECONDS
        while True:
            try:
                stack.enter_context(folder.lock(shared=bot.shared(config)))
                break
            except AlreadyRunning:
                if trio.current_time() > give_up_at:
                    raise
                await trio.sleep(POLL_SECONDS)
        root = await stack.enter_async_context(bot.build(config, folder.path))
        if call.args.port is not None:
            # Imported late, so that `--help` stays quick.
            from botkit.ops.monitor import Monitor
            from botkit.ops.web import serve

            api = await stack.enter_async_context(bot.api(config, folder.path)) if bot.api else None
            monitor = Monitor(root, api)
            stack.enter_context(listen(monitor.count))
            nursery = await stack.enter_async_context(trio.open_nursery())
            stack.callback(nursery.cancel_scope.cancel)
            port = await nursery.start(serve, monitor, call.args.host, call.args.port)
            emit("http.serving", f"serving on {call.args.host} port {port}", port=port)
        gc.freeze()  # a full collection of all that was imported would hold the loop for 50 ms
        stack.enter_context(call.printer.detached())
        clean = await _run(root, folder, call.args.stop_timeout)
    return 0 if clean else 1


async def _run(root: Supervisor, folder: StateFolder, stop_seconds: float) -> bool:
    control = Control(folder, root)
    with stop_on_signals(partial(root.stop, stop_seconds)):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(control.serve)
            try:
                await root.run(control.latches)
            except CleanupUnconfirmed:  # `bot.stopped` has named what may be live
                return False
            finally:
                nursery.cancel_scope.cancel()
    return True


async def _halt(call: Invocation[Any]) -> int:
    name, folder = call.bot.name, call.folder
    order = give_order(folder, "halt", call.args.reason)
    give_up_at = trio.current_time() + call.args.timeout
    while (left := give_up_at - trio.current_time()) > 0:
        try:
            with folder.lock():  # no bot is running, so the clean-up falls to us
                async with call.bot.build(call.config, folder.path) as root:
                    root.stop(left)
                    if not (done := await _run(root, folder, left)):
                        break
        except AlreadyRunning:
            states = obeyed(folder, order) or []
            done = bool(states) and all(state["phase"] == "halted" for state in states)
        if done:
            if call.bot.confirm_halt:
                await call.bot.confirm_halt(call)
            message = f"{name} is halted and cleaned up, until `resume` (state: {folder.path})"
            emit("halt.confirmed", message)
            return 0
        await trio.sleep(POLL_SECONDS)
    message = f"{name} is ordered to halt, but its clean-up is not confirmed"
    emit("halt.unconfirmed", message, "error")
    return 1


async def _resume(call: Invocation[Any]) -> int:
    name, folder = call.bot.name, call.folder
    order = give_order(folder, "resume")
    with trio.move_on_after(10):
        while obeyed(folder, order) is None:
            try:
                with folder.lock():
                    folder.latches().clear()
            except AlreadyRunning:
                await trio.sleep(POLL_SECONDS)
            else:
                emit("resume.confirmed", f"{name} is not running; it will start unhalted")
                return 0
        emit("resume.confirmed", f"{name} resumes as soon as any clean-up is confirmed")
        return 0
    emit("resume.unconfirmed", f"{name} is running but has not taken the order", "error")
    return 1
