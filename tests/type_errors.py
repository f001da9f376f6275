"""Mistakes that the type checker must catch. Each `ignore` names the error that is expected."""

from typing import assert_never

from attrs import define, frozen

from botkit import Actor, Address, Reply, Supervisor
from botkit.reads import Absent, Found, Lookup


@frozen
class Count:
    reply: Reply[int]
    word: str


class Counter(Actor[Count]):
    pass


@define
class Greeter(Actor[str]):
    friend: Address[str]


async def mistakes(root: Supervisor) -> None:
    counter = root.add(Counter)
    await counter.send("not a Count")  # type: ignore[arg-type]
    await counter.ask(Count, 5)  # type: ignore[arg-type]
    await root.reserve(Counter).send("not a Count")  # type: ignore[arg-type]
    _text: str = await counter.ask(Count, "word")  # type: ignore[arg-type]
    root.add(Greeter, counter)  # type: ignore[arg-type]
    root.add(Greeter)  # type: ignore[call-arg]


async def forgetting_to_await(greeter: Address[str]) -> None:
    greeter.send("hello")  # type: ignore[unused-coroutine]


def forgetting_unavailable(lookup: Lookup[int]) -> int:
    match lookup:
        case Found(value):
            return value
        case Absent():
            return 0
        case _:
            assert_never(lookup)  # type: ignore[arg-type]
