"""The quoter's sandbox: a funded maker, takers, strangers and the API."""

from collections.abc import Iterable, Sequence
from functools import partial
from math import inf
from random import Random
from typing import Any, ClassVar

import httpx
import trio
import yaml
from attrs import evolve
from coincurve import PrivateKey

from botkit import Event, now
from botkit.abi import Contract
from botkit.ops import Bot
from botkit.reads import RetryPolicy
from botkit.testing import KINDS, Deadline, Node, Process, RpcServer, Sandbox, Scenario, Trouble, Tx
from bots.quoter.midnight import contracts
from bots.quoter.midnight.contracts import Midnight, Ratifier
from bots.quoter.midnight.deployments import BASE, RatifierKind, deployment_of
from bots.quoter.midnight.market import Market
from bots.quoter.midnight.trees import Item
from bots.quoter.sandbox.api import PREFIX, Api
from bots.quoter.sandbox.audit import Auditor
from bots.quoter.sandbox.audit.evidence import Evidence
from bots.quoter.sandbox.by_hand import address_of, alone, offer_at
from bots.quoter.sandbox.faults import QUOTER_KINDS, api_blip
from bots.quoter.sandbox.hunter import PATIENCE_SECONDS, Hunter
from bots.quoter.sandbox.index import Index, units_within
from bots.quoter.sandbox.setting import ONE, Setting
from bots.quoter.sandbox.venue import (
    MOST_CONTINUOUS_FEE,
    OPERATOR,
    TAKER,
    Venue,
    take,
    touch,
    usdc_market,
    withdraw,
)

_DAY = 86_400
_POUNCE_SECONDS = 30
_REFUSALS = (400, 401, 403, 404)  # no retry can mend these, so even one is more than a blip


def _one_attempt(bot: Bot[Any]) -> Bot[Any]:
    build: Any = bot.build
    return evolve(bot, build=partial(build, retry=RetryPolicy(attempts=1)))


