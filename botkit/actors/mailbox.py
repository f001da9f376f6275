"""Bounded mailboxes on trio memory channels, and the addresses that lead to them."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, Generic, Literal, NoReturn, TypeVar, TypeVarTuple, final

import trio
from attrs import define, field, frozen, validators
from trio.lowlevel import checkpoint, checkpoint_if_cancelled, current_task

from botkit.actors.errors import NoReply

M_contra = TypeVar("M_contra", contravariant=True)
R = TypeVar("R")
Args = TypeVarTuple("Args")

# A real yield costs about nine messages' worth of time, so busy senders and receivers share one.
_MESSAGES_PER_YIELD = 64
_NOTHING = object()


@final
@frozen
class Mailbox:
    """The size of an actor's queue. Assign one to `mailbox` in the actor's class.

    Args:
        capacity: How many messages may wait, besides the one in hand.
        overflow: What a full mailbox does with one more. "block" makes its sender wait.
            "drop_oldest" makes room, which suits messages of which only the newest matters.

    Two actors that send to each other with "block" can wait for each other until the next halt.
    """

    capacity: int = field(default=64, validator=[validators.instance_of(int), validators.ge(1)])
    overflow: Literal["block", "drop_oldest"] = field(
        default="block", validator=validators.in_(("block", "drop_oldest"))
    )


@final
class Reply(Generic[R]):
    """Carries the answer to an `ask`. Make it the first field of a message that is sent with `ask`.

    An actor may keep it and answer later. The first answer wins, and any other is ignored. If the
    actor never answers, the asker waits out its timeout.
    """

    __slots__ = ("_abandoned", "_answered", "_error", "_left", "_value")
    _value: R

    def __init__(self) -> None:
        self._answered = trio.Event()
        self._error: Exception | None = None
        self._abandoned = False
        self._left: trio.Event | None = None

    @property
    def abandoned(self) -> bool:
        """Whether nobody waits any more: the asker timed out, was cancelled or has its answer."""
        return self._abandoned

    async def wait_abandoned(self) -> None:
        """Return once nobody waits any more, so that long work can be given up."""
        if not self._abandoned:
            if self._left is None:
                self._left = trio.Event()
            await self._left.wait()

    def send(self, value: R) -> None:
        """Make the `ask` return `value`."""
        if not self._answered.is_set():
            self._value = value
            self._answered.set()

    def fail(self, error: Exception) -> None:
        """Make the `ask` raise `error`."""
        if not self._answered.is_set():
            self._error = error
            self._answered.set()


class Outbox:
    """Tracks one actor's sends. Once it is `cut`, they are dropped, even from a shielded block."""

    __slots__ = ("is_cut", "owner", "waits")

    def __init__(self, owner: tuple[str, str] = ("", "")) -> None:
        self.owner = owner  # the names of its supervisor and of its actor
        self.is_cut = False
        self.waits: dict[trio.CancelScope, None] = {}  # a set would make simulations unrepeatable

    def cut(self) -> None:
        self.is_cut = True
        for wait in self.waits:
            wait.cancel()


_NO_ACTOR = Outbox()
current_outbox: ContextVar[Outbox] = ContextVar("botkit.outbox", default=_NO_ACTOR)


@define
class Asked:
    """A message whose sender waits for a reply."""

    message: object
    reply: Reply[Any]


