"""The actor that makes offers untakeable, and sees that they stay so.

To cancel, it needs the ledger, a nonce and one node that takes a broadcast. To confirm, it needs
one node that can show the account's count and the contracts' state. It never waits for a receipt.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from math import inf

import trio
from attrs import define, field, frozen

from botkit import Actor, Address, Gauge, NoReply, Outage, Reply, emit, now
from botkit.abi import Call, short, to_hex
from botkit.chain import Block, Rpc, Send, Settle, pending_transactions
from bots.quoter.clients.chain import OLDEST_HEAD_SECONDS
from bots.quoter.ledger import Ledger
from bots.quoter.midnight.contracts import Midnight, Ratifier
from bots.quoter.policies import Publication, Standing

_LOOK_FIRST_SECONDS = 2
_ROUNDS = 3  # of cancelling and confirming; after that the asker's own backoff saves gas
_REVOKE_GAS = 80_000
_GROUP_GAS = 40_000
_GROUPS_PER_CALL = 200  # well within the gas that one transaction may ask for


@frozen
class Cancel:
    """Asks to cancel the publications with these `keys`, or with None all that the bot owns.

    It is answered once the chain shows them dead.
    `reason` is for the log: one for them all, or one for each key.
    """

    reply: Reply[None]
    keys: Sequence[bytes] | None
    reason: str | Mapping[bytes, str]

    def reason_for(self, key: bytes) -> str:
        return self.reason if isinstance(self.reason, str) else self.reason[key]


@frozen
class Recheck:
    """Asks whether the chain still shows every offer of the bot's to be dead."""

    reply: Reply[bool]


