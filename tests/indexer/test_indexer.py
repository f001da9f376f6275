"""The lives of generators, seen through the API on both databases."""

import trio

from botkit import now
from botkit.abi import from_hex, to_hex, words
from botkit.ops import problems
from botkit.testing import Node, RpcServer, simulated
from bots.indexer.cow import contracts
from bots.indexer.cow.handlers import HANDLERS
from bots.indexer.cow.params import Params
from bots.indexer.sandbox import stand_ins
from bots.indexer.sandbox.world import SAFE, SHED, USER
from tests.support.cow import created, indexing, sandbox, status_of


@simulated
async def test_a_twaps_life(database_url):
    async with indexing(world := sandbox(database_url)) as client:
        twap = await created(world, stand_ins.twap(1, t=120))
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
async def test_the_same_order_created_again_is_one_generator_and_comes_back_to_life(database_url):
    async with indexing(world := sandbox(database_url)) as client:
        twap = await created(world, params := stand_ins.twap(1, t0=int(now()), t=600))
        world.market.remove(twap)
        await trio.sleep(40)
        assert await client.statuses() == ["cancelled"] * 3
        await created(world, params)
        assert await status_of(client) == ["Active"]
        assert await client.statuses() == ["open", None, None]


@simulated
async def test_created_again_with_a_new_start_it_yields_new_parts_and_keeps_its_fills(database_url):
    async with indexing(world := sandbox(database_url)) as client:
        world.market.fill(await created(world, params := stand_ins.twap(1, n=2, t=600)))
        await created(world, params)
        assert await client.statuses() == ["fulfilled", "open", "cancelled", None]
        (generator,) = await client.generators()
        assert int(generator["decodedParams"]["t0"]) == max(
            block.timestamp for block in world.node.busy_blocks()
        )


@simulated
async def test_two_generators_share_a_uid_which_lives_while_either_does(database_url):
    async with indexing(world := sandbox(database_url)) as client:
        terms = {"t0": int(now()), "n": 2, "t": 600, "app_data": 0}
        first, second = [await created(world, stand_ins.twap(salt, **terms)) for salt in (1, 2)]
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
        await created(world, stand_ins.twap(1), with_context=False)
        assert [row["validTo"] for row in await client.orders()] == [299, 599, 899]
        assert await client.statuses() == ["expired"] * 3
        assert await status_of(client) == ["Completed"]


@simulated
async def test_malformed_enormous_and_far_future_orders_stall_nothing(database_url):
    async with indexing(world := sandbox(database_url)) as client:
        for params in [
            Params(HANDLERS["TWAP"], words(1), b"\xff" * 100),
            Params(bytes([9] * 20), words(2), b"'; DROP TABLE orders; --\0"),
            stand_ins.twap(3, n=1),
            stand_ins.twap(4, n=2**32 - 1, t=1, t0=1),
            stand_ins.twap(5, n=3277, t=3600),
            stand_ins.twap(6, t0=2**32 - 700, amount=2**256 - 1),
        ]:
            world.node.queue(USER, stand_ins.create(params))
        world.market.fill(twap := await created(world, stand_ins.twap(7)))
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
async def test_a_mapping_that_comes_late_updates_stored_rows_and_goes_with_a_reorg(database_url):
    async def resolved():
        return [
            (row["resolvedOwner"], row["ownerAddressType"]) for row in await client.generators()
        ]

    async with indexing(world := sandbox(database_url)) as client:
        await created(world, stand_ins.twap(1), SHED)
        world.node.sync()
        world.node.queue(USER, stand_ins.build_shed(SHED))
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
    for address, code in {
        **stand_ins.runtime_code(),
        circles: bytes.fromhex("60075f5260205ff3"),
    }.items():
        gnosis.edit(address, code=code)
    tokens, until = (stand_ins.SELL_TOKEN, stand_ins.BUY_TOKEN), 2**32 - 1
    gnosis.transact(
        SAFE, stand_ins.create(Params(circles, words(1), words(tokens[1], 9, until, 0)))
    )
    stop_loss = words(*tokens, 5, 6, 0, 0, True, True, until, 0, 0, 1, 1)
    gnosis.transact(SAFE, stand_ins.create(Params(HANDLERS["StopLoss"], words(2), stop_loss)))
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
        await created(world, stand_ins.twap(1))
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
async def test_a_status_change_between_blocks_moves_the_clients_cursor():
    async with indexing(world := sandbox()) as client:
        world.providers["orderbook"].fail_next(403)
        world.new_twap(SAFE)
        await client.events.next("ob:unavailable")
        seen = (await client.get("/status")).json()["mainnet"]["block"]["number"]
        await client.events.next("orders.updated")
        assert await client.all("discreteOrders", "status", f"where: {{updatedAtBlock_gt: {seen}}}")
