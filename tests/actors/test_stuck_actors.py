"""No actor can hold a halt up, or hide that it has hung."""

from functools import partial
from math import inf

import pytest
import trio
from attrs import define, frozen

from botkit import Actor, NoReply, Outage, Reply, Supervisor
from botkit.actors import CleanupUnconfirmed
from botkit.ops import problems
from botkit.reads import Reader
from botkit.testing import Probe, capture_events, simulated, supervised
from tests.support.supervising import times


class Does(Actor):
    async def receive(self, action):
        await action()


class HasADeadline(Does):
    message_deadline_seconds = 10


@frozen
class Question:
    reply: Reply


def shielded(*steps):
    async def action():
        with trio.CancelScope(shield=True):
            for step in steps:
                await step()

    return action


def sleep(seconds):
    return partial(trio.sleep, seconds)


@pytest.mark.parametrize("stuck", [1, 20])
@simulated
async def test_the_clean_up_starts_without_it_and_nothing_resumes_while_it_lives(stuck):
    root = Supervisor("root", cleanup=trio.lowlevel.checkpoint)
    actors = [root.add(Does) for _ in range(stuck)]
    async with supervised(root) as events:
        for actor in actors:
            await actor.send(shielded(sleep(900)))
        await trio.sleep(1)
        root.halt("now")
        root.resume()
        await trio.sleep(800)
        assert "does not end" in problems(root)[0]
        await events.next("bot.resumed")
        assert (times(events, "cleanup.confirmed"), times(events, "bot.resumed")) == ([3], [900])


@simulated
async def test_what_it_sends_late_goes_nowhere_and_what_it_asked_is_abandoned():
    root, probe, outcomes = Supervisor("root", permanent=True), Probe(), []
    helper, inner = root.add(Does), root.nest(Supervisor("inner"))
    stuck = inner.add(Does)

    async def note(what):
        outcomes.append(what)

    async def ask():
        with pytest.raises(NoReply):
            await probe.address.ask(Question, timeout=inf)

    async with supervised(root):
        await stuck.send(
            shielded(ask, lambda: helper.send(partial(note, "late")), partial(note, "ran"))
        )
        question = await probe.next()
        root.halt("now")
        await trio.sleep(3)
        assert (question.reply.abandoned, outcomes) == (True, ["ran"])


@pytest.mark.parametrize("nested", [False, True])
@simulated
async def test_the_stop_deadline_holds_and_the_actor_is_named(nested):
    inner = root = Supervisor("inner", cleanup=trio.lowlevel.checkpoint)
    if nested:
        (root := Supervisor("root", permanent=True)).nest(inner)
    actors = [inner.add(Does) for _ in range(5)]
    with capture_events() as events:
        for actor in actors:
            await actor.send(shielded(sleep(900)))
        with pytest.raises(CleanupUnconfirmed, match="Does-5"), trio.move_on_after(1):
            await root.run()
    assert times(events, "cleanup.confirmed") == [5]
    assert trio.current_time() <= 22


@simulated
async def test_an_actor_that_ends_before_the_stop_deadline_leaves_a_clean_stop():
    root = Supervisor("root")
    actor = root.add(Does)
    async with supervised(root) as events:
        await actor.send(shielded(sleep(9)))
        await trio.sleep(1)
    assert (events[-1].message, trio.current_time()) == ("root stopped cleanly", 9)


@simulated
async def test_a_probe_that_is_slow_to_cancel_holds_up_no_resume():
    class SlowProbe(Does):
        async def probe(self):
            await shielded(sleep(100))()

    async def outage():
        raise Outage("down")

    root = Supervisor("root")
    actor = root.add(SlowProbe)
    async with supervised(root):
        await actor.send(outage)
        await trio.sleep(10)
        root.resume()
        await trio.sleep(0.1)
        assert problems(root) == []
        await trio.sleep(100)


@simulated
async def test_one_that_is_stuck_on_a_message_is_not_ready():
    root = Supervisor("root")
    actor = root.add(Does)
    async with supervised(root):
        for _ in range(10):
            await actor.send(sleep(50))
        await trio.sleep(499)
        assert problems(root) == []
        await actor.send(trio.sleep_forever)
        await trio.sleep(70)
        assert problems(root) == ["root: Does has been on one function for 69 s"]


@simulated
async def test_past_its_deadline_it_is_restarted_and_in_the_end_it_latches():
    root = Supervisor("root")
    actor = root.add(HasADeadline)
    async with supervised(root) as events:
        for _ in range(5):
            await actor.send(sleep(9))
        await trio.sleep(100)
        for _ in range(6):
            await actor.send(trio.sleep_forever)
        await trio.sleep(100)
    assert times(events, "actor.crashed")[:2] == [110, 120.1]
    assert "over 10 s" in events.named("bot.halted")[0].message


@simulated
async def test_one_that_cannot_even_be_restarted_halts_its_supervisor_until_it_ends():
    root = Supervisor("root", cleanup=trio.lowlevel.checkpoint)
    actor = root.add(HasADeadline)
    async with supervised(root) as events:
        await actor.send(shielded(sleep(300)))
        await events.next("bot.resumed")
        assert (times(events, "cleanup.confirmed"), trio.current_time()) == ([12], 300)


@simulated
async def test_a_readers_deadline_covers_each_reading():
    @define(kw_only=True)
    class Hangs(Reader):
        message_deadline_seconds = 10

        async def read(self):
            await trio.sleep_forever()

    root = Supervisor("root")
    root.add(Hangs, subscriber=Probe().address, interval_seconds=1)
    async with supervised(root) as events:
        await events.next("actor.restarted", within=11)
