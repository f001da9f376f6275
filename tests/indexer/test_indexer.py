"""The production actors on the sandbox in virtual time, on both databases."""

import httpx
import pytest
import trio
from attrs import evolve

from botkit import now
from botkit.abi import from_hex, to_hex, words
from botkit.ops import problems
from botkit.testing import Node, RpcServer, simulated
from bots.indexer.cow import contracts
from bots.indexer.cow.handlers import HANDLERS
from bots.indexer.cow.params import Params
from bots.indexer.sandbox import venue
from bots.indexer.sandbox.world import SAFE, SHED, USER
from tests.support.cow import created, hide_trades, indexing, meddle, sandbox, status_of


@simulated
async def test_a_twaps_life(database_url):
    async with indexing(world := sandbox(database_url)) as client:
        twap = await created(world, venue.twap(1, t=120))
        assert await client.statuses() == ["open", None, None]
        world.market.fill(twap)
        await trio.sleep(120)
        world.market.fill(twap, 40)
        await trio.sleep(30)
        assert await client.statuses() == ["fulfilled", "open", None]
        assert (await client.orders())[1]["executedSellAmount"] == str(4 * 10**17)
        await trio.sleep(240)
        assert await client.statuses() == ["fulfilled", "expired", "expired"]
        (generator,) = await client.generators()
        assert generator["status"] == "Completed"
        assert generator["additionalData"]["executedSellAmount"] == str(14 * 10**17)


@simulated
async def test_an_outage_decides_nothing_halts_nothing_and_shows_in_readiness(database_url):
    async with indexing(world := sandbox(database_url)) as client:
        world.providers["orderbook"].fail(503)
        twap = await created(world, venue.twap(1, t=120))
        world.market.fill(twap)
        world.market.remove(twap)
        await trio.sleep(150)
        assert await client.statuses() == ["fulfilled", None, None]  # by its log alone
        assert await status_of(client) == ["Cancelled"]
        assert "orderbook unavailable" in " ".join(problems(client.process.root))
        world.providers["orderbook"].recover()
        await trio.sleep(10)
        assert await client.statuses() == ["fulfilled", "cancelled", "cancelled"]
        assert (problems(client.process.root), client.events.named("bot.halted")) == ([], [])


@simulated
async def test_an_error_item_defers_that_order_alone_for_under_ten_seconds(database_url):
    async with indexing(world := sandbox(database_url)) as client:
        twap = await created(world, venue.twap(1, t=120))
        world.orderbook.broken.add(twap.uids[0])
        await trio.sleep(400)
        assert await client.statuses() == ["open", "expired", "expired"]
        world.orderbook.broken.clear()
        await trio.sleep(10)
        assert await client.statuses() == ["expired"] * 3


@simulated
async def test_an_expired_order_turns_fulfilled_when_the_orderbook_catches_up(database_url):
    hide_trades(world := sandbox(database_url))
    async with indexing(world) as client:
        world.market.fill(await created(world, venue.twap(1, n=2, t=60)), delay=300)
        await trio.sleep(200)
        assert await client.statuses() == ["expired", "expired"]
        await trio.sleep(170)
        assert await client.statuses() == ["fulfilled", "expired"]


@simulated
async def test_an_old_fill_that_by_uids_forgot_is_found_in_the_owners_listing(database_url):
    world = sandbox(database_url, history=True)
    world.orderbook.forgotten = set(world.orderbook.posted)
    hide_trades(world)
    async with indexing(world) as client:
        assert (await client.statuses())[:6] == ["fulfilled"] * 4 + ["expired"] * 2


@simulated
async def test_the_same_order_created_again_is_one_generator_and_comes_back_to_life(database_url):
    async with indexing(world := sandbox(database_url)) as client:
        twap = await created(world, params := venue.twap(1, t0=int(now()), t=600))
        world.market.remove(twap)
        await trio.sleep(40)
        assert await client.statuses() == ["cancelled"] * 3
        await created(world, params)
        assert await status_of(client) == ["Active"]
        assert await client.statuses() == ["open", None, None]


@simulated
async def test_created_again_with_a_new_start_it_yields_new_parts_and_keeps_its_fills(database_url):
    async with indexing(world := sandbox(database_url)) as client:
        world.market.fill(await created(world, params := venue.twap(1, n=2, t=600)))
        await created(world, params)
        assert await client.statuses() == ["fulfilled", "open", "cancelled", None]
        (generator,) = await client.generators()
        assert int(generator["decodedParams"]["t0"]) == max(
            b.timestamp for b in world.node.busy_blocks()
        )


