"""The indexer's sandbox: Ethereum with a day of history, and an orderbook."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from math import inf
from random import Random
from typing import Any, ClassVar

import httpx
import trio

from botkit import Event
from botkit.abi import to_hex
from botkit.testing import (
    Deadline,
    Handler,
    Node,
    Process,
    RpcServer,
    Sandbox,
    Scenario,
    rate_limited,
)
from bots.indexer.sandbox import faults, stand_ins
from bots.indexer.sandbox.auditor import Auditor
from bots.indexer.sandbox.fills import Fills
from bots.indexer.sandbox.market import Generator, Market
from bots.indexer.sandbox.orderbook import PREFIX, Orderbook
from bots.indexer.sandbox.referee import Referee
from bots.indexer.sandbox.request_checker import RequestChecker
from bots.indexer.sandbox.stored import StoredOrder, read_snapshot
from bots.indexer.sandbox.traders import USUAL_MIX, Traders

SAFE, USER, SHED = bytes([0x5A] * 20), bytes([0xA0] * 20), bytes([0x5D] * 20)


class IndexerSandbox(Sandbox):
    """Stand-ins for CoW's contracts and orderbook, with owners, a solver and checkers.

    In a drill, each seed draws its own chain, providers and market. Otherwise they are fixed.
    """

    settings_file = "indexer.env"
    recovery_seconds = 900
    rare_paths = faults.RARE_PATHS
    scenarios: ClassVar = {
        "mixed": Scenario(kinds=faults.INDEXER_KINDS, seconds_between_trades=60, cues=faults.CUES)
    }

    def __init__(
        self,
        rng: Random,
        scenario: str | None = None,
        *,
        history: bool = True,
        block_seconds: float = 12,
    ) -> None:
        super().__init__(rng, scenario, Node(1, block_seconds=block_seconds, age_seconds=86_400))
        self.orderbook = Orderbook(Fills(self.node), self._catch_up)
        self.market = Market(self.node, self.orderbook)
        self.auditor = Auditor(self.market)
        self.add_provider("orderbook", PREFIX, self.orderbook)
        self._name = f"sandbox-{rng.randbytes(4).hex()}"
        self._start_block = 0
        self._node_seconds = self._orderbook_seconds = 0.0
        self._salts = iter(range(1, 2**63))
        self.traders = Traders(self.market, rng, self._salts)
        self._requests = RequestChecker(self)
        self._referee = Referee(self, self.auditor, self._requests)
        for address, code in stand_ins.runtime_code().items():
            self.node.edit(address, code=code)
        if history:
            self._write_history()
        if history and scenario:
            self.traders.crowd_the_past()
        self._catch_up()
        if scenario:
            self._draw_world()

    def _draw_world(self) -> None:
        """Draw this seed's chain and providers. Past blocks stay slow, so a backfill is short."""
        rng = self.rng
        self.node.block_seconds = rng.choice([12, 12, 12, 5, 2, 0.25])
        servers = [self.rpc]
        if rng.random() < 0.4:
            servers.append(RpcServer(self.node))
            self.add_provider("fallback", "/fallback/", servers[-1])
        for server in servers:
            server.log_timestamps = rng.random() < 0.6
            server.max_log_blocks = rng.choice([None, None, 2000, 32])
            server.max_batch = rng.choice([1000, 1000, 50, 5])
        self._start_block = rng.choice([0, 1])  # the first logs are in block 1
        self._node_seconds, self._orderbook_seconds = rng.choice([(0, 0), (0, 1.5), (0.2, 0.3)])
        self.orderbook.forgets_after_seconds = rng.choice([inf, 3600])
        self.traders.mix = {act: usual * rng.choice([1, 1, 3]) for act, usual in USUAL_MIX.items()}

    def _write_history(self) -> None:
        node, market = self.node, self.market

        def run(generator: Generator, fills: Iterable[int]) -> None:
            for percent in fills:
                node.mine()
                market.fill(generator, percent)
                node.mine(node.blocks_in(300) - 1)

        node.queue(USER, stand_ins.build_shed(SHED))
        run(self.new_twap(SAFE), [100, 100, 100])
        node.mine(1000)
        run(self.new_twap(SHED), [100, 0, 0])
        node.mine(1000)
        run(removed := self.new_twap(SAFE, t=43_200), [100])
        market.remove(removed)
        market.solver.flash_loan(USER)
        node.mine(1000)
        run(market.create(SHED, stand_ins.trade_above_threshold(0, bucket_seconds=3600)), [100])
        run(self.new_twap(SAFE, n=4, t=86_400), [0])

    def new_twap(self, owner: bytes, **terms: int) -> Generator:
        """Have `owner` create a TWAP in the next block. `terms` are those of `stand_ins.twap`."""
        return self.market.create(owner, stand_ins.twap(next(self._salts), **terms))

    def delay_calls(self, blocks: int) -> Callable[[], None]:
        """Serve each request with an `eth_call` from a backend that is behind. Returns the undo."""
        behind = RpcServer(self.node)
        behind.lag_blocks = blocks

        async def route(request: httpx.Request, inner: Handler) -> httpx.Response:
            return await (behind if b"eth_call" in request.content else inner)(request)

        return self.providers["rpc"].intercept(route)

    def settings(self, origin: str) -> str:
        variables = {
            "MAINNET_RPC_URL": self.rpc_url(origin),
            "MAINNET_ORDERBOOK_URL": origin,
            "MAINNET_START_BLOCK": self._start_block,
            "INDEXER_NAME": self._name,  # so that it never shares a database with the real chain 1
        }
        if self.scenario and "fallback" in self.providers:
            variables["MAINNET_FALLBACK_RPC_URLS"] = f"{origin}/fallback/{self.url_key}"
        return "".join(f"{name}={value}\n" for name, value in variables.items())

    def trade(self) -> None:
        self._catch_up()
        self.traders.act()

    def stored(self, process: Process) -> Mapping[bytes, StoredOrder]:
        """The orders in its database, by UID."""
        return read_snapshot(process.folder.path / "indexer.db").orders

    def violations(self, process: Process, event: Event | None) -> Iterable[str]:
        return self._referee.violations(process, event)

    def deadlines(self, process: Process) -> Iterable[Deadline]:
        return self._referee.deadlines(process)

    def shortfall(self, process: Process) -> str | None:
        return self._referee.shortfall(process)

    async def __call__(self, request: httpx.Request) -> httpx.Response:
        is_lookup = request.url.path.startswith(PREFIX)
        if is_lookup:
            self._requests.note_lookup()
        response = await super().__call__(request)
        if is_lookup:
            self._requests.note_reply(response)
        # On the way back, so that the world may have changed by the time that it arrives.
        if seconds := self._orderbook_seconds if is_lookup else self._node_seconds:
            await trio.sleep(seconds)
        return response

    def state(self) -> Any:
        owners = {"safe": SAFE, "user": USER, "user's shed": SHED}
        return {
            **super().state(),
            "generators": len(self.auditor.truth.lives),
            "owners": {name: to_hex(owner) for name, owner in owners.items()},
        }

    async def demo(self, process: Process) -> None:
        events, book, market = process.events, self.providers["orderbook"], self.market

        def parts_of(twap: Generator) -> str:
            first, *_ = twap.uids
            orders = self.stored(process)
            statuses = Counter(
                order.status or "undecided"
                for order in orders.values()
                if order.generator_id == orders[first].generator_id
            )
            return ", ".join(f"{count} {status}" for status, count in sorted(statuses.items()))

        self.rpc.max_log_blocks, self.providers["rpc"].latency_seconds = 1000, 1.5
        await events.next("sync.done")
        self.providers["rpc"].latency_seconds = 0
        await trio.sleep(30)
        self.narrate("an owner creates a TWAP; the orderbook answers 429, with Retry-After: 2")
        self.new_twap(SAFE)
        await events.next("generators.created")
        book.fail_next(rate_limited(2))
        await events.next("orders.updated")
        await trio.sleep(5)
        self.narrate(
            "an outage: the orderbook refuses all; a TWAP is created, filled once, removed"
        )
        book.fail(rate_limited(30))
        generator = self.new_twap(SAFE, t=3600)
        await events.next("generators.created")
        market.fill(generator)
        market.remove(generator)
        await trio.sleep(50)
        self.narrate(f"its parts: {parts_of(generator)}; the fill is from the chain's own log")
        self.narrate("nothing is cancelled without an answer; the orderbook comes back")
        book.recover()
        await events.next("orders.updated")
        self.narrate(f"its parts: {parts_of(generator)}")
        before = len(self.stored(process))
        self.new_twap(SAFE)
        await events.next("orders.updated")
        self.narrate(
            f"a reorg drops the newest TWAP; the database has {len(self.stored(process))} orders"
        )
        self.node.reorg(1, requeue=False)
        await events.next("chain.reorg")
        self.narrate(
            f"it has {len(self.stored(process))} orders, against {before} before that TWAP"
        )

    def _catch_up(self) -> None:
        self.node.sync()
        self.market.watch()