class Inbox:
    """The channel behind an address. Its supervisor owns it, so it outlives each actor."""

    def __init__(self, name: str, mailbox: Mailbox) -> None:
        self.name = name
        self.mailbox = mailbox
        self.dropped = 0
        self.sends_until_yield = _MESSAGES_PER_YIELD
        self.in_hand = _NOTHING
        self.in_hand_since = 0.0
        self.receiving_task: trio.lowlevel.Task | None = None
        self.unanswered: dict[Reply[Any], None] = {}  # a set would make simulations unrepeatable
        self._open = True
        self._sender, self._receiver = trio.open_memory_channel[object](mailbox.capacity)
        # Finding the channel empty costs an exception, so messages are counted. The count is low
        # while a blocked sender, whose message has gone in, has yet to wake.
        self._surely_queued = 0

    @property
    def depth(self) -> int:
        return self._receiver.statistics().current_buffer_used

    def offer(self, item: object) -> bool:
        """Queue or drop `item`. False if the sender must `put_when_there_is_room` instead."""
        if not self._open or current_outbox.get().is_cut:
            self._drop(item)
            return True
        try:
            self._sender.send_nowait(item)
        except trio.WouldBlock:
            if self.mailbox.overflow == "block":
                return False
            self._drop_oldest()
            self._sender.send_nowait(item)
        self._surely_queued += 1
        return True

    async def put_when_there_is_room(self, item: object) -> None:
        waits = current_outbox.get().waits
        with trio.CancelScope() as wait:
            waits[wait] = None
            try:
                await self._sender.send(item)
                self._surely_queued += 1
            finally:
                del waits[wait]
        if wait.cancelled_caught:  # its actor was cut off
            self._drop(item)
        elif not self._open:  # `send` may yield before it queues, and the mailbox closed meanwhile
            self.empty()

    async def deliver(self, receive: Callable[[Any], Awaitable[None]]) -> NoReturn:
        """Hand over messages one by one. Each stays in the channel until its turn."""
        self.receiving_task = trio.lowlevel.current_task()
        take, clock = self._receiver.receive_nowait, trio.lowlevel.current_clock().current_time
        while True:
            item = await self._receiver.receive()
            self._surely_queued -= 1
            self.in_hand, self.in_hand_since = item, clock()
            await checkpoint_if_cancelled()  # a halt may have come since this task was woken
            for remaining in reversed(range(_MESSAGES_PER_YIELD)):
                if type(item) is Asked:
                    if not item.reply.abandoned:
                        self.unanswered[item.reply] = None
                    item = item.message
                await receive(item)
                self.in_hand = _NOTHING
                if not remaining or self._surely_queued <= 0:
                    break
                await checkpoint_if_cancelled()
                self._surely_queued -= 1
                self.in_hand = item = take()
                self.in_hand_since = clock()

    @property
    def lost(self) -> str | None:
        """The type of the message being handled, which would be lost if the actor ended now."""
        item = self.in_hand.message if isinstance(self.in_hand, Asked) else self.in_hand
        return None if item is _NOTHING else type(item).__name__

    def actor_ended(self) -> None:
        held = [self.in_hand.reply] if isinstance(self.in_hand, Asked) else []
        for reply in (*self.unanswered, *held):
            reply.fail(NoReply(self.name, "died"))
        self.unanswered.clear()
        self.in_hand, self.receiving_task = _NOTHING, None

    def open(self) -> None:
        self._open = True

    def close(self) -> None:
        """Drop what waits, release blocked senders, and drop what comes until `open`."""
        self._open = False
        self.empty()

    def empty(self) -> None:
        while self.depth:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        self._drop(self._receiver.receive_nowait())
        self._surely_queued -= 1

    def _drop(self, item: object) -> None:
        self.dropped += 1
        if isinstance(item, Asked):
            item.reply.fail(NoReply(self.name, "dropped"))


@final
class Address(Generic[M_contra]):
    """Where an actor's messages go. `Supervisor.add` returns it.

    It stays valid through restarts, halts and resumes.
    """

    __slots__ = ("_inbox",)

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox

    def __repr__(self) -> str:
        return f"<Address {self._inbox.name}>"

    async def send(self, message: M_contra) -> None:
        """Queue a message, to be delivered at most once. While the actor is halted it is dropped.

        Every call checks for cancellation; other tasks get a turn at least every 64 calls.
        """
        inbox = self._inbox
        inbox.sends_until_yield -= 1
        if inbox.sends_until_yield:
            await checkpoint_if_cancelled()
        else:
            inbox.sends_until_yield = _MESSAGES_PER_YIELD
            await checkpoint()
        if not inbox.offer(message):
            await inbox.put_when_there_is_room(message)

    async def ask(
        self,
        request: Callable[[Reply[R], *Args], M_contra],
        /,
        *args: *Args,
        timeout: float = 30,
        **kwargs: object,
    ) -> R:
        """Send `request(reply, *args, **kwargs)`, and wait for the actor to answer through `reply`.

        Args:
            request: The class of the message, whose first field is a `Reply`.
            args: Its other fields.
            timeout: Seconds to wait, queueing included.
            kwargs: Its optional fields. Unlike `args`, they are not type-checked.

        Raises:
            NoReply: After `timeout`, or at once if the actor dies holding the request or the
                mailbox drops it.
            RuntimeError: If an actor asks itself from `receive`, where it could never answer.
            Exception: Whatever the actor passes to `reply.fail`.
        """
        inbox = self._inbox
        if inbox.receiving_task is current_task():
            raise RuntimeError(
                f"{inbox.name} asked itself, and cannot answer while it waits; "
                "call the method directly instead: `await self.method(...)`"
            )
        reply: Reply[R] = Reply()
        waits, wait = current_outbox.get().waits, trio.move_on_after(timeout)
        waits[wait] = None
        try:
            with wait:
                asked = Asked(request(reply, *args, **kwargs), reply)
                await checkpoint_if_cancelled()  # waiting for the reply always yields
                if not inbox.offer(asked):
                    await inbox.put_when_there_is_room(asked)
                await reply._answered.wait()
        finally:
            del waits[wait]
            reply._abandoned = True
            if reply._left is not None:
                reply._left.set()
            inbox.unanswered.pop(reply, None)
        if not reply._answered.is_set():
            raise NoReply(inbox.name, "timeout")
        if reply._error:
            raise reply._error
        return reply._value


# Python's warning about a coroutine that was never awaited quotes this name, so it shows the fix.
Address.send.__qualname__ = "Address.send (write `await address.send(message)`)"
Address.ask.__qualname__ = "Address.ask (write `await address.ask(Request, ...)`)"
