"""What anyone can put on chain neither stops the indexer nor keeps it unready."""

import httpx
import pytest
import trio
from attrs import astuple

from botkit import now
from botkit.abi import ZERO_ADDRESS, Contract, to_hex
from botkit.reads import Absent
from botkit.testing import simulated
from bots.indexer.cow.contracts import COMPOSABLE_COW
from bots.indexer.policies import Answered, Moment, Tracked, transition
from bots.indexer.sandbox import stand_ins
from bots.indexer.store import tables, work
from tests.support.cow import indexing, meddle, sandbox, status_of, stored, until_ready

STRANGER, NEIGHBOUR = (1).to_bytes(20), (2).to_bytes(20)


async def forbid():
    return httpx.Response(403)


async def fail():
    return httpx.Response(500)


async def garble():
    return httpx.Response(200, json=[{"uid": None}])


def refused_listings(client):
    gauges = client.process.root.gauges()
    return sum(gauge.value for gauge in gauges if gauge.labels.get("kind") == "refused_listings")


@pytest.mark.parametrize("refuse", [forbid, fail, garble, trio.sleep_forever])
@simulated
async def test_an_owner_whose_listing_is_always_refused_is_counted_and_not_waited_for(refuse):
    async def refuse_the_stranger(request):
        return await refuse() if to_hex(STRANGER) in request.url.path else None

    world = sandbox()
    for owner in (STRANGER, NEIGHBOUR):
        world.new_twap(owner, n=20, t=60)
    await trio.sleep(7200)
    relent = meddle(world, "orderbook", refuse_the_stranger)
    async with indexing(world, wait=0) as client:
        await until_ready(client, 300)
        for _ in range(600):
            await trio.sleep(0.25)
            assert client.process.ready
        assert (await status_of(client), refused_listings(client)) == (["Active", "Completed"], 1)
        relent()
        await trio.sleep(150)
        assert (await status_of(client), refused_listings(client)) == (["Completed"] * 2, 0)


def test_a_part_that_is_never_posted_costs_few_lookups():
    part, times = Tracked(opens_at=1000, valid_to=1000, due_at=1000), []
    while part.due_at is not None:
        times.append(part.due_at)
        part = transition(part, Answered(Absent(), Moment(len(times), part.due_at)), 1200)
    assert (part.status, times) == ("expired", [1000, 1001, 1031, 2201])


@simulated
async def test_large_inputs_are_polled_a_few_at_a_time_and_all_in_the_end(monkeypatch):
    def noting_sizes(*arguments, **options):
        due = pollable(*arguments, **options)
        sizes.append(len(due))
        return due

    sizes, pollable = [], work.pollable
    monkeypatch.setattr(work, "pollable", noting_sizes)
    monkeypatch.setattr(work, "_MOST_INPUT_CHARACTERS", 500)  # between one input and two
    world = sandbox()
    for salt in range(6):
        world.market.create(STRANGER, stand_ins.trade_above_threshold(salt))
    async with indexing(world, wait=90) as client:
        assert [bool(row["lastPollResult"]) for row in await client.generators()] == [True] * 6
    assert max(sizes) == 2


@pytest.mark.parametrize("wait", [0, 12], ids=["in one block", "block by block"])
@simulated
async def test_a_root_that_is_set_again_and_again_adds_no_work_for_each_part(wait):
    async with indexing(world := sandbox()) as client:
        tree = [stand_ins.twap(1, n=40, t=3600, t0=int(now()) + 3600)]
        for _ in range(6):
            world.node.sync()
            world.market.set_root(STRANGER, tree)
            await trio.sleep(wait)
        await trio.sleep(30)
        assert len(stored(client, tables.creations, "id")) == 6
        assert len(stored(client, tables.yields, "order_uid")) == 40
        assert (await status_of(client), await client.statuses()) == (["Active"], [None] * 40)


@simulated
async def test_a_start_that_changes_in_every_block_does_not_keep_it_unready():
    signature = "createWithContext((address,bytes32,bytes),address,bytes,bool)"
    params = stand_ins.twap(1, t=3600)
    unlogged = Contract(COMPOSABLE_COW).call(signature, astuple(params), ZERO_ADDRESS, b"", False)
    async with indexing(world := sandbox()) as client:
        created_after = world.node.sync().number
        world.market.create(STRANGER, params, with_context=False)
        while world.node.sync().number == created_after:
            await trio.sleep(1)
        for _ in range(50):
            world.node.queue(STRANGER, unlogged)
            await trio.sleep(6)
            last_start = world.node.sync().timestamp
            assert client.process.ready
        await trio.sleep(300)
        (generator,) = await client.generators()
        assert int(generator["decodedParams"]["t0"]) >= last_start
