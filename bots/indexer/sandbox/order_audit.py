"""Compares the stored orders with those that the chain's generators yield, and with their fills.

Every order that has traded must be stored with exactly its fills, whatever its type. A live
indexer and a fresh one are held to the same list, so they must agree.
"""

from collections.abc import Iterator

from botkit.abi import short
from bots.indexer.cow.orders import owner_of, valid_to_of
from bots.indexer.sandbox import yields
from bots.indexer.sandbox.differences import Difference, Source
from bots.indexer.sandbox.fills import Executed, stands
from bots.indexer.sandbox.market import Market
from bots.indexer.sandbox.stored import Snapshot, StoredOrder
from bots.indexer.sandbox.truth import Life, Truth, Yielded

_LATEST_FILL_SECONDS = 300  # by then, the orderbook shows every fill


class OrderAudit:
    """Finds how the stored orders differ from a `Truth`. A reorg calls for a new one of both."""

    def __init__(self, market: Market, truth: Truth) -> None:
        self._market = market
        self._truth = truth
        self._settled: dict[bytes, tuple[StoredOrder, Life, int]] = {}
        """Orders that are right and long over, and how many spans their generators had."""

    def differences(self, stored: Snapshot, absent_at: float) -> Iterator[Difference]:
        """`absent_at` is the last time at which the indexer was minutes behind the chain."""
        yield from self._missing(stored, absent_at)
        yield from self._trades(stored)
        time = self._market.node.head.timestamp
        for uid, order in stored.orders.items():
            settled = self._settled.get(uid)
            if settled and settled[0] is order and settled[2] == len(settled[1].spans):
                continue
            parent = stored.generators.get(order.generator_id)
            life = parent and self._truth.lives.get(parent.key)
            real = self._truth.computed.get(uid) or (life and self._polled(uid, life))
            if not real:
                yield Difference(f"{short(uid)} is stored, and is no order of this chain's")
            elif real.life is not life or not _has_terms(order, real):
                yield Difference(f"{short(uid)} has not its own generator, amounts and times")
            elif difference := self._fills(uid, order) or self._status(uid, order, real, time):
                yield difference
            elif order.valid_to < time - _LATEST_FILL_SECONDS:
                self._settled[uid] = order, real.life, len(real.life.spans)

    def _missing(self, stored: Snapshot, absent_at: float) -> Iterator[Difference]:
        for uid in sorted(self._truth.computed.keys() - stored.orders.keys()):
            real = self._truth.computed[uid]
            first, newest = real.spans[0], real.life.spans[-1]
            # Only the log of a new start tells the parts of an old run from those of a wrong guess.
            since = (first if first.start == newest.start else newest).created_at
            # Parts are written after their creation's log, as their start may take a call.
            yield Difference(f"{short(uid)} is missing", "call", since)
        for life in self._truth.lives.values():
            if not life.is_computed:
                for uid, source, due in self._due_of_polled(life, stored, absent_at):
                    yield Difference(f"{short(uid)} is missing", source, due)

    def _due_of_polled(
        self, life: Life, stored: Snapshot, absent_at: float
    ) -> Iterator[tuple[bytes, Source, float | None]]:
        """Its orders that are not stored, with each way in which they should have come."""
        node, balances = self._market.node, self._truth.balances[life.owner]
        current = yields.polled_order(life.params, node.head.timestamp, balances[-1])
        if current and life.ended_at is None:
            uid = yields.uid_of(current, node.chain_id, life.owner)
            if uid not in stored.orders:
                yield uid, "call" if len(balances) == 1 else "poll", None
        for uid, block in self._market.generators[life.key].seen_in.items():
            if uid in stored.orders:
                continue
            if fills := self._market.orderbook.fills.of(uid):
                yield uid, "lookup", fills[0].block.timestamp
            elif stands(node, block):
                yield uid, "listing", block.timestamp
                if self._market.orderbook.posted[uid].created_at < absent_at:
                    yield uid, "lookup", absent_at  # an absence calls for the listing at once

    def _polled(self, uid: bytes, life: Life) -> Yielded | None:
        """The order, if a poll can have shown it, or the orderbook has shown whose it is."""
        market, book = self._market, self._market.orderbook
        if life.is_computed:
            return None
        if block := market.generators[life.key].seen_in.get(uid):
            is_told = uid in book.listed or uid in market.solver.offered
            if is_told or stands(market.node, block):
                return Yielded(life, book.posted[uid].order, life.spans)
        for balance in self._truth.balances[life.owner]:
            order = yields.polled_order(life.params, valid_to_of(uid) - 1, balance)
            if order and yields.uid_of(order, market.node.chain_id, life.owner) == uid:
                return Yielded(life, order, life.spans) if order.valid_to > life.origin[2] else None
        return None

    def _trades(self, stored: Snapshot) -> Iterator[Difference]:
        """Checks that each `Trade` log is stored whose owner had a generator by then."""
        known_since = {life.owner: life.origin[1] for life in reversed(self._truth.lives.values())}
        for uid in self._market.solver.offered:
            fills, kept = self._market.orderbook.fills.of(uid), stored.traded.get(uid, 0)
            if kept == (sold := sum(fill.sold for fill in fills)):
                continue
            if kept > sold:
                yield Difference(f"it keeps a trade of {short(uid)} that is not of this chain")
            elif known_since.get(owner_of(uid), 2**63) < fills[0].block.number:
                what = f"a trade of {short(uid)} is not kept"
                yield Difference(what, "log", fills[-1].block.timestamp)

    def _fills(self, uid: bytes, stored: StoredOrder) -> Difference | None:
        book = self._market.orderbook
        executed = Executed.of(fills := book.fills.of(uid))
        if stored.sold < executed.sold:
            what = f"{short(uid)} lacks a fill that is on chain"
            unstored = (
                fill
                for count, fill in enumerate(fills, 1)
                if Executed.of(fills[:count]).sold > stored.sold
            )
            return Difference(what, "trade", next(unstored).block.timestamp)
        if (stored.sold, stored.bought) != (executed.sold, executed.bought):
            return Difference(f"{short(uid)} has a fill that is not on chain", "lookup")
        if stored.fee != book.shows(uid).fee:
            shown_at = fills[-1].block.timestamp + _LATEST_FILL_SECONDS if fills else None
            return Difference(f"{short(uid)} has not the orderbook's fee", "lookup", shown_at)
        return None

    def _status(
        self, uid: bytes, stored: StoredOrder, real: Yielded, time: int
    ) -> Difference | None:
        order, ends = real.order, [span.ended_at for span in real.spans]
        source: Source = "lookup"
        right: list[str | None]
        since: int | None = None
        if not Executed(stored.sold, stored.bought).left_of(order):
            right, source = ["fulfilled"], "trade"
            since = self._market.orderbook.fills.of(uid)[-1].block.timestamp
        elif order.valid_to < time:  # a removal may have been seen only after it expired
            ended_in_time = any(end is not None and end <= order.valid_to for end in ends)
            right = ["expired", "cancelled"] if ended_in_time else ["expired"]
            since = max(order.valid_to, real.spans[-1].created_at) if not stored.status else None
        elif None not in ends:
            right = ["cancelled"]
        else:
            is_posted = uid in self._market.orderbook.posted and stored.opens_at <= time
            right = ["open" if is_posted or stored.sold else None]
        if stored.status in right:
            return None
        found, wanted = stored.status or "a candidate", right[0] or "a candidate"
        return Difference(f"{short(uid)} is {found}, and not {wanted}", source, since)


def _has_terms(stored: StoredOrder, real: Yielded) -> bool:
    order = real.order
    terms = stored.sell_amount, stored.buy_amount, stored.valid_to
    if terms != (order.sell_amount, order.buy_amount, order.valid_to):
        return False
    if real.opens_at is None:
        return stored.created_at > 0 and stored.current_run
    is_current = real.spans[-1].start == real.life.spans[-1].start
    times = real.opens_at, real.spans[0].created_at
    return (stored.opens_at, stored.created_at, stored.current_run) == (*times, is_current)
