"""Judges what the indexer has stored, by the chain and by the orderbook's own records."""

from collections import Counter
from collections.abc import Iterator
from math import inf

from attrs import Factory, define, field, frozen

from botkit.abi import short
from bots.indexer.cow.orders import Order, owner_of, valid_to_of
from bots.indexer.sandbox import venue, yields
from bots.indexer.sandbox.fills import Executed, stands
from bots.indexer.sandbox.market import Market
from bots.indexer.sandbox.stored import Snapshot, Stored, StoredGenerator, StoredLoan
from bots.indexer.sandbox.truth import Life, Truth, Yielded, uid_of

_FINAL = ("fulfilled", "expired", "cancelled")
_LATEST_FILL_SECONDS = 300  # by then, the orderbook shows every fill


@frozen
class Difference:
    """One way in which the database is not what the world is. It may only be late."""

    what: str
    needs_orderbook: bool = False


@define
class Auditor:
    market: Market
    _truth: Truth = field(
        default=Factory(lambda self: Truth(self.market.node), takes_self=True), init=False
    )
    _settled: dict[bytes, Stored] = field(factory=dict, init=False)
    """Orders that are right and long over. They are judged again if they or the chain change."""

    def violations(self, before: Snapshot, after: Snapshot) -> Iterator[str]:
        """The changes to orders that nothing bears out, however late the indexer may be."""
        rewound = before.cursor.rewinds != after.cursor.rewinds
        if after.cursor.block < before.cursor.block and not rewound:
            yield f"the cursor went back to block {after.cursor.block:,} with no rollback"
        if after.newest_fact_block > after.cursor.block:
            yield f"it keeps a fact of block {after.newest_fact_block:,}, which is past its cursor"
        for uid, order in after.orders.items():
            if (old := before.orders.get(uid)) is order:
                continue
            if reason := self._unfounded(uid, order):
                yield f"{short(uid)} is stored as {order.status or 'a candidate'}, {reason}"
            if not old or (old.status, old.sold) == (order.status, order.sold):
                continue
            if order.updated_at_block <= before.cursor.block:
                yield f"{short(uid)} changed, and a client that syncs by block would not see it"
            if not (rewound or self._may_change(uid, old, order)):
                yield f"{short(uid)} went from {old.status} to {order.status}, with no reorg"

    def differences(self, stored: Snapshot) -> Iterator[Difference]:
        """How the database differs from that of an indexer that is never late."""
        if (truth := self._truth.refreshed()) is not self._truth:
            self._truth, self._settled = truth, {}
        yield from self._generators(stored)
        yield from self._orders(stored)
        yield from self._owners(stored)

    def _unfounded(self, uid: bytes, order: Stored) -> str | None:
        book, valid_to = self.market.orderbook, valid_to_of(uid)
        asked_at, said = book.answered_at.get(uid, 0), book.said.get(uid, {})
        withdrawn_at = self.market.withdrawn_at.get(owner_of(uid), inf)
        executed = Executed(order.sold, order.bought)
        if order.status in ("open", "fulfilled") and not said:
            return "though the orderbook never showed it"
        if order.status == "fulfilled" and "fulfilled" not in said.values():
            return "which the orderbook never said"
        if order.sold and executed not in said:
            return "with a fill that the orderbook never showed"
        if order.status == "expired" and asked_at <= valid_to:
            return "with no answer since it expired"
        if order.status == "cancelled" and asked_at <= withdrawn_at:
            return "with no answer since a removal"
        if order.status == "cancelled" and withdrawn_at > valid_to:
            return "though it expired before any removal"
        if order.status in _FINAL and uid in book.forgotten and uid not in book.listed and not said:
            return "on the word of a lookup that forgets" if book.shows(uid).sold else None
        return None

    def _may_change(self, uid: bytes, old: Stored, new: Stored) -> bool:
        if new.sold < old.sold or (old.status == "fulfilled" and new.status != "fulfilled"):
            return self.market.node.reorged_at >= self.market.solver.first_offered_at[uid]
        if old.status == new.status or old.status not in _FINAL or new.status == "fulfilled":
            return True
        if owner_of(uid) in self.market.created_again:
            return old.status == "cancelled" or new.status == "cancelled"
        return (old.status, new.status) == ("expired", "cancelled")  # a removal that was seen late

    def _generators(self, stored: Snapshot) -> Iterator[Difference]:
        unseen, sold, undecided = dict(self._truth.lives), Counter[str](), set()
        for order in stored.orders.values():
            if order.sold:
                sold[order.generator_id] += order.sold
            if order.status not in _FINAL:
                undecided.add(order.generator_id)
        for id_, generator in stored.generators.items():
            if not (life := unseen.pop((generator.owner, generator.hash), None)):
                problem: str | None = "is stored twice, or is not of this chain"
            elif generator.total_sold not in (None, sold[id_]):
                problem = "has a total that is not the sum of its fills"
            else:
                problem = self._generator(generator, life, undecided=id_ in undecided)
            if problem:
                yield Difference(f"the generator of {short(generator.owner)} {problem}")
        for owner, _ in unseen:
            yield Difference(f"the generator of {short(owner)} is missing")

    def _generator(self, stored: StoredGenerator, life: Life, *, undecided: bool) -> str | None:
        _, owner_kind = self._truth.proxies.get(life.owner, (None, None))
        exhausted = life.order_type == "TWAP" and not undecided
        # A removal is not looked for once there is nothing left to cancel.
        right = ["Cancelled"] * life.removed + ["Completed"] * exhausted or ["Active"]
        if stored.origin != life.origin:
            return "has not the transaction, block and time of its creation"
        if stored.order_type != life.order_type:
            return f"is a {life.order_type}, and is stored as a {stored.order_type}"
        if (stored.user, stored.owner_kind) != (self._truth.user_behind(life.owner), owner_kind):
            return "has not the user who is behind its owner"
        return None if stored.status in right else f"is {stored.status}, and not {right[0]}"

    def _orders(self, stored: Snapshot) -> Iterator[Difference]:
        current, past = self._polled_orders()
        expected, time = self._truth.parts | past | current, self.market.node.head.timestamp
        for uid in sorted(expected.keys() - stored.orders.keys()):
            yield Difference(f"{short(uid)} is missing", uid in past and uid not in current)
        for uid, order in stored.orders.items():
            if self._settled.get(uid) is order:
                continue
            parent = stored.generators.get(order.generator_id)
            life = parent and self._truth.lives.get((parent.owner, parent.hash))
            real = expected.get(uid) or (life and self._polled_earlier(uid, life))
            if not real:
                yield Difference(f"{short(uid)} is stored, and is no order of this chain's")
            elif real.life is not life or not _has_terms(order, real):
                yield Difference(f"{short(uid)} has not its own generator, amounts and times")
            elif problem := self._progress(uid, order, real, time):
                yield Difference(f"{short(uid)} {problem}", needs_orderbook=True)
            elif order.valid_to < time - _LATEST_FILL_SECONDS:
                self._settled[uid] = order

    def _polled_orders(self) -> tuple[dict[bytes, Yielded], dict[bytes, Yielded]]:
        """Those that polled types yield now, and those of theirs that were ever posted."""
        node, posted = self.market.node, self.market.orderbook.posted
        current, past = {}, {}
        for key, life in self._truth.lives.items():
            if life.order_type == "TWAP":
                continue
            order = yields.polled_order(life.params, node.head.timestamp, venue.BALANCE)
            if order and not life.removed:
                current[self._uid(order, life)] = Yielded(life, order, life.spans)
            for uid, block in self.market.generators[*key, False].seen_in.items():
                if stands(node, block):
                    past[uid] = Yielded(life, posted[uid].order, life.spans)
        return current, past

    def _polled_earlier(self, uid: bytes, life: Life) -> Yielded | None:
        order = yields.polled_order(life.params, valid_to_of(uid) - 1, venue.BALANCE)
        if order and self._uid(order, life) == uid and order.valid_to > life.origin[2]:
            return Yielded(life, order, life.spans)
        return None

    def _uid(self, order: Order, life: Life) -> bytes:
        return uid_of(order, self.market.node.chain_id, life.owner)

    def _progress(self, uid: bytes, stored: Stored, real: Yielded, time: int) -> str | None:
        book, order = self.market.orderbook, real.order
        shown = book.shows(uid)
        if (stored.sold, stored.bought, stored.fee) != (shown.sold, shown.bought, shown.fee):
            return "has not the fills that the orderbook shows"
        ends = [span.ended_at for span in real.spans]
        right: list[str | None]
        if not shown.left_of(order):
            right = ["fulfilled"]
        elif order.valid_to < time:  # a removal may have been seen only after it expired
            ended_in_time = any(end is not None and end <= order.valid_to for end in ends)
            right = ["expired", "cancelled"] if ended_in_time else ["expired"]
        elif None not in ends:
            right = ["cancelled"]
        else:
            right = ["open" if uid in book.posted and stored.opens_at <= time else None]
        if stored.status in right:
            return None
        return f"is {stored.status or 'a candidate'}, and not {right[0] or 'a candidate'}"

    def _owners(self, stored: Snapshot) -> Iterator[Difference]:
        truth = self._truth
        proxies = {at: (truth.user_behind(at), kind) for at, (_, kind) in truth.proxies.items()}
        for address in sorted({at for at, _ in proxies.items() ^ stored.proxies.items()}):
            yield Difference(f"the proxy {short(address)} is missing, wrong or not of this chain")
        for uid in sorted(truth.loans.keys() ^ stored.loans.keys()):
            yield Difference(f"the flash loan {short(uid)} is missing, or not of this chain")
        for uid, loan in truth.loans.items():
            if (found := stored.loans.get(uid)) is None:
                continue
            user, amounts = (
                proxies[owner_of(uid)][0],
                (loan.trade.sell_amount, loan.trade.buy_amount),
            )
            intended = found.intended_to_sell
            if found != StoredLoan(user, "CollateralSwap", loan.time, *amounts, intended):
                yield Difference(f"the flash loan {short(uid)} has not its user, time and amounts")
            elif intended != loan.trade.sell_amount:
                what = f"the flash loan {short(uid)} lacks what the orderbook knows of it"
                yield Difference(what, needs_orderbook=True)


def _has_terms(stored: Stored, real: Yielded) -> bool:
    order = real.order
    if (stored.sell_amount, stored.buy_amount) != (order.sell_amount, order.buy_amount):
        return False
    if real.opens_at is None:
        return stored.valid_to == order.valid_to and 0 < stored.created_at <= order.valid_to
    times = order.valid_to, real.opens_at, real.spans[0].created_at
    return (stored.valid_to, stored.opens_at, stored.created_at) == times
