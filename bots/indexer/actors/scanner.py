"""Reads logs behind the cursor: known owners' old trades, a new factory's proxies, a recheck's."""

from collections.abc import Sequence
from contextlib import aclosing
from functools import partial
from typing import Never

import trio
from attrs import define, field

from botkit import Actor, Health, Outage, emit
from botkit.abi import from_hex, to_hex
from botkit.actors.policies import doubled
from botkit.chain import Log, LogFilter, Rpc
from botkit.reads import ProviderError
from bots.indexer.actors.store import Store
from bots.indexer.clients.logs import LogReader
from bots.indexer.cow.contracts import TRADE
from bots.indexer.facts import RecheckDue, Scanned
from bots.indexer.policies import Scan
from bots.indexer.policies.scans import OWED
from bots.indexer.store import rechecks, scanning
from bots.indexer.store.cursor import Cursor

_LOOK_FOR_RECHECKS_SECONDS = 5
_TRIES_OF_A_RECHECK = 10
_CALLS_PER_TURN = 16
_LEAST_BLOCKS_PER_TURN = 10_000
_MOST_OWNERS_PER_FILTER = 500  # nodes take a thousand choices for a topic
_FEWEST_OWNERS_PER_FILTER = 4
_REFUSALS = ("rejected", "rpc", "log_range", "batch_size", "too_large")


