"""The actor that carries out plans: validate, cancel, read again, journal, sign, publish."""

from collections.abc import Awaitable, Callable
from typing import Any

import trio
from attrs import define, field

from botkit import Actor, Address, Halt, NoReply, Outage, emit
from botkit.abi import Call, short
from botkit.chain import JournalError, Receipt, Send, Signer, TransactionFailed
from bots.quoter.actors.canceller import Cancel
from bots.quoter.bench import Slot
from bots.quoter.desk import Desk
from bots.quoter.display import offer_rows
from bots.quoter.midnight import payload
from bots.quoter.midnight.contracts import Ratifier, publish, publish_gas
from bots.quoter.midnight.trees import Item, Tree
from bots.quoter.policies import Plan, Snapshot, fault

_OLDEST_PLAN_SECONDS = 120  # after a slow cancel, the rate that it was made for may be long gone


@define
class Publisher(Actor[Plan]):
    """Keeps only the newest plan of each strategy and market, so it never blocks a planner.

    `refresh` asks for a new cycle, after anything that makes the last one's plans useless.
    """

    desk: Desk
    signer: Signer
    sender: Address[Send]
    canceller: Address[Cancel]
    refresh: Callable[[], Awaitable[None]]
    _waiting: dict[Slot, Plan] = field(factory=dict, init=False)
    _in_hand: set[Slot] = field(factory=set, init=False)
    _changed: trio.Event = field(factory=trio.Event, init=False)
    _misfits: dict[Slot, int] = field(factory=dict, init=False)

    async def receive(self, plan: Plan) -> None:
        self._waiting[plan.slot] = plan
        self._notify()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            # Withdrawals have a lane of their own, so that none waits behind a stuck publish.
            nursery.start_soon(self._work, lambda plan: not plan.tree and plan.kind != "stray")
            await self._work(lambda plan: True)

    async def _work(self, takes: Callable[[Plan], bool]) -> None:
        replan = False
        while True:
            free = (plan for slot, plan in self._waiting.items() if slot not in self._in_hand)
            if plan := next(filter(takes, free), None):
                self._in_hand.add(self._waiting.pop(plan.slot).slot)
                replan |= not await self.carry_out(plan)
                self._in_hand.remove(plan.slot)
                self._notify()
            elif replan:
                await trio.sleep(1)  # for a new block, and so that no fault can make this spin
                await self.refresh()
                replan = False
            else:
                await self._changed.wait()

    def _notify(self) -> None:
        self._changed.set()
        self._changed = trio.Event()

    async def carry_out(self, plan: Plan) -> bool:
        """False if there is more to plan at once."""
        ledger = self.desk.ledger
        if plan.kind != "stray" and tuple(ledger.open(plan.kind, plan.market_id)) != plan.assumed:
            return False
        if plan.tree and not await self._acceptable(plan, plan.tree):
            return False
        try:
            if plan.replaces:
                await self.canceller.ask(Cancel, plan.replaces, plan.reason, timeout=self._patience)
            return await self._publish(plan, plan.tree) if plan.tree else True
        except NoReply as error:  # the halt's clean-up will find out what became of it
            raise Outage(f"a transaction's outcome is unknown: {error}") from None

    @property
    def _patience(self) -> float:
        return self.desk.config.setup.transaction_receipt_timeout_ms / 1000

    async def _acceptable(self, plan: Plan, tree: Tree) -> bool:
        observer = self.desk.observer
        if observer.bench.reason(plan.slot):
            return False
        # The same terms in the same second would be a root or group that is already spent.
        if not self.desk.ledger.group_ids().isdisjoint(offer.group for offer in tree.offers):
            return False
        try:
            rules = await _broken_rules(self.desk, tree)
        except Outage as outage:  # if the whole API is down, the next cycle will halt
            observer.bench.add(plan.slot, str(outage))
            return False
        if rules:
            observer.bench.add(plan.slot, f"the API refuses its {plan.kind}: {rules}")
        return not rules

    async def _publish(self, plan: Plan, tree: Tree) -> bool:
        assert plan.publication
        ledger = self.desk.ledger
        if not (fresh := await self._still_fits(plan, tree)):
            return False
        try:
            ledger.commit(plan.publication)
        except JournalError as error:
            raise Halt(str(error)) from None
        ratifier = Ratifier(self.desk.config.maker.ratifier, self.signer.address)
        signature, ratified = None, False
        try:
            if ratifier.needs_signature:
                signature = await self.signer.sign_digest(tree.digest)
            else:
                ratified = bool(await self._send(ratifier.ratify(tree.root), None))
            call = publish(tree.items(signature))
            receipt = await self._send(call, publish_gas(call))
        except Outage as error:
            # Cancelling a tree that never left would spend gas just when it is dear or scarce.
            unsent = not isinstance(error, TransactionFailed) or error.outcome == "refused"
            if unsent and not ratified:
                ledger.discard(tree.root)
            raise
        ledger.mark_published(tree.root, receipt.block_number)
        message, fields = describe(self.desk, plan, fresh)
        emit(f"{plan.kind}.published", message, block=receipt.block_number, **fields)
        return True

    async def _still_fits(self, plan: Plan, tree: Tree) -> Snapshot | None:
        """The state after the cancel, unless a fill or anything else has outdated the plan."""
        assert plan.standing
        assert plan.limits
        observer, market_id = self.desk.observer, plan.market_id
        try:
            book = await observer.api.book(market_id)
        except Outage as outage:
            observer.bench.add(plan.slot, str(outage))
            return None
        fresh, _ = await observer.read_chain()
        if any(any(each.left) for each in fresh.of(plan.kind, market_id)):
            reason: str | None = "the last tree is still live"
        elif self.desk.ledger.open("adopted"):
            reason = "adopted groups are still live"
        elif fresh.time - tree.offers[0].start > _OLDEST_PLAN_SECONDS:
            reason = "it is too old"
        else:
            reason = fault(plan.standing, fresh, plan.limits, book)
        self._misfits[plan.slot] = self._misfits.get(plan.slot, 0) + 1 if reason else 0
        if reason:
            message = f"the new {plan.kind} for {short(market_id)} no longer fits: {reason}"
            emit("plan.dropped", message, "warning", market=market_id, reason=reason)
        if self._misfits[plan.slot] >= 3:
            observer.bench.add(plan.slot, f"its plans never fit: {reason}")
        return None if reason else fresh

    async def _send(self, call: Call[object], gas: int | None) -> Receipt:
        replaced = False
        while True:  # each turn is one withdrawal, of which there is one to a market at most
            try:
                receipt = await self.sender.ask(Send, call, False, gas, timeout=self._patience)
            except TransactionFailed as error:
                if error.outcome != "replaced":
                    raise (
                        TransactionFailed(call.name, "unknown", "was not sent again")
                        if replaced
                        else error
                    ) from None
                replaced = True  # by another market's cancel; a node has seen it, so it has left
            else:
                self.desk.ledger.saw_block(receipt.block_number)
                return receipt


