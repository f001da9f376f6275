"""Follows creations, proxies and flash loans. It reads what else each needs before it is stored."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from attrs import define, evolve, field

from botkit import Health, emit
from botkit.abi import Contract, decode, short
from botkit.chain import Advance, Follower, Log, LogFilter, Rewind, Trail
from bots.indexer.actors.recorder import Store
from bots.indexer.config import General
from bots.indexer.cow import contracts
from bots.indexer.cow.chains import Chain
from bots.indexer.cow.contracts import (
    COMPOSABLE_COW,
    ORDER_CREATED,
    SETTLED,
    SHED_BUILT,
    TRADE,
    Trade,
)
from bots.indexer.cow.handlers import decode_input
from bots.indexer.cow.orders import SETTLEMENT, owner_of
from bots.indexer.cow.params import Params
from bots.indexer.facts import Created, FlashLoan, Logged, Proxy


def log_filters(general: General, chain: Chain) -> list[LogFilter]:
    factories = list(general.shed_factories)
    if chain.name == "gnosis":
        factories.append(contracts.GNOSIS_SHED_FACTORY)
    return [
        LogFilter([COMPOSABLE_COW, *factories], [ORDER_CREATED, SHED_BUILT]),
        LogFilter([SETTLEMENT], [SETTLED], first_argument=contracts.FLASH_LOAN_ROUTER),
    ]


@define(kw_only=True)
class OrderFollower(Follower):
    store: Store
    general: General
    _constants: dict[bytes, Mapping[str, object]] = field(factory=dict, init=False)

    async def load(self) -> Trail:
        return await self.store.lead()

    def health(self) -> Health:
        return Health()  # the Watcher judges by the database, which another process may be writing

    async def apply(self, step: Advance | Rewind) -> None:
        if isinstance(step, Rewind):
            await self.store.record(step)
            return
        created, proxies, settlements = list[Created](), list[Proxy](), list[Log]()
        for log in step.logs:
            try:
                if (log.address, log.topics[0]) == (COMPOSABLE_COW, ORDER_CREATED):
                    created.append(await self._created(log, step))
                elif log.topics[0] == SHED_BUILT and log.address in self.filters[0].addresses[1:]:
                    user, shed = decode("address,address", log.data)
                    proxies.append(Proxy(log, shed, user, "cowshed_proxy"))
                elif (log.address, log.topics[0]) == (SETTLEMENT, SETTLED):
                    settlements.append(log)
            except (ValueError, IndexError):
                message = (
                    f"a log in {short(log.transaction_hash)} cannot be decoded, and is skipped"
                )
                emit("log.skipped", message, "warning", transaction=log.transaction_hash)
        loans = await self._flash_loans(settlements, step) if settlements else []
        await self.store.record(
            Logged(step, created, [*proxies, *(e.adapter for e in loans)], loans)
        )
        if created:
            message = f"{self.name}: {len(created)} created"
            emit("generators.created", message, chain=self.name, count=len(created))

    async def _created(self, log: Log, step: Advance) -> Created:
        params = Params.at(log.data)
        decoded = decode_input(self.rpc.chain_id, params)
        if decoded.order_type == "CirclesBackingOrder" and decoded.fields:
            decoded = evolve(
                decoded, fields={**decoded.fields, **await self._sell_side(params.handler)}
            )
        return Created(log, step.blocks[log.block_number], log.topics[1][12:], params, decoded)

    async def _sell_side(self, handler: bytes) -> Mapping[str, object]:
        if handler not in self._constants:
            batch = self.rpc.batch()
            token = batch.call(contracts.address_getter(handler, "SELL_TOKEN"))
            amount = batch.call(
                Contract(handler).call("SELL_AMOUNT()", returns="uint256", into=int)
            )
            await batch.send()
            self._constants[handler] = {"sellToken": token.value, "sellAmount": amount.value}
        return self._constants[handler]

    async def _flash_loans(self, settlements: Sequence[Log], step: Advance) -> list[FlashLoan]:
        """An adapter never changes, so it is read at the head and no archive node is needed."""
        trades = await self._trades(settlements, step)
        batch = self.rpc.batch(await self.rpc.head(at_least=settlements[-1].block_number))
        codes = {owner_of(trade.uid): batch.code(owner_of(trade.uid)) for _, trade in trades}
        await batch.send()
        # Only clones are called: an adapter is one, and another owner could answer with anything.
        targets = {owner: contracts.clone_target(code.value) for owner, code in codes.items()}
        batch = self.rpc.batch(await self.rpc.head(at_least=settlements[-1].block_number))
        reads = {
            owner: batch.try_call(
                contracts.multicall(
                    [contracts.address_getter(owner, n) for n in ("FACTORY", "owner")]
                )
            )
            for owner, target in targets.items()
            if target
        }
        await batch.send()
        loans = []
        for log, trade in trades:
            adapter = owner_of(trade.uid)
            results = reads[adapter].value if adapter in reads else None
            with suppress(ValueError):
                (factory,), (user,) = (
                    decode("address", each.data) for each in results or () if each.succeeded
                )
                if factory in self.general.adapter_factories:
                    kind = self.general.adapter_types.get(targets[adapter] or b"")
                    proxy = Proxy(log, adapter, user, "flash_loan_helper")
                    loans.append(FlashLoan(step.blocks[log.block_number], proxy, trade, kind))
        return loans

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
