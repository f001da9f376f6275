"""Checks each head against those before it, and searches headers by time. `clock` has the maths."""

from collections.abc import Awaitable, Callable

from botkit.chain.rpc import clock
from botkit.chain.rpc.budget import Priority
from botkit.chain.rpc.endpoint import RpcEndpoint
from botkit.chain.rpc.queries import Query, header_query
from botkit.chain.values import Block
from botkit.reads.errors import ProviderError
from botkit.runtime import now

ReadHead = Callable[[], Awaitable[Block]]
ReadHeader = Callable[[int], Awaitable[Block]]

_MEASURED_BLOCKS = 256
_GUESSES_BEFORE_BISECTING = 4


class Timeline:
    """What an `Rpc` has learned of its chain's head, and of how block numbers relate to time."""

    def __init__(self) -> None:
        self._sighting: clock.Sighting | None = None
        self._doubt: clock.Doubt | None = None
        self._block_seconds: float | None = None
        self._last_found: Block | None = None

    async def plausible_head(
        self, node: RpcEndpoint, priority: Priority, *, has_peers: bool
    ) -> Block:
        """The node's head, or a `ProviderError` of kind `implausible`.

        A surprising head is believed only if the node gives it by number too, and its peers agree.
        """
        latest = Query("eth_getBlockByNumber", ["latest", False], Block.from_json)
        head = await node.ask(latest, priority=priority)
        surprising = clock.is_surprising(self._sighting, head, now())
        if surprising and has_peers:
            doubt = self._doubt
            if not (doubt and doubt.is_borne_out_by(node.name, head, now())):
                if not doubt or clock.is_surprising(doubt.sighting, head, now()):
                    self._doubt = clock.Doubt(node.name, clock.Sighting(head, now(), head))
                raise ProviderError(node.name, "implausible")
        if surprising or self._sighting is None:
            again = await node.ask(header_query(head.number), priority=priority)
            if again.timestamp != head.timestamp:
                raise ProviderError(node.name, "implausible")
        last = self._sighting
        sighting = last.followed_by(head, now()) if last else clock.Sighting(head, now(), head)
        if sighting is not last:
            self._sighting, self._doubt = sighting, None
        node.highest_block = head.number
        return head

    async def block_seconds(self, read_head: ReadHead, read_header: ReadHeader) -> float:
        """See `Rpc.block_seconds`. It reads nothing once the heads seen so far show the pace."""
        if self._sighting and self._sighting.block_seconds:
            self._block_seconds = self._sighting.block_seconds
        if self._block_seconds is None:
            head = self._sighting.head if self._sighting else await read_head()
            earlier = await read_header(max(0, head.number - _MEASURED_BLOCKS))
            seconds, blocks = head.timestamp - earlier.timestamp, head.number - earlier.number
            self._block_seconds = max(1, seconds) / max(1, blocks)
        return self._block_seconds

    async def block_at(self, timestamp: int, read_head: ReadHead, read_header: ReadHeader) -> Block:
        """See `Rpc.block_at`. It starts from the nearer of the head and its last result."""
        if not (self._sighting and timestamp < self._sighting.head.timestamp):
            head = await read_head()
            if head.timestamp <= timestamp:
                return head
        assert self._sighting
        before, after = None, self._sighting.head
        known = [after, self._last_found or after]
        near = min(known, key=lambda block: abs(block.timestamp - timestamp))
        block_seconds, steps = await self.block_seconds(read_head, read_header), 0
        while after.number > (before.number + 1 if before else 0):
            steps += 1
            irregular = steps > _GUESSES_BEFORE_BISECTING
            if before and irregular and steps % 2:
                number = (before.number + after.number) // 2
            else:
                number = clock.next_guess(timestamp, before, after, near, block_seconds)
            block = await read_header(number)
            pair = sorted([near, block], key=lambda header: header.number)
            # Steps grow while they find no time passing, as over blocks that were mined at once.
            block_seconds = clock.pace(*pair) or block_seconds / (2 if irregular else 1)
            before, after = (block, after) if block.timestamp <= timestamp else (before, block)
            near = block
            if block.timestamp == timestamp:
                break
        self._last_found = before or after
        return self._last_found
