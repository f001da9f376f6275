"""Faults of the bot's own process and machine, and what its operator does."""

import sqlite3
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import trio
from attrs import evolve

from botkit.testing.drills.stage import Stage

# It overflows, and so raises `OperationalError` at run time, as a full disk does.
_FAILING_STATEMENT = "SELECT abs(-9223372036854775808)"


async def crash(stage: Stage) -> None:
    if actors := stage.process.actors():
        stage.tell(f"its victim is {(actor := stage.rng.choice(actors))}")
        stage.process.crash(actor)


async def stuck_actor(stage: Stage) -> None:
    """One actor that can be halted hangs on its next message, perhaps beyond cancelling."""
    if names := _haltable_actors(stage):
        actor, shielded = stage.rng.choice(names), stage.rng.random() < 0.5
        stage.tell(f"{actor} hangs" + (", and cannot be cancelled" if shielded else ""))
        await stage.process.hang(actor, stage.seconds, shielded=shielded)


async def stuck_actors(stage: Stage, *, shielded: bool) -> None:
    """Every actor that can be halted hangs on its next message."""
    async with trio.open_nursery() as nursery:
        for actor in _haltable_actors(stage):
            nursery.start_soon(partial(stage.process.hang, actor, stage.seconds, shielded=shielded))


def _haltable_actors(stage: Stage) -> list[str]:
    statistics = stage.process.root.statistics() if stage.process.root else []
    return [
        actor.name
        for supervisor in statistics
        if not supervisor.permanent
        for actor in supervisor.actors
    ]


async def death(stage: Stage, *, lose_folder: bool = False) -> None:
    """SIGKILL, and later a new start."""
    if stage.process.alive:
        await stage.process.kill(lose_folder=lose_folder)
        await trio.sleep(stage.rng.choice([0.1, stage.seconds]))
        await stage.process.start()


async def death_without_state(stage: Stage) -> None:
    await death(stage, lose_folder=True)


async def stop(stage: Stage) -> None:
    """SIGTERM, whatever else is going on, and later a new start."""
    if stage.process.alive:
        await stage.process.stop()
        await trio.sleep(stage.rng.choice([0.1, stage.seconds]))
        await stage.process.start()


async def operators_halt(stage: Stage) -> None:
    """A halt, which a third of the time is followed at once by its `resume`."""
    await lasting_halt(evolve(stage, seconds=stage.rng.choice([0, stage.seconds, stage.seconds])))


async def lasting_halt(stage: Stage) -> None:
    """The operator halts the bot, and resumes it after the fault's duration."""
    if stage.process.alive and not stage.process.ordered_to_halt:
        stage.process.halt("a drill")
        await trio.sleep(stage.seconds)
        stage.process.resume()


async def impatient_operator(stage: Stage) -> None:
    """The operator resumes the bot, even if the outage that halted it is still going on."""
    statistics = stage.process.root.statistics() if stage.process.root else []
    if not any(supervisor.latched for supervisor in statistics):
        stage.process.resume()


async def full_disk(stage: Stage) -> None:
    """No SQLite file in the state folder can be written. Afterwards the operator resumes it."""
    process = stage.process
    if process.disk_is_full:
        return
    files, process.disk_is_full = sorted(process.folder.path.glob("*.db")), True
    _on_every_table(files, "CREATE TRIGGER {name} BEFORE {change} ON {table} BEGIN {fail}; END")
    try:
        await trio.sleep(stage.seconds)
    finally:
        _on_every_table(files, "DROP TRIGGER IF EXISTS {name}")
        process.disk_is_full = False
    if not process.ordered_to_halt:
        process.resume()


def _on_every_table(files: list[Path], statement: str) -> None:
    tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    for path in files:
        # The folder may have been lost meanwhile.
        with (
            suppress(sqlite3.Error),
            closing(sqlite3.connect(f"file:{path}?mode=rw", uri=True)) as db,
        ):
            for (table,) in db.execute(tables).fetchall():
                for change in ("INSERT", "UPDATE", "DELETE"):
                    parts = {"name": f'"full {table} {change}"', "table": f'"{table}"'}
                    db.execute(statement.format(**parts, change=change, fail=_FAILING_STATEMENT))