@simulated
async def test_two_generators_share_a_uid_which_lives_while_either_does(database_url):
    async with indexing(world := sandbox(database_url)) as client:
        terms = {"t0": int(now()), "n": 2, "t": 600, "app_data": 0}
        first, second = [await created(world, venue.twap(salt, **terms)) for salt in (1, 2)]
        world.market.remove(first)
        await trio.sleep(40)
        assert await client.statuses() == ["open", None]
        world.market.fill(second)
        await trio.sleep(1200)
        assert await client.statuses() == ["fulfilled", "expired"]
        assert await status_of(client) == ["Cancelled", "Completed"]


@simulated
async def test_the_cabinet_corrects_a_start_that_is_not_the_blocks_time(database_url):
    async with indexing(world := sandbox(database_url)) as client:
        await created(world, venue.twap(1), with_context=False)
        assert [row["validTo"] for row in await client.orders()] == [299, 599, 899]
        assert await client.statuses() == ["expired"] * 3
        assert await status_of(client) == ["Completed"]


@simulated
async def test_a_reorg_undoes_a_creation_a_removal_and_a_fill(database_url):
    async with indexing(world := sandbox(database_url)) as client:
        kept = await created(world, venue.twap(1, t=3600))
        fork = world.node.sync().number
        world.node.mine()
        world.market.fill(kept)
        world.market.remove(kept)
        await created(world, venue.twap(2))
        await trio.sleep(30)
        assert await status_of(client) == ["Cancelled", "Active"]
        stamp = (await client.generators())[0]["updatedAtBlock"]
        world.providers["orderbook"].fail(503)
        world.node.reorg(world.node.sync().number - fork, requeue=False)
        await trio.sleep(30)
        assert await status_of(client) == ["Active"]
        assert await client.statuses() == ["open", None, None]
        assert int((await client.generators())[0]["updatedAtBlock"]) >= int(stamp)
        assert len(await client.all("transactions", "hash")) == 1


@simulated
async def test_a_reorg_deeper_than_all_it_knows_starts_again_and_stays_alive(database_url):
    async with indexing(world := sandbox(database_url, history=True)) as client:
        world.node.reorg(world.node.head.number, requeue=False)
        await trio.sleep(60)
        assert await client.generators() == []
        assert await client.statuses() == []
        assert problems(client.process.root) == []


@simulated
async def test_malformed_enormous_and_far_future_orders_stall_nothing(database_url):
    async with indexing(world := sandbox(database_url)) as client:
        for params in [
            Params(HANDLERS["TWAP"], words(1), b"\xff" * 100),
            Params(bytes([9] * 20), words(2), b"'; DROP TABLE orders; --\0"),
            venue.twap(3, n=1),
            venue.twap(4, n=2**32 - 1, t=1, t0=1),
            venue.twap(5, n=3277, t=3600),
            venue.twap(6, t0=2**32 - 700, amount=2**256 - 1),
        ]:
            world.node.queue(USER, venue.create(params))
        world.market.fill(twap := await created(world, venue.twap(7)))
        await trio.sleep(30)
        (filled,) = await client.all("discreteOrders", "orderUid", "where: {status: fulfilled}")
        assert filled["orderUid"] == to_hex(twap.uids[0])
        generators = await client.generators()
        assert [row["status"] for row in generators[:3]] == ["Completed", "Active", "Completed"]
        assert generators[0]["decodeError"] == "invalid_static_input"
        assert generators[1]["lastPollResult"] == "undecodable"
        late = await client.all(
            "candidateDiscreteOrders", "validTo", "where: {validTo_gt: 4000000000}"
        )
        assert sorted(row["validTo"] for row in late) == [2**32 - 401, 2**32 - 101]


@simulated
async def test_a_polled_type_yields_orders_without_end_beside_a_handler_that_burns_gas(
    database_url,
):
    world, burner = sandbox(database_url), bytes([9] * 20)
    world.node.edit(burner, code=b"\xfe")
    for salt in range(3):
        world.node.queue(USER, venue.create(Params(burner, words(salt), b"")))
    async with indexing(world) as client:
        world.market.fill(
            polled := await created(world, venue.trade_above_threshold(1, bucket_seconds=120))
        )
        await trio.sleep(300)
        assert [row["orderUid"] for row in await client.orders()] == [
            to_hex(uid) for uid in polled.uids
        ]
        assert await client.statuses() == ["fulfilled", "expired", "open"]


