"""Which logs the indexer reads, and what else each needs before it can be stored."""

from collections.abc import Collection, Mapping, Sequence

from attrs import Factory, define, evolve, field

from botkit import emit
from botkit.abi import Contract, decode, short, to_hex, words
from botkit.chain import Block, Log, LogFilter, Rpc
from botkit.reads import ProviderError
from bots.indexer.clients.adapters import Adapter, AdapterReader, Forgery
from bots.indexer.config import General
from bots.indexer.cow import contracts
from bots.indexer.cow.chains import Chain
from bots.indexer.cow.contracts import (
    COMPOSABLE_COW,
    FLASH_LOAN_ROUTER,
    ORDER_CREATED,
    ROOT_SET,
    SETTLED,
    SHED_BUILT,
    TRADE,
    Trade,
)
from bots.indexer.cow.handlers import decode_input
from bots.indexer.cow.merkle import RootSet
from bots.indexer.cow.orders import SETTLEMENT, owner_of
from bots.indexer.cow.params import Params
from bots.indexer.facts import Created, Fill, FlashLoan, Logs, Proxy, Root
from bots.indexer.policies.scans import Sources, Subject

_ROUTER_TOPIC = words(FLASH_LOAN_ROUTER)


@define
class LogReader:
    """Makes the filters for one chain's logs, and turns the logs into facts."""

    rpc: Rpc
    general: General
    chain: Chain
    _adapters: AdapterReader = field(
        default=Factory(lambda self: AdapterReader(self.rpc, self.general), takes_self=True),
        init=False,
    )
    _constants: dict[bytes, Mapping[str, object]] = field(factory=dict, init=False)

    @property
    def shed_factories(self) -> list[bytes]:
        of_one_chain = [contracts.GNOSIS_SHED_FACTORY] if self.chain.name == "gnosis" else []
        return [*self.general.shed_factories, *of_one_chain]

    @property
    def sources(self) -> Sources:
        adapters = [*self.general.adapter_factories, *self.general.adapter_types]
        return {
            "creations": [],
            "roots": [],
            "proxies": [to_hex(factory) for factory in self.shed_factories],
            "flash_loans": [to_hex(contract) for contract in adapters],
            "trades": [],
        }

    def filter_for_all(self) -> LogFilter:
        """Every subject in one call. It brings everyone's trades, so it is only for new blocks."""
        return LogFilter(
            [COMPOSABLE_COW, *self.shed_factories, SETTLEMENT],
            [ORDER_CREATED, ROOT_SET, SHED_BUILT, TRADE, SETTLED],
        )

    def filters_for(
        self, subjects: Collection[Subject], owners: Sequence[bytes] = ()
    ) -> list[LogFilter]:
        """For any subjects but trades. Only creations and roots can be narrowed to `owners`."""
        events = [ORDER_CREATED] * ("creations" in subjects) + [ROOT_SET] * ("roots" in subjects)
        addresses = [COMPOSABLE_COW] if events else []
        if "proxies" in subjects and self.shed_factories:
            addresses, events = [*addresses, *self.shed_factories], [*events, SHED_BUILT]
        filters = [_of_owners(addresses, events, owners)] if events else []
        if "flash_loans" in subjects:
            filters.append(LogFilter([SETTLEMENT], [SETTLED], first_argument=FLASH_LOAN_ROUTER))
        return filters

    def filter_for_trades(self, owners: Sequence[bytes]) -> LogFilter:
        return _of_owners([SETTLEMENT], [TRADE], owners)

    async def read(
        self, logs: Sequence[Log], times: Mapping[int, int], *, with_trades: bool = False
    ) -> Logs:
        """Decode `logs`. `times` has the timestamp of every block with a log that is no Trade.

        Unless `logs` were read `with_trades`, those of flash loans are fetched here.
        """
        created, roots, proxies = list[Created](), list[Root](), list[Proxy]()
        settlements, factories = list[Log](), self.shed_factories
        for log in logs:
            try:
                source, event = log.address, log.topics[0]
                if (source, event) == (COMPOSABLE_COW, ORDER_CREATED):
                    time = times[log.block_number]
                    created.append(await self._created(log, time, Params.at(log.data)))
                elif (source, event) == (COMPOSABLE_COW, ROOT_SET):
                    roots.append(await self._root(log, times[log.block_number]))
                elif event == SHED_BUILT and source in factories:
                    user, shed = decode("address,address", log.data)
                    proxies.append(Proxy(log, times[log.block_number], shed, user, "cowshed_proxy"))
                elif (source, event) == (SETTLEMENT, SETTLED) and log.topics[1] == _ROUTER_TOPIC:
                    settlements.append(log)
            except (ValueError, IndexError):
                _skip(log)
        found = Logs(created=created, roots=roots, proxies=proxies, fills=_fills(logs))
        if not settlements:
            return found
        nearby = found.fills if with_trades else await self._fills_beside(settlements)
        routed = {log.transaction_hash for log in settlements}
        fills = [fill for fill in nearby if fill.log.transaction_hash in routed]
        return await self._with_flash_loans(found, fills, times)

    async def _created(
        self, log: Log, time: int, params: Params, proof: Sequence[bytes] = ()
    ) -> Created:
        decoded = decode_input(self.chain.id, params)
        if decoded.order_type == "CirclesBackingOrder" and decoded.fields:
            sell_side = await self._sell_side(params.handler)
            decoded = evolve(decoded, fields={**decoded.fields, **sell_side})
        return Created(log, time, log.topics[1][12:], params, decoded, proof)

    async def _root(self, log: Log, time: int) -> Root:
        root = RootSet.from_log(log.data)
        leaves = [await self._created(log, time, leaf.params, leaf.proof) for leaf in root.leaves]
        return Root(log, time, log.topics[1][12:], root, leaves)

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

    async def _fills_beside(self, settlements: Sequence[Log]) -> list[Fill]:
        """Every fill in these logs' blocks. Many nodes keep no receipts of old transactions.

        A backend that lacks a block may answer with no logs, so the settlements must come back too.
        """
        blocks = {
            log.block_number: Block(log.block_number, log.block_hash, b"", 0, 0)
            for log in settlements
        }
        batch, wanted = self.rpc.batch(), LogFilter([SETTLEMENT], [TRADE, SETTLED])
        answers = [batch.logs(wanted, block) for block in blocks.values()]
        await batch.send()
        if not all(answer.value for answer in answers):
            raise ProviderError(self.rpc.name, "lagging")
        return _fills([log for answer in answers for log in answer.value])

    async def _with_flash_loans(
        self, found: Logs, routed: Sequence[Fill], times: Mapping[int, int]
    ) -> Logs:
        owners = {owner_of(fill.trade.uid) for fill in routed}
        newest = max((fill.log.block_number for fill in routed), default=0)
        identities, loans = await self._adapters.identify(owners, newest), []
        for fill in routed:
            owner, time = owner_of(fill.trade.uid), times[fill.log.block_number]
            if isinstance(adapter := identities.get(owner), Adapter):
                proxy = Proxy(fill.log, time, owner, adapter.user, "flash_loan_helper")
                loans.append(FlashLoan(proxy, fill.trade, adapter.type))
        forgeries = [owner for owner, what in identities.items() if isinstance(what, Forgery)]
        return evolve(found, flash_loans=loans, forgeries=forgeries)


def _of_owners(addresses: list[bytes], events: list[bytes], owners: Sequence[bytes]) -> LogFilter:
    """A filter for these owners' events or, with no owners, for everyone's."""
    later_topics = [[words(owner) for owner in owners]] if owners else []
    return LogFilter(addresses, events, later_topics=later_topics)


def _fills(logs: Sequence[Log]) -> list[Fill]:
    fills = []
    for log in logs:
        if log.address == SETTLEMENT and log.topics[:1] == (TRADE,):
            try:
                fills.append(Fill(log, Trade.from_log(log.data)))
            except ValueError:
                _skip(log)
    return fills


def _skip(log: Log) -> None:
    message = f"a log in {short(log.transaction_hash)} cannot be decoded, and is skipped"
    emit("log.skipped", message, "warning", transaction=log.transaction_hash)
