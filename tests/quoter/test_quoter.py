"""The production actors on the sandbox, in virtual time."""

import json
import sqlite3
from contextlib import asynccontextmanager
from random import Random

import httpx
import pytest
import trio
from attrs import evolve

from botkit.abi import Contract, checksummed, from_hex, keccak, selector, to_hex
from botkit.ops import problems
from botkit.testing import rate_limited, running, simulated
from bots.quoter.cli import bot
from bots.quoter.midnight import contracts, payload
from bots.quoter.midnight.contracts import ECRECOVER, MEMPOOL, MIDNIGHT, SETTER, USDC, Midnight
from bots.quoter.midnight.ticks import units_bought
from bots.quoter.midnight.trees import Item
from bots.quoter.sandbox import QuoterSandbox, Setting
from bots.quoter.sandbox.setting import ONE
from bots.quoter.sandbox.venue import TAKER, take


def sandbox(**setting):
    return QuoterSandbox(Random(1), setting=Setting(**setting))


@asynccontextmanager
async def quoting(world, *, wait=30):
    async with running(bot, world) as process:
        await trio.sleep(wait)
        yield process
        assert not process.events.named("actor.crashed")


def sent(world):
    names = {MEMPOOL: "publish", ECRECOVER: "cancel", MIDNIGHT: "multicall", world.maker: "void"}
    return [
        names.get(tx.to) or ("ratify" if tx.data[-1] else "cancel") for tx in world.transactions()
    ]


def markets_quoted(world):
    return {item.offer.market for item in world.takeable()}


def failing(world, provider, when, fault=503):
    """Make one provider fail the requests that `when` picks, until the returned list is cleared."""
    inner, on = world.providers[provider]._handler, [True]

    async def handler(request):
        if on and when(request):
            return fault if isinstance(fault, httpx.Response) else httpx.Response(fault)
        return await inner(request)

    world.providers[provider]._handler = handler
    return on


@pytest.mark.parametrize("provider", ["api", "rpc"])
@simulated
async def test_a_blip_costs_nothing(provider):
    async with quoting(world := sandbox()) as process:
        world.providers[provider].fail_next(503, "reset")
        await trio.sleep(60)
        assert (sent(world), len(world.takeable())) == (["publish"], 10)
        assert len(process.events.named("read.retry")) == 2


@pytest.mark.parametrize("ratifier", [ECRECOVER, SETTER], ids=["ecrecover", "setter"])
@pytest.mark.parametrize("fault", [503, 403, "hang", "html", rate_limited(600)])
@simulated
async def test_an_api_outage_costs_one_cancel_and_it_quotes_again(ratifier, fault):
    async with quoting(world := sandbox(ratifier=ratifier)) as process:
        before = len(sent(world))
        world.providers["api"].fail(fault, seconds=300)
        await trio.sleep(290)
        assert (sent(world)[before:], world.takeable()) == (["cancel"], [])
        await process.events.next("ladder.published")
        assert len(world.takeable()) == 10


@pytest.mark.parametrize("seconds", [10, 30, 3000])
@pytest.mark.parametrize("fault", [503, "hang", rate_limited(600)])
@simulated
async def test_after_an_rpc_outage_of_any_length_the_cancel_lands(seconds, fault):
    async with quoting(world := sandbox()) as process:
        world.providers["rpc"].fail(fault, seconds=seconds + 30 * (fault == "hang"))
        await process.events.next("cleanup.confirmed", within=seconds + 60)
        assert (sent(world), world.takeable()) == (["publish", "cancel"], [])


@simulated
async def test_a_second_node_keeps_it_quoting_through_the_loss_of_the_first():
    async with quoting(world := sandbox(fallback_rpc=True)) as process:
        world.providers["rpc"].fail("reset")
        await trio.sleep(600)
        assert not process.events.named("bot.halted")
        assert await process.stop()
        assert not world.takeable()


@simulated
async def test_stale_after_seconds_keeps_offers_up_through_a_short_outage():
    async with quoting(world := sandbox(setup={"staleAfterSeconds": 60})) as process:
        world.providers["api"].fail(503, seconds=45)
        await trio.sleep(100)
        assert sent(world) == ["publish"]
        world.providers["api"].fail(503)
        await process.events.next("cleanup.confirmed", within=70)


