"""The sandbox's stand-in for Morpho's API: its replies, rules, lag and rate limits."""

from random import Random

import httpx
import pytest
import trio
from attrs import evolve
from eth_account import Account

from botkit.abi import ZERO_ADDRESS, to_hex
from botkit.testing import running, simulated
from bots.quoter.cli import bot
from bots.quoter.midnight import contracts, payload
from bots.quoter.midnight.deployments import BASE
from bots.quoter.midnight.offers import grouped
from bots.quoter.midnight.ticks import WAD, price
from bots.quoter.midnight.trees import Item, Tree
from bots.quoter.sandbox import QuoterSandbox, Setting
from bots.quoter.sandbox.rate_limit import RateLimit
from bots.quoter.sandbox.stand_ins import TAKER, usdc_market
from tests.support import shared


def shape(value):
    if isinstance(value, dict):
        return {key: shape(item) for key, item in value.items()}
    return [shape(item) for item in value[:1]] if isinstance(value, list) else type(value)


async def ask(world, method, path, body=None):
    return await world(httpx.Request(method, f"http://sandbox.invalid{path}", json=body))


@simulated
async def test_replies_have_the_shapes_that_morphos_quoter_accepts():
    examples = shared("midnight/api-examples.json")["examples"]
    theirs = examples[0]["response"]["data"][0]["market_id"], examples[2]["path"].split("/")[4]
    async with running(bot, world := QuoterSandbox(Random(0))):
        await trio.sleep(10)
        unsigned = payload.encode([Item(world.takeable()[0].offer)])
        for example in examples:
            path = example["path"].replace(theirs[0], to_hex(world.markets[0].id))
            body = example.get("body") and {"chain_id": 8453, "payload": to_hex(unsigned)}
            reply = await ask(
                world, example["method"], path.replace(theirs[1], to_hex(world.maker)), body
            )
            assert (reply.status_code, shape(reply.json())) == (200, shape(example["response"]))


BREAKS = {
    "min_duration": lambda offer: grouped([evolve(offer, expiry=offer.start + 299)]),
    "min_tick": lambda offer: grouped([evolve(offer, tick=3368)]),
    "tick_spacing": lambda offer: grouped([evolve(offer, tick=4402)]),
    "min_offer_assets_usd": lambda offer: grouped([evolve(offer, max_assets=99_999_999)]),
    "ratifier": lambda offer: grouped([evolve(offer, ratifier=ZERO_ADDRESS)]),
    "non_empty_callback": lambda offer: grouped([evolve(offer, callback=TAKER)]),
    "market_triplet": lambda offer: grouped(
        [evolve(offer, market=usdc_market(offer.market.maturity + 86_400))]
    ),
    "group_identity": lambda offer: [evolve(offer, group=bytes(32))],
    "group_consistency": lambda offer: grouped([offer, evolve(offer, tick=4000)]),
    "mixed_maker": lambda offer: [offer, *grouped([evolve(offer, maker=TAKER)])],
    "mixed_ratifier": lambda offer: [offer, *grouped([evolve(offer, ratifier=BASE.setter)])],
    "max_offers_per_tree": lambda offer: [grouped([evolve(offer, start=n)])[0] for n in range(257)],
}


@pytest.mark.parametrize("rule", BREAKS)
@simulated
async def test_each_validation_rule(rule):
    world = QuoterSandbox(Random(0))
    good = world.sign(world.key, world.markets[0], buy=True, rate_bps=400, assets=10**9).offer
    assert await issues(world, [Item(offer) for offer in BREAKS[rule](good)]) == [rule]


