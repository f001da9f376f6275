"""The tasks that read the chain for a `Sender`.

Each endpoint is polled by a task of its own, and its receipts are sought by another. Each advisory
read has one too. So no slow node and no failing method holds up any other read.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import get_args

import trio
from attrs import define, field

from botkit.abi import Call
from botkit.actors import Outage
from botkit.chain.rpc.client import Rpc
from botkit.chain.transactions import facts
from botkit.chain.transactions.reads import Account, check_block, seek_receipts
from botkit.chain.transactions.state import Failure, Reading, State

_FIRST_POLL_SECONDS = 0.2
_LONGEST_POLL_SECONDS = 2
_STALE_HEAD_SECONDS = 30
_FIRST_WATCH_SECONDS = 1
_LONGEST_WATCH_SECONDS = 60


@define
class AccountWatch:
    """Polls the nodes for what the Sender's `state` needs, and hands each fact to `take_in`."""

    rpc: Rpc
    account: Account
    state: Callable[[], State]
    take_in: Callable[[facts.Fact], None]
    clock: Callable[[], float]
    _look_wanted: trio.Event = field(factory=trio.Event, init=False)
    _readings_wanted: dict[Reading, trio.Event] = field(init=False)
    _data_bytes: int = field(default=0, init=False)

    def __attrs_post_init__(self) -> None:
        self._readings_wanted = {reading: trio.Event() for reading in get_args(Reading)}

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for source, node in enumerate(self.rpc.urgent().endpoints()):
                looks, newest_look = trio.open_memory_channel[facts.HeadSeen](0)
                nursery.start_soon(self._poll, node, source, looks)
                nursery.start_soon(self._seek_receipts, node, newest_look)
            for reading in self._readings_wanted:
                nursery.start_soon(self._keep_reading, reading)
            await self._watch_for_reorgs()

    def look(self) -> None:
        """Have every endpoint asked now, or as soon as it has answered what it was last asked."""
        self._look_wanted.set()
        self._look_wanted = trio.Event()

    def take_readings(self, readings: Iterable[Reading], data_bytes: int) -> None:
        self._data_bytes = data_bytes
        for reading in readings:
            self._readings_wanted[reading].set()

    async def until_busy(self) -> None:
        while not self.state().busy:
            await self._look_wanted.wait()

    async def estimate(self, asker: int, call: Call[object]) -> None:
        try:
            gas = await self.account.estimate(self.rpc.urgent(), call)
        except Outage as outage:
            result: int | Failure = Failure("node", f"was not sent: {outage}")
        else:
            result = gas if isinstance(gas, int) else Failure("revert", f"would revert: {gas}", gas)
        self.take_in(facts.GasEstimated(asker, result))

    async def _poll(
        self, node: Rpc, source: int, looks: trio.MemorySendChannel[facts.HeadSeen]
    ) -> None:
        pause = _FIRST_POLL_SECONDS
        while True:
            await self.until_busy()
            wanted, began = self._look_wanted, trio.current_time()
            try:
                look = await self._look(node, source)
            except Outage:  # the client has reported it
                await trio.sleep_until(began + _LONGEST_POLL_SECONDS)
                continue
            with suppress(trio.WouldBlock):  # a later look will do, once that search has ended
                looks.send_nowait(look)
            with trio.move_on_after(pause) as waiting:
                await wanted.wait()
            slower = min(1.25 * pause, _LONGEST_POLL_SECONDS)
            pause = (
                slower if waiting.cancelled_caught and self.state().busy else _FIRST_POLL_SECONDS
            )

    async def _look(self, node: Rpc, source: int) -> facts.HeadSeen:
        began_at, head = self.clock(), await node.head()
        count = await self.account.mined_count(node, head)
        if self.clock() - head.timestamp > _STALE_HEAD_SECONDS and len(self.rpc.endpoints()) > 1:
            await trio.sleep(_LONGEST_POLL_SECONDS)  # so that a fresher node is heard first
        self.take_in(look := facts.HeadSeen(began_at, head, count, source))
        return look

    async def _seek_receipts(
        self, node: Rpc, looks: trio.MemoryReceiveChannel[facts.HeadSeen]
    ) -> None:
        async for look in looks:
            spent = [nonce.record for nonce in self.state().at_stage("spent")]
            if spent := [record for record in spent if record.nonce < look.mined_count]:
                with suppress(Outage):  # the client has reported it
                    for fact in await seek_receipts(node, look.head, spent, self._watched_block()):
                        self.take_in(fact)

    async def _keep_reading(self, reading: Reading) -> None:
        while True:
            await self._readings_wanted[reading].wait()
            self._readings_wanted[reading] = trio.Event()
            began_at, value = self.clock(), None
            read = partial(self.account.reading, reading=reading, data_bytes=self._data_bytes)
            with suppress(Outage):
                # The quickest node may be a stale one. That harms no count, as counts only rise.
                rpc = self.rpc.urgent()
                value = await (rpc.race(read) if reading == "mined_count" else read(rpc))
            self.take_in(facts.ReadingTaken(began_at, reading, value))

    async def _watch_for_reorgs(self) -> None:
        """Keep checking the newest block with a transaction of ours. If it stands, they all do."""
        pause, last = _FIRST_WATCH_SECONDS, None
        while True:
            while (number := self._watched_block()) is None and not self.state().busy:
                await self._look_wanted.wait()
            # Reorgs grow rarer with depth.
            pause = (
                min(3 * pause, _LONGEST_WATCH_SECONDS) if number == last else _FIRST_WATCH_SECONDS
            )
            with trio.move_on_after(
                _FIRST_WATCH_SECONDS if self.state().busy else pause
            ) as waiting:
                await self._look_wanted.wait()
            if waiting.cancelled_caught and number is not None and number == self._watched_block():
                with suppress(Outage):
                    self.take_in(await check_block(self.rpc, number))
            last = number

    def _watched_block(self) -> int | None:
        records = (nonce.record for nonce in self.state().at_stage("mined"))
        return max((record.mined.block_number for record in records if record.mined), default=None)