@simulated
async def test_a_halt_cancels_from_the_journal_when_no_contract_can_be_read():
    async with quoting(world := sandbox()):
        failing(world, "rpc", lambda request: to_hex(ECRECOVER).encode() in request.content)
        await trio.sleep(30)
        assert (sent(world), world.takeable()) == (["publish", "cancel"], [])


@simulated
async def test_one_markets_failure_withdraws_that_market_alone_until_it_heals():
    async with quoting(world := sandbox(markets=2)) as process:
        good, bad = world.markets
        on = failing(world, "api", lambda request: f"books/{to_hex(bad.id)}" in request.url.path)
        await trio.sleep(120)
        assert markets_quoted(world) == {good}
        assert "cannot quote" in problems(process.root)[0]
        on.clear()
        await trio.sleep(120)
        assert markets_quoted(world) == {good, bad}
        assert not process.events.named("bot.halted")


@simulated
async def test_a_listing_that_fails_on_its_second_page_is_no_listing():
    async with quoting(world := sandbox()) as process:
        first_page = httpx.Response(200, json={"cursor": "next", "data": []})
        failing(world, "api", lambda request: "offer-groups" in request.url.path, first_page)
        failing(world, "api", lambda request: "cursor" in request.url.params, 500)
        assert (await process.events.next("bot.halted", within=10)).fields["status"] == 500


@simulated
async def test_it_renews_at_expiry_with_no_cancel_and_a_dead_bots_offers_lapse():
    async with quoting(world := sandbox(ladder={"loopIntervalSeconds": 1000})) as process:
        await trio.sleep(3585)
        assert (sent(world), len(world.takeable())) == (["publish", "publish"], 10)
        await process.kill()
        await trio.sleep(3600)
        assert not world.takeable()


@simulated
async def test_fee_accrual_and_dust_cost_no_gas_and_a_filled_rung_is_put_back():
    world = sandbox(credit=0)
    world.venue.set_fee(world.markets[0], 317_097_919)
    world.node.mine()
    async with quoting(world) as process:
        world.fill(world.markets[0], buy=True)
        await trio.sleep(30)
        assert sent(world) == ["publish", "cancel", "publish"]
        assert (
            sum(item.offer.max_assets for item in world.takeable() if item.offer.buy) == 2000 * ONE
        )
        world.fill(world.markets[0], buy=True, percent=1)
        await trio.sleep(1500)
        assert len(sent(world)) == 3
        assert len(process.events.named("offer.filled")) == 2


@simulated
async def test_what_the_api_omits_is_still_live_and_the_chain_says_what_is_filled():
    world = sandbox()
    failing(
        world,
        "api",
        lambda r: "offer-groups" in r.url.path,
        httpx.Response(200, json={"cursor": None, "data": []}),
    )
    async with quoting(world, wait=300) as process:
        assert sent(world) == ["publish"]
        world.fill(world.markets[0], buy=True, percent=10)
        assert (await process.events.next("offer.filled", within=10)).fields["assets"] > 30 * ONE


@simulated
async def test_nothing_is_published_while_the_old_ladders_cancel_hangs():
    async with quoting(world := sandbox()) as process:
        world.rpc.drop_sends = True
        world.fill(world.markets[0], buy=True)
        await trio.sleep(600)
        assert len(world.auditor.trees) == 1
        assert process.events.named("bot.halted")
        world.rpc.drop_sends = False
        await process.events.next("ladder.published")
        assert sent(world) == ["publish", "cancel", "publish"]


@simulated
async def test_a_fill_just_before_the_cancel_drops_a_plan_that_no_longer_fits():
    world = sandbox(ladder={"targetMarketExposureAssets": 3000 * ONE})
    async with quoting(world) as process:
        world.fill(world.markets[0], buy=False)
        await process.events.next("tx.sent")
        world.fill(world.markets[0], buy=True)
        assert "exposure cap" in (await process.events.next("plan.dropped", within=10)).message
        await process.events.next("ladder.published", within=10)
        assert sent(world) == ["publish", "cancel", "publish"]


