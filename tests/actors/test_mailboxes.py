"""Sending and asking: order, overflow, deadlines, and common slips."""

from itertools import pairwise

import pytest
import trio
from attrs import define, field, frozen

from botkit import Actor, Address, Mailbox, NoReply, Reply, Supervisor
from botkit.testing import simulated, supervised


@frozen
class Double:
    reply: Reply[int]
    number: int


@define
class Slow(Actor):
    mailbox = Mailbox(2)
    seen: list = field(factory=list)
    seconds: float = 1

    async def receive(self, message):
        self.seen.append(message)
        await trio.sleep(self.seconds)
        if message == "crash" or getattr(message, "number", 0) < 0:
            raise ValueError("told to")
        if isinstance(message, Double):
            message.reply.send(2 * message.number)


class Newest(Slow):
    mailbox = Mailbox(1, overflow="drop_oldest")


def one(actor, *args):
    root = Supervisor("root")
    return root, root.add(actor, *args)


@simulated
async def test_a_full_mailbox_blocks_the_sender_and_keeps_order():
    root, slow = one(Slow, seen := [])
    async with supervised(root):
        for number in range(6):
            await slow.send(number)
        assert trio.current_time() == 3
        await trio.sleep(10)
    assert seen == [0, 1, 2, 3, 4, 5]


@simulated
async def test_drop_oldest_never_blocks_and_counts_what_it_drops():
    root, newest = one(Newest, seen := [])
    async with supervised(root):
        for number in range(6):
            await newest.send(number)
        assert trio.current_time() == 0
        await trio.sleep(10)
        assert root.statistics()[0].actors[0].mailbox_dropped == 4
    assert seen == [0, 5]


@simulated
async def test_ask_returns_the_answer():
    root, slow = one(Slow)
    async with supervised(root):
        assert await slow.ask(Double, 21) == 42


@simulated
async def test_the_deadline_of_an_ask_covers_queueing():
    root, slow = one(Slow, [], 100)
    async with supervised(root):
        for _ in range(3):
            await slow.send("filler")
        with pytest.raises(NoReply, match="did not reply in time"):
            await slow.ask(Double, 1, timeout=5)
        assert trio.current_time() == 5


@simulated
async def test_an_ask_fails_at_once_if_the_replier_dies():
    root, slow = one(Slow)
    async with supervised(root):
        with pytest.raises(NoReply, match="ended before it replied"):
            await slow.ask(Double, -1)
        assert trio.current_time() == 1


@simulated
async def test_an_ask_fails_at_once_if_it_is_dropped():
    root, newest = one(Newest)

    async def push_out():
        await trio.sleep(0.5)
        await newest.send("newer")

    async with supervised(root), trio.open_nursery() as nursery:
        await newest.send("busy")
        nursery.start_soon(push_out)
        with pytest.raises(NoReply, match="never saw"):
            await newest.ask(Double, 1)
        assert trio.current_time() == 0.5


@simulated
async def test_a_crash_loses_only_the_message_in_hand_and_says_so():
    root, slow = one(Slow, seen := [])
    async with supervised(root) as events:
        for message in ("crash", "a", "b"):
            await slow.send(message)
        await trio.sleep(10)
    assert seen == ["crash", "a", "b"]
    assert events.named("actor.crashed")[0].fields["lost"] == "str"
    assert len(events.named("actor.restarted")) == 1


@simulated
async def test_a_halt_releases_blocked_senders_and_a_resume_has_empty_mailboxes():
    root, slow = one(Slow, seen := [], 100)
    async with supervised(root):
        async with trio.open_nursery() as nursery:
            for number in range(9):
                nursery.start_soon(slow.send, number)
            await trio.sleep(1)
            root.halt("now")
        await slow.send("while halted")
        root.resume()
        await trio.sleep(1000)
    assert len(seen) == 1


@define
class Tireless(Actor):
    mailbox = Mailbox(10_000)
    handle: object

    async def receive(self, message):
        self.handle(message)


@simulated
async def test_a_halt_is_noticed_between_any_two_messages_of_a_batch():
    seen = []

    def handle(number):
        seen.append(number)
        if number == 10:
            root.halt("enough")

    root, tireless = one(Tireless, handle)
    async with supervised(root):
        for number in range(50):
            await tireless.send(number)
        await trio.sleep(1)
    assert seen == list(range(11))


@simulated
async def test_a_flood_of_messages_lets_other_tasks_run():
    turns, seen = [], []
    root, tireless = one(Tireless, seen.append)
    for number in range(5000):
        await tireless.send(number)

    async def bystander():
        while len(seen) < 5000:
            turns.append(len(seen))
            await trio.lowlevel.checkpoint()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(bystander)
        async with supervised(root):
            pass
    assert max(after - before for before, after in pairwise(turns)) <= 128


@simulated
async def test_asking_oneself_shows_the_fix():
    @define
    class Confused(Actor):
        me: list[Address]

        async def receive(self, message):
            await self.me[0].ask(Double, 1)

    root, confused = one(Confused, me := [])
    me.append(confused)
    async with supervised(root) as events:
        await confused.send("go")
        assert "call the method directly" in (await events.next("actor.crashed")).message


def test_a_sync_receive_shows_the_fix():
    with pytest.raises(TypeError, match="write `async def receive`"):

        class Hasty(Actor):
            def receive(self, message):
                pass


def test_adding_an_instance_shows_the_fix():
    with pytest.raises(TypeError, match=r"add\(Planner, config\)"):
        Supervisor("root").add(Slow())


def test_a_forgotten_await_shows_the_fix():
    _, slow = one(Slow)
    with pytest.warns(RuntimeWarning, match=r"await address\.send"):
        slow.send("lost")