@simulated
async def test_only_valid_payloads_are_indexed_and_listings_are_paged():
    world = QuoterSandbox(Random(0))
    for assets in (10**8 - 1, 10**8, 2 * 10**8, 3 * 10**8):
        item = world.sign(world.key, world.markets[0], buy=True, rate_bps=400, assets=assets)
        world.node.transact(TAKER, contracts.publish([item]))
    path = f"/v0/midnight/users/{to_hex(world.maker)}/offer-groups?limit=2"
    first = (await ask(world, "GET", path)).json()
    second = (await ask(world, "GET", f"{path}&cursor={first['cursor']}")).json()
    assert [group["max_assets"] for group in first["data"] + second["data"]] == [
        "100000000",
        "200000000",
        "300000000",
    ]
    assert second["cursor"] is None
    assert (await ask(world, "GET", path + "00")).json()["error"]["code"] == "VALIDATION_ERROR"


def published(world, market):
    item = world.sign(world.key, market, buy=True, rate_bps=400, assets=10**9)
    world.node.transact(TAKER, contracts.publish([item]))
    return item


async def rows(world, route):
    return (await ask(world, "GET", f"/v0/midnight/{route}")).json()["data"]


async def issues(world, items):
    body = {"chain_id": 8453, "payload": to_hex(payload.encode(items))}
    reply = await ask(world, "POST", "/v0/midnight/mempool/validate", body)
    return [issue["rule"] for issue in reply.json()["data"]["issues"]]


@pytest.mark.parametrize("ratifier", [BASE.price, BASE.rate], ids=["price", "rate"])
@simulated
async def test_a_v1_offer_needs_its_own_group_id_its_data_and_a_sound_tick(ratifier):
    world = QuoterSandbox(Random(0))
    terms = {"buy": True, "rate_bps": 400, "assets": 10**9}
    good = world.sign(world.key, world.markets[0], **terms, ratifier=ratifier).offer
    (legacy,) = grouped([evolve(good, ratifier=BASE.setter, rate=None)])
    verdicts = {
        (): [good],
        ("group_identity",): [evolve(good, group=legacy.group)],
        ("min_tick",): grouped([evolve(good, tick=3368)]),
        ("tick_spacing",): grouped([evolve(good, tick=4402)]),
    }
    for rules, offers in verdicts.items():
        assert await issues(world, Tree.of(offers).drafts()) == list(rules)
    assert await issues(world, [Item(good)]) == ["ratifier"]


@simulated
async def test_a_payload_that_is_not_a_whole_tree_in_order_is_dropped():
    world = QuoterSandbox(Random(0))
    lone = world.sign(world.key, world.markets[0], buy=True, rate_bps=400, assets=10**9).offer
    offers = [evolve(lone, ratifier=BASE.price, tick=tick) for tick in (4400, 4404)]
    items = Tree.of([grouped([offer])[0] for offer in offers]).items(None)
    for sent, listed in ((items[:1], 0), (items[::-1], 0), (items, 2)):
        world.node.transact(TAKER, contracts.publish(sent))
        assert len(world.index.listed(world.maker)) == listed


@pytest.mark.parametrize("buy", [True, False])
@simulated
async def test_a_rate_offer_is_reported_at_either_tick_and_taken_at_its_best(buy):
    world = QuoterSandbox(Random(0), setting=Setting(ratifier=BASE.rate, days_to_maturity=2))
    (market,), terms = world.markets, {"rate_bps": 400, "assets": 10**9, "ratifier": BASE.rate}
    item = world.sign(world.key, market, buy=buy, **terms)
    world.node.transact(TAKER, contracts.publish([item]))
    await trio.sleep(4 * 3600)
    reported = set()
    for _ in range(2):
        (row,) = await rows(
            world, f"books/{to_hex(market.id)}/{'bids' if buy else 'asks'}/takeable-offers"
        )
        reported.add((row["offer"]["tick"], item.offer.tick_at(world.api_chain.time(), 4)))
        await trio.sleep(60)
    assert sorted(tick == best for tick, best in reported) == [False, True]
    assert min(reported)[0] == item.offer.tick
    units = world.fill(market, buy=buy, percent=50)
    world.node.mine()
    assets = world.node.read(world.midnight.consumed(item.offer.group))
    assert assets / units == pytest.approx(price(max(reported)[0]) / WAD, abs=1e-7)


