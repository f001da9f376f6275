"""The quoter's sandbox: a funded maker, takers, strangers and the API."""

from collections.abc import Iterable, Sequence
from functools import partial
from random import Random
from typing import Any, ClassVar

import httpx
import trio
import yaml
from attrs import evolve
from coincurve import PrivateKey

from botkit import Event, now
from botkit.abi import ZERO_ADDRESS, keccak
from botkit.ops import Bot
from botkit.reads import RetryPolicy
from botkit.testing import KINDS, Node, Process, RpcServer, Sandbox, Scenario, Stage, Trouble, Tx
from bots.quoter.midnight import contracts, ticks
from bots.quoter.midnight.contracts import ECRECOVER, MIDNIGHT, Midnight
from bots.quoter.midnight.market import Market
from bots.quoter.midnight.offers import Offer, grouped
from bots.quoter.midnight.trees import Item, Tree
from bots.quoter.sandbox.api import PREFIX, Api
from bots.quoter.sandbox.auditor import Auditor
from bots.quoter.sandbox.index import Index
from bots.quoter.sandbox.setting import ONE, Setting
from bots.quoter.sandbox.venue import TAKER, Venue, take, touch, usdc_market

_DAY = 86_400


async def _lagging_api(stage: Stage) -> None:
    assert isinstance(stage.sandbox, QuoterSandbox)
    await stage.hold(stage.sandbox.venue, "lag_seconds", 2 * stage.rng.randint(5, 60), 0)


async def _api_blip(stage: Stage) -> None:
    stage.sandbox.providers["api"].fail_next(
        stage.rng.choice([429, 500, 502, 503, "reset", "hang"])
    )


def _one_attempt(bot: Bot[Any]) -> Bot[Any]:
    build: Any = bot.build
    return evolve(bot, build=partial(build, retry=RetryPolicy(attempts=1)))


