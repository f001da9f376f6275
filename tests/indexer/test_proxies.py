"""Whose an order is: only a known factory can make a contract someone's proxy."""

import pytest
import trio

from botkit.abi import from_hex, to_hex
from botkit.testing import simulated
from bots.indexer.config import load
from bots.indexer.cow import contracts
from bots.indexer.cow.orders import owner_of
from bots.indexer.sandbox import stand_ins
from bots.indexer.sandbox.world import SHED, USER
from tests.support.cow import created, indexing, sandbox, until_ready
from tests.support.meddling import per_call

CURRENT_FACTORIES = [
    "0x5E284e80F3bd6A7D80A8500D9c49878028110848",
    "0x221c28Ec177CF7da6f837DfD0052Ba8F265Fb4CA",
    "0x0a654985c5856Ab562237286f36d55c0FF637213",
    "0xC94F7D71d022e773B0B516841ff867C06f39726B",
]


async def users(client):
    return [generator["resolvedOwner"] for generator in await client.generators()]


@pytest.mark.parametrize("in_history", [False, True])
@simulated
async def test_only_an_adapter_that_a_known_factory_made_is_its_users(in_history):
    def trade():
        loan, impostor = world.market.solver.flash_loan, stand_ins.IMPOSTOR_ADAPTER_FACTORY
        uids = [
            loan(USER),
            loan(USER, implementation=stand_ins.UNKNOWN_ADAPTER),
            loan(USER, factory=impostor),
            loan(USER, factory=impostor, implementation=stand_ins.IMPOSTOR_ADAPTER),
        ]
        for uid in uids:
            world.new_twap(owner_of(uid))
        return uids

    world = sandbox()
    if in_history:
        uids = trade()
        await trio.sleep(20_000)
    async with indexing(world) as client:
        if not in_history:
            uids = trade()
            await trio.sleep(30)
        loans = await client.all("flashLoanOrders", "orderUid type")
        assert {loan["orderUid"]: loan["type"] for loan in loans} == {
            to_hex(uids[0]): "CollateralSwap",
            to_hex(uids[1]): None,
        }
        assert await users(client) == [to_hex(USER)] * 2 + [
            to_hex(owner_of(uid)) for uid in uids[2:]
        ]


@simulated
async def test_the_sheds_of_cows_current_factories_are_their_users():
    world = sandbox()
    for number, factory in enumerate(CURRENT_FACTORIES, 1):
        world.node.queue(USER, stand_ins.build_shed(number.to_bytes(20), from_hex(factory)))
        world.new_twap(number.to_bytes(20))
    async with indexing(world) as client:
        assert await users(client) == [to_hex(USER)] * 4


@pytest.mark.parametrize("log_timestamps", [False, True])
@simulated
async def test_a_factory_that_is_added_later_is_backfilled_once(database_url, log_timestamps):
    world = sandbox(database_url, COWSHED_FACTORIES=to_hex(contracts.SHED_FACTORIES[0]))
    world.rpc.log_timestamps = log_timestamps
    await created(world, stand_ins.twap(1, t=86_400), SHED)
    world.node.queue(USER, stand_ins.build_shed(SHED, from_hex(CURRENT_FACTORIES[0])))
    built = world.node.mine()
    async with indexing(world, wait=300) as client:
        assert await users(client) == [to_hex(SHED)]
        await client.process.kill()
        client.process.config = load_without(client, "COWSHED_FACTORIES")
        await client.process.start()
        await trio.sleep(0.01)
        await until_ready(client)
        assert await users(client) == [to_hex(USER)]
        times = await client.all("transactions", "blockTimestamp", 'orderBy: "blockNumber"')
        assert times[-1] == {"blockTimestamp": str(built.timestamp)}
        await client.process.kill()
        before = world.providers["rpc"].calls["eth_getLogs"]
        await client.process.start()
        await trio.sleep(5)
        assert world.providers["rpc"].calls["eth_getLogs"] - before <= 2


def load_without(client, variable):
    lines = client.process._sandbox.settings("http://sandbox.invalid").splitlines()
    pairs = (line.split("=", 1) for line in lines)
    return load(None, {name: value for name, value in pairs if name != variable})


@simulated
async def test_a_flash_loan_is_stored_though_calls_are_served_late():
    (world := sandbox(history=True)).delay_calls(2)
    async with indexing(world, wait=60) as client:
        world.market.solver.flash_loan(USER)
        await trio.sleep(90)
        assert len(await client.all("flashLoanOrders", "orderUid")) == 2
        assert (client.process.ready, client.events.named("bot.halted")) == (True, [])


@simulated
async def test_a_backfill_loses_no_flash_loan_to_a_backend_that_lacks_its_trade():
    world, spoilt = sandbox(), []
    uid = world.market.solver.flash_loan(USER)
    block = world.node.mine()
    await trio.sleep(20_000)

    def pruned_once(call):
        where = call["params"][0] if call["method"] == "eth_getLogs" else {}
        if where.get("blockHash") == to_hex(block.hash) and "topics" in where and not spoilt:
            spoilt.append(call)
            return {"result": []}
        return None

    per_call(world.providers["rpc"], pruned_once)
    async with indexing(world) as client:
        await until_ready(client)
        assert await client.all("flashLoanOrders", "orderUid") == [{"orderUid": to_hex(uid)}]
    assert spoilt
