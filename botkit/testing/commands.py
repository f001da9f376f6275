"""`demo`, `sandbox` and `drill`, for any bot that has a sandbox."""

import os
from pkgutil import resolve_name
from random import Random, SystemRandom
from typing import Any

import trio

from botkit.actors import stop_on_signals
from botkit.config import ConfigError
from botkit.events import ReadRetry, emit
from botkit.ops import Invocation
from botkit.ops.web import serve
from botkit.testing.drills.command import program, run_drills
from botkit.testing.process import running
from botkit.testing.sandbox import Sandbox
from botkit.testing.simulation import simulate


def _sandbox_class(call: Invocation[Any]) -> type[Sandbox]:
    if call.args.config:
        raise ConfigError("--config: this command makes its own settings, and reads no file")
    sandbox_class: type[Sandbox] = resolve_name(call.bot.sandbox or "")
    return sandbox_class


def demo(call: Invocation[Any]) -> int:
    sandbox_class = _sandbox_class(call)

    async def main() -> bool:
        world = sandbox_class(Random(0))
        async with running(call.bot, world) as process:
            await world.demo(process)
            world.narrate("the operator sends SIGTERM")
            clean = await process.stop()
        events = process.events
        mined = events.named("tx.confirmed", "tx.reverted")
        totals = {
            "transactions": len(mined),
            "gas": sum(event.fields["gas_used"] for event in mined),
            "retries": sum(isinstance(event, ReadRetry) for event in events),
            "halts": len(events.named("bot.halted")),
        }
        message = ", ".join(f"{name}: {count:,}" for name, count in totals.items())
        emit("demo.totals", message, "info", **totals)
        return clean

    call.printer.say(f"The real {call.bot.name}, on a stand-in chain, in fast-forward.", "")
    return 0 if simulate(main) else 1


def sandbox(call: Invocation[Any]) -> int:
    sandbox_class = _sandbox_class(call)

    async def main() -> None:
        stopped = trio.Event()
        with stop_on_signals(stopped.set):
            world = sandbox_class(SystemRandom())
            async with trio.open_nursery() as nursery:
                port = await nursery.start(serve, world, "127.0.0.1", call.args.port)
                _write_settings(call, world, f"http://127.0.0.1:{port}")
                await stopped.wait()
                nursery.cancel_scope.cancel()

    trio.run(main)
    return 0


def _write_settings(call: Invocation[Any], world: Sandbox, origin: str) -> None:
    path = call.args.dir / world.settings_file
    path.parent.mkdir(parents=True, exist_ok=True)
    # A real config may be there, with the only copy of a key.
    marker = path.with_name(f".{path.name}.sandbox")
    if path.exists() and not (marker.exists() and marker.read_bytes() in path.read_bytes()):
        raise ConfigError(f"{path}: is not a sandbox's, so it is left alone; choose another --dir")
    marker.write_text(world.url_key)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.touch(mode=0o600)
    draft.write_text(world.settings(origin))
    draft.replace(path)  # so that whoever waits for it never reads half
    message = f"serving on {origin}; now run: {program(call.bot)} start --config {path}"
    emit("sandbox.ready", message, url=origin, settings=str(path))


def drill(call: Invocation[Any]) -> int:
    return run_drills(call)
