"""The actor that makes offers untakeable. It needs only the journal and one working node."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import inf

import trio
from attrs import define, field, frozen

from botkit import Actor, Address, Gauge, NoReply, Outage, Reply, emit, now
from botkit.abi import Call, short, to_hex
from botkit.chain import Block, Rpc, Send, Settle, TransactionFailed
from bots.quoter.ledger import Ledger
from bots.quoter.midnight.contracts import Midnight, Ratifier
from bots.quoter.policies import Publication, Standing

_LOOK_FIRST_SECONDS = 2
_REVOKE_GAS = 80_000
_GROUP_GAS = 40_000
_GROUPS_PER_CALL = 200  # well within the gas that one transaction may ask for


@frozen
class Cancel:
    """Answered once the chain shows these publications dead; with None, all that the bot owns."""

    reply: Reply[None]
    keys: Sequence[bytes] | None
    reason: str


@define(kw_only=True)
class Canceller(Actor[Cancel]):
    """Cancels publications, and answers once the chain shows them dead.

    It gives up a request whose asker has left, so that a halt never queues behind one.
    """

    rpc: Rpc
    ledger: Ledger
    midnight: Midnight
    market_ids: Sequence[bytes]  # those whose gauge is shown even when it is zero
    sender: Address[Send | Settle]
    _sent: set[bytes] = field(factory=set, init=False)
    _mined: set[Call[None]] = field(factory=set, init=False)

    async def receive(self, request: Cancel) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_watch, request.reply, nursery.cancel_scope)
            try:
                await self._cancel(request)
            except (Outage, NoReply) as error:
                request.reply.fail(error)
            request.reply.send(None)
            nursery.cancel_scope.cancel()

    def gauges(self) -> Iterator[Gauge]:
        offers = Counter(dict.fromkeys(self.market_ids, 0))
        for publication in self.ledger.open():
            for group, left in zip(publication.groups, publication.left, strict=True):
                if publication.markets and left and now() <= publication.expiry:
                    offers[publication.markets[0]] += len(group.ticks)
        for market_id, count in offers.items():
            about = "Offers of this bot's that may be takeable"
            yield Gauge("quoter_live_offers", about, count, {"market": to_hex(market_id)})

    async def _cancel(self, request: Cancel) -> None:
        # Looking first saves the gas of cancelling what is dead, but must not hold up a cancel.
        blind = (
            _untouched(publication) for publication in self._named(request) if not publication.ended
        )
        live = [s for s in blind if any(call not in self._mined for call, _ in self._calls(s))]
        with trio.move_on_after(_LOOK_FIRST_SECONDS), suppress(Outage):
            live = await self._takeable(request) if live else []
        for _ in range(3):
            async with trio.open_nursery() as nursery:
                failures: list[Exception] = []
                for standing in live:
                    self._sent.add(standing.publication.key)
                    for call, gas in self._calls(standing):
                        nursery.start_soon(self._send, call, gas, failures)
            # Until every nonce is resolved, a late ratification could bring offers to life.
            self.ledger.saw_block(await self.sender.ask(Settle, timeout=inf))
            if not (live := await self._takeable(request, settled=True)):
                self._sent.clear()
                self._mined.clear()
                return
            if failures:
                raise failures[0]
        raise Outage("the chain shows offers as live after they were cancelled")

    def _named(self, request: Cancel) -> list[Publication]:
        watched = self.ledger.watched(now())
        if request.keys is None:
            return [publication for publication in watched if publication.kind != "unknown"]
        return [publication for publication in watched if publication.key in request.keys]

    async def _takeable(self, request: Cancel, *, settled: bool = False) -> list[Standing]:
        ledger, rpc = self.ledger, self.rpc
        if not (named := self._named(request)):
            return []
        head = await rpc.head(at_least=ledger.newest_block)
        batch = rpc.batch(head, multicall=True)
        result = ledger.check(batch, head, named, hurried=not settled)
        await batch.send()
        ledger.saw_block(head.number)
        standings = result()
        live = [standing for standing in standings if standing.takeable]
        if settled:
            self._close(
                [standing.publication for standing in standings if standing not in live],
                head,
                request,
            )
        return live

    def _close(self, dead: Sequence[Publication], head: Block, request: Cancel) -> None:
        for tree in dead:
            self.ledger.end(tree.key, head)
        if cancelled := [tree for tree in dead if tree.key in self._sent]:
            count = sum(len(group.ticks) for tree in cancelled for group in tree.groups)
            roots = [tree.key for tree in cancelled]
            message = f"{count} offers in {', '.join(map(short, roots))}, as {request.reason}"
            emit("offers.cancelled", message, roots=roots, count=count, reason=request.reason)

    def _calls(self, standing: Standing) -> Iterator[tuple[Call[None], int]]:
        """Gas is fixed, so that a cancel depends on no estimate."""
        publication, midnight = standing.publication, self.midnight
        if publication.ratifier:
            yield (
                Ratifier(publication.ratifier, midnight.maker).revoke(publication.key),
                _REVOKE_GAS,
            )
            return
        groups = [g.id for g, left in zip(publication.groups, standing.left, strict=True) if left]
        for first in range(0, len(groups), _GROUPS_PER_CALL):
            some = groups[first : first + _GROUPS_PER_CALL]
            yield midnight.cancel_groups(some), 50_000 + _GROUP_GAS * len(some)

    async def _send(self, call: Call[None], gas: int, failures: list[Exception]) -> None:
        try:
            receipt = await self.sender.ask(Send, call, True, gas, timeout=inf)
        except (TransactionFailed, NoReply) as error:
            failures.append(error)  # the chain may yet show that it was not needed
        else:
            self._mined.add(call)
            self.ledger.saw_block(receipt.block_number)


def _untouched(publication: Publication) -> Standing:
    return Standing(publication, tuple(group.cap for group in publication.groups))


async def _watch(reply: Reply[None], scope: trio.CancelScope) -> None:
    await reply.wait_abandoned()
    scope.cancel()