@pytest.mark.parametrize("owner", [SAFE, SHED], ids=["safe", "forwarder"])
@simulated
async def test_past_polled_orders_are_recovered_and_a_failed_page_is_resumed(database_url, owner):
    world = sandbox(database_url)
    polled = await created(world, venue.trade_above_threshold(1, bucket_seconds=60), owner)
    uid = world.market.fill(polled)
    for n in range(1100):
        world.orderbook.posted[words(n) + owner + bytes(4)] = evolve(
            world.orderbook.posted[uid], signature=b""
        )
    await trio.sleep(600)
    offsets, inner = [], world.providers["orderbook"]._handler

    async def second_page_fails_at_first(request):
        offsets.extend(request.url.params.get_list("offset"))
        fails = offsets == ["0", "1000"] and "offset" in request.url.params
        return httpx.Response(403) if fails else await inner(request)

    world.providers["orderbook"]._handler = second_page_fails_at_first
    async with indexing(world) as client:
        assert offsets == ["0", "1000", "1000"]
        assert (await client.orders())[0]["status"] == "fulfilled"
        assert (await client.generators())[0]["historyBackfilled"]


@simulated
async def test_a_mapping_that_comes_late_updates_stored_rows_and_goes_with_a_reorg(database_url):
    async def resolved():
        return [
            (row["resolvedOwner"], row["ownerAddressType"]) for row in await client.generators()
        ]

    async with indexing(world := sandbox(database_url)) as client:
        await created(world, venue.twap(1), SHED)
        world.node.sync()
        world.node.queue(USER, venue.build_shed(SHED))
        loan = world.market.solver.flash_loan(SHED)
        await trio.sleep(24)
        assert await resolved() == [(to_hex(USER), "cowshed_proxy")]
        reply = (await client.get(f"/api/orders/by-owner/{to_hex(USER)}")).json()
        (found,) = reply["flashLoanOrders"]
        assert found["orderUid"] == to_hex(loan)
        assert found["type"] == "CollateralSwap"
        assert found["sellAmountIntended"] == "5000"
        assert len(reply["orders"]) == 1
        world.node.reorg(2, requeue=False)
        await trio.sleep(24)
        assert await resolved() == [(to_hex(SHED), None)]
        assert await client.all("flashLoanOrders", "orderUid") == []


@simulated
async def test_a_stop_loss_and_a_circles_order_are_precomputed_and_chains_do_not_stall_each_other(
    database_url,
):
    gnosis = Node(100, block_seconds=5)
    circles = from_hex("0x43866c5602b0e3b3272424396e88b849796dc608")
    for address, code in {**venue.stand_ins(), circles: bytes.fromhex("60075f5260205ff3")}.items():
        gnosis.edit(address, code=code)
    tokens, until = (venue.SELL_TOKEN, venue.BUY_TOKEN), 2**32 - 1
    gnosis.transact(SAFE, venue.create(Params(circles, words(1), words(tokens[1], 9, until, 0))))
    stop_loss = words(*tokens, 5, 6, 0, 0, True, True, until, 0, 0, 1, 1)
    gnosis.transact(SAFE, venue.create(Params(HANDLERS["StopLoss"], words(2), stop_loss)))
    where = {
        "RPC_URL": "http://sandbox.invalid/gnosis",
        "ORDERBOOK_URL": "http://sandbox.invalid",
        "START_BLOCK": 0,
    }
    world = sandbox(database_url, **{f"GNOSIS_{name}": value for name, value in where.items()})
    world.add_provider("gnosis", "/gnosis", RpcServer(gnosis))
    world.providers["rpc"].fail("hang")
    async with indexing(world, wait=120) as client:
        found = await client.all(
            "candidateDiscreteOrders", "chainId sellAmount", 'orderBy: "sellAmount"'
        )
        assert found == [{"chainId": 100, "sellAmount": "5"}, {"chainId": 100, "sellAmount": "7"}]
        assert [event.fields["supervisor"] for event in client.events.named("bot.halted")] == [
            "mainnet"
        ]
        assert (await client.get("/ready")).status_code == 503