@define(kw_only=True)
class Canceller(Actor[Cancel | Recheck]):
    """Cancels publications, and answers once the chain shows them dead.

    It gives up a request whose asker has left, so that a halt never queues behind one. It has no
    deadline of its own, since a halt's cancel is wanted for as long as the process lives.
    """

    rpc: Rpc
    ledger: Ledger
    midnight: Midnight
    market_ids: Sequence[bytes]  # those whose gauge is shown even when it is zero
    sender: Address[Send | Settle]
    _sent: set[bytes] = field(factory=set, init=False)
    """The keys whose cancel has been sent, and not yet reported."""
    _mined_unseen: set[bytes] = field(factory=set, init=False)
    """The keys whose cancel's nonce is spent, and that the chain has not been asked about since.

    They are not cancelled again until the chain can be read, so an outage burns no gas.
    """

    async def receive(self, request: Cancel | Recheck) -> None:
        async def until_abandoned() -> None:
            await request.reply.wait_abandoned()
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(until_abandoned)
            try:
                if isinstance(request, Cancel):
                    await self._cancel(request)
                    request.reply.send(None)
                else:
                    request.reply.send(await self._is_still_clean())
            except (Outage, NoReply) as error:
                request.reply.fail(error)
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
        live = await self._presumed_live(request.keys)
        for _ in range(_ROUNDS):
            await self._send_cancels(live)
            # Until every nonce is resolved, a late ratification could bring offers to life.
            await self._settle()
            self._mined_unseen.update(standing.publication.key for standing in live)
            if not (live := await self._confirm(request)):
                return
        raise Outage("the chain shows offers as live after they were cancelled")

    async def _presumed_live(self, keys: Sequence[bytes] | None) -> list[Standing]:
        """The publications to cancel: all that are named, less any that a quick look shows dead.

        The look saves gas, but must not hold up a cancel, so it is given up after a short time.
        """
        publications = [known for known in self._named(keys) if known.key not in self._mined_unseen]
        standings = [Standing.untouched(known) for known in publications if not known.ended]
        if standings:
            with trio.move_on_after(_LOOK_FIRST_SECONDS), suppress(Outage):
                _, standings = await self._look(publications, hurried=True)
        return [standing for standing in standings if standing.takeable]

    async def _send_cancels(self, live: Sequence[Standing]) -> None:
        """Hand the Sender every cancel. No receipt is awaited, so they all go out together."""
        for standing in live:
            self._sent.add(standing.publication.key)
            for call, gas in self._calls(standing):
                await self.sender.send(Send(Reply(), call, urgent=True, gas=gas))

    async def _settle(self) -> None:
        self.ledger.saw_block(await self.sender.ask(Settle, timeout=inf))

    async def _confirm(self, request: Cancel) -> list[Standing]:
        """End in the ledger what the chain shows dead, and return what it shows live."""
        named = self._named(request.keys)
        # A stop names others' offers, so a clean-up brings what is known of them up to date.
        foreign = self.ledger.foreign(now()) if request.keys is None else []
        if not (named or foreign):
            return []
        head, standings = await self._look([*named, *foreign])
        foreign_keys = {publication.key for publication in foreign}
        standings = [
            standing for standing in standings if standing.publication.key not in foreign_keys
        ]
        live = [standing for standing in standings if standing.takeable]
        dead = [standing.publication for standing in standings if not standing.takeable]
        self._close(dead, head, request)
        if any(map(self._may_be_dead, live)):
            raise Outage("Midnight fails the calls that would show cancelled groups to be dead")
        self._mined_unseen -= {publication.key for publication in named}
        return live

    def _may_be_dead(self, standing: Standing) -> bool:
        """Whether it counts as live only because its groups cannot be read since their cancel."""
        publication = standing.publication
        return standing.stale and not publication.ratifier and publication.key in self._mined_unseen

    async def _is_still_clean(self) -> bool:
        """Whether all is still dead. What a reorg has revived is opened again in the ledger."""
        await self._look_at_watched()
        if not self.ledger.open() and pending_transactions(self.ledger.journal):
            await self._settle()  # a reorg may have put a ratification back in the pool
            await self._look_at_watched()
        return not self.ledger.open()

    async def _look_at_watched(self) -> None:
        if watched := [*self._named(None), *self.ledger.foreign(now())]:
            await self._look(watched, max_age_seconds=OLDEST_HEAD_SECONDS)

    def _named(self, keys: Sequence[bytes] | None) -> list[Publication]:
        watched = self.ledger.watched(now())
        if keys is None:
            return [publication for publication in watched if publication.kind != "unknown"]
        return [publication for publication in watched if publication.key in keys]

    async def _look(
        self,
        publications: Sequence[Publication],
        *,
        hurried: bool = False,
        max_age_seconds: float = inf,
    ) -> tuple[Block, list[Standing]]:
        """The head and these publications' standings, from the first endpoint to give them all."""
        ledger = self.ledger

        async def read(node: Rpc) -> tuple[Block, Callable[[], list[Standing]]]:
            head = await node.head(at_least=ledger.newest_block, max_age_seconds=max_age_seconds)
            batch = node.batch(head, multicall=True)
            standings = ledger.check(batch, head, publications, hurried=hurried)
            await batch.send()
            return head, standings

        head, standings = await self.rpc.race(read)
        ledger.saw_block(head.number)
        return head, standings()

    def _close(self, dead: Sequence[Publication], head: Block, request: Cancel) -> None:
        for tree in dead:
            self.ledger.end(tree.key, head)
        by_reason = defaultdict[str, list[Publication]](list)
        for tree in dead:
            if tree.key in self._sent:
                by_reason[request.reason_for(tree.key)].append(tree)
        self._sent &= {known.key for known in self.ledger.all() if not known.ended}
        for reason, cancelled in by_reason.items():
            count = sum(len(group.ticks) for tree in cancelled for group in tree.groups)
            roots = [tree.key for tree in cancelled]
            message = f"{count} offers in {', '.join(map(short, roots))}, as {reason}"
            emit("offers.cancelled", message, roots=roots, count=count, reason=reason)

    def _calls(self, standing: Standing) -> Iterator[tuple[Call[None], int]]:
        """The calls that cancel a publication, with fixed gas limits, so none needs an estimate."""
        publication, midnight = standing.publication, self.midnight
        if publication.ratifier:
            ratifier = Ratifier(publication.ratifier, midnight.maker)
            yield ratifier.revoke(publication.key), _REVOKE_GAS
            return
        rooms = zip(publication.groups, standing.left, strict=True)
        groups = [group.id for group, left in rooms if left]
        for first in range(0, len(groups), _GROUPS_PER_CALL):
            some = groups[first : first + _GROUPS_PER_CALL]
            yield midnight.cancel_groups(some), 50_000 + _GROUP_GAS * len(some)