@simulated
async def test_validation_never_sees_a_signature():
    world = sandbox()
    failing(world, "rpc", lambda request: b"eth_sendRawTransaction" in request.content)
    async with quoting(world):
        assert all(b"" not in tree.carriers for tree in world.auditor.trees.values())
        assert world.auditor.trees


@simulated
async def test_a_refused_ladder_is_never_signed_and_the_rule_is_named():
    async with quoting(world := sandbox(ladder={"groupMode": "per-book"}), wait=600) as process:
        assert "group_consistency" in process.events.named("market.unquoted")[0].message
        assert (world.auditor.trees, sent(world)) == ({}, [])
        assert len(process.events.named("market.unquoted")) < 10


@simulated
async def test_per_book_with_one_rung_a_side_is_accepted():
    async with quoting(world := sandbox(ladder={"groupMode": "per-book", "rungCount": 1})):
        assert len(world.takeable()) == 2


@simulated
async def test_rungs_that_would_cross_a_stranger_are_left_out_until_it_goes():
    world = sandbox()
    world.post_stranger(world.markets[0], buy=False, rate_bps=470)
    await trio.sleep(4)
    async with quoting(world) as process:
        assert process.events.named("ladder.published")[0].fields["left_out"] == 2
        await trio.sleep(300)
        assert len(world.takeable()) == 10


@simulated
async def test_an_unknown_group_keeps_its_market_unquoted_and_is_left_alone():
    world = sandbox(markets=2, cash=3000 * ONE)
    theirs = world.sign(
        world.key, world.markets[0], buy=True, rate_bps=500, assets=2000 * ONE, seconds=600
    )
    world.node.transact(TAKER, contracts.publish([theirs]))
    async with quoting(world) as process:
        assert markets_quoted(world) == {world.markets[1]}
        cash = world.node.read(Midnight(MIDNIGHT, world.maker).balance(USDC))
        buys = sum(item.offer.max_assets for item in world.takeable() if item.offer.buy)
        assert buys == cash - theirs.offer.max_assets
        assert await process.stop()
        assert world.venue.takeable(theirs)
        await process.start()
        await trio.sleep(620)
        assert markets_quoted(world) == set(world.markets)


@simulated
async def test_a_forged_or_garbled_payload_in_the_makers_name_changes_nothing():
    world = sandbox()
    real = world.sign(world.key, world.markets[0], buy=True, rate_bps=500, assets=ONE)
    for forged in (evolve(real, offer=evolve(real.offer, tick=4000)), Item(real.offer)):
        world.node.transact(TAKER, contracts.publish([forged]))
    world.node.transact(TAKER, evolve(contracts.publish([real]), data=b"\x01junk" + world.maker))
    async with quoting(world):
        assert len(world.takeable()) == 10


@pytest.mark.parametrize("when", ["tx.sent", "ladder.published"])
@simulated
async def test_with_its_state_lost_and_the_api_behind_it_publishes_no_second_ladder(when):
    world = sandbox(setup={"offerLifetimeSeconds": 600})
    world.venue.lag_blocks, world.node.least_tip_wei = 100, 10**9 * (when == "tx.sent")
    async with running(bot, world) as process:
        await process.events.next(when)
        await process.kill(lose_folder=True)
        await process.start()
        await trio.sleep(20)
        world.node.least_tip_wei = 0
        await trio.sleep(500)
        assert sent(world) == ["publish"]
        await process.events.next("ladder.published", within=120)


@simulated
async def test_a_restart_carries_on_with_its_live_ladder():
    async with quoting(world := sandbox()) as process:
        await process.kill()
        await process.start()
        await trio.sleep(60)
        assert sent(world) == ["publish"]
        assert await process.stop()
        assert not world.takeable()


@pytest.mark.parametrize("ratifier", [ECRECOVER, SETTER], ids=["ecrecover", "setter"])
@simulated
async def test_a_stop_in_the_middle_of_a_publish_leaves_nothing_that_can_come_alive(ratifier):
    world = sandbox(ratifier=ratifier)
    world.node.least_tip_wei = 1_050_000
    async with running(bot, world) as process:
        await process.events.next("tx.sent")
        assert await process.stop()
        world.node.least_tip_wei = 0
        await trio.sleep(30)
        assert (world.takeable(), world.node.pool) == ([], {})
        assert sent(world) == (["cancel"] if ratifier == ECRECOVER else ["void"])


