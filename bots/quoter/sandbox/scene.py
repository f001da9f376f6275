"""A funded maker, its markets and its providers, and what takers and strangers can do there."""

from collections.abc import Sequence
from math import inf
from random import Random
from typing import Any

import httpx
import trio
import yaml
from attrs import evolve
from coincurve import PrivateKey

from botkit import now
from botkit.abi import Contract
from botkit.testing import Node, RpcServer, Sandbox, Tx
from bots.quoter.midnight import contracts
from bots.quoter.midnight.contracts import Midnight, Ratifier
from bots.quoter.midnight.deployments import RatifierKind, deployment_of
from bots.quoter.midnight.market import MAX_CAP, Market
from bots.quoter.midnight.trees import Item
from bots.quoter.sandbox.api import PREFIX, Api
from bots.quoter.sandbox.audit import Auditor
from bots.quoter.sandbox.audit.evidence import Evidence
from bots.quoter.sandbox.audit.prices import rate_in_ladder
from bots.quoter.sandbox.by_hand import address_of, alone, offer_at
from bots.quoter.sandbox.hunter import Hunter
from bots.quoter.sandbox.index import Index, units_within
from bots.quoter.sandbox.lagging_chain import LaggingChain
from bots.quoter.sandbox.setting import ONE, Setting
from bots.quoter.sandbox.stand_ins import (
    MOST_CONTINUOUS_FEE,
    OPERATOR,
    TAKER,
    StandIns,
    take,
    touch,
    usdc_market,
    withdraw,
)

_DAY = 86_400
_REFUSALS = (400, 401, 403, 404)  # no retry can mend these, so even one is more than a blip