class QuoterSandbox(Sandbox):
    """In a mixed drill the seed also chooses the world, by `Setting.by_chance`."""

    settings_file = "quoter-bot.yaml"
    recovery_seconds = 2100  # the longest wait to resume, and then a lost journal's offers lapse
    rare_paths: ClassVar = {
        **Sandbox.rare_paths,
        "a fill": "offer.filled",
        "a plan that no longer fits": "plan.dropped",
        "a revived tree": "offers.revived",
        "offers that it did not make": "offers.unknown",
        "a suspended market": "market.unquoted",
        "a market quoted again": "market.returned",
        "a bootstrap's target": "bootstrap.reached",
        "rungs moved for a stranger": lambda event: event.fields.get("moved"),
        "a limit on its quotes": "quotes.limited",
    }
    scenarios: ClassVar = {
        "mixed": Scenario(
            kinds={**KINDS, **QUOTER_KINDS},
            # Many of its faults are several in one, and bring trades of their own.
            seconds_between_faults=240,
            seconds_between_trades=300,
            cues=("tx.sent", "tx.confirmed", "bot.halted", "cleanup.confirmed", "offers.cancelled"),
        ),
        "incident": Scenario(
            seconds=_DAY,
            seconds_between_trades=None,
            kinds={"blip": api_blip},
            script=[Trouble((n + 0.5) * _DAY / 7, "blip", seed=n) for n in range(7)],
            variants={"one attempt": _one_attempt, "default policy": lambda bot: bot},
        ),
    }

    def __init__(
        self, rng: Random, scenario: str | None = None, setting: Setting | None = None
    ) -> None:
        self.deployment = deployment_of(setting.ratifier) if setting else BASE
        super().__init__(rng, scenario, Node(self.deployment.chain_id, age_seconds=7 * 3600))
        if scenario == "incident":
            setting = Setting(ladder={"loopIntervalSeconds": 60})
        self.setting = setting or (Setting.by_chance(rng) if scenario == "mixed" else Setting())
        self.node.block_seconds = self.setting.block_seconds
        self.key = PrivateKey(rng.randbytes(32))
        self._stranger = PrivateKey(rng.randbytes(32))
        self.maker = address_of(self.key)
        self.secrets.append(self.key.secret.hex())
        self.accounts.append(self.maker)
        first = (int(now()) // _DAY + self.setting.days_to_maturity) * _DAY
        every = [
            usdc_market(first + 15 * 3600 + 30 * n * _DAY, self.deployment)
            for n in range(self.setting.markets + 1)
        ]
        *self.markets, self.unquoted_market = every
        self.venue = Venue(self.node)
        self.index = Index(self.venue, every)
        self.midnight = Midnight(self.deployment.midnight, self.maker)
        self.auditor = Auditor(self, Evidence(self.venue, self.midnight), self.markets)
        # The incident counts what blips cost, so there they may cost a halt.
        self.auditor.weather.blips_excuse = scenario == "incident"
        self.hunter = Hunter(self.venue)
        self.wrong_no_at = -inf
        self._api = Api(self.index)
        self._strangers_expire_at: list[int] = []
        self._pounced_on: set[tuple[bytes, float]] = set()
        self.add_provider("api", PREFIX, self._api)
        if self.setting.variable_rate:
            self.add_provider("archive", "/archive/", RpcServer(self.node))
        if self.setting.fallback_rpc:
            self.add_provider("fallback", "/fallback/", RpcServer(self.node))
        self._set_scene(every)

    def _set_scene(self, markets: Sequence[Market]) -> None:
        node, venue, setting = self.node, self.venue, self.setting
        venue.install()
        node.edit(self.maker, balance=10**18)
        agents = [setting.ratifier, OPERATOR] if self.scenario else [setting.ratifier]
        venue.fund(self.maker, setting.cash + setting.credit * setting.markets, agents)
        venue.fund(address_of(self._stranger), 10**15, list(self.deployment.ratifiers))
        venue.fund(TAKER, 10**15)
        venue.open_blue(400)
        for market in markets:
            node.queue(TAKER, touch(market))
        node.mine()
        for market in self.markets if setting.credit else ():
            item = self.sign(self._stranger, market, buy=False, rate_bps=400, assets=10**12)
            node.transact(self.maker, take(item, setting.credit, self.maker))
        if setting.foreign_offer:
            kept = self.sign(
                self.key, self.unquoted_market, buy=True, rate_bps=500, assets=101 * ONE
            )
            node.transact(TAKER, contracts.publish([kept]))
            self.auditor.untouchable = [kept]
        node.sync()

    def transactions(self) -> list[Tx]:
        """Those that the maker has signed and that are mined, in order."""
        self.node.sync()
        mined = (entry.tx for block in self.node.busy_blocks() for entry in block.transactions)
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
        ratifier: bytes | None = None,
    ) -> Item:
        """A lone offer that starts now, made without the bot, and by default for Ecrecover.

        For another ratifier, its root is ratified in the next block.
        """
        offer = offer_at(
            rate_bps,
            maker=address_of(key),
            ratifier=ratifier or self.deployment.ecrecover,
            market=market,
            buy=buy,
            assets=assets,
            start=self.node.head.timestamp,
            seconds=seconds,
        )
        item = alone(offer, key)
        if offer.kind is not RatifierKind.ECRECOVER:
            ratify = Ratifier(offer.ratifier, offer.maker).ratify(item.offer.hash)
            self.node.queue(offer.maker, ratify)
        return item

    def fill(self, market: Market, *, buy: bool, percent: int = 100) -> int:
        """Have a taker take from the maker's best offer in the next block. Returns the units."""
        entries = self.index.takeable(market.id, buy=buy)
        for entry in (entry for entry in entries if entry.item.offer.maker == self.maker):
            best = evolve(entry, item=self.venue.at_best_tick(entry.item))
            units = best.units * percent // 100
            self.node.queue(TAKER, take(best.item, units))
            self.auditor.weather.note_change()
            return units
        return 0

    def sweep(self, market: Market, *, buy: bool, spared: int = 0) -> None:
        """Have a taker take one side of every live tree in the next block, but for `spared` offers.

        It has seen each request that left the bot, so it needs no API to find them.
        """
        for tree in (tree for tree in self.auditor.live() if tree.market == market):
            groups = {item.offer.group: (item, left) for item, left in tree.open}
            side = [(item, left) for item, left in groups.values() if item.offer.buy == buy]
            for item, left in side[spared:]:
                self._take(item, left)

    def _take(self, item: Item, room: int) -> None:
        item = self.venue.at_best_tick(item)
        self.node.queue(TAKER, take(item, units_within(item.offer, room)))
        self.auditor.weather.note_change()

    def _pounce(self) -> None:
        """Takers grab a revived tree at once. They take only part, which leaves it to be judged."""
        for tree in self.auditor.live():
            revival = tree.root, tree.ended_at
            if tree.ended_at > -inf and revival not in self._pounced_on:
                self._pounced_on.add(revival)
                self.narrate(f"a taker pounces on {tree}, which a reorg revived")
                item, left = tree.open[-1]
                self._take(item, left // 2)

    def post_stranger(
        self,
        market: Market,
        *,
        buy: bool,
        rate_bps: int,
        seconds: int = 300,
        assets: int = 500 * ONE,
        ratifier: bytes | None = None,
    ) -> None:
        """Have someone else publish an offer in the next block.

        One below the API's size floor is published at the floor, with the difference consumed.
        """
        cap = max(assets, self.index.floor_assets)
        item = self.sign(
            self._stranger,
            market,
            buy=buy,
            rate_bps=rate_bps,
            assets=cap,
            seconds=seconds,
            ratifier=ratifier,
        )
        if cap > assets:
            offer, midnight = item.offer, Contract(market.midnight)
            shrink = midnight.call(contracts.SET_CONSUMED, offer.group, cap - assets, offer.maker)
            self.node.queue(offer.maker, shrink)
        self.node.queue(TAKER, contracts.publish([item]))
        self._strangers_expire_at.append(item.offer.expiry)

    def charge_fees(self, market: Market) -> None:
        """Set a market's settlement and continuous fees to their highest, in the next block."""
        self.venue.set_settlement_fees(market)
        self.venue.set_fee(market, MOST_CONTINUOUS_FEE)
        self.auditor.weather.note_change()

    def inflict_loss(self, market: Market, bps: int = 100) -> None:
        """Have a market write off this share of its loans, in the next block."""
        self.venue.write_off(market, bps)
        self.auditor.weather.note_change()

    def redeem(self, market: Market) -> int:
        """Have the borrowers repay, and the maker withdraw its credit, in the next block.

        Returns the units. Before maturity, a minute's continuous fee stays behind as credit.
        """
        for borrower in (TAKER, address_of(self._stranger)):
            self.venue.repay(market, borrower)
        loss_factor = self.node.read(self.midnight.state(market.id)).loss_factor
        position = self.node.read(self.midnight.position(market.id))
        units = position.accrued(loss_factor, market.maturity, int(now()) + 60).credit
        sender = OPERATOR if self.scenario else self.maker
        self.node.queue(sender, withdraw(market, units, self.maker))
        self.auditor.weather.note_change()
        return units

    def delist(self, market: Market) -> None:
        """Take a market out of the API's listing and books. Its offers stay takeable."""
        self.index.delisted.add(market.id)

    def relist(self, market: Market) -> None:
        """Undo `delist`."""
        self.index.delisted.discard(market.id)

    def trade(self) -> None:
        rng, market = self.rng, self.rng.choice(self.markets)
        chance = rng.random() if self.scenario else 0
        self.auditor.weather.note_change()
        if chance < 0.65:
            self.fill(market, buy=rng.random() < 0.5, percent=rng.choice([1, 50, 100, 100]))
        elif chance < 0.8:
            self.hunter.buy(market, self.auditor.live())
        elif chance < 0.9:
            buy = rng.random() < 0.5
            rate_bps = rng.randint(320, 370) + 110 * (not buy)
            ratifier = rng.choice(list(self.deployment.ratifiers))
            self.post_stranger(market, buy=buy, rate_bps=rate_bps, ratifier=ratifier)
        elif chance < 0.95:
            self.venue.set_fee(market, rng.randrange(MOST_CONTINUOUS_FEE))
        else:
            self.venue.set_blue_rate(rng.randint(250, 600))

    def violations(self, process: Process, event: Event | None) -> Iterable[str]:
        if any(expiry < now() for expiry in self._strangers_expire_at):
            self._strangers_expire_at = [at for at in self._strangers_expire_at if at >= now()]
            self.auditor.weather.note_change()
        if self._strangers_expire_at and self.setting.bootstrap:
            self.auditor.weather.changed_at = now()  # it follows a tick whose rate drifts with time
        yield from self.auditor.violations(process, event)
        if self._has_one_target(process):
            yield from self.hunter.profits(self.auditor.live())
        if self._api.rate_limit.was_hit:
            yield "it went past the API's rate limit"
        if self.auditor.weather.seconds_since_reorg < _POUNCE_SECONDS:
            self._pounce()

    def _has_one_target(self, process: Process) -> bool:
        """Whether nothing could have rightly moved the maker's prices while the hunter waited."""
        return (
            not process.config.variable_rate_markets
            and self.auditor.weather.calm_seconds > PATIENCE_SECONDS
            and "Planner" in process.actors()  # a subclass may quote around any rate
        )

    def deadlines(self, process: Process) -> Iterable[Deadline]:
        return self.auditor.deadlines(process)

    def shortfall(self, process: Process) -> str | None:
        return self.auditor.shortfall(process)

    def excuses_unclean_stop(self, process: Process) -> bool:
        leftovers = process.events.named("bot.stopped")[-1].fields["leftovers"]
        only_others = all(name.endswith("this bot did not make") for name in leftovers)
        return only_others and self.auditor.sees_others_offers()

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
        self.auditor.evidence.overhear(request)
        too_small_before = self._api.offers_too_small
        response = await super().__call__(request)
        too_small = self._api.offers_too_small != too_small_before
        if response.status_code in _REFUSALS or (too_small and self.setting.bootstrap):
            self.auditor.weather.note_trouble()
        return response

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