@simulated
async def test_a_stop_with_no_node_names_the_tree_that_may_be_live():
    async with quoting(world := sandbox()) as process:
        world.providers["rpc"].fail(503)
        assert not await process.stop()
        (root,) = world.auditor.trees
        assert process.events[-1].fields["leftovers"] == [f"ladder tree {to_hex(root)}"]


@simulated
async def test_a_cancel_that_a_reorg_undoes_during_a_halt_is_sent_again():
    async with quoting(world := sandbox()) as process:
        process.root.halt("operator")
        await process.events.next("cleanup.confirmed")
        world.node.reorg(3, requeue=False)
        assert world.takeable()
        await trio.sleep(10)
        assert not world.takeable()


@pytest.mark.parametrize(
    ("check", "spoil"),
    [
        ("native-balance", lambda w: w.node.edit(w.maker, balance=10**15)),
        (
            "loan-allowance",
            lambda w: w.node.queue(
                w.maker, Contract(USDC).call("approve(address,uint256)", MIDNIGHT, 5)
            ),
        ),
        (
            "ratifier",
            lambda w: w.node.queue(
                w.maker,
                Contract(MIDNIGHT).call(
                    "setIsAuthorized(address,bool,address)", ECRECOVER, False, w.maker
                ),
            ),
        ),
        ("books", lambda w: w.index.markets.pop(0)),
    ],
)
@simulated
async def test_a_setup_check_that_fails_while_running_latches_and_cancels(check, spoil):
    async with quoting(world := sandbox()) as process:
        spoil(world)
        await trio.sleep(2000)
        assert f"`{check}`" in process.folder.latches()["quoting"]
        assert sent(world) == ["publish", "cancel"]


@simulated
async def test_with_an_unwritable_journal_nothing_more_is_signed_and_the_cancel_goes_out():
    async with quoting(world := sandbox()) as process:
        other = sqlite3.connect(process.folder.path / "journal.db")
        other.execute("DROP TABLE records")
        other.close()
        world.fill(world.markets[0], buy=True)
        await trio.sleep(60)
        assert (sent(world), len(world.auditor.trees)) == (["publish", "cancel"], 1)
        assert "cannot write" in process.folder.latches()["quoting"]


@simulated
async def test_markets_share_the_total_cap_and_settle_without_churn():
    caps = {"targetMarketExposureAssets": 4000 * ONE, "maximumTotalExposureAssets": 6000 * ONE}
    async with quoting(world := sandbox(markets=2, ladder=caps), wait=600):
        buys = sum(item.offer.max_assets for item in world.takeable() if item.offer.buy)
        assert 2950 * ONE < buys < 3000 * ONE
        assert sent(world) == ["publish", "publish"]


@simulated
async def test_a_resting_cycle_is_two_requests_to_the_node_for_any_number_of_markets():
    async with quoting(world := sandbox(markets=4, ladder={"loopIntervalSeconds": 60}), wait=1500):
        before = world.providers["rpc"].requests
        await trio.sleep(600)
        assert world.providers["rpc"].requests - before == 20


@simulated
async def test_a_market_that_matures_goes_quiet_and_the_other_goes_on():
    world = sandbox(markets=2, days_to_maturity=0, ladder={"loopIntervalSeconds": 600})
    async with quoting(world, wait=7 * 3600) as process:
        assert markets_quoted(world) == {world.markets[1]}
        assert (process.events.named("bot.halted"), problems(process.root)) == ([], [])


@simulated
async def test_a_market_that_leaves_the_settings_is_cancelled():
    async with quoting(world := sandbox(markets=2)) as process:
        await process.kill()
        kept = process.config.markets.allowlist[:1]
        markets = evolve(process.config.markets, allowlist=kept)
        process.config = evolve(process.config, ladder=process.config.ladder[:1], markets=markets)
        await process.start()
        await trio.sleep(30)
        assert markets_quoted(world) == {world.markets[0]}


