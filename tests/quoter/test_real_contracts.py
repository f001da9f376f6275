"""`botkit quoter start` over loopback HTTP, against Morpho's own bytecode on anvil."""

import os
import time
from pathlib import Path

import httpx
import pytest
import yaml
from eth_account import Account

from botkit.abi import Contract, decode, from_hex, selector, to_hex, words
from botkit.testing import Provider
from bots.quoter.midnight import payload
from bots.quoter.midnight.contracts import Midnight
from bots.quoter.midnight.deployments import BASE
from bots.quoter.midnight.market import MARKET_ABI
from bots.quoter.sandbox import Setting
from bots.quoter.sandbox.api import Api
from bots.quoter.sandbox.index import Index
from bots.quoter.sandbox.setting import ONE
from bots.quoter.sandbox.stand_ins import TAKER, take, usdc_market
from tests.support.anvil import running_anvil
from tests.support.midnight import AnvilChain, install_midnight
from tests.support.processes import botkit, eventually, serving, started

pytestmark = pytest.mark.anvil

KEY = bytes([0x42] * 32)
MAKER = from_hex(Account.from_key(KEY).address)
MARKET = usdc_market((int(time.time()) // 86_400 + 30) * 86_400 + 15 * 3600)


class Base:
    def __init__(self, anvil, api):
        self.anvil, self.api = anvil, api

    def configure(self, setting, rpc_url=None):
        config = setting.config(MAKER, KEY, [MARKET], self.api, "")
        config["chain"]["rpcUrl"] = rpc_url or self.anvil.url
        for entry in config.get("bootstrap", []):
            entry.update(creditTarget=1500 * ONE, offerSize=1500 * ONE, autoRefill=False)
        Path("quoter-bot.yaml").write_text(yaml.safe_dump(config))

    def items(self):
        return [
            item for _, data in AnvilChain(self.anvil).published() for item in payload.decode(data)
        ]

    def takeable(self):
        return [item for item in self.items() if not self.refusal(item)]

    def refusal(self, item):
        try:
            self.anvil.read(take(item, 1000), TAKER)
        except RuntimeError as error:
            return from_hex(error.args[0]["data"])
        return None

    def fill_best_buy(self):
        buys = [item for item in self.takeable() if item.offer.buy]
        best = max(buys, key=lambda item: item.offer.tick)
        self.anvil.transact(TAKER, take(best, best.offer.max_units))

    def jump(self, seconds):
        self.anvil("evm_increaseTime", seconds)
        self.anvil("evm_mine")


@pytest.fixture
def base():
    # Midnight uses CLZ.
    with running_anvil(BASE.chain_id, "--block-time", "0.2", hardfork="osaka") as anvil:
        install_midnight(anvil, MARKET, MAKER, 10_000 * ONE)
        with serving(Api(Index(AnvilChain(anvil), [MARKET]))) as api:
            yield Base(anvil, api)


def gas_since(bot, count):
    return [event["gas_used"] for event in bot.named("tx.confirmed")[count:]]


def test_a_makers_day(base, record_property):
    fee = Contract(BASE.midnight).call(
        "setMarketContinuousFee(bytes32,uint256)", MARKET.id, 317_097_919
    )
    base.anvil.transact(TAKER, fee)
    base.configure(Setting(bootstrap=True, ladder={"loopIntervalSeconds": 1}))
    with started("quoter", "start", "--verbose") as bot:
        # The two are published side by side, in either order.
        eventually(lambda: bot.named("bootstrap.published") and bot.named("ladder.published"))
        assert {row["side"] for row in bot.named("ladder.published")[0]["offers"]} == {"buy"}
        base.fill_best_buy()
        bot.until("bootstrap.reached")
        bot.until("ladder.published")
        assert sorted(item.offer.buy for item in base.takeable()) == [False] * 5 + [True] * 5

        before, credit = len(bot.named("tx.confirmed")), accrued_credit(base)
        base.jump(600)
        for _ in range(4):
            bot.until("cycle.read")
        assert accrued_credit(base) < credit
        assert gas_since(bot, before) == []

        base.fill_best_buy()
        bot.until("ladder.published")
        assert len(base.takeable()) == 10
        replacement = gas_since(bot, before)
        assert len(replacement) == 2
        assert sum(replacement) <= 150_000

        base.jump(3600)
        bot.until("ladder.published")
        renewal, live = gas_since(bot, before + 2), base.takeable()
        assert (len(renewal), len(live)) == (1, 10)

        assert botkit("quoter", "halt").returncode == 0
        bot.until("offers.cancelled")
        eventually(lambda: gas_since(bot, before + 3))  # a clean-up waits for no receipt
        (halt,) = gas_since(bot, before + 3)
        assert halt <= 50_000
        assert {base.refusal(item) for item in live} == {selector("RootCanceled()")}
        record_property("gas", {"replacement": replacement, "renewal": renewal, "halt": halt})
        assert bot.stop() == 0


def accrued_credit(base):
    """As the contract has it, which must be what the quoter works out for itself."""
    block = base.anvil("eth_getBlockByNumber", "latest", False)
    midnight = Midnight(BASE.midnight, MAKER)
    (struct,) = decode(MARKET_ABI, words(32) + MARKET.encoded)
    view = Contract(BASE.midnight).call(
        f"updatePositionView({MARKET_ABI},bytes32,address)", struct, MARKET.id, MAKER
    )
    raw = base.anvil(
        "eth_call", {"to": to_hex(BASE.midnight), "data": to_hex(view.data)}, block["number"]
    )
    ours = base.anvil.read(midnight.position(MARKET.id)).accrued(
        0, MARKET.maturity, int(block["timestamp"], 16)
    )
    assert ours.credit == int(raw[:66], 16)
    return ours.credit


@pytest.mark.parametrize("ratifier", [BASE.ecrecover, BASE.setter], ids=["ecrecover", "setter"])
def test_one_cycle_a_fill_and_invalidate(base, ratifier):
    base.configure(Setting(ratifier=ratifier))
    assert botkit("quoter", "ladder").returncode == 0
    base.fill_best_buy()
    group = base.takeable()[-1].offer.group
    assert botkit("quoter", "invalidate", to_hex(group)).returncode == 0
    assert len(base.takeable()) == 3
    assert botkit("quoter", "invalidate").returncode == 0
    assert not base.takeable()


def proxy_to(url):
    client = httpx.AsyncClient(limits=httpx.Limits(max_keepalive_connections=0))

    async def forward(request):
        headers = {"content-type": "application/json"}
        reply = await client.post(url, content=request.content, headers=headers)
        return httpx.Response(reply.status_code, content=reply.content)

    return Provider(forward)


def test_it_quotes_through_a_metered_provider_and_stops_clean(base, record_property):
    """BOTKIT_QUOTING_SECONDS=300 gives the long form."""
    provider = proxy_to(base.anvil.url)
    provider.meter(15)
    provider.latency_seconds = 0.05
    seconds = float(os.environ.get("BOTKIT_QUOTING_SECONDS", "0"))
    fills = max(2, int(seconds / 20))
    caps = dict.fromkeys(["targetMarketExposureAssets", "maximumTotalExposureAssets"], 10**10)
    with serving(provider) as url:
        base.configure(Setting(ladder=caps), url)
        with started("quoter", "start") as bot:
            bot.until("ladder.published")
            began = time.monotonic()
            for fill in range(1, fills + 1):
                base.fill_best_buy()
                bot.until("ladder.published")
                time.sleep(max(0, began + seconds * fill / fills - time.monotonic()))
            while len(bot.named("offer.filled")) < fills:  # a cycle may see a fill before its log
                bot.until("offer.filled")
            assert base.takeable()
            assert bot.stop() == 0
    assert (bot.named("bot.halted"), base.takeable()) == ([], [])
    assert len(bot.named("offer.filled")) == fills
    figures = {"fills": fills, "calls": provider.calls.total(), "refused": provider.refusals}
    record_property("figures", figures)
