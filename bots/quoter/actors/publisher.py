"""The actor that carries out plans: validate, cancel, read again, journal, sign, publish."""

from collections.abc import Callable

import trio
from attrs import define, field, frozen

from botkit import Actor, Address, Halt, NoReply, Outage, Reply, emit
from botkit.abi import Call, short
from botkit.chain import JournalError, Receipt, Send, Signer, TransactionFailed
from botkit.reads import Refresh
from bots.quoter.actors.books import Books
from bots.quoter.actors.canceller import Cancel
from bots.quoter.actors.reader import Suspend
from bots.quoter.clients.api import MorphoApi
from bots.quoter.clients.chain import ChainReader
from bots.quoter.display import describe_tree
from bots.quoter.ledger import Ledger
from bots.quoter.midnight.contracts import Ratifier, publish, publish_gas
from bots.quoter.midnight.trees import Tree
from bots.quoter.policies import Book, Plan, fault
from bots.quoter.policies.state import SlotId

LONGEST_WAIT_SECONDS = 30  # for a plan's turn; after that it is made again before it costs gas
_OLDEST_PLAN_SECONDS = 120  # after a slow cancel, the rate that it was made for may be long gone


@frozen
class CarryOut:
    """For a single cycle, which has no reader. Answered with what a reader would be told."""

    reply: Reply[Refresh | None]
    plan: Plan


@define(kw_only=True)
class Publisher(Actor[Plan | CarryOut]):
    """Carries out plans one at a time, in the order in which their slots began to wait.

    It keeps only the newest plan of each strategy and market, so it never blocks a planner. It
    tells the reader to suspend a market that fails, and to refresh when plans are outdated.
    """

    # It covers each plan too. That may take three transactions, each of up to 15 minutes.
    message_deadline_seconds = 3600

    chain: ChainReader
    api: MorphoApi
    ledger: Ledger
    signer: Signer
    sender: Address[Send]
    canceller: Address[Cancel]
    reader: Address[Refresh] | None
    patience_seconds: float  # for one transaction
    _books: Books = field(init=False)
    _waiting: dict[SlotId, tuple[Plan, float]] = field(factory=dict, init=False)
    _in_hand: set[SlotId] = field(factory=set, init=False)
    _changed: trio.Event = field(factory=trio.Event, init=False)
    _misfits: dict[SlotId, int] = field(factory=dict, init=False)

    def __attrs_post_init__(self) -> None:
        self._books = Books(self.api)

    async def receive(self, message: Plan | CarryOut) -> None:
        if isinstance(message, CarryOut):
            message.reply.send(await self.carry_out(message.plan))
        elif message.rests:
            self._waiting.pop(message.slot, None)
        else:
            self._waiting[message.slot] = message, trio.current_time()
            self._notify()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            # Withdrawals have a lane of their own, so that none waits behind a stuck publish.
            nursery.start_soon(self._work, lambda plan: not plan.tree and plan.kind != "stray")
            await self._work(lambda plan: True)

    async def _work(self, takes: Callable[[Plan], bool]) -> None:
        replan = False
        while True:
            free = (plan for plan, _ in self._waiting.values() if plan.slot not in self._in_hand)
            if plan := next(filter(takes, free), None):
                _, received_at = self._waiting.pop(plan.slot)
                self._in_hand.add(plan.slot)
                outdated = plan.tree and trio.current_time() - received_at > LONGEST_WAIT_SECONDS
                with trio.fail_after(self.message_deadline_seconds):
                    setback = Refresh() if outdated else await self.carry_out(plan)
                if isinstance(setback, Suspend):
                    self._waiting.pop(plan.slot, None)
                    await self._tell_reader(setback)
                replan = replan or setback is not None
                self._in_hand.remove(plan.slot)
                self._notify()
            elif replan:
                await trio.sleep(1)  # for a new block, and so that no fault can make this spin
                await self._tell_reader(Refresh())
                replan = False
            else:
                await self._changed.wait()

    async def _tell_reader(self, message: Refresh) -> None:
        assert self.reader
        await self.reader.send(message)

    def _notify(self) -> None:
        self._changed.set()
        self._changed = trio.Event()

    async def carry_out(self, plan: Plan) -> Refresh | None:
        """None if that is all. Otherwise there is more to plan, and this tells the reader why."""
        if plan.kind != "stray" and tuple(self.ledger.open(*plan.slot)) != plan.assumed:
            return Refresh()
        try:
            if not (fitted := await self._books.fit(plan)):
                return None
            plan, book = fitted
            if plan.tree and (refusal := await self._refusal(plan, plan.tree)):
                return refusal
        except Outage as outage:  # if the whole API is down, the next cycle will halt
            return Suspend.of(plan, str(outage))
        try:
            if plan.replaces:
                await self.canceller.ask(
                    Cancel, plan.replaces, plan.reason, timeout=self.patience_seconds
                )
            if plan.tree:
                if misfit := await self._misfit(plan, plan.tree, book):
                    return misfit
                await self._publish(plan, plan.tree)
        except NoReply as error:  # the halt's clean-up will find out what became of it
            raise Outage(f"a transaction's outcome is unknown: {error}") from None
        return None

    async def _refusal(self, plan: Plan, tree: Tree) -> Refresh | None:
        # The same terms in the same second would be a root or group that is already spent.
        if not self.ledger.group_ids().isdisjoint(offer.group for offer in tree.offers):
            return Refresh()
        if rules := await self.api.broken_rules(tree):
            return Suspend.of(plan, f"the API refuses its {plan.kind}: {', '.join(rules)}")
        return None

    async def _publish(self, plan: Plan, tree: Tree) -> None:
        assert plan.publication
        ledger = self.ledger
        try:
            ledger.commit(plan.publication)
        except JournalError as error:
            raise Halt(str(error)) from None
        ratifier = Ratifier(tree.offers[0].ratifier, self.signer.address)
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
        ledger.mark_published(tree.root, receipt)
        message, fields = describe_tree(plan)
        emit(f"{plan.kind}.published", message, block=receipt.block_number, **fields)

    async def _misfit(self, plan: Plan, tree: Tree, book: Book) -> Refresh | None:
        """None if the plan suits the state after its cancel, which a fill may have changed."""
        assert plan.standing
        assert plan.limits
        market_id = plan.market_id
        try:
            if plan.replaces:  # with no cancel to wait for, the book has only just been read
                book = await self.api.book(market_id)
        except Outage as outage:
            return Suspend.of(plan, str(outage))
        fresh = await self.chain.snapshot()
        if market_id not in fresh.markets or fresh.markets[market_id].stale:
            reason: str | None = "the market cannot be read"
        elif any(any(standing.left) for standing in fresh.of(plan.kind, market_id)):
            reason = "the last tree is still live"
        elif self.ledger.open("adopted"):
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
            return Suspend.of(plan, f"its plans never fit: {reason}")
        return Refresh() if reason else None

    async def _send(self, call: Call[object], gas: int | None) -> Receipt:
        replaced = False
        while True:  # each turn is one withdrawal, of which there is one to a market at most
            try:
                receipt = await self.sender.ask(Send, call, gas=gas, timeout=self.patience_seconds)
            except TransactionFailed as error:
                if error.outcome != "replaced":
                    raise (
                        TransactionFailed(call.name, "unknown", "was not sent again")
                        if replaced
                        else error
                    ) from None
                replaced = True  # by another market's cancel; a node has seen it, so it has left
            else:
                self.ledger.saw_block(receipt.block_number)
                return receipt
