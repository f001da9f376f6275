"""The actor that carries out plans: validate, cancel, read again, journal, sign, publish."""

from collections import Counter
from collections.abc import Sequence

import trio
from attrs import define, evolve, field, frozen

from botkit import Actor, Address, Halt, NoReply, Outage, Reply, emit
from botkit.abi import Call, short, to_hex
from botkit.chain import JournalError, Receipt, Send, Signer, TransactionFailed
from botkit.reads import Refresh
from bots.quoter.actors.canceller import Cancel
from bots.quoter.actors.order_books import OrderBooks
from bots.quoter.actors.plan_queue import PlanQueue
from bots.quoter.actors.reader import Suspend
from bots.quoter.actors.rounds import Rounds
from bots.quoter.clients.api import MorphoApi
from bots.quoter.clients.chain import ChainReader
from bots.quoter.config.caps import TransactionCaps
from bots.quoter.display import describe_tree
from bots.quoter.ledger import Ledger
from bots.quoter.midnight.contracts import Ratifier, publish, publish_gas
from bots.quoter.midnight.trees import Tree
from bots.quoter.policies import Book, Plan, Snapshot, fault
from bots.quoter.policies.refills import misses_fills
from bots.quoter.policies.settings import SlotId

_LONGEST_WAIT_SECONDS = 30  # for a plan's turn; after that it is made again before it costs gas
_OLDEST_PLAN_SECONDS = 120  # after a slow cancel, the rate that it was made for may be long gone
_SLOW_VALIDATION_SECONDS = 2  # after that, offers that must shrink are cancelled meanwhile
_MOST_DROPPED_IN_A_ROW = 3
_OTHER_REFUSALS_SECONDS = 0.5  # for other trees to be refused too, before a halt cancels them
_GATHER_REFRESHES_SECONDS = 0.2
_BETWEEN_REFRESHES_SECONDS = 1  # so that no fault can make the reader spin


@frozen
class CarryOut:
    """Asks for plans to be carried out now, in a single cycle that has no reader.

    The reply has, for each plan, what `Publisher.carry_out` returned.
    """

    reply: Reply[list[Refresh | None]]
    plans: Sequence[Plan]


