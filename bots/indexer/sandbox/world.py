"""The indexer's sandbox: Ethereum with a day of history, and an orderbook."""

from collections.abc import Awaitable, Callable, Iterable
from random import Random
from typing import Any, ClassVar

import httpx
import trio

from botkit import Event
from botkit.abi import short, to_hex
from botkit.testing import KINDS, Node, Process, RpcServer, Sandbox, Scenario, Stage, rate_limited
from bots.indexer.sandbox import venue
from bots.indexer.sandbox.auditor import Auditor, Stored, stored_orders
from bots.indexer.sandbox.market import Generator, Market
from bots.indexer.sandbox.orderbook import PREFIX, Orderbook

SAFE, USER, SHED = bytes([0x5A] * 20), bytes([0xA0] * 20), bytes([0x5D] * 20)
_WITHOUT_TRANSACTIONS = ("blip", "outage", "slow provider", "lagging node", "frozen node", "reorg")


async def _log_limit(stage: Stage) -> None:
    await stage.hold(stage.sandbox.rpc, "max_log_blocks", stage.rng.randint(50, 500), None)


async def _rate_limit(stage: Stage) -> None:
    provider = stage.sandbox.providers["rpc"]
    provider.meter(stage.rng.randint(3, 25), refuse=stage.rng.choice(["call", "request"]))
    try:
        await trio.sleep(stage.seconds)
    finally:
        provider.meter(None)


async def _lagging_backend(stage: Stage) -> None:
    """Behind a load balancer, half of the requests for logs reach a node that is behind."""
    behind = RpcServer(stage.sandbox.node)
    behind.lag_blocks = stage.rng.randint(1, 4)

    async def route(
        request: httpx.Request, inner: Callable[[httpx.Request], Awaitable[httpx.Response]]
    ) -> httpx.Response:
        astray = b"eth_getLogs" in request.content and stage.rng.random() < 0.5
        return await (behind if astray else inner)(request)

    undo = stage.sandbox.providers["rpc"].intercept(route)
    try:
        await trio.sleep(stage.seconds)
    finally:
        undo()


async def _error_items(stage: Stage) -> None:
    assert isinstance(stage.sandbox, IndexerSandbox)
    book = stage.sandbox.orderbook
    await stage.hold(
        book, "broken", {uid for uid in book.posted if stage.rng.random() < 0.5}, set()
    )


class IndexerSandbox(Sandbox):
    settings_file = "indexer.env"
    recovery_seconds = 600
    scenarios: ClassVar = {
        "mixed": Scenario(
            kinds={
                **{
                    name: KINDS[name]
                    for name in (*_WITHOUT_TRANSACTIONS, "crash", "death", "death without state")
                },
                "log limit": _log_limit,
                "rate limit": _rate_limit,
                "lagging backend": _lagging_backend,
                "error items": _error_items,
            },
            seconds_between_trades=60,
            cues=("generators.created", "orders.updated"),
        )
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
        self.orderbook = Orderbook(self.node, self._catch_up)
        self.market = Market(self.node, self.orderbook)
        self.auditor = Auditor(self.market)
        self.add_provider("orderbook", PREFIX, self.orderbook)
        self._name = f"sandbox-{rng.randbytes(4).hex()}"
        self._salts = iter(range(1, 2**63))
        for address, code in venue.stand_ins().items():
            self.node.edit(address, code=code)
        if history:
            self._write_history()
        self._catch_up()

    def _write_history(self) -> None:
        node, market = self.node, self.market

        def run(generator: Generator, fills: Iterable[int]) -> None:
            for percent in fills:
                node.mine()
                market.fill(generator, percent)
                node.mine(node.blocks_in(300) - 1)

        node.queue(USER, venue.build_shed(SHED))
        run(self.new_twap(SAFE), [100, 100, 100])
        node.mine(1000)
        run(self.new_twap(SHED), [100, 0, 0])
        node.mine(1000)
        run(removed := self.new_twap(SAFE, t=43_200), [100])
        market.remove(removed)
        market.flash_loan(USER, bytes([0xAD] * 20))
        node.mine(1000)
        run(market.create(SHED, venue.trade_above_threshold(0, bucket_seconds=3600)), [100])
        run(self.new_twap(SAFE, n=4, t=86_400), [0])

    def new_twap(self, owner: bytes, **terms: int) -> Generator:
        """In the next block."""
        return self.market.create(owner, venue.twap(next(self._salts), **terms))

    def settings(self, origin: str) -> str:
        variables = {
            "MAINNET_RPC_URL": self.rpc_url(origin),
            "MAINNET_ORDERBOOK_URL": origin,
            "MAINNET_START_BLOCK": 0,
            "INDEXER_NAME": self._name,  # so that it never shares a database with the real chain 1
        }
        return "".join(f"{name}={value}\n" for name, value in variables.items())

    def trade(self) -> None:
        self._catch_up()
        rng, market = self.rng, self.market
        recent = list(market.generators.values())[-6:]
        # A new owner each time lets the auditor tell whose order a removal was.
        owner, chance = rng.randbytes(20), rng.random() if recent else 0
        if chance < 0.25:
            start = rng.choice([0, 0, self.node.head.timestamp + rng.randint(-300, 300)])
            self.new_twap(owner, n=rng.randint(2, 6), t=rng.choice([120, 300, 900]), t0=start)
        elif chance < 0.28:
            market.create(owner, venue.trade_above_threshold(next(self._salts)))
        elif chance < 0.38:
            market.remove(rng.choice(recent))
        elif chance < 0.43:
            again = rng.choice(recent)
            market.create(again.owner, again.params)
        else:
            market.fill(rng.choice(recent), rng.choice([40, 100, 100]), delay=rng.choice([0, 20]))

    def stored(self, process: Process) -> dict[bytes, Stored]:
        return stored_orders(process.folder.path / "indexer.db")

    def violations(self, process: Process, event: Event | None) -> Iterable[str]:
        wrote = event and event.name == "orders.updated"
        return self.auditor.violations(self.stored(process)) if wrote else ()

    def shortfall(self, process: Process) -> str | None:
        return self.auditor.shortfall(self.stored(process))

    def state(self) -> Any:
        owners = {"safe": SAFE, "user": USER, "user's shed": SHED}
        return {
            **super().state(),
            "generators": len({(o, p) for _, o, p in self.market.created()}),
            "owners": {name: to_hex(each) for name, each in owners.items()},
        }

    async def demo(self, process: Process) -> None:
        events, book, market = process.events, self.providers["orderbook"], self.market

        def show(uid: bytes | None) -> str:
            assert uid
            return f"{short(uid)} as {self.stored(process)[uid].status or 'a candidate'}"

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
        self.narrate("an outage: the orderbook goes down; a TWAP is created, filled once, removed")
        book.fail(503)
        generator = self.new_twap(SAFE, t=3600)
        await events.next("generators.created")
        uid = market.fill(generator)
        market.remove(generator)
        await trio.sleep(20)
        self.narrate(f"the database still has {show(uid)}, not cancelled; the orderbook comes back")
        book.recover()
        await events.next("orders.updated")
        self.narrate(f"the database has {show(uid)}")
        await trio.sleep(20)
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
