"""The API's size floor: how it is learned, and what is done about it."""

import httpx
import pytest

from botkit.abi import checksummed
from botkit.testing import simulated
from bots.quoter.clients.floor import SizeFloor
from bots.quoter.midnight.deployments import BASE, ETHEREUM
from bots.quoter.sandbox.setting import ONE
from tests.support.quoter import failing, quoting, sandbox
from tests.support.quotes import offers, worth

USDC, OTHER = checksummed(BASE.usdc), checksummed(ETHEREUM.usdc)
EXACT = {"type": "min_offer_assets", "chain_id": 8453}
DOLLARS = {"type": "min_offer_assets_usd", "chain_id": 8453, "usd_threshold": "100.5"}


@pytest.mark.parametrize(
    ("rules", "assets"),
    [
        ([{**EXACT, "loan_token": USDC, "min_assets": "7"}, DOLLARS], 7),
        ([{**EXACT, "address": USDC.lower(), "min_offer_assets": 7}], 7),
        ([{**EXACT, "floors": [{"token": OTHER, "amount": 9}, {"token": USDC, "amount": 7}]}], 7),
        ([{**EXACT, "loan_token": OTHER, "min_assets": "7"}, DOLLARS], 100_500_000),
        ([{**EXACT, "chain_id": 1, "loan_token": USDC, "min_assets": "7"}], 0),
        (
            [
                {**EXACT, "loan_token": USDC, "min_assets": "-7"},
                {**DOLLARS, "usd_threshold": "NaN"},
            ],
            0,
        ),
        ([None, 7, "min_offer_assets", [], {"type": None}, {"type": "min_tick", "min": 7}], 0),
    ],
)
def test_the_rules_are_read_in_any_likely_shape(rules, assets):
    (floor := SizeFloor()).note_rules(rules, 8453, BASE.usdc)
    assert floor.assets == assets


def test_a_refusal_outranks_the_rules_until_they_change():
    floor, details = SizeFloor(), {"loan_token": USDC, "min_assets": "100514791"}
    floor.note_rules([DOLLARS], 8453, BASE.usdc)
    floor.note_refusal([{"rule": "min_offer_assets_usd", "details": details}], BASE.usdc)
    floor.note_refusal([{"rule": "min_offer_assets_usd", "details": None}], BASE.usdc)
    floor.note_rules([DOLLARS], 8453, BASE.usdc)
    assert floor.assets == 100_514_791
    floor.note_rules([{**DOLLARS, "usd_threshold": 50}], 8453, BASE.usdc)
    assert floor.assets == 50 * ONE


@pytest.mark.parametrize("fault", [None, 404, "hang", httpx.Response(200, json={"rules": {}})])
@simulated
async def test_offers_under_the_floor_are_withheld_whatever_the_rules_route_does(fault):
    world = sandbox(credit=0)
    world.index.floor_assets = 380 * ONE
    if fault:
        failing(world, "api", lambda request: request.url.path.endswith("/rules"), fault)
    async with quoting(world, wait=40) as process:
        assert [worth(offer) // ONE for offer in offers(world, buy=True)] == [400, 434, 469]
        assert "withheld 2" in process.events.named("ladder.published")[0].message
        assert (process.ready, process.events.named("bot.halted")) == (True, [])
        assert bool(process.events.named("market.unquoted")) == bool(fault)