@simulated
async def test_bootstrap_buys_credit_then_stops_and_the_ladder_sells_it():
    async with quoting(world := sandbox(bootstrap=True, credit=1800 * ONE)) as process:
        assert len(world.takeable()) == 11
        world.fill(world.markets[0], buy=True)
        await process.events.next("bootstrap.reached", within=30)
        await trio.sleep(60)
        assert len(world.takeable()) == 10
        assert len(process.events.named("bootstrap.published")) == 1


@simulated
async def test_the_ladder_follows_the_six_hour_average_with_few_archive_requests():
    world = sandbox(variable_rate=True, ladder={"loopIntervalSeconds": 300})
    async with quoting(world) as process:
        world.venue.set_blue_rate(600)
        before = world.providers["archive"].requests
        await trio.sleep(3 * 3600)
        centres = [event.fields["centre_bps"] for event in process.events.named("ladder.published")]
        assert centres[0] in (399, 400)
        assert 485 <= centres[-1] <= 500
        assert world.providers["archive"].requests - before <= 6 * 41


@simulated
async def test_an_unknown_or_stale_reference_rate_withdraws_until_it_is_back():
    async with quoting(world := sandbox(variable_rate=True)) as process:
        world.providers["archive"]._handler.frozen_at = world.node.sync().number
        await process.events.next("cleanup.confirmed", within=400)
        assert "stale" in process.events.named("bot.halted")[0].message
        world.providers["archive"]._handler.frozen_at = None
        await process.events.next("ladder.published", within=120)


@simulated
async def test_the_references_groups_are_adopted_and_cancelled_in_one_multicall():
    world = sandbox()
    old = [
        world.sign(world.key, world.markets[0], buy=True, rate_bps=500, assets=n * ONE)
        for n in (1, 2, 3)
    ]
    for item in old:
        world.node.transact(TAKER, contracts.publish([item]))
    world.node.transact(
        world.maker, Midnight(MIDNIGHT, world.maker).cancel_group(old[2].offer.group)
    )
    async with running(bot, world) as process:
        await process.kill()
        ids = tuple(item.offer.group for item in old)
        process.config = evolve(
            process.config, markets=evolve(process.config.markets, v0_offer_group_ids=ids)
        )
        await process.start()
        await trio.sleep(60)
        assert sent(world) == ["multicall", "publish"]
        assert world.transactions()[0].data.count(selector(contracts.SET_CONSUMED)) == 2
        assert not any(map(world.venue.takeable, old))
        await process.kill()
        await process.start()
        await trio.sleep(60)
        assert len(sent(world)) == 2


@simulated
async def test_the_heartbeat_beats_only_while_quoting_is_healthy():
    world, beats = sandbox(), []

    async def listen(request):
        beats.append(trio.current_time())
        return httpx.Response(200, text="OK")

    world.add_provider("heartbeat", "/beat", listen)
    text = world.settings
    world.settings = lambda origin: text(origin) + f"monitoring:\n  heartbeatUrl: {origin}/beat\n"
    async with quoting(world, wait=150):
        world.providers["api"].fail(503, seconds=300)
        await trio.sleep(500)
    assert len([at for at in beats if at < 150]) == 3
    assert not [at for at in beats if 160 < at < 450]
    assert beats[-1] > 450


@simulated
async def test_the_journal_stays_small_over_a_day():
    world = sandbox(
        setup={"offerLifetimeSeconds": 1800}, ladder={"loopIntervalSeconds": 3600, "rungCount": 1}
    )
    async with quoting(world, wait=86_400) as process:
        db = sqlite3.connect(process.folder.path / "journal.db")
        (rows,) = db.execute("SELECT count(*) FROM records").fetchone()
        db.close()
        assert len(sent(world)) > 40
        assert rows < 8


@pytest.mark.parametrize("ratifier", [ECRECOVER, SETTER], ids=["ecrecover", "setter"])
@simulated
async def test_a_publish_that_is_too_dear_costs_no_cancel(ratifier):
    world = sandbox(ratifier=ratifier)
    world.node.base_fee_wei = 60 * 10**9
    world.node.mine()
    async with quoting(world, wait=1000) as process:
        assert sent(world) == []
        assert "fee ceiling" in process.events.named("bot.halted")[0].message


