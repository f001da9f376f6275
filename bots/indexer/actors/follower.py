"""Follows creations, proxies and flash loans. It reads what else each needs before it is stored."""

from collections.abc import Mapping

from attrs import define, evolve, field

from botkit import Health, emit
from botkit.abi import Contract, decode, short
from botkit.chain import Advance, Follower, Log, LogFilter, Rewind, Trail
from bots.indexer.actors.flash_loans import FlashLoans
from bots.indexer.actors.recorder import Store
from bots.indexer.config import General
from bots.indexer.cow import contracts
from bots.indexer.cow.chains import Chain
from bots.indexer.cow.contracts import (
    COMPOSABLE_COW,
    ORDER_CREATED,
    SETTLED,
    SHED_BUILT,
)
from bots.indexer.cow.handlers import decode_input
from bots.indexer.cow.orders import SETTLEMENT
from bots.indexer.cow.params import Params
from bots.indexer.facts import Created, Logged, Proxy
from bots.indexer.store.rows import trail_of

# A poll that finds new blocks costs four calls at most, and one that finds none costs one. With
# these pauses, a chain of any speed costs about eight calls in 12 s.
_PAUSE_AFTER_BLOCKS_SECONDS = 6
_PAUSE_AFTER_NONE_SECONDS = 1.2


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

    async def probe(self) -> None:
        await self.rehearse(await self.store.read(lambda rows: trail_of(rows.cursor)))

    def pause(self, moved: bool) -> float:
        return _PAUSE_AFTER_BLOCKS_SECONDS if moved else _PAUSE_AFTER_NONE_SECONDS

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
        loans = (
            await FlashLoans(self.rpc, self.general).read(settlements, step) if settlements else []
        )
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
            batch = self.rpc.batch(multicall=True)
            token = batch.call(contracts.address_getter(handler, "SELL_TOKEN"))
            amount = batch.call(
                Contract(handler).call("SELL_AMOUNT()", returns="uint256", into=int)
            )
            await batch.send()
            self._constants[handler] = {"sellToken": token.value, "sellAmount": amount.value}
        return self._constants[handler]
