"""Build, hash, sign, prove and encode a tree, beside Morpho's SDK. Both must reach one root."""

import json
import os
import subprocess
import time
from itertools import count
from pathlib import Path

import trio
from attrs import evolve

from benchmarks.timing import interleaved, one_core
from botkit.abi import ZERO_ADDRESS, to_hex
from botkit.chain import LocalSigner
from botkit.config import Secret
from bots.quoter.midnight.contracts import publish
from bots.quoter.midnight.deployments import BASE
from bots.quoter.policies import Level, Maker, MarketView
from bots.quoter.policies.pricing import build_tree
from bots.quoter.sandbox.stand_ins import usdc_market
from tests.support.npm import npm_install

KEY = "0x" + "42" * 32
MARKET = usdc_market(1_785_510_000)


async def ours(signer, levels, start):
    began = time.perf_counter()
    view = MarketView(market=evolve(MARKET), credit=0, tick_spacing=4, continuous_fee=0)  # unhashed
    tree, _ = build_tree(levels, Maker(signer.address, BASE.ecrecover, 3600), view, start)
    publish(tree.items(await signer.sign_digest(tree.digest)))
    return to_hex(tree.root), time.perf_counter() - began


def job(signer, levels, start):
    (collateral,) = MARKET.collaterals
    tokens = {"token": to_hex(collateral.token), "oracle": to_hex(collateral.oracle)}
    risk = {"lltv": str(collateral.lltv), "liquidationCursor": str(collateral.liquidation_cursor)}
    market = {
        "chainId": str(MARKET.chain_id),
        "midnight": to_hex(MARKET.midnight),
        "loanToken": to_hex(MARKET.loan_token),
        "collateralParams": [tokens | risk],
        "maturity": str(MARKET.maturity),
        "rcfThreshold": str(MARKET.rcf_threshold),
        **dict.fromkeys(("enterGate", "liquidatorGate"), to_hex(ZERO_ADDRESS)),
    }
    common = {"market": market, "maker": to_hex(signer.address), "ratifier": to_hex(BASE.ecrecover)}
    common |= {"start": start, "expiry": start + 3600, "continuousFeeCap": 0}
    offers = [
        {
            "buy": level.buy,
            "reduceOnly": not level.buy,
            "tick": level.tick,
            "maxUnits": level.units,
        }
        for level in levels
    ]
    return json.dumps({"key": KEY, "common": common, "levels": offers})


def compare(sdk, size, rounds):
    signer, starts, roots = LocalSigner(Secret(KEY)), count(2 * 1_783_000_000), []
    levels = [Level(n >= size / 2, 6740 - 4 * n, 101_000_000 + n) for n in range(size)]

    def botkit():
        root, took = trio.run(ours, signer, levels, next(starts) // 2)
        roots.append(root)
        return took

    def morpho():
        print(job(signer, levels, next(starts) // 2), file=sdk.stdin, flush=True)
        root, took = sdk.stdout.readline().split()
        assert root == roots[-1]
        return float(took)

    mine, theirs = interleaved(rounds, botkit, morpho)
    return {
        f"tree{size}_vs_sdk": theirs / mine,
        f"tree{size}_ms": 1000 * mine,
        f"sdk_tree{size}_ms": 1000 * theirs,
    }


def measure(tiny):
    folder = npm_install(
        "@morpho-org/midnight-sdk@1.3.0", "@morpho-org/morpho-ts@2.8.0", "viem@2.47.17"
    )
    command = ["node", Path(__file__).with_name("sdk_tree.cjs")]
    environ = {**os.environ, "NODE_PATH": str(folder / "node_modules")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with one_core(), subprocess.Popen(command, env=environ, **pipes) as sdk:
        compare(sdk, 10, 1 if tiny else 30)  # so that V8 has compiled it
        return compare(sdk, 10, 1 if tiny else 41) | compare(sdk, 256, 1 if tiny else 5)