@define
class Rehearser(Actor[Plan]):
    """Takes the Publisher's place in a read-only run, and says what that would send."""

    desk: Desk

    async def receive(self, plan: Plan) -> None:
        snapshot = self.desk.observer.latest
        assert snapshot
        takeable = {each.publication.key for each in snapshot.standings if any(each.left)}
        if roots := [key for key in plan.replaces if key in takeable]:
            message = f"would cancel {', '.join(map(short, roots))}: {plan.reason}"
            emit("readonly.cancel", message, roots=roots, reason=plan.reason)
        if plan.tree:
            rules = await _broken_rules(self.desk, plan.tree)
            message, fields = describe(self.desk, plan, snapshot)
            message = f"would publish {message}" + (f"; the API refuses: {rules}" if rules else "")
            emit("readonly.make", message, "warning" if rules else "info", refused=rules, **fields)


async def _broken_rules(desk: Desk, tree: Tree) -> str:
    unsigned = payload.encode([Item(offer) for offer in tree.offers])
    return ", ".join(await desk.observer.api.broken_rules(unsigned))


def describe(desk: Desk, plan: Plan, snapshot: Snapshot) -> tuple[str, dict[str, Any]]:
    """The message and fields of an event about a new tree."""
    assert plan.standing
    tree = plan.standing.publication
    rows = offer_rows(plan.standing, snapshot.seconds_left(plan.market_id))
    count = f"{len(rows)} offers around" if len(rows) > 1 else "an offer at"
    message = f"{count} {tree.centre_bps} bps in {short(plan.market_id)}, as {plan.reason}"
    if plan.left_out:
        message += f"; left out {plan.left_out} that would cross"
    return message, {
        "market": plan.market_id,
        "root": tree.key,
        "reason": plan.reason,
        "centre_bps": tree.centre_bps,
        "expiry": tree.expiry,
        "left_out": plan.left_out,
        "loan_token": desk.config.contracts.loan_asset_address,
        "offers": rows,
    }
