"""A database of the first release keeps every row, and gains what that release could not see."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa
import trio
from alembic import command, config

from botkit import now
from botkit.abi import to_hex
from botkit.config import Secret
from botkit.testing import simulated
from bots.indexer.cow import contracts
from bots.indexer.cow.orders import owner_of
from bots.indexer.sandbox import stand_ins
from bots.indexer.sandbox.world import SAFE, SHED, USER
from bots.indexer.store import tables
from bots.indexer.store.database import Database
from bots.indexer.store.engines import open_engine
from tests.support.cow import (
    created,
    fills,
    hide_logs,
    indexing,
    sandbox,
    stored,
    until_ready,
)
from tests.support.meddling import per_call

DUMP = Path(__file__).parents[1] / "formats" / "indexer-0001.sql"
GONE = {"history_offset": 0, "ended_hash": None}


def copy_as_released(source, url):
    """Put the rows of an SQLite database into one of revision 0001. Returns them, by table."""
    engine, copied = open_engine(Secret(url), Path()), {}
    with engine.execution_options(writing=True).begin() as connection:
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "bots.indexer.store:migrations")
        command.upgrade(settings, "0001")
        for name in set(sa.inspect(connection).get_table_names()) - {"botkit_version"}:
            names = [column["name"] for column in sa.inspect(connection).get_columns(name)]
            kept = [
                tables.metadata.tables[name].c[column] for column in names if column not in GONE
            ]
            found = source.execute(
                f"SELECT {', '.join(column.name for column in kept)} FROM {name}"
            )
            copied[name] = [dict(map(_typed, kept, row)) for row in found]
            gone = {column: GONE[column] for column in names if column in GONE}
            released = sa.table(
                name, *(sa.column(c.name, c.type) for c in kept), *map(sa.column, gone)
            )
            waits = {"retry_at": 0} if name == "orders" else {}
            for row in copied[name]:
                connection.execute(released.insert(), row | gone | waits)
    engine.dispose()
    return copied


def _typed(column, value):
    if isinstance(value, bytes):
        value = int.from_bytes(value)
    elif value is not None and isinstance(column.type, sa.JSON):
        value = json.loads(value)
    return column.name, bool(value) if isinstance(column.type, sa.Boolean) else value


def test_every_row_and_column_survives(database_url):
    with closing(sqlite3.connect(":memory:")) as source:
        source.executescript(DUMP.read_text())
        before = copy_as_released(source, database_url)
    assert all(before.values())
    with closing(Database(Secret(database_url), Path())) as database:
        for name, rows in before.items():
            names = [column for column in rows[0] if (name, column) != ("orders", "retry_at")]
            query = sa.select(*tables.metadata.tables[name].c[tuple(names)])
            after = database.read_now(lambda connection, q=query: connection.execute(q).all())
            expected = [tuple(row[column] for column in names) for row in rows]
            assert sorted(map(repr, map(tuple, after))) == sorted(map(repr, expected))


@simulated
async def test_it_gains_fills_roots_proxies_and_right_totals_and_loses_a_forgery(database_url):
    world = sandbox(history=True)
    usual, first_factory = world.settings, to_hex(contracts.SHED_FACTORIES[0])
    adapter_factories = (*contracts.ADAPTER_FACTORIES, stand_ins.IMPOSTOR_ADAPTER_FACTORY)

    def use(**variables):
        more = "".join(f"{name}={value}\n" for name, value in variables.items())
        world.settings = lambda origin: usual(origin) + more

    use(COWSHED_FACTORIES=first_factory, AAVE_FACTORIES=",".join(map(to_hex, adapter_factories)))
    show = hide_logs(world, contracts.TRADE, contracts.ROOT_SET)
    shed = bytes([0x5F] * 20)
    async with indexing(world) as old:
        keeper = await created(world, stand_ins.good_after_time(1, end=int(now()) + 86_400), shed)
        world.node.queue(USER, stand_ins.build_shed(shed, contracts.SHED_FACTORIES[3]))
        world.market.fill(await created(world, twice := stand_ins.twap(101, t=3600)))
        await created(world, twice)
        (leaf,) = world.market.set_root(SHED, [stand_ins.twap(102, t=3600, t0=int(now()))])
        await trio.sleep(30)
        missed = {world.market.fill(keeper), world.market.fill(leaf)}
        forged = world.market.solver.flash_loan(USER, factory=stand_ins.IMPOSTOR_ADAPTER_FACTORY)
        await trio.sleep(400)
        await old.process.kill()
        assert not missed & fills(old).keys()
        with closing(sqlite3.connect(old.process.folder.path / "indexer.db")) as source:
            # As that release had them: every run in the totals, and any clone for an adapter.
            source.execute(
                "UPDATE generators SET additional_data = json_set(additional_data,"
                " '$.executedSellAmount', '7') WHERE creation_id != event_id"
            )
            source.execute(
                "INSERT INTO owner_mappings SELECT chain_id, ?, owner, 'flash_loan_helper',"
                " tx_hash, block_number, 1, user FROM owner_mappings LIMIT 1",
                [to_hex(owner_of(forged))],
            )
            copy_as_released(source, database_url)
    show()
    world.market.set_root(SHED, [leaf.params, stand_ins.twap(103, t=3600, t0=int(now()))])
    world.new_twap(SAFE)

    async def seen(client):
        await until_ready(client)
        await trio.sleep(30)
        owners = stored(client, tables.owner_mappings, "address", "owner")
        roots = stored(client, tables.merkle_roots, "event_id", "status", "resolved_owner")
        shown = "eventId", "status", "resolvedOwner", "additionalData", "decodedParams"
        generators = [
            [generator[name] for name in shown] for generator in await client.generators()
        ]
        return fills(client), owners, roots, generators

    await trio.sleep(30)
    use(DATABASE_URL=database_url)
    async with indexing(world, wait=0) as upgraded:
        await until_ready(upgraded)
        assert missed <= fills(upgraded).keys()
        after = await seen(upgraded)
        assert upgraded.events.named("chain.reorg", "log.late") == []
    use()
    async with indexing(world, wait=0) as fresh:
        assert after == await seen(fresh)


@simulated
async def test_a_trade_under_an_old_root_is_kept_though_it_comes_before_the_scan_finds_the_root(
    tmp_path,
):
    def refuse_old_logs(call):
        wanted = call["params"][0] if call["method"] == "eth_getLogs" else {}
        is_old = "fromBlock" in wanted and int(wanted["fromBlock"], 16) <= root_block
        return {"error": {"code": -32603, "message": "busy"}} if is_old else None

    world, url = sandbox(), f"sqlite:///{tmp_path}/released.db"
    show = hide_logs(world, contracts.ROOT_SET)
    async with indexing(world) as old:
        root_block = world.node.sync().number + 1
        (leaf,) = world.market.set_root(SAFE, [stand_ins.twap(1, t=3600)], "ipfs")
        await trio.sleep(600)
        await old.process.kill()
        with closing(sqlite3.connect(old.process.folder.path / "indexer.db")) as source:
            copy_as_released(source, url)
    show()
    usual, relent = world.settings, per_call(world.providers["rpc"], refuse_old_logs)
    world.settings = lambda origin: f"{usual(origin)}DATABASE_URL={url}\n"
    async with indexing(world) as upgraded:
        uid = world.market.fill(leaf)
        await trio.sleep(200)
        assert stored(upgraded, tables.merkle_roots, "root") == []
        relent()
        await until_ready(upgraded)
        assert stored(upgraded, tables.trades, "order_uid") == [(to_hex(uid),)]