class Scene(Sandbox):
    """The part of `QuoterSandbox` that faults and tests act on."""

    settings_file = "quoter-bot.yaml"

    def __init__(self, rng: Random, scenario: str | None, setting: Setting) -> None:
        self.setting, self.deployment = setting, deployment_of(setting.ratifier)
        age_seconds = setting.lookback_seconds + 3600
        super().__init__(rng, scenario, Node(self.deployment.chain_id, age_seconds=age_seconds))
        self.node.block_seconds = self.setting.block_seconds
        self.key = PrivateKey(rng.randbytes(32))
        self._stranger = PrivateKey(rng.randbytes(32))
        self.maker = address_of(self.key)
        self.secrets.append(self.key.secret.hex())
        self.accounts.append(self.maker)
        first_day = (int(now()) // _DAY + self.setting.days_to_maturity) * _DAY
        days_apart = max(1, min(30, 360 // setting.markets))
        all_markets = [
            usdc_market(first_day + 15 * 3600 + days_apart * number * _DAY, self.deployment)
            for number in range(self.setting.markets + 1)
        ]
        *self.markets, self.unquoted_market = all_markets
        self.stand_ins = StandIns(self.node, setting.lookback_seconds)
        self.api_chain = LaggingChain(self.node)
        self.index = Index(self.api_chain, all_markets, setting.floor_assets)
        self.midnight = Midnight(self.deployment.midnight, self.maker)
        self.auditor = Auditor(
            self, Evidence(self.stand_ins, self.midnight), self.markets, setting.floor_assets
        )
        # The incident counts what blips cost, so there they may cost a halt.
        self.auditor.weather.blips_excuse = scenario == "incident"
        self.hunter = Hunter(self.stand_ins)
        self.wrong_no_at = -inf
        self.editing = trio.Lock()
        """Held while the operator changes the settings, so that no edit overwrites another."""
        self.api = Api(self.index)
        self.strangers_expire_at: list[int] = []
        self._pounced_on: set[tuple[bytes, float]] = set()
        self.add_provider("api", PREFIX, self.api)
        if self.setting.variable_rate:
            self.add_provider("archive", "/archive/", RpcServer(self.node))
        if self.setting.fallback_rpc:
            self.add_provider("fallback", "/fallback/", RpcServer(self.node))
        self._set_scene(all_markets)

    def _set_scene(self, markets: Sequence[Market]) -> None:
        node, stand_ins, setting = self.node, self.stand_ins, self.setting
        stand_ins.install()
        node.edit(self.maker, balance=setting.ether_wei)
        agents = [setting.ratifier, OPERATOR] if self.scenario else [setting.ratifier]
        funds = setting.cash + sum(setting.credits)
        stand_ins.fund(self.maker, funds, agents)
        plenty = max(10**15, 10**4 * funds)
        stand_ins.fund(address_of(self._stranger), plenty, list(self.deployment.ratifiers))
        stand_ins.fund(TAKER, plenty)
        stand_ins.open_blue(setting.reference_rate_bps)
        for market in markets:
            node.queue(TAKER, touch(market))
        node.mine()
        for market, credit in zip(self.markets, setting.credits, strict=True):
            if credit:
                assets = max(10**12, credit)
                item = self.sign(self._stranger, market, buy=False, rate_bps=400, assets=assets)
                node.transact(self.maker, take(item, credit, self.maker))
        if setting.foreign_offer:
            kept = self.sign(
                self.key, self.unquoted_market, buy=True, rate_bps=500, assets=101 * ONE
            )
            node.transact(TAKER, contracts.publish([kept]))
            self.auditor.untouchable = [kept]
        node.sync()

    def transactions(self) -> list[Tx]:
        """The mined transactions that the maker has signed, in order."""
        self.node.sync()
        mined = (
            included.tx for block in self.node.busy_blocks() for included in block.transactions
        )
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

    def fill(
        self, market: Market, *, buy: bool, percent: int = 100, most_units: int = MAX_CAP
    ) -> int:
        """Have a taker take from the maker's best offer in the next block. Returns the units."""
        entries = self.index.takeable(market.id, buy=buy)
        for entry in (entry for entry in entries if entry.item.offer.maker == self.maker):
            best = evolve(entry, item=self.stand_ins.at_best_tick(entry.item))
            units = min(best.units * percent // 100, most_units)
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
        item = self.stand_ins.at_best_tick(item)
        self.node.queue(TAKER, take(item, units_within(item.offer, room)))
        self.auditor.weather.note_change()

    def pounce(self) -> None:
        """Have a taker take half of one offer in each tree that a reorg has revived.

        The rest stays live, so that the checkers can see whether the bot cancels it.
        """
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
        assets: int | None = None,
        ratifier: bytes | None = None,
    ) -> None:
        """Have someone else publish an offer in the next block.

        One below the API's size floor is published at the floor, with the difference consumed.
        """
        assets = assets or self.setting.stranger_assets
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
        self.strangers_expire_at.append(item.offer.expiry)

    def cross(
        self, market: Market, *, buy: bool, rungs: float, ratifier: bytes | None = None
    ) -> None:
        """Have a stranger post an offer that reaches so many rungs past the maker's best."""
        rate_bps = rate_in_ladder(self.auditor.case, market, buy=not buy, rung=rungs)
        self.post_stranger(market, buy=buy, rate_bps=rate_bps, ratifier=ratifier)

    def charge_fees(self, market: Market) -> None:
        """Set a market's settlement and continuous fees to their highest, in the next block."""
        self.stand_ins.set_settlement_fees(market)
        self.stand_ins.set_fee(market, MOST_CONTINUOUS_FEE)
        self.auditor.weather.note_change()

    def inflict_loss(self, market: Market, bps: int = 100) -> None:
        """Have a market write off this share of its loans, in the next block."""
        self.stand_ins.write_off(market, bps)
        self.auditor.weather.note_change()

    def redeem(self, market: Market) -> int:
        """Have the borrowers repay, and the maker withdraw its credit, in the next block.

        Returns the units. Before maturity, a minute's continuous fee stays behind as credit.
        """
        for borrower in (TAKER, address_of(self._stranger)):
            self.stand_ins.repay(market, borrower)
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

    def takeable(self) -> list[Item]:
        """Every offer that has left the bot and that the contract would let a taker have."""
        self.node.sync()
        items = (item for tree in self.auditor.trees.values() for item in tree.items)
        return [item for item in items if self.stand_ins.takeable(item)]

    def state(self) -> Any:
        takeable = len(self.takeable())
        sent = len(self.transactions())
        return {**super().state(), "takeable_offers": takeable, "maker_transactions": sent}

    async def __call__(self, request: httpx.Request) -> httpx.Response:
        self.auditor.evidence.overhear(request)
        too_small_before = self.api.offers_too_small
        response = await super().__call__(request)
        too_small = self.api.offers_too_small != too_small_before
        if response.status_code in _REFUSALS or (too_small and self.setting.bootstrap):
            self.auditor.weather.note_trouble()
        return response

    def settings(self, origin: str) -> str:
        config = self.setting.config(
            self.maker, self.key.secret, self.markets, origin, self.url_key
        )
        return yaml.safe_dump(config, sort_keys=False)