@define
class Scanner(Actor[Never]):
    """Works off scans of old blocks, and the rechecks that operators ask for.

    A scan that fails halts nothing, since the head can be followed without it. If the database is
    incomplete without it, it shows in readiness and is tried for as long as it takes. A recheck's
    scan is given up after ten tries.
    """

    store: Store
    rpc: Rpc
    reader: LogReader
    _problem: str | None = field(default=None, init=False)
    _owners_per_filter: int = field(default=_MOST_OWNERS_PER_FILTER, init=False)

    async def run(self) -> None:
        await self.store.lead()
        failures = 0
        while True:
            await self._work_off_rechecks()
            if not (self._can_scan() and (scan := await self.store.read(scanning.next_scan))):
                self._problem = None
                await self._wait_for_a_scan()
                continue
            try:
                await self._take_turn(scan)
            except Outage as outage:
                failures += 1
                await self._report_failure(scan, outage, failures)
            else:
                self._problem, failures = None, 0

    def health(self) -> Health:
        return Health(self._problem)

    def _can_scan(self) -> bool:
        return self.store.agenda.has_scans and self.store.cursor.backfilled

    async def _wait_for_a_scan(self) -> None:
        with trio.move_on_after(_LOOK_FOR_RECHECKS_SECONDS):
            while not self._can_scan():
                await self.store.next_change.wait()

    async def _report_failure(self, scan: Scan, outage: Outage, failures: int) -> None:
        name = self.store.config.chain.name
        problem = f"cannot read {name}'s logs from block {scan.next_block:,} on: {outage}"
        fields = {"chain": name, "block": scan.next_block}
        self._problem = problem if scan.id == OWED else None
        if scan.id != OWED and failures % _TRIES_OF_A_RECHECK == 0:
            emit("scan.abandoned", f"a recheck is given up, as it {problem}", "error", **fields)
            await self.store.record(
                Scanned(self.store.cursor.rewinds, scan, through=scan.last_block)
            )
        else:
            emit("scan.failed", problem, "warning", **fields)
            await trio.sleep(doubled(2, failures - 1, 60))

    async def _work_off_rechecks(self) -> None:
        name = self.store.config.chain.name
        while self.store.cursor.backfilled and (
            recheck := await self.store.read(rechecks.next_recheck)
        ):
            if recheck.done_through is None:
                emit("recheck.started", f"{name}: rechecking {recheck}", chain=name, id=recheck.id)
            await self.store.record(RecheckDue())

    async def _take_turn(self, scan: Scan) -> None:
        cursor = self.store.cursor
        blocks = scan.blocks[: max(_LEAST_BLOCKS_PER_TURN, _CALLS_PER_TURN * self.rpc.log_blocks)]
        owners = [from_hex(owner) for owner in scan.owners or ()]
        named = owners if len(owners) <= self._owners_per_filter else []  # else everyone's
        for wanted in self.reader.filters_for(scan.subjects, named):
            await self._read(scan, cursor, wanted, blocks)
        if "trades" in scan.subjects:  # now that the owners in these blocks are known
            await self._read_trades(scan, cursor, blocks)
        await self.store.record(Scanned(cursor.rewinds, scan, through=blocks.stop - 1))

    async def _read_trades(self, scan: Scan, cursor: Cursor, blocks: range) -> None:
        traders = await self.store.read(partial(scanning.traders, blocks=blocks))
        if scan.owners is not None:
            traders = [trader for trader in traders if trader.owner in scan.owners]
        traders.sort(key=lambda trader: trader.first_block)
        while traders:
            some, traders = traders[: self._owners_per_filter], traders[self._owners_per_filter :]
            wanted = self.reader.filter_for_trades(sorted({from_hex(t.owner) for t in some}))
            since = range(max(blocks.start, some[0].first_block), blocks.stop)
            try:
                await self._read(scan, cursor, wanted, since)
            except ProviderError as error:
                # Providers word their limits as they like, but an outage is no reason to ask less.
                if error.kind in _REFUSALS or error.status in (400, 413):
                    self._owners_per_filter = max(_FEWEST_OWNERS_PER_FILTER, len(some) // 2)
                raise

    async def _read(self, scan: Scan, cursor: Cursor, wanted: LogFilter, blocks: range) -> None:
        replies = self.rpc.logs(blocks.start, blocks.stop - 1, wanted, blocks=len(blocks))
        async with aclosing(replies):
            async for logs in replies:
                if logs:
                    found = await self.reader.read(logs, await self._times(logs))
                    await self._require_same_branch(cursor, logs[-1].block_number)
                    await self.store.record(Scanned(cursor.rewinds, scan, found))

    async def _times(self, logs: Sequence[Log]) -> dict[int, int]:
        """The timestamps of the blocks that need one, with as few headers as will do."""
        logs = [log for log in logs if log.topics[:1] != (TRADE,)]
        if not logs:
            return {}
        hashes = [to_hex(log.transaction_hash) for log in logs]
        stored = await self.store.read(partial(scanning.times_of, transaction_hashes=hashes))
        times = {
            log.block_number: stored[hash_]
            for log, hash_ in zip(logs, hashes, strict=True)
            if hash_ in stored
        }
        stamps = {log.block_number: log.timestamp for log in logs if log.block_number not in times}
        # Some nodes fill that field with zero, or with another unit, so a header must bear it out.
        sample = await self._header_times(list(stamps)[-1:])
        if all(stamps[number] == time for number, time in sample.items()):
            times |= {number: stamp for number, stamp in stamps.items() if stamp}
        times |= sample
        return times | await self._header_times([n for n in stamps if n not in times])

    async def _header_times(self, numbers: Sequence[int]) -> dict[int, int]:
        batch = self.rpc.batch()
        headers = {number: batch.header(number) for number in numbers}
        await batch.send()
        return {number: header.value.timestamp for number, header in headers.items()}

    async def _require_same_branch(self, cursor: Cursor, block: int) -> None:
        """Logs that a reorg could still take are stored only if the cursor outlasts them."""
        tip, window = cursor.tip, self.store.config.chain.window_seconds
        marks = cursor.to_trail().marks
        if any(m.number >= block and m.timestamp < tip.timestamp - window for m in marks):
            return
        batch = self.rpc.batch()
        header = batch.header(tip.number)
        await batch.send()
        if header.value.hash != tip.hash:
            raise Outage(f"the node has another block {tip.number:,} than the one indexed")
