"""Messages and memory, beside Pykka and a plain trio channel."""

import multiprocessing
import time

import pykka
import trio
from attrs import define, frozen

from benchmarks.timing import interleaved, mib, one_core
from botkit import Actor, Mailbox, Reply, Supervisor, listen


@frozen
class Total:
    reply: Reply[int]


@define
class Counter(Actor):
    count: int = 0

    async def receive(self, message):
        if isinstance(message, Total):
            message.reply.send(self.count)
        else:
            self.count += 1


class PykkaCounter(pykka.ThreadingActor):
    count = 0

    def on_receive(self, message):
        if message is None:
            return self.count
        self.count += 1
        return None


async def ours(tells, asks):
    root = Supervisor("root")
    counter = root.add(Counter)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(root.run)
        await counter.ask(Total)
        began = time.perf_counter()
        for number in range(tells):
            await counter.send(number)
        for _ in range(asks):
            assert await counter.ask(Total) == tells
        root.stop()
        return max(tells, asks) / (time.perf_counter() - began)


def theirs(tells, asks):
    counter = PykkaCounter.start()
    began = time.perf_counter()
    for number in range(tells):
        counter.tell(number)
    for _ in range(asks):
        assert counter.ask(None) == tells
    rate = max(tells, asks) / (time.perf_counter() - began)
    counter.stop()
    return rate


async def plain_channel(tells):
    send, receive = trio.open_memory_channel(Mailbox().capacity)

    async def drain():
        async for _ in receive:
            pass

    began = time.perf_counter()
    async with trio.open_nursery() as nursery, send:
        nursery.start_soon(drain)
        for number in range(tells):
            await send.send(number)
    return tells / (time.perf_counter() - began)


async def idle(count):
    before, root = mib(which="VmRSS"), Supervisor("root")
    counters = [root.add(Counter) for _ in range(count)]
    async with trio.open_nursery() as nursery:
        nursery.start_soon(root.run)
        await counters[-1].ask(Total, timeout=600)
        root.stop()
        return (mib(which="VmRSS") - before) * 1024 / count


def measure(tiny):
    tells, asks, rounds = (100, 100, 1) if tiny else (100_000, 20_000, 7)
    with one_core(), listen(lambda event: None):
        tell, pykka_tell, channel, ask, pykka_ask = interleaved(
            rounds,
            lambda: trio.run(ours, tells, 1),
            lambda: theirs(tells, 1),
            lambda: trio.run(plain_channel, tells // 4),
            lambda: trio.run(ours, 0, asks),
            lambda: theirs(0, asks),
        )
    # In a new process, where no freed memory lies ready to be used again.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        kib = pool.apply(trio.run, (idle, 100 if tiny else 10_000))
    rates = {
        "tell": tell,
        "pykka_tell": pykka_tell,
        "trio_channel": channel,
        "ask": ask,
        "pykka_ask": pykka_ask,
    }
    return {
        "tell_vs_pykka": tell / pykka_tell,
        "ask_vs_pykka": ask / pykka_ask,
        "kib_per_actor": kib,
        **{f"{name}_per_s": round(rate) for name, rate in rates.items()},
    }
