import os
import signal
from contextlib import suppress
from functools import partial

import pytest
import trio
from attrs import define

from botkit import Actor, Halt, Mailbox, Outage, RestartPolicy, Supervisor
from botkit.actors import CleanupUnconfirmed, stop_on_signals
from botkit.chain import Follower
from botkit.events import listen
from botkit.reads import Reader
from botkit.testing import capture_events, simulated, supervised
from botkit.testing.simulation import EPOCH


@define
class Does(Actor):
    """Runs each message, and notes its own starts and ends."""

    mailbox = Mailbox(1)
    name: str = ""
    log: list | None = None
    on_probe: object = None

    async def run(self):
        if self.log is not None:
            self.log.append(f"start {self.name}")
            try:
                await trio.sleep_forever()
            finally:
                self.log.append(f"end {self.name}")

    async def receive(self, action):
        await action()

    async def probe(self):
        if self.on_probe:
            self.on_probe()


class First(Does):
    pass


class Second(Does):
    pass


def raising(kind, *args):
    async def action():
        raise kind(*args)

    return action


def tree(**options):
    root = Supervisor("root", **options)
    return root, root.add(Does)


def phase(root):
    return root.statistics()[-1].phase


def times(events, name):
    return [round(event.time - EPOCH, 1) for event in events.named(name)]


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("one_for_one", ["end b", "start b"]),
        ("rest_for_one", ["end b", "end c", "start b", "start c"]),
        ("one_for_all", ["end b", "end c", "end a", "start a", "start b", "start c"]),
    ],
)
@simulated
async def test_restart_strategies(strategy, expected):
    root, log = Supervisor("root", restart=RestartPolicy(strategy=strategy)), []
    _, b, _ = (root.add(Does, name, log) for name in "abc")
    async with supervised(root):
        log.clear()
        await b.send(raising(ValueError))
        await trio.sleep(1)
        assert sorted(log) == sorted(expected)
        assert [line for line in log if "end" in line] == [x for x in expected if "end" in x]


@simulated
async def test_restarts_back_off_and_passing_the_limit_latches_with_the_cause():
    root, actor = tree(restart=RestartPolicy(limit=3, first_wait_seconds=1))
    async with supervised(root) as events:
        for _ in range(4):
            await actor.send(raising(ValueError, "the cause"))
        await trio.sleep(5000)
        assert times(events, "actor.restarted") == [1, 3, 7]
        assert root.statistics()[0].latched
        assert "ValueError: the cause" in root.statistics()[0].reason


@simulated
async def test_children_stop_in_reverse_and_clean_up_runs_between_writers_and_helpers():
    log = []

    async def cleanup():
        log.append("cleanup")

    root = Supervisor("root", permanent=True)
    inner = Supervisor("inner", cleanup=cleanup)
    for supervisor, name in ((root, "a"), (root, "b"), (inner, "c"), (inner, "d")):
        supervisor.add(Does, name, log)
    root.nest(inner)
    async with supervised(root):
        log.clear()
    assert log == ["end d", "end c", "cleanup", "end b", "end a"]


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


def with_helper():
    async def cleanup():
        await helper.ask(lambda reply: answer(reply))

    def answer(reply):
        async def action():
            attempts.append(trio.current_time())
            if len(attempts) < 3:
                raise ValueError("crashed while cleaning")
            reply.send(None)

        return action

    root, attempts = Supervisor("root", permanent=True), []
    helper = root.add(Does)
    root.nest(Supervisor("inner", cleanup=cleanup))
    return root, helper, attempts


@simulated
async def test_an_actor_that_clean_up_needs_is_started_and_restarted_during_a_stop():
    root, _, attempts = with_helper()
    root.stop()
    await root.run()
    assert len(attempts) == 3


@simulated
async def test_a_permanent_actor_has_no_restart_limit_and_its_crashes_halt_the_branch():
    root, helper, _ = with_helper()
    async with supervised(root):
        for _ in range(20):
            await helper.send(raising(ValueError))
        await trio.sleep(100)
        top, inner = root.statistics()
        assert (top.actors[0].running, inner.latched) == (True, True)


@simulated
async def test_a_stop_past_its_deadline_names_what_may_be_live():
    root, _ = tree(cleanup=trio.sleep_forever, leftovers=lambda: ["tree 1"])
    root.stop()
    with pytest.raises(CleanupUnconfirmed, match="tree 1"):
        await root.run()
    assert trio.current_time() == 20


