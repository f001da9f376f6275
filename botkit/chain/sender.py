"""The actor that owns a key's nonce.

Only the chain ends a transaction's life. What a node says about a broadcast is reported and never
believed, so an error that nobody foresaw is handled like any other unknown outcome.

    asked      dropped if the asker leaves; refused if it breaks a permit, ceiling or reserve
    signed     journalled, then broadcast again and again, and bid up while it waits
               an urgent request takes over the nonce of an ordinary one
               an ordinary one whose asker left is never sent again, but replaced by a void
    mined      the account's nonce has passed it; its receipt is in a canonical block
               if a reorg undoes that, it is signed again
    forgotten  after `final_seconds`
"""

from collections.abc import Sequence
from math import inf

import trio
from attrs import define, field

from botkit.abi import Call, short
from botkit.actors import Actor, Outage, Reply
from botkit.chain.account import Account, View
from botkit.chain.fees import FeePolicy, Fees, bid, outbid
from botkit.chain.journal import Journal, JournalError
from botkit.chain.nonces import NonceRecord, Nonces, intent_of
from botkit.chain.requests import Outcome, Send, Settle, TransactionFailed
from botkit.chain.rpc.client import Rpc
from botkit.chain.signing import Permit, Signer, Transaction
from botkit.chain.values import Block
from botkit.events import emit
from botkit.reads import ProviderError
from botkit.runtime import now

_FIRST_POLL_SECONDS = 0.2
_LONGEST_POLL_SECONDS = 2
_REBROADCAST_SECONDS = 4
_RECEIPT_GRACE_SECONDS = 30
_LONGEST_WATCH_PAUSE_SECONDS = 60
_VOID_GAS = 60_000  # a plain transfer, with room for an account that has EIP-7702 code


@define(eq=False)
class _Job:
    request: Send
    intent: bytes
    nonce: int | None = None


@define
class _Progress:
    """How the newest transaction of a nonce is faring. A restart may forget all this."""

    broadcast_at: float = -inf
    heard_in_block: int | None = None
    receipt_missing_since: float | None = None
    at_ceiling: bool = False


