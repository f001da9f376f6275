"""`botkit indexer recheck`, with nothing but the database between it and the writer."""

import pytest
import sqlalchemy as sa
import trio

from botkit import now
from botkit.abi import to_hex
from botkit.ops import run_command
from botkit.testing import simulated
from bots.indexer.cli import bot
from bots.indexer.cow import contracts
from bots.indexer.sandbox import stand_ins
from bots.indexer.sandbox.world import SAFE, SHED, USER
from bots.indexer.store import tables
from bots.indexer.tree import open_database
from tests.support.cow import (
    Asked,
    created,
    fills,
    hide_logs,
    indexing,
    sandbox,
    status_of,
    stored,
)


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/orders.db"


def recheck(url, *arguments):
    environ = {"DATABASE_URL": url, "XDG_STATE_HOME": "another-machine"}
    return run_command(bot, ["recheck", *arguments], environ)


def damage(client, *statements):
    with open_database(client.process.config, client.process.folder.path) as database:
        for statement in statements:
            database.write_now(lambda connection, s=statement: connection.execute(s))


async def everything(client):
    generators = stored(client, tables.generators, "event_id", "status", "resolved_owner")
    totals = [generator["additionalData"] for generator in await client.generators()]
    return generators, totals, stored(client, tables.orders, "order_uid", "status"), fills(client)


@simulated
async def test_a_recheck_of_everything_that_is_right_changes_nothing(database_url):
    async with indexing(sandbox(database_url, history=True)) as client:
        before = await everything(client)
        client.events.clear()
        assert recheck(database_url, "--blocks", "0-999999") == 0
        assert recheck(database_url, "--owner", to_hex(USER)) == 0
        assert recheck(database_url, "--generator", before[0][0][0]) == 0
        for _ in range(40):
            await trio.sleep(1)
            assert client.process.ready
        assert len(client.events.named("recheck.started")) == 3
        assert client.events.named("orders.updated") == []
        assert await everything(client) == before
        assert stored(client, tables.scans, "id") == stored(client, tables.rechecks, "id") == []


@pytest.mark.parametrize("subject", ["--owner", "--generator", "--blocks"])
@simulated
async def test_it_mends_lost_and_wrong_rows_of_its_subject_and_asks_about_no_other(url, subject):
    world = sandbox(url)
    world.node.queue(USER, stand_ins.build_shed(SHED))
    twap = await created(world, stand_ins.twap(1, t=60), SHED)
    world.market.fill(twap)
    last_block = world.node.sync().number + 2
    await trio.sleep(4000)
    await created(world, stand_ins.twap(2, t=60), SAFE)
    await trio.sleep(4000)
    async with indexing(world) as client:
        before, orders = await everything(client), tables.orders
        first, second, third = [order["orderUid"] for order in await client.orders()][:3]
        wrong = {"status": "fulfilled", "book_status": "cancelled", "executed_sell_amount": 5}
        damage(
            client,
            tables.trades.delete(),
            orders.delete().where(orders.c.order_uid == first),
            orders.update().where(orders.c.order_uid == second).values(status="open"),
            orders.update()
            .where(orders.c.order_uid == third)
            .values(wrong | {"book_status": None}),
            tables.generators.update()
            .where(tables.generators.c.owner == to_hex(SHED))
            .values(status="Active", additional_data=None),
        )
        asked, event_id = Asked(world), before[0][0][0]
        value = {"--owner": to_hex(USER), "--generator": event_id, "--blocks": f"0-{last_block}"}
        assert recheck(url, subject, value[subject]) == 0
        await trio.sleep(30)
        assert await everything(client) == before
        assert len(stored(client, tables.trades, "order_uid")) == 1
        assert asked.uids.keys() == {first, second, third}


@pytest.mark.parametrize("subject", [("--owner", to_hex(SAFE)), ("--blocks", "0-999999")])
@simulated
async def test_it_finds_logs_that_a_node_left_out_even_those_before_a_stored_one(url, subject):
    async with indexing(world := sandbox(url)) as client:
        show = hide_logs(world, contracts.ORDER_CREATED, contracts.ROOT_SET, contracts.TRADE)
        world.market.fill(await created(world, params := stand_ins.twap(1, n=2, t=3600)))
        world.market.set_root(SAFE, [stand_ins.twap(2, n=2, t=3600, t0=int(now()))])
        await trio.sleep(400)
        show()
        await created(world, params)
        world.market.set_root(SAFE, [])
        await trio.sleep(30)
        assert len(await client.statuses()) == 2
        assert recheck(url, *subject) == 0
        await trio.sleep(30)
        async with indexing(sandbox_with_another_database(world)) as fresh:
            assert await client.statuses() == await fresh.statuses()
            assert sorted(await status_of(client)) == ["Active", "Cancelled"]
            assert fills(client).keys() == fills(fresh).keys() != set()


