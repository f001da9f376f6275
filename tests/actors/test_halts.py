"""Halts and outages, and how they end."""

from contextlib import suppress

import pytest
import trio

from botkit import Halt, Outage, Supervisor
from botkit.testing import capture_events, simulated, supervised
from tests.support.supervising import Does, phase, raising, tree


@simulated
async def test_a_full_mailbox_and_a_stuck_actor_cannot_delay_a_halt():
    root, actor = tree()
    async with supervised(root):
        await actor.send(trio.sleep_forever)
        await actor.send(trio.sleep_forever)
        root.halt("now")
        await trio.sleep(0.001)
        assert phase(root) == "halted"


async def halt_inside_a_group():
    async with trio.open_nursery() as nursery:
        nursery.start_soon(raising(Halt, "unsafe"))
        nursery.start_soon(raising(ValueError))


async def halt_under_except_exception():
    with suppress(Exception):
        raise Halt("unsafe")


async def halt_under_a_bare_except():
    with suppress(BaseException):
        raise Halt("unsafe")


async def halt_replaced_by_cancelled():
    with trio.CancelScope() as scope:
        try:
            raise Halt("unsafe")
        finally:
            scope.cancel()
            await trio.sleep(1)


@pytest.mark.parametrize(
    "action",
    [
        halt_inside_a_group,
        halt_under_except_exception,
        halt_under_a_bare_except,
        halt_replaced_by_cancelled,
    ],
)
@simulated
async def test_nothing_on_its_way_up_can_lose_a_halt(action):
    root, actor = tree()
    async with supervised(root) as events:
        await actor.send(action)
        await trio.sleep(5000)
        assert (root.statistics()[0].reason, phase(root)) == ("unsafe", "halted")
        assert len(events.named("bot.halted")) == 1


@simulated
async def test_an_outage_resumes_after_two_good_probes_with_backoff():
    probes = []

    def probe():
        probes.append(trio.current_time())
        if trio.current_time() < 150:
            raise Outage("still down")

    root = Supervisor("root")
    actor = root.add(Does, on_probe=probe)
    async with supervised(root) as events:
        await actor.send(raising(Outage, "down"))
        await events.next("bot.resumed")
    assert probes == [5, 15, 35, 75, 135, 195, 200]


@simulated
async def test_each_outage_within_an_hour_doubles_the_first_wait_up_to_fifteen_minutes():
    root, actor = tree()
    waits = []
    async with supervised(root) as events:
        for pause in [0] * 10 + [3600]:
            await trio.sleep(pause)
            await actor.send(raising(Outage, "down"))
            began = trio.current_time()
            await events.next("bot.resumed")
            waits.append(trio.current_time() - began - 5)
            await trio.sleep(1)
    assert waits == [5, 10, 20, 40, 80, 160, 320, 640, 900, 900, 5]


@simulated
async def test_nothing_resumes_until_the_clean_up_is_confirmed():
    async def cleanup():
        if trio.current_time() < 1000:
            raise Outage("no node")

    root, actor = tree(cleanup=cleanup)
    async with supervised(root) as events:
        await actor.send(raising(Outage, "down"))
        await trio.sleep(100)
        root.resume()
        await trio.sleep(899)
        assert phase(root) == "cleaning"
        await events.next("bot.resumed")
    names = [event.name for event in events if event.name != "cleanup.retry"]
    assert names[1:4] == ["bot.halted", "cleanup.confirmed", "bot.resumed"]


@pytest.mark.parametrize(
    "at", [1, 12, 16.5, 20], ids=["cleaning", "waiting", "probing", "resuming"]
)
@simulated
async def test_a_latched_halt_overrides_a_pending_resume_whenever_it_comes(at):
    root, actor = tree(cleanup=lambda: trio.sleep(10))
    async with supervised(root):
        await actor.send(raising(Outage, "down"))
        await trio.sleep(at)
        root.halt("operator")
        await trio.sleep(5000)
        assert (root.statistics()[0].reason, phase(root)) == ("operator", "halted")
        root.resume()
        await trio.sleep(1)
        assert phase(root) == "running"


@simulated
async def test_a_halt_and_an_instant_resume_still_clean_up():
    root, _ = tree(cleanup=trio.lowlevel.checkpoint)
    async with supervised(root) as events:
        root.halt("blink")
        root.resume()
        await events.next("bot.resumed")
        assert events.named("cleanup.confirmed")


@simulated
async def test_a_latch_outlives_the_process_and_its_actors_never_start():
    latches, log = {"inner": "from before"}, []
    root, inner = Supervisor("root", permanent=True), Supervisor("inner")
    inner.add(Does, "writer", log)
    root.nest(inner)
    with capture_events() as events:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(root.run, latches)
            await trio.sleep(5000)
            assert [event.name for event in events] == ["bot.started", "bot.halted"]
            assert not log
            root.resume()
            await trio.sleep(1)
            assert (latches, log) == ({}, ["start writer"])
            root.stop()


@simulated
async def test_a_nested_supervisor_that_was_latched_stays_so_when_its_parent_resumes():
    root, inner = Supervisor("root"), Supervisor("inner", cleanup=trio.lowlevel.checkpoint)
    actor, _ = root.add(Does), root.nest(inner).add(Does)
    async with supervised(root) as events:
        inner.halt("its own")
        await actor.send(raising(Outage, "down"))
        await events.next("bot.resumed")
        await trio.sleep(1)
        assert [found.phase for found in root.statistics()] == ["running", "halted"]
    assert len(events.named("cleanup.confirmed")) == 1
