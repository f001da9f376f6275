"""The `drill` command: many seeds on every core, and what they found and reached."""

import os
import shlex
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import trio
from attrs import asdict

from botkit.actors.errors import leaves
from botkit.config import ConfigError
from botkit.events import describe, locate, muted
from botkit.ops import Bot, Invocation, Printer, table
from botkit.testing.drills.drill import drill
from botkit.testing.drills.faults import KINDS
from botkit.testing.drills.report import Report, highlights
from botkit.testing.drills.workers import Job, in_order
from botkit.testing.sandbox import Sandbox
from botkit.testing.simulation import simulate

_NOT_PRINTED = ("timeline", "script", "is_shrunk")


def run_drills(call: Invocation[Any]) -> int:
    """Drill each seed with each variant, print the results, and return the exit status."""
    args = call.args
    sandbox_class: type[Sandbox] = resolve_name(call.bot.sandbox or "")
    if args.config:
        sandbox_class = sandbox_class.configured(args.config, call.environ)
    if args.scenario not in sandbox_class.scenarios:
        raise ConfigError(f"--scenario: must be one of: {', '.join(sandbox_class.scenarios)}")
    scenario = sandbox_class.scenarios[args.scenario]

    def work(job: Job) -> Report:
        (seed, variant), shrink = job, not args.no_shrink
        try:
            with muted(lambda: True):
                bot = scenario.variants[variant](call.bot)
                return drill(bot, seed, args.scenario, sandbox=sandbox_class, shrink=shrink)
        except Exception as group:  # a sandbox's own bug, which may be in this seed alone
            error = next(leaves(group))
            why = f"{describe(error)} ({'; '.join(locate(error))})"
            return Report(seed=seed, violation=f"the drill itself failed: {why}")

    seeds = range(args.seed, args.seed + args.seeds)
    jobs = [(seed, variant) for seed in seeds for variant in scenario.variants]
    reports: dict[str, list[Report]] = {variant: [] for variant in scenario.variants}
    with closing(in_order(work, jobs, args.jobs or os.cpu_count() or 1)) as results:
        for (seed, variant), report in zip(jobs, results, strict=True):
            reports[variant].append(report)
            progress = f" ({seed - args.seed + 1} of {args.seeds})" if args.seeds > 1 else ""
            simulate(_print_one, call, variant, report, progress)
            if report.violation and not args.keep_going:
                return 1
    all_reports = [report for runs in reports.values() for report in runs]
    call.printer.say("", *_totals(reports), "")
    if args.seeds > 1 or not call.printer.as_json:
        kinds = KINDS if scenario.kinds is None else scenario.kinds
        _print_coverage(call, next(iter(reports.values())), kinds, sandbox_class.rare_paths)
    if failed := [report.seed for report in all_reports if report.violation]:
        call.printer.say(f"Failed: {', '.join(map(str, failed))}.")
    return 1 if failed else 0


async def _print_one(call: Invocation[Any], variant: str, report: Report, progress: str) -> None:
    """Print one drill's result. It runs in simulated time, so that its timestamps repeat."""
    await trio.sleep(report.seconds)
    scenario, seed = call.args.scenario, report.seed
    fields = asdict(report, filter=lambda field, _: field.name not in _NOT_PRINTED)
    fields |= {"scenario": scenario, "variant": variant}
    if not report.violation:
        message = f"seed {seed} passed" + (f" with {variant}" if variant else "") + progress
        call.printer.result("drill.passed", [message], "info", **fields)
        return
    one_line_each = Printer(as_json=call.printer.as_json)
    for event in highlights(report.timeline):
        one_line_each(event)
    replay = f"{program(call.bot)} drill --scenario {scenario} --seed {seed}"
    replay += " --no-shrink" if call.args.no_shrink else ""
    arguments = f"bot, {seed}, {scenario!r}"
    arguments += f", script={list(report.script)}" if report.is_shrunk else ""
    if path := call.args.config:
        replay += f" --config {shlex.quote(str(path))}"
        if call.args.env_file:
            replay += f" --env-file {shlex.quote(str(call.args.env_file))}"
        class_name = resolve_name(call.bot.sandbox or "").__name__
        arguments += f", sandbox={class_name}.configured(Path({str(path)!r}), os.environ)"
    test = f"assert not drill({arguments}).violation"
    lines = [f"VIOLATION: {report.violation}", f"Replay it with: {replay}", f"In a test: {test}"]
    call.printer.result("drill.failed", lines, "error", replay=replay, test=test, **fields)


def program(bot: Bot[Any]) -> str:
    """The command that runs this very bot, which may be a script's variant of an installed one."""
    installed = entry_points(group="botkit.bots", name=bot.name)
    script = Path(sys.argv[0])
    if any(entry.load() is bot for entry in installed) or script.suffix != ".py":
        return f"botkit {bot.name}"
    spec = sys.modules["__main__"].__spec__
    return f"python -m {spec.name}" if spec else f"python {shlex.quote(str(script))}"


def _totals(reports: dict[str, list[Report]]) -> list[str]:
    def column(runs: Sequence[Report]) -> list[str]:
        def total(name: str) -> int:
            return sum(getattr(run, name) for run in runs)

        idle = total("seconds_not_working")
        return [
            f"{total('seconds') / 3600:,.1f} h",
            f"{sum(sum(run.faults.values()) for run in runs):,}",
            *(f"{total(name):,}" for name in ("retries", "halts")),
            f"{idle:,} s ({idle / max(1, total('seconds')):.1%})",
            f"{max(run.worst_cleanup_seconds for run in runs):,.1f} s",
            *(f"{total(name):,}" for name in ("transactions", "gas")),
        ]

    names = ["simulated time", "faults", "retries", "halts", "time not working"]
    names += ["worst halt to confirmed clean-up", "transactions", "gas"]
    rows = [*zip(names, *map(column, reports.values()), strict=True)]
    return table([("", *reports), *rows] if any(reports) else rows, right=range(1, 9))


def _print_coverage(
    call: Invocation[Any], runs: Sequence[Report], kinds: Iterable[str], paths: Iterable[str]
) -> None:
    faults = sum((Counter(run.faults) for run in runs), Counter[str]())
    reached = sum((Counter(run.paths) for run in runs), Counter[str]())
    never_met = [kind for kind in kinds if kind not in faults]
    never_reached = [path for path in paths if path not in reached]

    def counted(counts: Counter[str]) -> list[str]:
        return [f"{name} {count:,}" for name, count in counts.most_common()]

    lists = {
        "Faults met": counted(faults),
        "Faults never met": never_met,
        "Rare paths reached": counted(reached),
        "Rare paths never reached": never_reached,
    }
    lines = [f"{heading}: {', '.join(names) or 'none'}." for heading, names in lists.items()]
    fields = {"faults": dict(faults), "never_met": never_met}
    fields |= {"paths": dict(reached), "never_reached": never_reached}

    async def report() -> None:
        call.printer.result("drill.coverage", lines, "info", **fields)

    simulate(report)