class QuoterSandbox(Sandbox):
    """A drill's seed also chooses the markets, the ratifier, the strategies and the rate."""

    settings_file = "quoter-bot.yaml"
    recovery_seconds = 2100  # the longest wait to resume, and then a lost journal's offers lapse
    scenarios: ClassVar = {
        "mixed": Scenario(kinds={**KINDS, "lagging api": _lagging_api}),
        "incident": Scenario(
            seconds=_DAY,
            seconds_between_trades=None,
            kinds={"blip": _api_blip},
            script=[Trouble((n + 0.5) * _DAY / 7, "blip", seed=n) for n in range(7)],
            variants={"one attempt": _one_attempt, "default policy": lambda bot: bot},
        ),
    }

    def __init__(
        self, rng: Random, scenario: str | None = None, setting: Setting | None = None
    ) -> None:
        super().__init__(rng, scenario, Node(contracts.CHAIN_ID, age_seconds=7 * 3600))
        if scenario == "incident":
            setting = Setting(ladder={"loopIntervalSeconds": 60})
        self.setting = setting or (Setting.by_chance(rng) if scenario else Setting())
        self.node.block_seconds = self.setting.block_seconds
        self.key = PrivateKey(rng.randbytes(32))
        self._stranger = PrivateKey(rng.randbytes(32))
        self.maker = _address(self.key)
        self.secrets.append(self.key.secret.hex())
        self.accounts.append(self.maker)
        first = (int(now()) // _DAY + self.setting.days_to_maturity) * _DAY
        every = [
            usdc_market(first + 15 * 3600 + 30 * n * _DAY) for n in range(self.setting.markets + 1)
        ]
        *self.markets, self.unquoted_market = every
        self.venue = Venue(self.node)
        self.index = Index(self.venue, every)
        self.auditor = Auditor(self.venue, Midnight(MIDNIGHT, self.maker), self.markets)
        self.add_provider("api", PREFIX, Api(self.index))
        if self.setting.variable_rate:
            self.add_provider("archive", "/archive/", RpcServer(self.node))
        if self.setting.fallback_rpc:
            self.add_provider("fallback", "/fallback/", RpcServer(self.node))
        self._set_scene(every)

    def _set_scene(self, markets: Sequence[Market]) -> None:
        node, venue, setting = self.node, self.venue, self.setting
        venue.install()
        node.edit(self.maker, balance=10**18)
        venue.fund(self.maker, setting.cash + setting.credit * setting.markets, [setting.ratifier])
        venue.fund(_address(self._stranger), 10**15, [ECRECOVER])
        venue.fund(TAKER, 10**15)
        venue.open_blue(400)
        for market in markets:
            node.queue(TAKER, touch(market))
        node.mine()
        for market in self.markets if setting.credit else ():
            item = self.sign(self._stranger, market, buy=False, rate_bps=400, assets=10**12)
            node.transact(self.maker, take(item, setting.credit, self.maker))
        if self.scenario == "mixed":
            kept = self.sign(
                self.key, self.unquoted_market, buy=True, rate_bps=500, assets=101 * ONE
            )
            node.transact(TAKER, contracts.publish([kept]))
            self.auditor.untouchable = [kept]
        node.sync()

    def transactions(self) -> list[Tx]:
        """Those that the maker has signed and that are mined, in order."""
        self.node.sync()
        mined = (each.tx for block in self.node.busy_blocks() for each in block.transactions)
        return [tx for tx in mined if tx.sender == self.maker and tx.max_fee_wei]

    def sign(
        self,
        key: PrivateKey,
        market: Market,
        *,
        buy: bool,
        rate_bps: int,
        assets: int,
        seconds: int = 2 * _DAY,
    ) -> Item:
        """A lone offer that starts now, made without the bot."""
        maker, start = _address(key), self.node.head.timestamp
        wanted = ticks.rate_price(rate_bps, market.maturity - start)
        offer = Offer(
            market=market,
            buy=buy,
            maker=maker,
            start=start,
            expiry=min(start + seconds, market.maturity),
            tick=ticks.tick_at_or_above(wanted, 4),
            receiver=ZERO_ADDRESS if buy else maker,
            ratifier=ECRECOVER,
            max_assets=assets,
            continuous_fee_cap=2**32,
        )
        tree = Tree.of(grouped([offer]))
        signature = key.sign_recoverable(tree.digest, hasher=None)
        return tree.items(signature[:64] + bytes([signature[64] + 27]))[0]

    def fill(self, market: Market, *, buy: bool, percent: int = 100) -> int:
        """Have a taker take from the maker's best offer in the next block. Returns the units."""
        entries = self.index.takeable(market.id, buy=buy)
        for entry in (each for each in entries if each.item.offer.maker == self.maker):
            credit = self.node.read(self.auditor.midnight.position(market.id)).credit
            units = (entry.units if buy else min(entry.units, credit)) * percent // 100
            self.node.queue(TAKER, take(entry.item, units))
            return units
        return 0

    def post_stranger(
        self, market: Market, *, buy: bool, rate_bps: int, seconds: int = 300
    ) -> None:
        """Have someone else publish an offer in the next block."""
        item = self.sign(
            self._stranger, market, buy=buy, rate_bps=rate_bps, assets=500 * ONE, seconds=seconds
        )
        self.node.queue(TAKER, contracts.publish([item]))

    def delist(self, market: Market) -> None:
        """Take a market out of the API's listing and books. Its offers stay takeable."""
        self.index.delisted.add(market.id)

    def relist(self, market: Market) -> None:
        """Undo `delist`."""
        self.index.delisted.discard(market.id)

    def trade(self) -> None:
        rng, market = self.rng, self.rng.choice(self.markets)
        chance = rng.random() if self.scenario else 0
        if chance < 0.8:
            self.fill(market, buy=rng.random() < 0.5, percent=rng.choice([1, 50, 100, 100]))
        elif chance < 0.9:
            buy = rng.random() < 0.5
            self.post_stranger(market, buy=buy, rate_bps=rng.randint(320, 370) + 110 * (not buy))
        elif chance < 0.95:
            self.venue.set_fee(market, rng.randrange(317_097_919))
        else:
            self.venue.set_blue_rate(rng.randint(250, 600))

    def violations(self, process: Process, event: Event | None) -> Iterable[str]:
        return self.auditor.violations(process, event)

    def shortfall(self, process: Process) -> str | None:
        return self.auditor.shortfall(process)

    def excuses_unclean_stop(self, process: Process) -> bool:
        leftovers = process.events.named("bot.stopped")[-1].fields["leftovers"]
        planted = bool(self.auditor.untouchable or process.folders_lost)
        return planted and all(name.endswith("this bot did not make") for name in leftovers)

    def takeable(self) -> list[Item]:
        """Every offer that has left the bot and that the contract would let a taker have."""
        self.node.sync()
        items = (item for tree in self.auditor.trees.values() for item in tree.items)
        return [item for item in items if self.venue.takeable(item)]

    def state(self) -> Any:
        takeable = len(self.takeable())
        sent = len(self.transactions())
        return {**super().state(), "takeable_offers": takeable, "maker_transactions": sent}

    async def __call__(self, request: httpx.Request) -> httpx.Response:
        self.auditor.overhear(request)
        return await super().__call__(request)

    def settings(self, origin: str) -> str:
        config = self.setting.config(
            self.maker, self.key.secret, self.markets, origin, self.url_key
        )
        return yaml.safe_dump(config, sort_keys=False)

    async def demo(self, process: Process) -> None:
        events, api = process.events, self.providers["api"]
        await events.next("ladder.published")
        await trio.sleep(20)
        self.narrate("a taker sells into the best buy, and fills it")
        self.fill(self.markets[0], buy=True)
        await events.next("ladder.published")
        await trio.sleep(20)
        self.narrate("a blip: the API answers one request with a 503")
        api.fail_next(503)
        await trio.sleep(40)
        self.narrate(f"the blip is over, and {len(self.takeable())} offers are still takeable")
        self.narrate("an outage: the API goes down")
        api.fail(503)
        await events.next("cleanup.confirmed")
        await trio.sleep(8)
        self.narrate(f"{len(self.takeable())} offers are takeable; the API comes back")
        api.recover()
        await events.next("ladder.published")
        await trio.sleep(20)


def _address(key: PrivateKey) -> bytes:
    return keccak(key.public_key.format(compressed=False)[1:])[12:]
