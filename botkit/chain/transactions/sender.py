"""The actor that owns a key's nonce. `machine.step` decides; this only waits and does I/O."""

from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import count
from math import inf
from typing import Any

import trio
from attrs import define, field, validators

from botkit.actors import Actor, Outage, Reply
from botkit.chain.journal import Journal, JournalError
from botkit.chain.rpc.client import Rpc
from botkit.chain.transactions import actions, facts
from botkit.chain.transactions.account_records import AccountRecords
from botkit.chain.transactions.dry_run import WatchOnly, simulate_send
from botkit.chain.transactions.fees import FeePolicy
from botkit.chain.transactions.machine import step
from botkit.chain.transactions.permits import Permit
from botkit.chain.transactions.reads import Account
from botkit.chain.transactions.records import LastKnown, NonceRecord
from botkit.chain.transactions.requests import Send, Settle, TransactionFailed
from botkit.chain.transactions.signing import Signer, Transaction
from botkit.chain.transactions.state import Failure, Rules, State, Verdict
from botkit.chain.transactions.watch import AccountWatch
from botkit.events import emit
from botkit.reads import ProviderError
from botkit.runtime import now
from botkit.secrets import scrub

_TICK_SECONDS = 0.5
_SIGNATURE_SECONDS = 15


@define
class Sender(Actor[Send | Settle]):
    """The actor that owns a key's nonces. Ask it to `Send` a call, or to `Settle`.

    It signs only what a permit covers, and sees each nonce through to a sealed block. Put it under
    a `permanent` supervisor, so that it is still there for a clean-up. Never give one key on one
    chain to two Senders: they would take each other's nonces.

    Args:
        rpc: It asks every URL at once, ahead of any other reads.
        signer: Holds the key. With a `WatchOnly`, nothing is sent at all.
        journal: Where signed transactions are kept, so that a restart takes them up. Senders with
            different keys or chains may share one.
        permits: The calls that it may sign. Any other is refused.
        fees: The limits on what it spends.
        final_seconds: For how long a mined transaction is watched, in case a reorg undoes it.
        in_flight: How many ordinary transactions may be unmined at once. Cancels have no such
            limit, and take over the nonces of ordinary ones.
        private: If given, ordinary transactions are broadcast there alone. Cancels, empty ones and
            those that a reorg undid go to `rpc` too, so that no halt depends on it.

    Example:
        >>> from pathlib import Path
        >>> from botkit import Supervisor
        >>> from botkit.abi import Contract
        >>> from botkit.chain import LocalSigner
        >>> from botkit.config import Secret
        >>> from botkit.reads import HttpClient
        >>> from botkit.testing import Node, RpcServer, network, simulate, supervised
        >>> async def main():
        ...     node, signer = Node(chain_id=1), LocalSigner(Secret("0x" + "11" * 32))
        ...     node.edit(signer.address, balance=10**18)
        ...     vault, root = Contract(bytes([9] * 20)), Supervisor("root", permanent=True)
        ...     permits = [Permit(vault.address, vault.selector("harvest()"))]
        ...     with network(RpcServer(node)), Journal(Path("none.db"), scratch=True) as journal:
        ...         async with HttpClient("rpc", Secret("http://node.invalid")) as http:
        ...             sender = root.add(Sender, Rpc(http, 1), signer, journal, permits)
        ...             async with supervised(root):
        ...                 receipt = await sender.ask(Send, vault.call("harvest()"))
        ...     return receipt.succeeded
        >>> simulate(main)
        True
    """

    rpc: Rpc
    signer: Signer
    journal: Journal
    permits: Sequence[Permit]
    fees: FeePolicy = field(factory=FeePolicy)
    final_seconds: float = 1200
    in_flight: int = field(default=1, validator=validators.ge(1))
    private: Rpc | None = None
    _rules: Rules = field(init=False)
    _records: AccountRecords = field(init=False)
    _state: State = field(init=False)
    _watch: AccountWatch = field(init=False)
    _epoch: float = field(init=False)
    _nursery: trio.Nursery = field(init=False)
    _running: trio.Event = field(factory=trio.Event, init=False)
    # Each entry has a waiting asker, so this is bounded by the bot's own tasks.
    _askers: dict[int, Reply[Any]] = field(factory=dict, init=False)
    _asker_ids: "count[int]" = field(factory=count, init=False)
    _signing: dict[Transaction, trio.CancelScope] = field(factory=dict, init=False)
    _broadcasting: dict[tuple[int, int, bytes], trio.CancelScope] = field(factory=dict, init=False)

    def __attrs_post_init__(self) -> None:
        chain_id, address = self.rpc.chain_id, self.signer.address
        self._rules = Rules(
            chain_id=chain_id,
            address=address,
            permits=self.permits,
            fees=self.fees,
            in_flight=self.in_flight,
            final_seconds=self.final_seconds,
        )
        self._records = AccountRecords(self.journal, chain_id, address)

    async def receive(self, message: Send | Settle) -> None:
        """Take a request in. It is answered later, so none waits for another to be mined."""
        if isinstance(self.signer, WatchOnly):
            return await self._run_dry(message)
        await self._running.wait()
        self._askers[asker := next(self._asker_ids)] = message.reply
        if isinstance(message, Settle):
            return self._take_in(facts.SettleRequested(asker))
        return self._take_in(
            facts.SendRequested(
                asker,
                message.call,
                urgent=message.urgent,
                gas=message.gas,
                tip_wei=message.tip_wei,
                deadline_seconds=message.deadline_seconds,
                simulate=message.simulate,
            )
        )

    async def run(self) -> None:
        """Take up what the journal holds, and watch the chain."""
        if isinstance(self.signer, WatchOnly):
            return
        self._epoch = now() - trio.current_time()
        self._state = State.recovered(
            self._records.records(), self._records.last_known(), self._now()
        )
        account = Account(self.signer.address)
        self._watch = AccountWatch(self.rpc, account, lambda: self._state, self._take_in, self._now)
        async with trio.open_nursery() as self._nursery:
            self._nursery.start_soon(self._watch.run)
            self._running.set()
            while True:
                await self._watch.until_busy()
                await trio.sleep(_TICK_SECONDS)
                self._take_in(facts.TimePassed())

    async def _run_dry(self, message: Send | Settle) -> None:
        try:
            if isinstance(message, Settle):
                message.reply.send(0)
            else:
                message.reply.send(await simulate_send(self.rpc, self._rules, message))
        except Outage as outage:
            message.reply.fail(outage)

    def _now(self) -> float:
        """Unix time that never jumps."""
        return self._epoch + trio.current_time()

    def _take_in(self, fact: facts.Fact) -> None:
        """Apply a fact and carry out what follows, with no wait in between."""
        gone = [asker for asker, reply in self._askers.items() if reply.abandoned]
        queue = deque[facts.Fact]([*map(facts.AskerLeft, gone), fact])
        for asker in gone:
            del self._askers[asker]
        while queue:
            self._state, todo = step(self._rules, self._state, queue.popleft(), self._now())
            for action in todo:
                if result := self._carry_out(action):
                    queue.appendleft(result)
        self._end_overtaken_tasks()

    def _carry_out(self, action: actions.Action) -> facts.Fact | None:
        match action:
            case actions.PollNow():
                self._watch.look()
            case actions.TakeReadings(readings, data_bytes):
                self._watch.take_readings(readings, data_bytes)
            case actions.Estimate(asker, call):
                self._nursery.start_soon(self._watch.estimate, asker, call)
            case actions.Sign(transaction):
                self._start(self._signing, transaction, partial(self._sign, transaction))
            case actions.Commit(record):
                return self._commit(record)
            case actions.Note(LastKnown() as last_known):
                self._records.remember(last_known)
            case actions.Note(NonceRecord() as record):
                self._records.note(record)
            case actions.Forget(nonce):
                self._records.forget(nonce)
            case actions.Broadcast(record):
                for place, node in enumerate(self._recipients(record)):
                    key = place, record.nonce, record.newest.hash
                    self._start(self._broadcasting, key, partial(self._broadcast, node, record))
            case actions.Succeed(asker, value) if asker in self._askers:
                self._askers.pop(asker).send(value)
            case actions.Fail(asker, name, outcome, Failure(cause, why, revert)) if (
                asker in self._askers
            ):
                error = TransactionFailed(name, outcome, why, cause=cause, revert=revert)
                self._askers.pop(asker).fail(error)
            case actions.EmitEvent(name, message, level, fields):
                emit(name, message, level, **fields)
        return None

    def _recipients(self, record: NonceRecord) -> list[Rpc]:
        private = self.private.urgent().endpoints() if self.private else []
        # One that is promised has been in a block, and a cancel may be waiting behind it.
        public = record.urgent or record.promised or self._rules.is_void(record.call)
        return private if private and not public else [*private, *self.rpc.urgent().endpoints()]

    def _commit(self, record: NonceRecord) -> facts.Fact:
        try:
            self._records.commit(record)
        except JournalError as error:
            emit("journal.unwritable", str(error), "error")
            return facts.NotSigned(record.transaction, Failure("journal", f"was not sent: {error}"))
        return facts.Journalled(record)

    async def _sign(self, transaction: Transaction) -> facts.Fact:
        """Have the signer sign. An ordinary request has no deadline here, as its asker has one."""
        signing = self._state.signing.get(transaction.nonce)
        ordinary = signing is not None and signing.request is not None and not signing.urgent
        why = "the signer did not answer"
        try:
            with trio.move_on_after(inf if ordinary else _SIGNATURE_SECONDS):
                raw = await self.signer.sign_transaction(transaction)
                return facts.SignatureMade(transaction, raw)
        except Outage as outage:
            why = scrub(str(outage))
        return facts.NotSigned(transaction, Failure("signer", f"was not sent: {why}"))

    async def _broadcast(self, node: Rpc, record: NonceRecord) -> facts.Fact:
        try:
            await node.broadcast(record.raw)
        except ProviderError as error:
            verdict = _verdict(error)
            return facts.BroadcastAnswered(
                record.nonce, record.newest.hash, verdict, str(error), error.fields
            )
        return facts.BroadcastAnswered(record.nonce, record.newest.hash, "accepted")

    def _start(
        self,
        tasks: dict[Any, trio.CancelScope],
        key: object,
        work: Callable[[], Awaitable[facts.Fact]],
    ) -> None:
        """Do some slow work and take in its result, unless the same is still under way."""

        async def task(scope: trio.CancelScope) -> None:
            with scope:
                fact = await work()
                if not scope.cancel_called:
                    del tasks[key]
                    self._take_in(fact)

        if key not in tasks:
            tasks[key] = trio.CancelScope()
            self._nursery.start_soon(task, tasks[key])

    def _end_overtaken_tasks(self) -> None:
        """Cancel signatures and broadcasts that are no longer wanted, so that none pile up."""
        state = self._state
        signing = {signing.transaction for signing in state.signing.values()}
        unmined = [*state.at_stage("pending"), *state.at_stage("spent")]
        in_doubt = {nonce.record.newest.hash for nonce in unmined}
        for transaction in [key for key in self._signing if key not in signing]:
            self._signing.pop(transaction).cancel()
        for key in [key for key in self._broadcasting if key[2] not in in_doubt]:
            self._broadcasting.pop(key).cancel()


def _verdict(error: ProviderError) -> Verdict:
    if error.kind == "underpriced":
        return "underpriced"
    if error.kind == "nonce_used":
        return "too late"
    about_the_transaction = error.kind not in ("rate_limit", "quota", "unsupported")
    return "refused" if error.code is not None and about_the_transaction else "unreachable"