@pytest.mark.parametrize("trouble", ["silent", "frozen"])
@simulated
async def test_a_stop_goes_through_the_second_node_whatever_ails_the_first(trouble):
    async with quoting(
        world := sandbox(fallback_rpc=True, setup={"requestTimeoutMs": 20_000}), wait=1300
    ) as process:
        if trouble == "silent":
            world.providers["rpc"].fail("hang")
        else:
            world.rpc.frozen_at, world.rpc.drop_sends = world.node.sync().number, True
        await trio.sleep(120)
        assert (await process.stop(), world.takeable()) == (True, [])


@simulated
async def test_one_markets_validation_failing_leaves_the_other_quoted():
    def about_the_second(request):
        validating = request.url.path.endswith("validate")
        data = validating and from_hex(json.loads(request.content)["payload"])
        return data and payload.decode(data)[0].offer.market == world.markets[1]

    failing(world := sandbox(markets=2), "api", about_the_second, 400)
    async with quoting(world, wait=600):
        assert (markets_quoted(world), sent(world)) == ({world.markets[0]}, ["publish"])


@simulated
async def test_a_withdrawal_does_not_wait_behind_another_markets_stuck_publish():
    async with quoting(world := sandbox(markets=2)) as process:
        busy, broken = world.markets
        world.fill(busy, buy=True)
        await process.events.next("offers.cancelled")
        failing(
            world,
            "rpc",
            lambda request: b"RawTransaction" in request.content and len(request.content) > 2000,
        )
        await trio.sleep(4)
        failing(world, "api", lambda request: f"books/{to_hex(broken.id)}" in request.url.path)
        await trio.sleep(15)
        assert broken not in markets_quoted(world)


@simulated
async def test_a_withdrawn_market_that_matures_is_no_longer_probed():
    world = sandbox(markets=2, days_to_maturity=0, ladder={"loopIntervalSeconds": 600})
    await trio.sleep(5.8 * 3600)
    failing(
        world, "api", lambda request: f"books/{to_hex(world.markets[0].id)}" in request.url.path
    )
    async with quoting(world, wait=900):
        before = world.providers["api"].requests
        await trio.sleep(120)
        assert world.providers["api"].requests - before < 10


@simulated
async def test_fills_that_use_up_an_exact_allowance_do_not_latch():
    world = sandbox()
    world.node.transact(
        world.maker, Contract(USDC).call("approve(address,uint256)", MIDNIGHT, 10_000 * ONE)
    )
    async with quoting(world) as process:
        world.fill(world.markets[0], buy=True)
        await trio.sleep(30)
        assert (len(world.takeable()), process.events.named("bot.halted")) == (10, [])


@simulated
async def test_the_references_state_file_is_adopted_checked_on_chain_and_left_unchanged():
    world = sandbox()
    live, filled = (
        world.sign(world.key, world.markets[0], buy=True, rate_bps=500, assets=n * ONE)
        for n in (1, 2)
    )
    world.node.transact(TAKER, take(filled, units_bought(2 * ONE, filled.offer.tick)))
    rungs = [
        {"index": n, "assets": str(item.offer.max_assets)} for n, item in enumerate((live, filled))
    ]
    groups = [
        {"groupId": to_hex(item.offer.group), "side": "higher", "rungIndexes": [n]}
        for n, item in enumerate((live, filled))
    ]
    text = json.dumps(
        {"version": 1, "publications": [{"quote": {"higher": rungs}, "groups": groups}]}
    )
    name = keccak(f'{{"strategy":"ladder","maker":"{checksummed(world.maker)}"}}'.encode())
    async with running(bot, world) as process:
        await process.kill()
        path = process.folder.path.parents[1] / "morpho-quoter-bot" / f"{to_hex(name)}.json"
        path.parent.mkdir()
        path.write_text(text)
        await process.start()
        await trio.sleep(30)
        assert (sent(world), path.read_text()) == (["multicall", "publish"], text)
        assert [item.offer.group in world.transactions()[0].data for item in (live, filled)] == [
            True,
            False,
        ]
