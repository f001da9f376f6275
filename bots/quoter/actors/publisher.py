"""The actor that carries out plans: validate, cancel, read again, journal, sign, publish."""

from collections.abc import Callable

import trio
from attrs import define, field

from botkit import Actor, Address, Halt, NoReply, Outage, emit
from botkit.abi import Call, short
from botkit.chain import JournalError, Receipt, Send, Signer, TransactionFailed
from botkit.reads import Refresh
from bots.quoter.actors.books import Books
from bots.quoter.actors.canceller import Cancel
from bots.quoter.actors.reader import Suspend, TellReader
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


@define(kw_only=True)
class Publisher(Actor[Plan]):
    """Carries out plans one at a time, in the order in which their slots began to wait.

    It keeps only the newest plan of each strategy and market, so it never blocks a planner. It
    tells the reader to suspend a market that fails, and to refresh when plans are outdated.
    """

    chain: ChainReader
    api: MorphoApi
    ledger: Ledger
    signer: Signer
    sender: Address[Send]
    canceller: Address[Cancel]
    tell_reader: TellReader
    patience_seconds: float  # for one transaction
    _books: Books = field(init=False)
    _waiting: dict[SlotId, tuple[Plan, float]] = field(factory=dict, init=False)
    _in_hand: set[SlotId] = field(factory=set, init=False)
    _changed: trio.Event = field(factory=trio.Event, init=False)
    _misfits: dict[SlotId, int] = field(factory=dict, init=False)

    def __attrs_post_init__(self) -> None:
        self._books = Books(self.api)

    async def receive(self, plan: Plan) -> None:
        if plan.rests:
            self._waiting.pop(plan.slot, None)
        else:
            self._waiting[plan.slot] = plan, trio.current_time()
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
                if outdated or not await self.carry_out(plan):
                    replan = True
                self._in_hand.remove(plan.slot)
                self._notify()
            elif replan:
                await trio.sleep(1)  # for a new block, and so that no fault can make this spin
                await self.tell_reader(Refresh())
                replan = False
            else:
                await self._changed.wait()

    def _notify(self) -> None:
        self._changed.set()
        self._changed = trio.Event()

    async def carry_out(self, plan: Plan) -> bool:
        """False if there is more to plan at once."""
        if plan.kind != "stray" and tuple(self.ledger.open(*plan.slot)) != plan.assumed:
            return False
        try:
            if not (fitted := await self._books.fit(plan)):
                return True
            plan, book = fitted
            if plan.tree and not await self._acceptable(plan, plan.tree):
                return False
        except Outage as outage:  # if the whole API is down, the next cycle will halt
            await self._suspend(plan, str(outage))
            return False
        try:
            if plan.replaces:
                await self.canceller.ask(
                    Cancel, plan.replaces, plan.reason, timeout=self.patience_seconds
                )
            if plan.tree:
                if not await self._still_fits(plan, plan.tree, book):
                    return False
                await self._publish(plan, plan.tree)
        except NoReply as error:  # the halt's clean-up will find out what became of it
            raise Outage(f"a transaction's outcome is unknown: {error}") from None
        return True

    async def _suspend(self, plan: Plan, reason: str) -> None:
        self._waiting.pop(plan.slot, None)
        await self.tell_reader(Suspend(plan.market_id, reason, plan.kind))

    async def _acceptable(self, plan: Plan, tree: Tree) -> bool:
        # The same terms in the same second would be a root or group that is already spent.
        if not self.ledger.group_ids().isdisjoint(offer.group for offer in tree.offers):
            return False
        if rules := await self.api.broken_rules(tree):
            await self._suspend(plan, f"the API refuses its {plan.kind}: {', '.join(rules)}")
        return not rules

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
        ledger.mark_published(tree.root, receipt.block_number)
        message, fields = describe_tree(plan)
        emit(f"{plan.kind}.published", message, block=receipt.block_number, **fields)

    async def _still_fits(self, plan: Plan, tree: Tree, book: Book) -> bool:
        """Whether the plan suits the state after its cancel, which a fill may have changed."""
        assert plan.standing
        assert plan.limits
        market_id = plan.market_id
        try:
            if plan.replaces:  # with no cancel to wait for, the book has only just been read
                book = await self.api.book(market_id)
        except Outage as outage:
            await self._suspend(plan, str(outage))
            return False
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
            await self._suspend(plan, f"its plans never fit: {reason}")
        return reason is None

    async def _send(self, call: Call[object], gas: int | None) -> Receipt:
        replaced = False
        while True:  # each turn is one withdrawal, of which there is one to a market at most
            try:
                receipt = await self.sender.ask(
                    Send, call, False, gas, timeout=self.patience_seconds
                )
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