@simulated
async def test_a_contract_with_no_code_is_never_taken_for_a_removal(database_url):
    async with indexing(world := sandbox(database_url)) as client:
        await created(world, venue.twap(1))
        world.market.generators.clear()  # so that the watch-tower leaves it alone
        world.node.edit(contracts.COMPOSABLE_COW, code=b"")
        await client.events.next("bot.halted")
        assert await status_of(client) == ["Active"]


@simulated
async def test_readiness_says_when_the_data_is_old():
    async with indexing(world := sandbox()) as client:
        world.rpc.frozen_at = world.node.sync().number
        await trio.sleep(400)
        assert "mainnet's newest block is 4" in problems(client.process.root)[0]


@simulated
async def test_a_reorg_leaves_alone_the_fills_of_orders_that_ended_before_it():
    async with indexing(world := sandbox(history=True), wait=15) as client:
        world.providers["orderbook"].fail(503)
        world.node.reorg(3)
        await client.events.next("chain.reorg")
        assert (await client.statuses())[:6] == ["fulfilled"] * 4 + ["expired"] * 2


@simulated
async def test_an_open_order_that_fills_unseen_and_is_then_forgotten_is_found():
    hide_trades(world := sandbox())
    async with indexing(world) as client:
        twap = await created(world, venue.twap(1, n=2, t=60))
        world.providers["orderbook"].fail(503, seconds=1500)
        world.orderbook.forgotten.add(world.market.fill(twap))
        await trio.sleep(1520)
        assert await client.statuses() == ["fulfilled", "expired"]


@simulated
async def test_a_polled_order_that_traded_while_the_indexer_was_down_is_recovered():
    async with indexing(world := sandbox()) as client:
        polled = await created(world, venue.trade_above_threshold(1, bucket_seconds=60))
        await client.process.kill()
        await trio.sleep(200)
        world.node.sync()
        world.market.fill(polled)
        await trio.sleep(200)
        await client.process.start()
        await trio.sleep(30)
        assert "fulfilled" in await client.statuses()


@pytest.mark.parametrize(
    "reply", [httpx.Response(403), httpx.Response(200, json=[None])], ids=["403", "null item"]
)
@simulated
async def test_one_owners_failing_listing_holds_up_no_other_and_is_asked_for_again(reply):
    world, broken = sandbox(), [True]
    for owner in (USER, SAFE):
        world.new_twap(
            owner, n=300 if owner == SAFE else 2, t=1, t0=int(now()) - 5000 + (owner == SAFE) * 100
        )
        world.market.create(owner, venue.trade_above_threshold(1, threshold=10**6))

    async def fail_for_one(request):
        return reply if broken and to_hex(SAFE) in request.url.path else None

    meddle(world, "orderbook", fail_for_one)
    async with indexing(world) as client:
        assert await client.statuses() == ["expired"] * 2 + [None] * 300
        assert [row["historyBackfilled"] for row in await client.generators()] == [
            True,
            True,
            True,
            False,
        ]
        broken.clear()
        await trio.sleep(60)
        assert await client.statuses() == ["expired"] * 302


@pytest.mark.parametrize("fault", ["hang", 504])
@simulated
async def test_handlers_that_hang_or_break_the_node_delay_no_removal_and_halt_nothing(fault):
    async def fail_their_polls(request):
        if b"09" * 20 in request.content:
            return await trio.sleep_forever() if fault == "hang" else httpx.Response(fault)
        return None

    meddle(world := sandbox(), "rpc", fail_their_polls)
    for salt in range(6):
        world.node.queue(USER, venue.create(Params(bytes([9] * 20), words(salt), b"")))
    async with indexing(world) as client:
        world.market.remove(await created(world, venue.twap(1, t=3600)))
        await trio.sleep(60)
        assert (await status_of(client))[-1] == "Cancelled"
        assert client.events.named("bot.halted") == []


@simulated
async def test_a_status_change_between_blocks_moves_the_clients_cursor():
    async with indexing(world := sandbox()) as client:
        world.providers["orderbook"].fail_next(403)
        world.new_twap(SAFE)
        await client.events.next("ob:unavailable")
        seen = (await client.get("/status")).json()["mainnet"]["block"]["number"]
        await client.events.next("orders.updated")
        assert await client.all("discreteOrders", "status", f"where: {{updatedAtBlock_gt: {seen}}}")
