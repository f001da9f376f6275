"""Contract reads, one to a call or many through Multicall3. Each ends as a `CallOutcome`."""

from collections.abc import Awaitable, Callable, Sequence
from math import inf
from typing import Any

import trio
from attrs import define, field

from botkit.abi import MULTICALL3, Call, from_hex, to_hex
from botkit.chain.rpc import aggregate
from botkit.chain.rpc.aggregate import CallOutcome
from botkit.chain.rpc.endpoint import TooLarge
from botkit.chain.rpc.limits import Limit
from botkit.chain.rpc.queries import Answer, Query
from botkit.chain.rpc.refusals import NonAnswer
from botkit.chain.values import Block

SendQueries = Callable[[Sequence[Query[Any]]], Awaitable[None]]

_MOST_SUB_CALLS = 1500  # about 15 million gas of storage reads, within what nodes allow a call
_MOST_REMEMBERED = 4096


@define(eq=False, repr=False)
class ContractRead(Answer[CallOutcome]):
    """One call to a contract, and its outcome.

    `is_final` says if a failure inside a multicall can be believed without asking again alone.
    """

    call: Call[Any]
    is_final: Callable[[CallOutcome], bool]
    sender: bytes | None = None

    def set(self, value: CallOutcome) -> None:
        super().set(value if value.succeeded else failure_of(self.call, value.data))


def failure_of(call: Call[Any], revert_data: bytes) -> CallOutcome:
    """The outcome of a call that reverted, with its reason decoded."""
    return CallOutcome(succeeded=False, data=revert_data, revert=call.revert(revert_data))


@define
class ContractMemory:
    """What an `Rpc` has learned from its contract reads."""

    sub_calls: Limit = field(default=Limit(_MOST_SUB_CALLS))
    _answered_from: dict[tuple[bytes, bytes], float] = field(factory=dict)

    def note_answer(self, to: bytes, data: bytes, block: Block | None) -> None:
        """Remember that a function returned data at this block, so that `0x` is later doubted."""
        function = to, data[:4]
        since = self._answered_from.pop(function, inf)
        self._answered_from[function] = min(since, block.number if block else inf)
        if len(self._answered_from) > _MOST_REMEMBERED:
            del self._answered_from[next(iter(self._answered_from))]

    def has_answered(self, to: bytes, data: bytes, block: Block | None) -> bool:
        """Whether that function has returned data, in this block or an earlier one."""
        since = self._answered_from.get((to, data[:4]))
        return since is not None and (block is None or block.number >= since)


