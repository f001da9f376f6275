"""How a supervisor is wired, and how it restarts and replaces its actors."""

from functools import partial

import pytest
import trio

from botkit import Actor, Outage, RestartPolicy, Supervisor
from botkit.chain import Follower
from botkit.events import listen
from botkit.reads import Reader
from botkit.testing import capture_events, simulated, supervised
from tests.support.supervising import Does, First, Second, phase, raising, times, tree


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
        assert [line for line in log if "end" in line] == [
            line for line in expected if "end" in line
        ]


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
async def test_a_failing_log_sink_stops_nothing():
    def broken(event):
        raise OSError("disk full")

    root, actor = tree(cleanup=trio.lowlevel.checkpoint)
    with listen(broken):
        async with supervised(root) as events:
            await actor.send(raising(Outage, "down"))
            await events.next("bot.resumed")
    assert len(events.named("cleanup.confirmed")) == 2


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