@simulated
async def test_the_rules_state_the_floor_that_validation_keeps():
    world = QuoterSandbox(Random(0))
    world.index.floor_assets = 250_000_001
    (floor,) = (
        row for row in await rows(world, "mempool/rules") if row["type"] == "min_offer_assets"
    )
    for less, rules in ((0, []), (1, ["min_offer_assets_usd"])):
        assets = int(floor["min_assets"]) - less
        item = world.sign(world.key, world.markets[0], buy=True, rate_bps=400, assets=assets)
        assert await issues(world, [item]) == rules


@simulated
async def test_a_delisted_market_has_no_listing_or_book_but_its_offers_are_takeable():
    world = QuoterSandbox(Random(0))
    item, market_id = published(world, world.markets[0]), to_hex(world.markets[0].id)
    routes = [f"markets?market_ids={market_id}", f"books?ids={market_id}"]
    routes.append(f"books/{market_id}/bids/takeable-offers")
    world.delist(world.markets[0])
    assert [await rows(world, route) for route in routes] == [[], [], []]
    assert len(await rows(world, "markets")) == 1
    assert world.stand_ins.takeable(item)
    world.relist(world.markets[0])
    assert [len(await rows(world, route)) for route in routes] == [1, 1, 1]


@pytest.mark.parametrize("block_seconds", [0.2, 2])
@simulated
async def test_the_api_lags_by_seconds_at_any_block_time(block_seconds):
    world = QuoterSandbox(Random(0), setting=Setting(block_seconds=block_seconds))
    world.api_chain.lag_seconds = 60
    published(world, world.markets[0])
    route = f"users/{to_hex(world.maker)}/offer-groups"
    await trio.sleep(59)
    assert await rows(world, route) == []
    await trio.sleep(3)
    assert len(await rows(world, route)) == 1


@pytest.mark.parametrize(
    ("allowed", "gap_seconds", "ban_seconds"), [(750, 0.07, 600), (3334, 0.17, 604_800)]
)
def test_each_rate_limit_bans_for_as_long_as_it_says(allowed, gap_seconds, ban_seconds):
    limit = RateLimit()
    bans = [limit.count(n * gap_seconds) for n in range(allowed + 1)]
    assert bans == [0] * allowed + [ban_seconds]
    over_at = allowed * gap_seconds + ban_seconds
    assert [limit.count(over_at - 1), limit.count(over_at)] == [1, 0]


def test_five_and_a_half_requests_a_second_are_never_refused():
    limit = RateLimit()
    assert not any(limit.count(n / 5.5) for n in range(10_000))


@simulated
async def test_a_ban_covers_every_route():
    world = QuoterSandbox(Random(0))
    for _ in range(750):
        assert (await ask(world, "GET", "/v0/midnight/nothing")).status_code == 404
    reply = await ask(world, "GET", "/v0/midnight/markets")
    assert (reply.status_code, reply.headers["retry-after"]) == (429, "600")


@simulated
async def test_the_auditor_overhears_a_publish_anywhere_in_a_batch():
    world = QuoterSandbox(Random(0))
    item = world.sign(world.key, world.markets[0], buy=True, rate_bps=400, assets=10**9)
    fields = {"chainId": 8453, "nonce": 0, "gas": 10**6, "maxFeePerGas": 1}
    fields |= {"maxPriorityFeePerGas": 1, "to": BASE.mempool}
    signed = Account.sign_transaction(
        {**fields, "data": contracts.publish([item]).data}, world.key.secret
    )
    batch = [
        {"id": 0, "method": "eth_chainId"},
        {"id": 1, "method": "eth_sendRawTransaction", "params": ["0xbad"]},
        {"id": 2, "method": "eth_sendRawTransaction", "params": [to_hex(signed.raw_transaction)]},
    ]
    world.providers["rpc"].fail(503)
    await ask(world, "POST", "/rpc", batch)
    assert world.takeable() == [item]
