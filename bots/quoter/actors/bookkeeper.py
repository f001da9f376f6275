"""The Follower that enters the maker's logs in the accounts, and checks those against the chain."""

from collections import deque
from collections.abc import Collection, Sequence
from contextlib import suppress
from math import inf

import trio
from attrs import define, field

from botkit import Outage, emit
from botkit.abi import short, words
from botkit.chain import Advance, Block, Follower, Log, LogFilter, Mark, Rewind, Rpc, Trail
from botkit.reads import ProviderError
from bots.quoter.accounts.entries import AccountEntry, MarketReading, Place
from bots.quoter.accounts.store import Accounts, AccountsReading
from bots.quoter.display import clock
from bots.quoter.midnight.contracts import Midnight
from bots.quoter.midnight.events import (
    ACCOUNT_TOPICS,
    PositionEvent,
    Take,
    UpdatePosition,
    Withdraw,
    position_event,
)

_OWN_TOPIC = 2  # names the maker of a take, and the account of an update or a withdrawal
_TAKER_TOPIC = 3
_RECONCILE_SECONDS = 60  # the longest gap; a poll that finds no log always reconciles
_DEEPEST_REORG_SECONDS = 3600
_MOST_UNDONE = 1000


def position_filter(midnight: Midnight, topic: int = _OWN_TOPIC) -> LogFilter:
    """The maker's fills and withdrawals, and every update of its credit."""
    events = [event.topic for event in ACCOUNT_TOPICS[topic] if event.topic]
    anything: list[Sequence[bytes]] = [()] * (topic - 1)
    return LogFilter([midnight.address], events, later_topics=[*anything, [words(midnight.maker)]])


@define(kw_only=True)
class Bookkeeper(Follower):
    """Keeps `accounts` up with the chain. If they are new, it opens them at the head.

    Entries and the cursor are stored in one transaction, so each log is entered exactly once. A
    loss or a transfer of cash has no log that names the maker, and is found by reading the chain's
    state. `market_ids` are always read; any other market joins with its first log.
    """

    accounts: Accounts
    midnight: Midnight
    market_ids: Collection[bytes]
    filters: Sequence[LogFilter] = field(init=False)
    name: str = "accounts"
    full_headers: bool = False
    _stored: Trail = field(factory=Trail, init=False)
    _undone: deque[AccountEntry] = field(factory=lambda: deque(maxlen=_MOST_UNDONE), init=False)
    _reconciled_at: float = field(default=-inf, init=False)

    def __attrs_post_init__(self) -> None:
        self.filters = [position_filter(self.midnight)]

    async def entered(self, fills: Sequence[AccountEntry]) -> None:
        """Called with the fills of each step that has any, once they are stored."""

    async def run(self) -> None:
        while True:  # one turn for each reorg that takes the block at which the accounts begin
            with suppress(_Reopened):
                await super().run()

    async def load(self) -> Trail:
        self._stored = self.accounts.trail()
        if not self._stored.tip:
            head = await self.rpc.head()
            self.open_at(head, await self.read_state(head))
        assert self._stored.tip
        self.start_block = self._stored.tip.number  # a backfill's progress is counted from here
        return self._stored

    async def apply(self, step: Advance | Rewind) -> None:
        if isinstance(step, Advance):
            await self._enter(step)
        elif step.trail.tip:
            with self.accounts.moving(self._stored, step.trail):
                self._undone += self.accounts.undo_after(step.trail.tip)
            self._stored = step.trail
        else:
            await self._replace_opening()

    def open_at(
        self, block: Block, reading: AccountsReading, *, undo_after: Mark | None = None
    ) -> None:
        """Go on from `block`, with the positions read there. Any blocks skipped become a gap."""
        last, trail = undo_after or self._stored.tip, Trail().extended(block)
        gap = (last.timestamp, block.timestamp) if last and block.number > last.number + 1 else None
        with self.accounts.moving(self._stored, trail):
            if undo_after:
                self._undone += self.accounts.undo_after(undo_after)
            if gap:
                self.accounts.add_gap(*gap)
            self.accounts.reconcile(reading)
        self._stored = trail
        if gap:
            message = f"no node has the logs from {clock(gap[0])} to {clock(gap[1])}"
            message += "; any fills of that time are missing from the accounts"
            emit("accounts.gap", message, "error", since=gap[0], until=gap[1])

    async def read_state(self, block: Block) -> AccountsReading:
        """The maker's cash and its positions. A market that cannot be read is left out."""
        await self._store_new_terms(self.market_ids, block)
        accounts, midnight = self.accounts, self.midnight
        batch = self.rpc.batch(block, multicall=True)
        cash = batch.call(midnight.balance(accounts.loan_token))
        answers = {
            market_id: (
                batch.try_call(midnight.position(market_id)),
                batch.try_call(midnight.state(market_id)),
            )
            for market_id in accounts.maturities()
            if market_id in self.market_ids or self._has_position(market_id)
        }
        await batch.send()
        markets = {
            market_id: MarketReading(position.value, state.value.loss_factor)
            for market_id, (position, state) in answers.items()
            if position.value and state.value
        }
        return AccountsReading(Place(block.timestamp, block.number), cash.value, markets)

    def _has_position(self, market_id: bytes) -> bool:
        holding = self.accounts.holding(market_id)
        return holding is not None and holding.units != 0

    async def _enter(self, step: Advance) -> None:
        events = await self._events(step)
        if unknown := await self._store_new_terms(
            {event.market_id for event, _ in events}, step.head
        ):
            raise Outage(f"Midnight does not give the terms of {short(min(unknown))}")
        with self.accounts.moving(self._stored, step.trail):
            entries = self.accounts.post(events)
        self._stored = step.trail
        if fills := [entry for entry in entries if entry.kind == "fill" and self._is_news(entry)]:
            await self.entered(fills)
        # Just after a fill, the provider's budget is better spent on answering it.
        due = not events or trio.current_time() > self._reconciled_at + _RECONCILE_SECONDS
        if due and step.trail.tip and step.trail.tip.hash == step.head.hash:
            with suppress(ProviderError):
                await self._reconcile(step.head)

    def _is_news(self, fill: AccountEntry) -> bool:
        """Whether a fill has yet to be reported. One that a rewind undid was reported already."""
        for undone in self._undone:
            if (undone.transaction, undone.units) == (fill.transaction, fill.units):
                self._undone.remove(undone)
                return False
        return True

    async def _events(self, step: Advance) -> list[tuple[PositionEvent, Place]]:
        """The events of a step that change the maker's position, in the order of the chain.

        The Follower's one filter cannot also select the trades in which the maker is the taker.
        Such a trade updates the maker's credit, though. So a block is searched for them only if it
        has an update that no other log explains.
        """
        events = _decoded(step.logs)
        batch = self.rpc.batch()
        own, others = position_filter(self.midnight), position_filter(self.midnight, _TAKER_TOPIC)
        blocks = [step.blocks[number] for number in _blocks_with_unexplained_updates(events)]
        # A backend that lacks a block may answer with no logs, so those known must come back too.
        answers = [(batch.logs(others, block), batch.logs(own, block)) for block in blocks]
        if answers:
            await batch.send()
            if not all(known.value for _, known in answers):
                raise ProviderError(self.rpc.name, "lagging")
            events += _decoded([log for found, _ in answers for log in found.value])
            events.sort(key=lambda pair: _position_on_chain(pair[1]))
        return [(event, _place(log, step.blocks[log.block_number])) for event, log in events]

    async def _store_new_terms(self, market_ids: Collection[bytes], block: Block) -> set[bytes]:
        """Store the terms of any new markets. Returns the ids that Midnight does not know."""
        if not (unknown := set(market_ids) - self.accounts.known_markets()):
            return unknown
        batch = self.rpc.batch(block, multicall=True)
        answers = [batch.try_call(self.midnight.market(market_id)) for market_id in sorted(unknown)]
        await batch.send()
        for market in (answer.value for answer in answers):
            if market and market.id in unknown:
                self.accounts.add_market(market)
                unknown.remove(market.id)
        return unknown

    async def _reconcile(self, head: Block) -> None:
        reading = await self.read_state(head)
        with self.accounts.moving(self._stored, self._stored):
            entries = self.accounts.reconcile(reading)
        self._reconciled_at = trio.current_time()
        for entry in entries:
            if entry.kind == "adjustment":
                units, market_id = entry.units if entry.buy else -entry.units, entry.market_id
                message = f"no log explains {units:+,} units in {short(market_id)}"
                emit("accounts.adjusted", message, "warning", market=market_id, units=units)

    async def _replace_opening(self) -> None:
        """Open the accounts again, after a reorg has taken the block at which they were opened."""
        first, last = self._stored.marks[0], self._stored.marks[-1]
        if last.timestamp - first.timestamp > _DEEPEST_REORG_SECONDS:
            # No reorg is so deep, and a node's mistake must not delete the accounts.
            raise Outage(f"the node has none of the blocks from {first.number:,} on that it had")
        batch = self.rpc.batch()
        replacement = batch.header(first.number)
        await batch.send()
        try:
            block, reading = replacement.value, await self.read_state(replacement.value)
        except ProviderError as error:
            if error.kind != "pruned":
                raise
            block = await self.rpc.head()
            reading = await self.read_state(block)
        self.open_at(block, reading, undo_after=Mark(first.number - 1, b"", first.timestamp))
        raise _Reopened