@define(kw_only=True)
class Publisher(Actor[Plan | CarryOut]):
    """Carries out each market's plans beside the others', so that all markets renew together.

    It keeps only the newest plan of each strategy and market, so it never blocks a planner. It
    tells the reader to suspend a market that fails, and to refresh when plans are outdated.
    """

    # Each plan has this deadline too. It may take three transactions, each of up to 15 minutes.
    message_deadline_seconds = 3600

    chain: ChainReader
    api: MorphoApi
    ledger: Ledger
    signer: Signer
    sender: Address[Send]
    canceller: Address[Cancel]
    reader: Address[Refresh] | None
    patience_seconds: float  # for one transaction
    caps: TransactionCaps
    _books: OrderBooks = field(init=False)
    _rounds: Rounds = field(init=False)
    _queue: PlanQueue = field(init=False)
    _refresh_wanted: trio.Event = field(factory=trio.Event, init=False)
    _dropped_in_a_row: Counter[SlotId] = field(factory=Counter, init=False)

    def __attrs_post_init__(self) -> None:
        self._books = OrderBooks(self.api)
        self._queue = PlanQueue(self.api)
        self._rounds = Rounds(
            chain=self.chain,
            ledger=self.ledger,
            canceller=self.canceller,
            patience_seconds=self.patience_seconds,
        )

    async def receive(self, message: Plan | CarryOut) -> None:
        if isinstance(message, CarryOut):
            message.reply.send(await self._carry_out_all(message.plans))
        else:
            self._queue.put(message)

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._rounds.run)
            nursery.start_soon(self._refresh_when_wanted)
            while True:
                nursery.start_soon(self._take_turn, *await self._queue.take())

    async def _take_turn(self, plan: Plan, waited_seconds: float) -> None:
        outdated = plan.tree and waited_seconds > _LONGEST_WAIT_SECONDS
        with trio.fail_after(self.message_deadline_seconds):
            setback = Refresh() if outdated else await self.carry_out(plan)
        if isinstance(setback, Suspend):
            assert self.reader
            self._queue.drop(plan.slot)
            await self.reader.send(setback)
        if setback or (plan.tree and self._queue.is_overtaken(plan)):
            self._refresh_wanted.set()
        self._queue.done(plan)

    async def _refresh_when_wanted(self) -> None:
        while True:
            await self._refresh_wanted.wait()
            await trio.sleep(_GATHER_REFRESHES_SECONDS)
            self._refresh_wanted = trio.Event()
            assert self.reader
            await self.reader.send(Refresh())
            await trio.sleep(_BETWEEN_REFRESHES_SECONDS)

    async def _carry_out_all(self, plans: Sequence[Plan]) -> list[Refresh | None]:
        outcomes: dict[SlotId, Refresh | None] = {}

        async def carry_out(plan: Plan) -> None:
            outcomes[plan.slot] = await self.carry_out(plan)

        async with trio.open_nursery() as nursery:
            for plan in plans:
                nursery.start_soon(carry_out, plan)
        return [outcomes[plan.slot] for plan in plans]

    async def carry_out(self, plan: Plan) -> Refresh | None:
        """Validate a plan, cancel what it replaces, check it again, and publish its tree.

        Returns None when it is done, a `Refresh` if it must be made again from a new reading, or
        a `Suspend` if its market has failed. Raises an `Outage` if a transaction fails.
        """
        self._rounds.expect()
        async with trio.open_nursery() as validation:
            if plan.shrinks:
                validation.start_soon(self._withdraw_if_slow, plan)
            validated = await self._validate(plan)
            validation.cancel_scope.cancel()
        if not isinstance(validated, tuple):
            self._rounds.stop_expecting()
            return validated
        plan, book = validated
        round_ = self._rounds.join(plan)
        await round_.cancelled.wait()
        if not plan.tree:
            return None
        try:
            if plan.replaces:  # otherwise there was no cancel to wait for, and the book is new
                book = await self._books.read(plan)
        except Outage as outage:
            return Suspend.of(plan, str(outage))
        state = await round_.state_after_the_cancel()
        state = evolve(state, floor_assets=self.api.floor.assets)  # for the fill breaker
        if reason := self._why_it_no_longer_fits(plan, state, book):
            return self._drop(plan, reason)
        del self._dropped_in_a_row[plan.slot]
        await self._publish(plan, plan.tree)
        return None

    async def _withdraw_if_slow(self, plan: Plan) -> None:
        await trio.sleep(_SLOW_VALIDATION_SECONDS)
        self._rounds.expect()
        self._rounds.join(plan.withdrawal)

    async def _validate(self, plan: Plan) -> tuple[Plan, Book] | Refresh | None:
        """The plan fitted to the order book, with that book, if it should go ahead.

        Otherwise it returns what `carry_out` should.
        """
        if plan.kind != "stray" and tuple(self.ledger.open(*plan.slot)) != plan.assumed:
            return Refresh()
        try:
            if not (fitted := await self._books.fit(plan)) or not (tree := fitted[0].tree):
                return fitted
            if self._repeats_a_group(tree):
                return Refresh()
            if breach := self.caps.breach(tree):
                return Suspend.of(plan, f"its {plan.kind} cannot be sent: {breach}")
            if rules := await self.api.broken_rules(tree):
                return Suspend.of(plan, f"the API refuses its {plan.kind}: {', '.join(rules)}")
        except Outage as outage:  # if the whole API is down, the next cycle will halt
            return Suspend.of(plan, str(outage))
        return fitted

    def _why_it_no_longer_fits(self, plan: Plan, state: Snapshot, book: Book) -> str | None:
        """The check after the cancel. A fill just before that may have changed what is safe."""
        assert plan.tree
        assert plan.standing
        assert plan.limits
        if to_hex(plan.market_id) in self.ledger.halted_markets:  # it may be newer than `state`
            return "the market is halted"
        if plan.market_id not in state.markets or state.markets[plan.market_id].stale:
            return "the market cannot be read"
        if any(any(standing.left) for standing in state.of(plan.kind, plan.market_id)):
            return "the last tree is still live"
        if self.ledger.open("adopted"):
            return "adopted groups are still live"
        if state.time - plan.tree.offers[0].start > _OLDEST_PLAN_SECONDS:
            return "it is too old"
        if self._repeats_a_group(plan.tree):
            return "another tree has the same offer"
        if reason := fault(plan.standing, state, plan.limits, book):
            return reason
        return "the last tree was filled meanwhile" if misses_fills(plan, state) else None

    def _repeats_a_group(self, tree: Tree) -> bool:
        """Whether the ledger already has one of this tree's groups, which may then be spent.

        That can happen because the same terms in the same second make the same group id.
        """
        return not self.ledger.group_ids().isdisjoint(offer.group for offer in tree.offers)

    def _drop(self, plan: Plan, reason: str) -> Refresh:
        message = f"the new {plan.kind} for {short(plan.market_id)} no longer fits: {reason}"
        emit("plan.dropped", message, "warning", market=plan.market_id, reason=reason)
        self._dropped_in_a_row[plan.slot] += 1
        # It was planned as if the others were done, so it may fit once they are.
        others_under_way = any(not self._dropped_in_a_row[slot] for slot in self._queue.slots())
        if self._dropped_in_a_row[plan.slot] >= _MOST_DROPPED_IN_A_ROW and not others_under_way:
            return Suspend.of(plan, f"its plans never fit: {reason}")
        return Refresh()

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
                ratified = bool(
                    await self._send(ratifier.ratify(tree.root), self.caps.gas_to_ratify)
                )
            call = publish(tree.items(signature))
            receipt = await self._send(call, publish_gas(call))
        except NoReply as error:  # the halt's clean-up will find out what became of it
            raise Outage(f"a transaction's outcome is unknown: {error}") from None
        except Outage as error:
            # Cancelling a tree that never left would spend gas just when it is dear or scarce.
            unsent = not isinstance(error, TransactionFailed) or error.outcome == "refused"
            if unsent and not ratified:
                ledger.discard(tree.root)
                await trio.sleep(_OTHER_REFUSALS_SECONDS)
            raise
        ledger.mark_published(tree.root, receipt)
        message, fields = describe_tree(plan)
        emit(f"{plan.kind}.published", message, block=receipt.block_number, **fields)

    async def _send(self, call: Call[object], gas: int | None) -> Receipt:
        """Send a call, and send it again whenever another market's cancel takes its nonce."""
        replaced = False
        while True:  # bounded, since a market sends no second cancel until its plan is done
            try:
                receipt = await self.sender.ask(Send, call, gas=gas, timeout=self.patience_seconds)
            except TransactionFailed as error:
                if error.outcome == "replaced":
                    replaced = True
                elif replaced:  # a node has seen the first attempt, so it must not count as unsent
                    raise TransactionFailed(call.name, "unknown", "was not sent again") from None
                else:
                    raise error from None
            else:
                self.ledger.saw_block(receipt.block_number)
                return receipt
