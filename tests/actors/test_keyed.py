"""Children that are added to a running supervisor, and removed, by key."""

from functools import partial

import pytest
import trio
from attrs import define

from botkit import Actor, Halt, Outage, Supervisor
from botkit.actors import CleanupUnconfirmed
from botkit.ops import problems
from botkit.testing import simulated, supervised
from tests.support.supervising import raising


@define
class Watcher(Actor[object]):
    """It does what it is sent, if that is a function, and else notes it."""

    log: list

    async def receive(self, message):
        await message() if callable(message) else self.log.append(message)


def running(root):
    return [actor.name for found in root.statistics() for actor in found.actors if actor.running]


def market(name, log, seconds=0):
    async def cleanup():
        await trio.sleep(seconds)
        log.append(f"{name} is clean")

    branch = Supervisor(name, cleanup=cleanup)
    return branch, branch.add(Watcher, log)


@simulated
async def test_an_actor_is_added_found_again_and_removed():
    root, log = Supervisor("root"), []
    async with supervised(root):
        await root.add_keyed("a", Watcher, log).send(1)
        await (address := root.add_keyed("a", Watcher, [])).send(2)
        await trio.sleep(1)
        assert (log, root.keys(), running(root)) == ([1, 2], {"a"}, ["Watcher[a]"])
        await root.remove("a")
        await root.remove("never added")
        await address.send(3)
        await trio.sleep(1)
        assert (log, root.keys(), running(root), problems(root)) == ([1, 2], set(), [], [])


@simulated
async def test_it_is_restarted_alone_and_comes_back_after_a_halt():
    root, log = Supervisor("root"), []
    async with supervised(root) as events:
        first, _ = root.add_keyed("a", Watcher, log), root.add_keyed("b", Watcher, log)
        await first.send(raising(KeyError))
        assert (await events.next("actor.restarted")).fields["actor"] == "Watcher[a]"
        root.halt("a test")
        await trio.sleep(1)
        root.add_keyed("c", Watcher, log)
        await root.remove("b")
        await trio.sleep(10)
        assert running(root) == []
        root.resume()
        await trio.sleep(1)
        assert running(root) == ["Watcher[a]", "Watcher[c]"]


@simulated
async def test_an_actor_can_remove_itself_and_one_that_was_never_started_can_be_removed():
    root = Supervisor("root")
    async with supervised(root) as events:
        await root.add_keyed("a", Watcher, []).send(partial(root.remove, "a"))
        root.add_keyed("b", Watcher, [])
        await root.remove("b")
        await trio.sleep(1)
        assert (root.keys(), events.named("actor.crashed")) == (set(), [])


@simulated
async def test_one_that_will_not_end_keeps_its_key_and_halts_its_supervisor_until_it_does():
    async def hang():
        with trio.CancelScope(shield=True):
            await trio.sleep(100)

    root = Supervisor("root")
    async with supervised(root) as events:
        await root.add_keyed("a", Watcher, []).send(hang)
        await trio.sleep(1)
        with trio.move_on_after(10):
            await root.remove("a")
        assert (len(events.named("actor.cut_off", "bot.halted")), root.keys()) == (2, {"a"})
        with pytest.raises(RuntimeError, match="has yet to end"):
            root.add_keyed("a", Watcher, [])
        await events.next("bot.resumed")
        assert root.keys() == set()


@simulated
async def test_one_branchs_outage_touches_no_other_and_a_removal_waits_for_its_clean_up():
    root, log = Supervisor("root"), []
    async with supervised(root) as events:
        (first, failing), (second, _) = market("first", log), market("second", log, seconds=30)
        root.nest_keyed(first)
        root.nest_keyed(second)
        await trio.sleep(1)
        await failing.send(raising(Outage, "its oracle is down"))
        await events.next("cleanup.confirmed")
        assert problems(root) == ["first is halted: its oracle is down"]
        await root.remove("second")
        assert (log, root.keys()) == (["first is clean", "second is clean"], {"first"})
        root.nest_keyed(market("second", log)[0])


@pytest.mark.parametrize("order", ["halt", "stop"])
@simulated
async def test_all_branches_clean_up_at_once(order):
    root, log = Supervisor("root"), []
    async with supervised(root):
        for number in range(50):
            root.nest_keyed(market(str(number), log, seconds=10)[0])
        await trio.sleep(1)
        root.halt("a test") if order == "halt" else root.stop()
        await trio.sleep(11)
        assert len(log) == 50


@simulated
async def test_a_stop_names_a_branch_whose_removal_is_unconfirmed():
    root = Supervisor("root")
    root.nest_keyed(market("slow", [], seconds=1000)[0])
    async with trio.open_nursery() as nursery:

        async def remove_then_stop():
            with trio.move_on_after(5):
                await trio.sleep(1)
                await root.remove("slow")
            root.stop()

        nursery.start_soon(remove_then_stop)
        with pytest.raises(CleanupUnconfirmed, match="slow"):
            await root.run()


@simulated
async def test_a_branchs_latch_outlasts_its_removal():
    root, log = Supervisor("root"), []
    async with supervised(root) as events:
        branch, address = market("first", log)
        root.nest_keyed(branch)
        await trio.sleep(1)
        await address.send(raising(Halt, "look at this"))
        await events.next("cleanup.confirmed")
        await root.remove("first")
        root.nest_keyed(market("first", log)[0])
        await trio.sleep(10)
        assert (problems(root), running(root)) == (["first is halted: look at this"], [])


@simulated
async def test_what_cannot_be_keyed_is_refused():
    root = Supervisor("root", permanent=True)
    markets = root.nest(Supervisor("markets"))
    async with supervised(root):
        markets.nest_keyed(Supervisor("a"))
        with pytest.raises(ValueError, match="never halts"):
            root.nest_keyed(Supervisor("b"))
        for name in ("a", "root"):
            with pytest.raises(ValueError, match="a name of its own"):
                markets.nest_keyed(Supervisor(name))
        with pytest.raises(ValueError, match="another kind of child"):
            markets.add_keyed("a", Watcher, [])


@pytest.mark.parametrize("halted_first", [False, True])
@pytest.mark.parametrize("seconds", [0, 1, 3, 5], ids=lambda seconds: f"after {seconds} s")
@simulated
async def test_a_branch_that_is_added_during_a_stop_is_cleaned_up(seconds, halted_first):
    async def take_two_seconds():
        await trio.sleep(2)
        return True

    slow = {"cleanup": take_two_seconds, "still_clean": take_two_seconds, "recheck_seconds": 100}
    root, log = Supervisor("root", **slow), []
    markets = root.nest(Supervisor("markets", **slow))
    markets.nest_keyed(Supervisor("early", **slow))
    async with trio.open_nursery() as nursery:
        await nursery.start(root.run)
        if halted_first:
            root.halt("a test")
            await trio.sleep(10)
        root.stop()
        await trio.sleep(seconds)
        markets.nest_keyed(market("late", log, seconds=1)[0])
    assert log == ["late is clean"]
