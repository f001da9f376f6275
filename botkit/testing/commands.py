"""`demo`, `sandbox` and `drill`, for any bot that has a sandbox."""

import os
from collections import Counter
from collections.abc import Sequence
from pkgutil import resolve_name
from random import Random, SystemRandom
from typing import Any

import trio
from attrs import asdict

from botkit.actors import stop_on_signals
from botkit.config import ConfigError
from botkit.events import emit, muted
from botkit.ops import Invocation, table
from botkit.ops.web import serve
from botkit.testing import drills
from botkit.testing.process import running
from botkit.testing.sandbox import Sandbox
from botkit.testing.simulation import simulate


def _kind(call: Invocation[Any]) -> type[Sandbox]:
    kind: type[Sandbox] = resolve_name(call.bot.sandbox or "")
    return kind


def demo(call: Invocation[Any]) -> int:
    async def main() -> bool:
        scene = _kind(call)(Random(0))
        async with running(call.bot, scene) as process:
            await scene.demo(process)
            scene.narrate("the operator sends SIGTERM")
            clean = await process.stop()
        events = process.events
        mined = events.named("tx.confirmed", "tx.reverted")
        totals = {
            "transactions": len(mined),
            "gas": sum(event.fields["gas_used"] for event in mined),
            "retries": sum("wait_seconds" in event.fields for event in events),
            "halts": len(events.named("bot.halted")),
        }
        message = ", ".join(f"{name}: {count:,}" for name, count in totals.items())
        emit("demo.totals", message, "info", **totals)
        return clean

    call.printer.say(f"The real {call.bot.name}, on a stand-in chain, in fast-forward.", "")
    return 0 if simulate(main) else 1


def sandbox(call: Invocation[Any]) -> int:
    async def main() -> None:
        stopped = trio.Event()
        with stop_on_signals(stopped.set):
            scene = _kind(call)(SystemRandom())
            async with trio.open_nursery() as nursery:
                port = await nursery.start(serve, scene, "127.0.0.1", call.args.port)
                _write_settings(call, scene, f"http://127.0.0.1:{port}")
                await stopped.wait()
                nursery.cancel_scope.cancel()

    trio.run(main)
    return 0


def _write_settings(call: Invocation[Any], scene: Sandbox, origin: str) -> None:
    path = call.args.dir / scene.settings_file
    path.parent.mkdir(parents=True, exist_ok=True)
    # A real config may be there, with the only copy of a key.
    marker = path.with_name(f".{path.name}.sandbox")
    if path.exists() and not (marker.exists() and marker.read_bytes() in path.read_bytes()):
        raise ConfigError(f"{path}: is not a sandbox's, so it is left alone; choose another --dir")
    marker.write_text(scene.url_key)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.touch(mode=0o600)
    draft.write_text(scene.settings(origin))
    draft.replace(path)  # so that whoever waits for it never reads half
    message = f"serving on {origin}; now run: botkit {call.bot.name} start --config {path}"
    emit("sandbox.ready", message, url=origin, settings=str(path))


def drill(call: Invocation[Any]) -> int:
    args, scenarios = call.args, _kind(call).scenarios
    if args.scenario not in scenarios:
        raise ConfigError(f"--scenario: must be one of: {', '.join(scenarios)}")
    variants = scenarios[args.scenario].variants
    reports: dict[str, list[drills.Report]] = {name: [] for name in variants}
    for seed in range(args.seed, args.seed + args.seeds):
        for name, change in variants.items():
            with muted(lambda: True):
                report = drills.drill(change(call.bot), seed, args.scenario)
            reports[name].append(report)
            _print_one(call, name, report)
            if report.violation:
                return 1
    call.printer.say("", *_summary(reports))
    return 0


def _print_one(call: Invocation[Any], variant: str, report: drills.Report) -> None:
    """In simulated time, so that one seed always prints the same bytes."""

    async def main() -> None:
        await trio.sleep(report.seconds)
        scenario, seed = call.args.scenario, report.seed
        fields = asdict(report, filter=lambda field, _: field.name != "timeline")
        fields |= {"scenario": scenario, "variant": variant}
        if not report.violation:
            message = f"seed {seed} passed" + (f" with {variant}" if variant else "")
            call.printer.result("drill.passed", [message], "info", **fields)
            return
        for event in report.timeline:
            call.printer(event)
        replay = f"botkit {call.bot.name} drill --scenario {scenario} --seed {seed}"
        lines = [f"VIOLATION: {report.violation}", f"Replay it with: {replay}"]
        call.printer.result("drill.failed", lines, "error", replay=replay, **fields)

    simulate(main)


def _summary(reports: dict[str, list[drills.Report]]) -> list[str]:
    def column(runs: Sequence[drills.Report]) -> list[str]:
        def total(name: str) -> int:
            return sum(getattr(run, name) for run in runs)

        idle = total("seconds_not_working")
        return [
            f"{total('seconds') / 3600:,.1f} h",
            f"{sum(sum(run.faults.values()) for run in runs):,}",
            *(f"{total(name):,}" for name in ("retries", "halts")),
            f"{idle:,} s ({idle / total('seconds'):.1%})",
            f"{max(run.worst_cleanup_seconds for run in runs):,.1f} s",
            *(f"{total(name):,}" for name in ("transactions", "gas")),
        ]

    names = ["simulated time", "faults", "retries", "halts", "time not working"]
    names += ["worst halt to confirmed clean-up", "transactions", "gas"]
    rows = [*zip(names, *map(column, reports.values()), strict=True)]
    rows = [("", *reports), *rows] if any(reports) else rows
    met = sum((Counter(run.faults) for run in next(iter(reports.values()))), Counter[str]())
    kinds = ", ".join(f"{kind} {count}" for kind, count in met.most_common())
    return [*table(rows, right=range(1, 9)), "", f"Faults met: {kinds or 'none'}."]