def sandbox_with_another_database(world):
    usual = world.settings
    world.settings = lambda origin: usual(origin).replace("orders.db", "fresh.db")
    return world


@simulated
async def test_it_brings_back_a_generator_that_was_wrongly_cancelled(url):
    async with indexing(world := sandbox(url)) as client:
        await created(world, stand_ins.twap(1, t=3600))
        head = world.node.head
        ended = {"ended_block": head.number, "ended_time": head.timestamp, "ended_by": "removal"}
        damage(
            client,
            tables.creations.update().values(ended),
            sa.update(tables.generators).values(status="Cancelled"),
        )
        assert recheck(url, "--owner", to_hex(SAFE)) == 0
        await trio.sleep(60)
        assert await status_of(client) == ["Active"]
        assert await client.statuses() == ["open", None, None]


@simulated
async def test_a_request_that_makes_no_sense_is_refused_and_one_that_does_waits_for_a_writer(
    url, capsys
):
    assert recheck(url, "--owner", to_hex(SAFE)) == 1
    async with indexing(sandbox(url, history=True)) as client:
        await client.process.kill()
        assert recheck(url, "--generator", "1" * 75) == 1
        assert recheck(url, "--blocks", "900000-900001") == 1
        assert recheck(url, "--owner", to_hex(SAFE), "--chain", "base") == 1
        for arguments in (["--blocks", "5-4"], ["--owner", "0x5"], ["--generator", "7"], []):
            with pytest.raises(SystemExit, match="2"):
                recheck(url, *arguments)
        said = capsys.readouterr().err
        assert all(words in said for words in ("nothing is indexed", "no generator", "only from"))
        assert stored(client, tables.rechecks, "id") == []
        assert recheck(url, "--blocks", "5") == 0
        await client.process.start()
        await trio.sleep(10)
        assert "blocks 5 to 5" in client.events.named("recheck.started")[0].message


@simulated
async def test_one_whose_logs_the_node_no_longer_has_is_given_up_and_harms_nothing(url):
    async with indexing(world := sandbox(url, history=True)) as client:
        before = fills(client)
        world.providers["rpc"].prune(world.node.head.number - 64, headers=True)
        assert recheck(url, "--blocks", "0-3000") == 0
        await client.events.next("scan.abandoned")
        await trio.sleep(1)
        assert (fills(client), stored(client, tables.scans, "id")) == (before, [])
        assert (client.process.ready, client.events.named("bot.halted")) == (True, [])


@simulated
async def test_a_generator_that_it_finds_gains_its_trades_from_beyond_the_range(url):
    async with indexing(world := sandbox(url)) as client:
        show = hide_logs(world, contracts.ORDER_CREATED)
        first = world.node.sync().number
        twap = await created(world, stand_ins.twap(1, t=3600))
        last = world.node.sync().number
        uid = world.market.fill(twap)
        await trio.sleep(400)
        show()
        assert recheck(url, "--blocks", f"{first}-{last}") == 0
        await trio.sleep(30)
        assert stored(client, tables.trades, "order_uid") == [(to_hex(uid),)]


@pytest.mark.parametrize("held_seconds", [1, 20], ids=["before it is seen", "after"])
@simulated
async def test_logs_that_a_reorg_takes_while_a_scan_reads_them_are_not_kept(url, held_seconds):
    async def reorg_behind_the_reply(request, inner):
        reply = await inner(request)
        if not reorged and f'"fromBlock":"{hex(fork - 50)}"'.encode() in request.content:
            reorged.append(world.node.reorg(world.node.sync().number - fork, requeue=False))
            await trio.sleep(held_seconds)
        return reply

    async with indexing(world := sandbox(url)) as client:
        kept, reorged = await created(world, stand_ins.twap(1, t=3600)), []
        fork = world.node.sync().number
        world.market.fill(kept)
        await created(world, stand_ins.twap(2, t=3600), SHED)
        assert stored(client, tables.trades, "order_uid")
        world.providers["rpc"].intercept(reorg_behind_the_reply)
        assert recheck(url, "--blocks", f"{fork - 50}-999999") == 0
        await trio.sleep(90)
        assert reorged
        assert (await status_of(client), fills(client)) == (["Active"], {})
        assert stored(client, tables.trades, "order_uid") == []
        assert stored(client, tables.scans, "id") == []
        assert client.process.ready
