"""The class that bot authors subclass."""

import inspect
from collections.abc import Iterable, Mapping
from math import inf
from typing import ClassVar, Generic, TypeVar

from attrs import field, frozen

from botkit.actors.mailbox import Mailbox

M_contra = TypeVar("M_contra", contravariant=True)


@frozen
class Health:
    """An actor's report on its own readiness, as its `health` method returns it.

    Attributes:
        problem: Why the bot is not ready, or None if it is. It follows the actor's name in a
            sentence, as in "has no reading yet".
        data_time: The Unix time at which its newest data was true.
    """

    problem: str | None = None
    data_time: float | None = None


_HEALTHY = Health()


@frozen
class Gauge:
    """One sample for `/metrics`, as an actor's `gauges` gives it.

    Attributes:
        name: The metric's name in Prometheus, such as `keeper_balance_wei`.
        help: One line on what it measures.
        labels: What tells this sample from others of the same name.
    """

    name: str
    help: str
    value: float
    labels: Mapping[str, str] = field(factory=dict)


class Actor(Generic[M_contra]):
    """Handles messages of one type, one at a time. Subclass it, and write `receive` or `run`.

    A supervisor builds a new instance at every start, restart and resume, so anything that must
    last belongs in an object passed to the constructor. Raise `Halt` when going on is unsafe, and
    let an `Outage` escape when a dependency is down. Any other exception is a crash.

    Attributes:
        mailbox: How many messages may wait, and what happens to one more.
        message_deadline_seconds: An actor that spends this long on one message is restarted, as if
            it had crashed. Give none to an actor that a halt's cancel goes through. With or without
            a deadline, one that spends a minute on a message is not ready.

    Example:
        >>> from botkit import Supervisor
        >>> from botkit.testing import simulate, supervised
        >>> import trio
        >>> class Greeter(Actor[str]):
        ...     async def receive(self, name):
        ...         print(f"hello, {name}")
        >>> async def main():
        ...     root = Supervisor("root")
        ...     greeter = root.add(Greeter)
        ...     async with supervised(root):
        ...         await greeter.send("world")
        ...         await trio.sleep(1)
        >>> simulate(main)
        hello, world
    """

    __slots__ = ()
    mailbox: ClassVar[Mailbox] = Mailbox()
    message_deadline_seconds: ClassVar[float] = inf
    _async_hooks: ClassVar[tuple[str, ...]] = ("receive", "run", "probe")  # a subclass adds its own

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for hook in cls._async_hooks:
            if not inspect.iscoroutinefunction(getattr(cls, hook)):
                raise TypeError(f"{cls.__name__}.{hook} must be async: write `async def {hook}`")

    async def receive(self, message: M_contra, /) -> None:
        """Handle one message."""
        raise NotImplementedError(f"{type(self).__name__} needs `async def receive(self, message)`")

    async def run(self) -> None:
        """Work that goes on beside `receive`, such as polling. It may return or loop for ever."""

    async def probe(self) -> None:
        """Raise unless this actor could work now. Called during an outage; must send nothing."""

    def health(self) -> Health:
        """What `/readyz` says of this actor. It is called often, and must not block."""
        return _HEALTHY

    def gauges(self) -> Iterable[Gauge]:
        """What `/metrics` says of this actor. It must not block."""
        return ()