@define
class ContractReader:
    """Gives contract reads their outcomes, at `block` or else at the newest."""

    send: SendQueries
    memory: ContractMemory
    block: Block | None

    async def directly(
        self, reads: Sequence[ContractRead], others: Sequence[Query[Any]] = ()
    ) -> None:
        """One call for each read. `others` travel in the same requests."""
        queries = [
            self._query_from(read.sender, read.call)
            if read.sender
            else self._query(read.call.to, read.call.data)
            for read in reads
        ]
        try:
            await self.send([*others, *queries])
        finally:
            for read, query in zip(reads, queries, strict=True):
                if query.known:
                    read.set(query.value)

    async def through_multicall(
        self, reads: Sequence[ContractRead], others: Sequence[Query[Any]] = ()
    ) -> None:
        """As few calls as Multicall3 and the node allow. `others` travel with the first."""
        suspects: list[ContractRead] = []
        # Inside a multicall the sender would be Multicall3, so those that name one go last, alone.
        await self._in_groups([read for read in reads if not read.sender], others, suspects)
        # A neighbour may have burnt their gas.
        alone = {read: self._aggregate([read]) for read in suspects}
        await self._send_undivided(list(alone.values()))
        for read, query in alone.items():
            self._take([read], query, suspects)
        await self.directly([read for read in reads if not read.known], others)

    async def _in_groups(
        self,
        reads: Sequence[ContractRead],
        others: Sequence[Query[Any]],
        suspects: list[ContractRead],
    ) -> bool:
        """Send the reads in as few multicalls as fit. Returns True if none had to be split.

        A read that fails among others is added to `suspects`, to be asked again alone.
        """
        undivided = True
        while reads:
            size = int(self.memory.sub_calls.at(trio.current_time()))
            group, reads = reads[:size], reads[size:]
            query = self._aggregate(group)
            try:
                await self._send_undivided([*others, query])
            finally:
                answered = self._take(group, query, suspects)
            if not answered and len(group) > 1:
                await self._split(group, suspects)
                undivided = False
        return undivided

    async def _split(self, group: Sequence[ContractRead], suspects: list[ContractRead]) -> None:
        # If one call alone is refused too, the size is not to blame, and this raises.
        await self.directly(group[:1])
        rest = group[1:]
        middle = len(rest) // 2
        halves = [
            await self._in_groups(half, (), suspects) for half in (rest[:middle], rest[middle:])
        ]
        if all(halves):  # else one sub-call may be to blame, which says nothing of the node
            lowered = self.memory.sub_calls.lowered(len(rest) - middle, trio.current_time())
            self.memory.sub_calls = lowered

    async def _send_undivided(self, queries: list[Query[Any]]) -> None:
        """Send the queries. One that the node refuses as too large is left without an answer."""
        while True:
            try:
                return await self.send(queries)
            except TooLarge as refused:
                queries.remove(refused.query)

    def _take(
        self,
        group: Sequence[ContractRead],
        query: Query[list[CallOutcome] | None],
        suspects: list[ContractRead],
    ) -> bool:
        """Give a group's reads their outcomes. False if the multicall failed as a whole."""
        if not query.known or query.value is None:
            return False
        for read, outcome in zip(group, query.value, strict=False):
            if outcome.succeeded or len(group) == 1 or read.is_final(outcome):
                read.set(outcome)
            else:
                suspects.append(read)
        return True

    def _aggregate(self, group: Sequence[ContractRead]) -> Query[list[CallOutcome] | None]:
        """A group's multicall. Its value is None if it reverts, and empty with no Multicall3."""
        calls = [(read.call.to, read.call.data) for read in group]
        plain = self._query(MULTICALL3, aggregate.pack(calls))

        def parse(result: str) -> list[CallOutcome] | None:
            data = plain.parse(result).data
            return aggregate.unpack(data, len(group)) if data else []

        return Query(plain.method, plain.params, parse, lambda data: None, divisible=True)

    def _query(self, to: bytes, data: bytes) -> Query[CallOutcome]:
        def parse(result: str) -> CallOutcome:
            if returned := from_hex(result):
                self.memory.note_answer(to, data, self.block)
            elif self.memory.has_answered(to, data, self.block):
                raise NonAnswer("empty")  # healthy contracts get such answers from faulty nodes
            return CallOutcome(succeeded=True, data=returned)

        params = [{"to": to_hex(to), "data": to_hex(data)}, block_parameter(self.block)]
        return Query(
            "eth_call", params, parse, lambda reason: CallOutcome(succeeded=False, data=reason)
        )

    def _query_from(self, sender: bytes, call: Call[Any]) -> Query[CallOutcome]:
        """A call from `sender`. It skips `memory`, as a function may answer only some senders."""
        return Query(
            "eth_call",
            [transaction_fields(call, sender), block_parameter(self.block)],
            lambda result: CallOutcome(succeeded=True, data=from_hex(result)),
            plainly_reverted=lambda reason: CallOutcome(succeeded=False, data=reason),
        )


def transaction_fields(call: Call[Any], sender: bytes) -> dict[str, str]:
    """A call from `sender`, as `eth_call` and `eth_estimateGas` take it."""
    fields = {"from": to_hex(sender), "to": to_hex(call.to), "data": to_hex(call.data)}
    return {**fields, "value": hex(call.value)}


def block_parameter(block: Block | None) -> str | dict[str, str]:
    """A block by its hash (EIP-1898), or the newest."""
    return {"blockHash": to_hex(block.hash)} if block else "latest"
