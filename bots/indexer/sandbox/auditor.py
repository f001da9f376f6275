"""Compares what the indexer has stored with the chain, and with the orderbook's own records."""

from collections import Counter
from collections.abc import Iterator
from math import inf

from botkit.abi import short
from bots.indexer.cow.merkle import NO_ROOT
from bots.indexer.cow.orders import owner_of
from bots.indexer.sandbox import yields
from bots.indexer.sandbox.differences import Difference
from bots.indexer.sandbox.evidence import unfounded_changes
from bots.indexer.sandbox.market import Market
from bots.indexer.sandbox.order_audit import OrderAudit
from bots.indexer.sandbox.stored import FINAL, Snapshot, StoredGenerator, StoredLoan, StoredRoot
from bots.indexer.sandbox.truth import Life, Root, Truth

_ABSENT_SECONDS = 300


class Auditor:
    """Compares a snapshot of the database with the truth of one `Market`."""

    def __init__(self, market: Market) -> None:
        self.market = market
        self._truth = Truth(market.node, market.trees)
        self._orders = OrderAudit(market, self._truth)
        self._absent_at = -inf

    @property
    def truth(self) -> Truth:
        if (truth := self._truth.refreshed()) is not self._truth:
            self._truth, self._orders = truth, OrderAudit(self.market, truth)
        return truth

    def violations(self, before: Snapshot, after: Snapshot) -> Iterator[str]:
        """The changes between two snapshots that are wrong, however late the indexer may be."""
        # A reorg mines a waiting act in the first block that it replaces, which may be long past.
        for life in self.truth.lives.values():
            if (ended_at := life.spans[0].ended_at) is not None:
                self.market.note_withdrawal(life.owner, ended_at)
        yield from unfounded_changes(self.market, before, after)
        for forgery in self.market.solver.forgeries:
            _, kind = after.proxies.get(owner_of(forgery), (None, None))
            if forgery in after.loans or kind == "flash_loan_helper":
                yield f"it believes the forged adapter {short(owner_of(forgery))}"

    def differences(self, stored: Snapshot) -> Iterator[Difference]:
        """How the database differs from that of an indexer that is never late."""
        truth, time = self.truth, self.market.node.head.timestamp
        if stored.cursor.backfilled and time - stored.cursor.time >= _ABSENT_SECONDS:
            self._absent_at = time
        yield from self._generators(stored)
        yield from self._orders.differences(stored, self._absent_at)
        yield from _roots(truth, stored)
        yield from _proxies(truth, stored)
        yield from _loans(truth, stored)

    def _generators(self, stored: Snapshot) -> Iterator[Difference]:
        unseen, sold, undecided = dict(self._truth.lives), Counter[str](), set()
        for order in stored.orders.values():
            if order.sold and order.current_run:
                sold[order.generator_id] += order.sold
            if order.status not in FINAL:
                undecided.add(order.generator_id)
        for id_, generator in stored.generators.items():
            if not (life := unseen.pop(generator.key, None)):
                problem: str | None = "is stored twice, or is not of this chain"
            elif generator.total_sold not in (None, sold[id_]):
                problem = "has a total that is not the sum of its current run's fills"
            elif not (problem := self._identity_problem(generator, life)):
                yield from self._status(generator, life, undecided=id_ in undecided)
            if problem:
                yield Difference(f"the generator of {short(generator.owner)} {problem}")
        for life in unseen.values():
            what = f"the generator of {short(life.owner)} is missing"
            yield Difference(what, "log", life.origin[2])

    def _identity_problem(self, stored: StoredGenerator, life: Life) -> str | None:
        proxy = self._truth.proxies.get(life.owner)
        user = self._truth.user_behind(life.owner), proxy and proxy.kind
        if stored.origin != life.origin:
            return "has not the transaction, block and time of its creation"
        if stored.order_type != life.order_type:
            return f"is a {life.order_type}, and is stored as a {stored.order_type}"
        if stored.root != life.root:
            return "has not the root that it was last under"
        if (stored.user, stored.owner_kind) != user:
            return "has not the user who is behind its owner"
        return None

    def _status(
        self, stored: StoredGenerator, life: Life, *, undecided: bool
    ) -> Iterator[Difference]:
        right = [] if life.ended_at is None else ["Cancelled"]
        # A removal is not looked for once there is nothing left to cancel.
        if life.is_computed and not undecided:
            right.append("Completed")
        right = right or ["Active"]
        if yields.has_run_out(life.params, self.market.node.head.timestamp) and not undecided:
            right.append("Completed")  # its polls fail, so they are rare, and this may take long
        if stored.status == "Active" and undecided and self._ran_out_before_its_root_went(life):
            right.append("Active")  # and `Completed` once the orderbook has answered
        if stored.status not in right:
            what = f"the generator of {short(life.owner)} is {stored.status}, and not {right[0]}"
            yield Difference(what, "call", life.ended_at if stored.status == "Active" else None)

    def _ran_out_before_its_root_went(self, life: Life) -> bool:
        if not (life.root and life.is_computed and life.ended_at):
            return False
        orders = (found.order for found in self._truth.computed.values() if found.life is life)
        return all(order.valid_to < life.ended_at for order in orders)


def _roots(truth: Truth, stored: Snapshot) -> Iterator[Difference]:
    unseen = dict(stored.roots)
    for root in truth.roots:
        found = unseen.pop(root.origin[0], None)
        if found != _as_stored(root, truth):
            what = f"the root {short(root.root)} of {short(root.owner)} is missing or wrong"
            yield Difference(what, "log", None if found else root.origin[2])
    for found in unseen.values():
        yield Difference(f"the root {short(found.root)} is not of this chain")


def _as_stored(root: Root, truth: Truth) -> StoredRoot:
    in_force = "Empty" if root.root == NO_ROOT else "Active"
    return StoredRoot(
        owner=root.owner,
        user=truth.user_behind(root.owner),
        root=root.root,
        status="Replaced" if root.replaced_by else in_force,
        location=root.location,
        generators=len(root.lives),
        time=root.origin[2],
        replaced_at_block=root.replaced_by[1] if root.replaced_by else None,
    )


def _proxies(truth: Truth, stored: Snapshot) -> Iterator[Difference]:
    for address, proxy in truth.proxies.items():
        if (found := stored.proxies.get(address)) != (truth.user_behind(address), proxy.kind):
            what = f"the proxy {short(address)} is missing or wrong"
            yield Difference(what, "log", None if found else proxy.since)
    for address in sorted(stored.proxies.keys() - truth.proxies.keys()):
        yield Difference(f"the proxy {short(address)} is not of this chain")


def _loans(truth: Truth, stored: Snapshot) -> Iterator[Difference]:
    for uid in sorted(stored.loans.keys() - truth.loans.keys()):
        yield Difference(f"the flash loan {short(uid)} is not of this chain")
    for uid, loan in truth.loans.items():
        if (found := stored.loans.get(uid)) is None:
            yield Difference(f"the flash loan {short(uid)} is missing", "log", loan.time)
            continue
        user, sold = truth.user_behind(owner_of(uid)), loan.trade.sell_amount
        intended = found.intended_to_sell
        if found != StoredLoan(user, loan.type, loan.time, sold, loan.trade.buy_amount, intended):
            yield Difference(f"the flash loan {short(uid)} has not its user, time and amounts")
        elif intended != sold:
            what = f"the flash loan {short(uid)} lacks what the orderbook knows of it"
            yield Difference(what, "lookup", loan.time)
