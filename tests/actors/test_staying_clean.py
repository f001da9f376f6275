"""A supervisor keeps checking that its clean-up still holds."""

import pytest
import trio

from botkit import Outage, Supervisor, now
from botkit.actors import CleanupUnconfirmed
from botkit.testing import capture_events, simulated, supervised


class World:
    def __init__(self):
        self.live, self.visible, self.cleanups = True, True, 0

    async def cleanup(self):
        await trio.sleep(3)
        self.live, self.cleanups = False, self.cleanups + 1

    async def still_clean(self):
        if not self.visible:
            raise Outage("no node")
        return not self.live

    def supervisor(self, **options):
        return Supervisor("root", cleanup=self.cleanup, leftovers=lambda: ["offer"], **options)


@simulated
async def test_a_clean_up_that_the_world_undoes_is_done_again_before_anything_resumes():
    root = (world := World()).supervisor(still_clean=world.still_clean)
    async with supervised(root) as events:
        root.halt("now")
        await trio.sleep(100)
        assert now() - root.statistics()[0].clean_at <= 5
        world.live = True
        await events.next("cleanup.undone", within=5)
        root.resume()
        assert root.statistics()[0].phase == "cleaning"
        await events.next("bot.resumed")
        assert (world.live, world.cleanups) == (False, 2)


@pytest.mark.parametrize("undone", [False, True])
@simulated
async def test_a_stop_looks_once_more(undone):
    root = (world := World()).supervisor(still_clean=world.still_clean, recheck_seconds=1000)
    async with supervised(root):
        root.halt("now")
        await trio.sleep(100)
        world.live = undone
    assert (world.live, world.cleanups) == (False, 1 + undone)


@simulated
async def test_a_stop_that_cannot_look_is_not_clean():
    root = (world := World()).supervisor(still_clean=world.still_clean)
    root.halt("now")

    async def lose_sight_and_stop():
        await trio.sleep(100)
        world.visible = False
        await trio.sleep(100)
        assert root.statistics()[0].phase == "halted"
        root.stop()

    with pytest.RaisesGroup(pytest.RaisesExc(CleanupUnconfirmed, match="offer")):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(root.run)
            await lose_sight_and_stop()


@simulated
async def test_a_bot_that_does_not_ask_for_that_is_cleaned_up_once():
    root = (world := World()).supervisor()
    async with supervised(root):
        root.halt("now")
        await trio.sleep(1000)
    assert world.cleanups == 1


@simulated
async def test_what_it_may_not_undo_is_named_at_a_stop():
    root = World().supervisor(foreign=lambda: ["another's offer"])
    root.stop()
    with pytest.raises(CleanupUnconfirmed) as raised, capture_events() as events:
        await root.run()
    assert raised.value.leftovers == ["another's offer"]
    assert events.named("cleanup.confirmed")


@pytest.mark.parametrize("halted", [False, True])
@simulated
async def test_a_stop_may_leave_its_work_in_place_unless_it_was_halted(halted):
    root = (world := World()).supervisor(still_clean=world.still_clean)
    async with supervised(root) as events:
        await trio.sleep(1)
        if halted:
            root.halt("now")
        root.stop(clean_up=False)
    assert (world.cleanups, len(events.named("cleanup.confirmed"))) == (halted, halted)


@pytest.mark.parametrize("added", ["at the start", "during the halt"])
@pytest.mark.parametrize("visible", [True, False])
@simulated
async def test_a_stop_looks_at_the_branches_of_a_halted_parent(added, visible):
    parent, world = Supervisor("parent"), World()
    branch = world.supervisor(still_clean=world.still_clean)
    if added == "at the start":
        parent.nest(branch)

    async def halt_and_stop():
        async with supervised(parent):
            parent.halt("now")
            await trio.sleep(10)
            if added == "during the halt":
                parent.nest_keyed(branch)
            world.live, world.visible = True, visible

    if visible or added == "during the halt":
        await halt_and_stop()
        assert not world.live
    else:
        with pytest.RaisesGroup(CleanupUnconfirmed, allow_unwrapped=True):
            await halt_and_stop()
