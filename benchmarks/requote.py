"""How soon the quoter answers a fill, on Morpho's own bytecode under anvil."""

import os
import tempfile
import time
from pathlib import Path

import yaml
from eth_account import Account

from botkit.abi import from_hex
from bots.quoter.midnight import payload
from bots.quoter.midnight.deployments import BASE
from bots.quoter.midnight.ticks import units_bought
from bots.quoter.sandbox import Setting
from bots.quoter.sandbox.api import Api
from bots.quoter.sandbox.index import Index
from bots.quoter.sandbox.setting import ONE
from bots.quoter.sandbox.stand_ins import TAKER, take, usdc_market
from tests.support.anvil import running_anvil
from tests.support.midnight import AnvilChain, install_midnight
from tests.support.processes import serving, started

_BLOCK_SECONDS = 0.2
_KEY = bytes([0x42] * 32)
_MAKER = from_hex(Account.from_key(_KEY).address)


def fill_the_best_buy(anvil):
    """Returns the fill's block."""
    *_, (_, newest) = AnvilChain(anvil).published()
    best = max(
        (item for item in payload.decode(newest) if item.offer.buy),
        key=lambda item: item.offer.tick,
    )
    units = best.offer.max_units or units_bought(best.offer.max_assets, best.offer.tick)
    return int(anvil.transact(TAKER, take(best, units))["blockNumber"], 16)


def worst_requote_seconds(fills, *, websocket):
    """From a fill's block to that of the new ladder, with a loop of a minute."""
    market = usdc_market((int(time.time()) // 86_400 + 30) * 86_400 + 15 * 3600)
    options = "--block-time", str(_BLOCK_SECONDS)
    with (
        running_anvil(BASE.chain_id, *options, hardfork="osaka") as anvil,
        tempfile.TemporaryDirectory() as home,
    ):
        install_midnight(anvil, market, _MAKER, 10_000 * ONE)
        with serving(Api(Index(AnvilChain(anvil), [market]))) as api:
            setting = Setting(ladder={"loopIntervalSeconds": 60})
            config = setting.config(_MAKER, _KEY, [market], api, "")
            config["chain"]["rpcUrl"] = anvil.url
            if websocket:
                config["chain"]["wsUrl"] = anvil.url.replace("http", "ws", 1)
            Path(home, "quoter.yaml").write_text(yaml.safe_dump(config))
            environ = {**os.environ, "XDG_STATE_HOME": home}
            with started("quoter", "start", "-c", Path(home, "quoter.yaml"), env=environ) as bot:
                bot.until("ladder.published")
                blocks = []
                for fill in range(fills):
                    time.sleep(0.5 + 0.7 * fill)  # so that they fall at different points of a poll
                    filled_in = fill_the_best_buy(anvil)
                    blocks.append(bot.until("ladder.published")["block"] - filled_in)
    assert min(blocks) > 0  # or a ladder from before a fill was taken for its answer
    return max(blocks) * _BLOCK_SECONDS


def measure(tiny):
    if tiny:
        return {"fill_to_requote_s": worst_requote_seconds(1, websocket=True)}
    return {
        "fill_to_requote_s": worst_requote_seconds(3, websocket=True),
        "fill_to_requote_polling_s": worst_requote_seconds(3, websocket=False),
    }
