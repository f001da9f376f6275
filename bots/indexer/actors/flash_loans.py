"""Finds the flash loans among the settlements that the router made."""

from collections.abc import Sequence

import trio
from attrs import frozen

from botkit import emit
from botkit.abi import Call, decode, short
from botkit.chain import Advance, Block, CallOutcome, Log, LogFilter, Rpc
from bots.indexer.actors.strangers import CALL_SECONDS, ask_strangers
from bots.indexer.config import General
from bots.indexer.cow import contracts
from bots.indexer.cow.contracts import TRADE, Trade
from bots.indexer.cow.orders import SETTLEMENT, owner_of
from bots.indexer.facts import FlashLoan, Proxy

_OWNERS_PER_HEAD = 100  # a node may keep only seconds of a fast chain's state


@frozen
class _Adapter:
    user: bytes
    type: str | None


@frozen
class FlashLoans:
    rpc: Rpc
    general: General

    async def read(self, settlements: Sequence[Log], step: Advance) -> list[FlashLoan]:
        """An adapter never changes, so it is read at the head and no archive node is needed."""
        trades = await self._trades(settlements, step)
        owners = sorted({owner_of(trade.uid) for _, trade in trades})
        adapters = dict[bytes, _Adapter]()
        for first in range(0, len(owners), _OWNERS_PER_HEAD):
            head = await self.rpc.head(at_least=settlements[-1].block_number)
            adapters |= await self._adapters(owners[first : first + _OWNERS_PER_HEAD], head)
        loans = []
        for log, trade in trades:
            if adapter := adapters.get(owner_of(trade.uid)):
                proxy = Proxy(log, owner_of(trade.uid), adapter.user, "flash_loan_helper")
                loans.append(FlashLoan(step.blocks[log.block_number], proxy, trade, adapter.type))
        return loans

    async def _adapters(self, owners: Sequence[bytes], head: Block) -> dict[bytes, _Adapter]:
        """Those of `owners` that name a trusted factory."""
        batch = self.rpc.batch(head)
        codes = {owner: batch.code(owner) for owner in owners}
        await batch.send()
        # Only clones are called: an adapter is one, and another owner could answer with anything.
        types = {
            owner: self.general.adapter_types.get(target)
            for owner, code in codes.items()
            if (target := contracts.clone_target(code.value))
        }
        batch = self.rpc.batch(head, multicall=True)  # of known code, so a failure is the node's
        answers = {
            clone: [batch.outcome(getter) for getter in _getters(clone)]
            for clone, type_ in types.items()
            if type_
        }
        await batch.send()
        adapters = {}
        for clone, type_ in types.items():
            outcomes = (
                [answer.value for answer in answers[clone]]
                if type_
                else await self._read_unknown_clone(clone, head.number)
            )
            factory, user = map(_address_in, outcomes)
            if user and factory in self.general.adapter_factories:
                adapters[clone] = _Adapter(user, type_)
        return adapters

    async def _read_unknown_clone(
        self, clone: bytes, at_least: int
    ) -> Sequence[CallOutcome | None]:
        """Its code is a stranger's, and is given up if it fails twice on a node that works."""
        seconds: float = CALL_SECONDS
        for _ in range(2):
            head = await self.rpc.head(at_least=at_least)
            outcomes = await ask_strangers(
                self.rpc, head, _getters(clone), is_final=lambda outcome: True, seconds=seconds
            )
            if None not in outcomes:
                return outcomes
            began = trio.current_time()
            control = self.rpc.batch(await self.rpc.head(), multicall=True)
            control.outcome(contracts.is_authorised(clone, bytes(32)))
            await control.send()
            seconds += trio.current_time() - began  # the node may only be slow, or busy
        message = f"the node cannot run {short(clone)}, so its trade is not taken for a flash loan"
        emit("adapter.skipped", message, "warning", adapter=clone)
        return outcomes

    async def _trades(self, settlements: Sequence[Log], step: Advance) -> list[tuple[Log, Trade]]:
        """From logs, since many nodes keep no receipts of old transactions."""
        batch, wanted = self.rpc.batch(), {log.transaction_hash for log in settlements}
        blocks = [
            step.blocks[number] for number in sorted({log.block_number for log in settlements})
        ]
        answers = [batch.logs(LogFilter([SETTLEMENT], [TRADE]), block) for block in blocks]
        await batch.send()
        logs = (log for answer in answers for log in answer.value if log.transaction_hash in wanted)
        return [(log, Trade.from_log(log.data)) for log in logs]


def _getters(adapter: bytes) -> list[Call[bytes]]:
    return [contracts.address_getter(adapter, name) for name in ("FACTORY", "owner")]


def _address_in(outcome: CallOutcome | None) -> bytes | None:
    if not (outcome and outcome.succeeded):
        return None
    try:
        return bytes(decode("address", outcome.data)[0])
    except ValueError:
        return None