@simulated
async def test_cancelling_run_still_cleans_up():
    root, _ = tree(cleanup=lambda: trio.sleep(3))
    with trio.move_on_after(1), capture_events() as events:
        await root.run()
    assert times(events, "cleanup.confirmed") == [4]


@simulated
async def test_a_failing_log_sink_stops_nothing():
    def broken(event):
        raise OSError("disk full")

    root, actor = tree(cleanup=trio.lowlevel.checkpoint)
    with listen(broken):
        async with supervised(root) as events:
            await actor.send(raising(Outage, "down"))
            await events.next("bot.resumed")
    assert len(events.named("cleanup.confirmed")) == 2


async def test_a_second_signal_neither_cuts_clean_up_short_nor_is_raised_again():
    async def cleanup():
        os.kill(os.getpid(), signal.SIGINT)
        await trio.sleep(0.01)

    root, _ = tree(cleanup=cleanup)
    before = {n: signal.getsignal(n) for n in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)}
    try:
        with stop_on_signals(root.stop), capture_events() as events:
            os.kill(os.getpid(), signal.SIGTERM)
            await root.run()
        os.kill(os.getpid(), signal.SIGTERM)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    assert events[-1].message == "root stopped cleanly"


@simulated
async def test_starting_it_in_a_nursery_returns_once_its_actors_run():
    root = Supervisor("root", permanent=True)
    root.nest(Supervisor("inner")).add(Does)
    with capture_events() as events:
        async with trio.open_nursery() as nursery:
            await nursery.start(partial(root.run, quiet=True))
            assert root.statistics()[1].actors[0].running
            root.stop()
    assert events == []


@simulated
async def test_an_address_can_exist_before_its_actor():
    async def answer(reply, word):
        reply.send(word)

    root = Supervisor("root")
    address = root.reserve(Does)
    with pytest.raises(ValueError, match="never added"):
        await root.run()
    root.add(Does)
    async with supervised(root):
        assert (
            await address.ask(lambda reply, word: partial(answer, reply, word), word="hi") == "hi"
        )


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


@simulated
async def test_replaced_actors_are_new_with_empty_mailboxes_and_nothing_is_cleaned_up():
    log = []

    async def note(what):
        log.append(what)

    root = Supervisor("root", cleanup=partial(note, "cleanup"), restart=RestartPolicy(limit=0))
    first, _ = root.add(First, "a", log), root.add(Second, "b", log)
    root.add(Does, "bystander", log)
    async with supervised(root) as events:
        await first.send(trio.sleep_forever)
        await first.send(partial(note, "old mail"))
        log.clear()
        root.replace(First, "new a", log)
        root.replace(Second, "new b", log)
        await trio.testing.wait_all_tasks_blocked()
        await first.send(partial(note, "new mail"))
        await trio.sleep(1)
        assert set(log[:2]) == {"end a", "end b"}
        assert set(log[2:4]) == {"start new a", "start new b"}
        assert log[4:] == ["new mail"]
        assert [event.name for event in events] == ["bot.started"]


@pytest.mark.parametrize("turns", range(8))
@simulated
async def test_a_halt_wins_over_a_replacement_and_the_resume_has_the_new_arguments(turns):
    (root, _), log = tree(), []
    async with supervised(root):
        root.replace(Does)
        for _ in range(turns):
            await trio.lowlevel.checkpoint()
        root.halt("now")
        root.replace(Does, "new", log)
        await trio.sleep(1)
        assert (phase(root), log) == ("halted", [])
        root.resume()
        await trio.sleep(1)
        assert log == ["start new"]


def test_an_actor_is_found_by_its_class_if_it_is_the_only_one():
    root = Supervisor("root")
    root.add(Does)
    first = root.nest(Supervisor("branch")).add(First)
    assert repr(root.address(First)) == repr(first)
    with pytest.raises(LookupError, match="has 2 actors"):
        root.address(Does)


def test_only_the_hooks_of_its_own_base_classes_must_be_async():
    class Helpful(Actor):
        def apply(self):
            return "plain"

    assert Helpful().apply() == "plain"
    for base, hook in ((Actor, "receive"), (Reader, "read"), (Follower, "apply")):
        with pytest.raises(TypeError, match=f"write `async def {hook}`"):
            type("Slip", (base,), {hook: lambda self: None})