async def catch_up(
    rpc: Rpc, accounts: Accounts, midnight: Midnight, market_ids: Collection[bytes]
) -> None:
    """Bring the accounts up to the present head, with no supervisor. May raise `Outage`."""
    goal = (await rpc.head()).number

    class Once(Bookkeeper):
        def pause(self, moved: bool) -> float:
            if self._stored.tip and self._stored.tip.number >= goal:
                done.cancel()
            return super().pause(moved)

    keeper = Once(rpc=rpc, accounts=accounts, midnight=midnight, market_ids=market_ids)
    with trio.CancelScope() as done:
        await keeper.run()


class _Reopened(Exception):
    """The accounts have a new trail, which the Follower must load."""


def _decoded(logs: Sequence[Log]) -> list[tuple[PositionEvent, Log]]:
    return [(event, log) for log in logs if (event := position_event(log))]


def _blocks_with_unexplained_updates(events: Sequence[tuple[PositionEvent, Log]]) -> list[int]:
    """The blocks with an update that is not for the fill or withdrawal that follows it."""
    blocks = []
    for (event, log), (following, its_log) in zip(
        events, [*events[1:], (None, None)], strict=False
    ):
        explained = (
            isinstance(following, Take | Withdraw)
            and following.market_id == event.market_id
            and its_log is not None
            and its_log.transaction_hash == log.transaction_hash
        )
        if isinstance(event, UpdatePosition) and not explained:
            blocks.append(log.block_number)
    return sorted(set(blocks))


def _position_on_chain(log: Log) -> tuple[int, int, int]:
    return log.block_number, log.transaction_index, log.index


def _place(log: Log, block: Block) -> Place:
    return Place(block.timestamp, block.number, log.transaction_hash)