@define
class Sender(Actor[Send | Settle]):
    """Signs only what a permit covers, and sees each nonce through to a sealed block.

    It belongs under a permanent supervisor, with an `rpc` of its own that ignores cooldowns.
    Ordinary transactions go one at a time, so a cancel never queues behind more than one, which it
    replaces.
    """

    rpc: Rpc
    signer: Signer
    journal: Journal
    permits: Sequence[Permit]
    fees: FeePolicy = field(factory=FeePolicy)
    final_seconds: float = 1200
    _account: Account = field(init=False)
    _nonces: Nonces = field(init=False)
    _void: Call[object] = field(init=False)
    # Each entry has a waiting asker, so these two are bounded by the bot's own tasks.
    _jobs: list[_Job] = field(factory=list, init=False)
    _settling: list[Reply[int]] = field(factory=list, init=False)
    _progress: dict[int, _Progress] = field(factory=dict, init=False)
    _wake: trio.Event = field(factory=trio.Event, init=False)
    _turn: trio.CancelScope = field(factory=trio.CancelScope, init=False)

    def __attrs_post_init__(self) -> None:
        self._account = Account(self.rpc, self.signer.address)
        self._nonces = Nonces(self.journal)
        self._void = Call(self.signer.address, b"", "void", bytes)

    async def receive(self, message: Send | Settle) -> None:
        self._drop_abandoned()
        if isinstance(message, Settle):
            self._settling.append(message.reply)
        elif any(permit.covers(message.call) for permit in self.permits):
            if message.urgent and not any(job.request.urgent for job in self._jobs):
                self._turn.cancel()  # it may be waiting on a slow signer or estimate
            self._jobs.append(_Job(message, intent_of(message.call)))
        else:
            message.reply.fail(TransactionFailed(message.call.name, "refused", "has no permit"))
        self._wake.set()

    async def run(self) -> None:
        pause = _FIRST_POLL_SECONDS
        while True:
            self._wake, self._turn = trio.Event(), trio.CancelScope()
            self._drop_abandoned()
            with self._turn:
                pause = await self._take_turn(pause)
            with trio.move_on_after(pause):
                await self._wake.wait()
                pause = _FIRST_POLL_SECONDS

    async def _take_turn(self, last_pause: float) -> float:
        """Do what can be done now, and return how long to pause."""
        busy = self._jobs or self._settling or self._nonces.unmined()
        records = self._nonces.all()
        if not (self._jobs or records):
            self._answer_settled(0)
            return inf
        try:
            if busy or records[-1].nonce >= await self._account.mined_count():
                await self._step()
                return min(1.25 * last_pause, _LONGEST_POLL_SECONDS)
        except Outage:  # the client or the signer has reported it
            return _LONGEST_POLL_SECONDS if busy else _LONGEST_WATCH_PAUSE_SECONDS
        self._nonces.forget(mined_before=now() - self.final_seconds)
        return min(4 * last_pause, _LONGEST_WATCH_PAUSE_SECONDS)  # reorgs grow rarer with depth

    async def _step(self) -> None:
        sizes = [len(job.request.call.data) for job in self._jobs]
        sizes += [len(record.raw) for record in self._nonces.unmined()]
        view = await self._account.view(max(sizes, default=0))
        for record in self._nonces.all():
            if record.mined is None and record.nonce < view.mined_count:
                await self._resolve(record, view.head)
            elif (
                record.mined
                and record.nonce >= view.mined_count
                and view.head.number >= record.mined.block_number  # else the node just lags
            ):
                self._nonces.reopen(record, record.mined)
        for job in sorted(self._jobs, key=lambda job: not job.request.urgent):
            if job.nonce is None and not job.request.reply.abandoned:
                await self._admit(job, view)
        for record in self._pending(view):
            await self._push(record, view)
        records = self._nonces.all()
        self._nonces.forget(mined_before=now() - self.final_seconds)
        if all(record.mined and record.nonce < view.mined_count for record in records):
            self._answer_settled(view.head.number)

    async def _resolve(self, record: NonceRecord, head: Block) -> None:
        try:
            receipt = await self._account.find_receipt((s.hash for s in record.signed), head)
        except ProviderError:
            receipt = None  # this must not hold up the cancels behind it
        progress = self._progress.setdefault(record.nonce, _Progress())
        if receipt is None:
            if progress.receipt_missing_since is None:
                progress.receipt_missing_since = trio.current_time()
            if trio.current_time() - progress.receipt_missing_since < _RECEIPT_GRACE_SECONDS:
                return
        del self._progress[record.nonce]
        winner = self._nonces.close(record, receipt, head.number)
        for job in [job for job in self._jobs if job.nonce == record.nonce]:
            if not (winner and receipt):
                self._fail(job, "unknown", "lost its nonce to a transaction with no receipt")
            elif winner.intent != job.intent and job.request.urgent:
                job.nonce = None
            elif winner.intent != job.intent:
                self._fail(job, "replaced", f"was replaced by {winner.name}")
            elif not receipt.succeeded:
                self._fail(job, "reverted", "reverted")
            else:
                self._jobs.remove(job)
                job.request.reply.send(receipt)

    async def _admit(self, job: _Job, view: View) -> None:
        call, urgent = job.request.call, job.request.urgent
        for record in self._nonces.unmined():
            if not urgent:
                return
            if record.newest.intent == job.intent:  # asked for again after a restart
                job.nonce = record.nonce
                return
        try:
            gas = job.request.gas or await self._account.estimate(call)
            nonce, fees = self._place(view, self._ceiling(view, gas, call.value, urgent=urgent))
            if not urgent and (objection := self._objection(view, gas, fees, call.value)):
                self._fail(job, "refused", objection)
            else:
                await self._sign(call, nonce, gas, fees, view, job, urgent=urgent)
        except (Outage, JournalError) as error:
            if urgent and not (isinstance(error, ProviderError) and error.kind == "reverted"):
                raise
            self._fail(job, "refused", f"was not sent: {error}")

    def _place(self, view: View, ceiling: int) -> tuple[int, Fees]:
        """The nonce of an ordinary transaction that can be outbid, or else the next one."""
        base_fee = view.head.base_fee_wei
        for record in self._pending(view):
            higher = outbid(record.transaction.fees, base_fee, view.tip_wei, ceiling)
            if higher and not record.urgent:
                return record.nonce, higher
        nonce = max([view.mined_count, *(record.nonce + 1 for record in self._nonces.all())])
        return nonce, bid(base_fee, view.tip_wei, ceiling)

    def _objection(self, view: View, gas: int, fees: Fees, value: int) -> str | None:
        cost = gas * fees.max_fee_wei + view.l1_fee_wei + value
        if view.balance_wei - cost < self.fees.reserve(fees, view.l1_fee_wei):
            return "would spend the ether kept for cancelling"
        if fees.max_fee_wei < view.head.base_fee_wei:
            return "would cost more than the fee ceiling"
        return None

    async def _push(self, record: NonceRecord, view: View) -> None:
        progress = self._progress.setdefault(record.nonce, _Progress())
        awaited = any(j.nonce == record.nonce and not j.request.reply.abandoned for j in self._jobs)
        orphan = not (record.urgent or awaited or record.newest.intent == intent_of(self._void))
        if orphan and progress.heard_in_block is None:
            progress.heard_in_block = view.head.number  # it may be in a pool already
        # Waiting is counted in blocks since a node took it: an outage is no reason to pay more.
        heard = progress.heard_in_block
        if heard is not None and view.head.number - heard >= self.fees.bump_after_blocks:
            try:
                if await self._fill_gap(record, view) or await self._bump(record, view, orphan):
                    return
            except JournalError as error:
                emit("journal.unwritable", str(error), "error")
        if not orphan and trio.current_time() - progress.broadcast_at >= _REBROADCAST_SECONDS:
            await self._broadcast(record, view)

    async def _fill_gap(self, record: NonceRecord, view: View) -> bool:
        """Void a lower nonce that no record holds: a reorg undid a use of it that we never saw."""
        nonce = view.mined_count
        if nonce in (each.nonce for each in self._nonces.all()):
            return False
        ceiling = self._ceiling(view, _VOID_GAS, 0, urgent=True)
        fees = bid(view.head.base_fee_wei, view.tip_wei, ceiling)
        await self._sign(self._void, nonce, _VOID_GAS, fees, view, None, urgent=record.urgent)
        return True

    async def _bump(self, record: NonceRecord, view: View, orphan: bool) -> bool:
        old, progress = record.transaction, self._progress[record.nonce]
        same = Call(old.to, old.data, record.newest.name, bytes, old.value)
        call, gas = (self._void, _VOID_GAS) if orphan else (same, old.gas)
        harmless = record.urgent or call == self._void
        ceiling = self._ceiling(view, gas, call.value, urgent=harmless)
        fees = outbid(old.fees, view.head.base_fee_wei, view.tip_wei, ceiling)
        if fees and (harmless or not self._objection(view, gas, fees, call.value)):
            await self._sign(call, old.nonce, gas, fees, view, None, urgent=record.urgent)
            return True
        if not progress.at_ceiling:
            progress.at_ceiling = True
            message = f"{call.name} is stuck: the fee ceiling or balance allows no higher bid"
            emit("tx.stuck", message, "error", nonce=old.nonce)
        return False

    async def _sign(
        self,
        call: Call[object],
        nonce: int,
        gas: int,
        fees: Fees,
        view: View,
        job: _Job | None,
        *,
        urgent: bool,
    ) -> None:
        """Sign, journal and broadcast, in that order, unless the asker leaves meanwhile."""
        unsigned = Transaction(self.rpc.chain_id, nonce, call.to, call.data, call.value, gas, fees)
        raw = await self.signer.sign_transaction(unsigned)
        if job and job.request.reply.abandoned:
            return
        needs_disk = not (urgent or call == self._void)
        record = self._nonces.add(unsigned, raw, call.name, urgent=urgent, needs_disk=needs_disk)
        self._progress[nonce] = _Progress()
        if job:
            job.nonce = nonce
        try:
            await self._broadcast(record, view)
        finally:
            emit(
                "tx.sent",
                f"{call.name} sent as {short(record.newest.hash)} with nonce {nonce}",
                call=call.name,
                hash=record.newest.hash,
                nonce=nonce,
                max_fee_wei=fees.max_fee_wei,
                tip_wei=fees.tip_wei,
            )

    async def _broadcast(self, record: NonceRecord, view: View) -> None:
        progress = self._progress[record.nonce]
        first = progress.broadcast_at == -inf
        heard = True
        try:
            await self.rpc.broadcast(record.raw)
        except ProviderError as error:
            heard = error.code is not None and error.kind not in ("rate_limit", "quota")
            if first or not heard:  # a node that has it answers each repeat with an error
                message = f"{record.newest.name} may or may not have reached the node: {error}"
                emit("tx.unacknowledged", message, "warning", nonce=record.nonce, **error.fields)
        progress.broadcast_at = trio.current_time()
        if heard and progress.heard_in_block is None:
            progress.heard_in_block = view.head.number

    def _ceiling(self, view: View, gas: int, value: int, *, urgent: bool) -> int:
        ceiling = self.fees.ceiling(urgent=urgent)
        affordable = max(0, view.balance_wei - view.l1_fee_wei - value) // gas
        # A bid above the balance is refused outright; a lower one can still mine.
        return min(ceiling, affordable) if urgent else ceiling

    def _fail(self, job: _Job, outcome: Outcome, why: str) -> None:
        self._jobs = [other for other in self._jobs if other is not job]
        job.request.reply.fail(TransactionFailed(job.request.call.name, outcome, why))

    def _drop_abandoned(self) -> None:
        self._jobs = [job for job in self._jobs if not job.request.reply.abandoned]
        self._settling = [reply for reply in self._settling if not reply.abandoned]

    def _answer_settled(self, block_number: int) -> None:
        for reply in self._settling:
            reply.send(block_number)

    def _pending(self, view: View) -> list[NonceRecord]:
        return [record for record in self._nonces.unmined() if record.nonce >= view.mined_count]
