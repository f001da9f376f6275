"""The database's migrations, transactions, outages and indexes."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
import trio
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from botkit.config import Secret
from botkit.ops import CommandFailed, problems, run_command
from botkit.testing import simulated
from bots.indexer.api.app import Api
from bots.indexer.cli import bot
from bots.indexer.config import load
from bots.indexer.store import recording, tables
from bots.indexer.store.database import REVISION, Database, _revision
from tests.support.cow import PAGE, PARTS, TWAPS, Client, fill_database, indexing, sandbox


def opened(url):
    return closing(Database(Secret(url), Path()))


def test_the_migrations_give_exactly_the_tables(database_url):
    def differences(connection):
        context = MigrationContext.configure(connection, opts={"version_table": "botkit_version"})
        return compare_metadata(context, tables.metadata), _revision(connection)

    with opened(database_url) as database:
        assert database.read_now(differences) == ([], REVISION)


def test_a_database_from_a_newer_version_is_refused_and_left_alone(database_url, capsys):
    with opened(database_url) as database:
        leader = database.lead(1)
        database.write(
            leader, lambda db: db.exec_driver_sql("UPDATE botkit_version SET version_num = '9999'")
        )
        database.resign(leader)
    with opened(database_url) as database, pytest.raises(CommandFailed, match="newer botkit"):
        database.lead(1)
    assert (
        run_command(
            bot, ["start", "--api-only"], {"DATABASE_URL": database_url, "XDG_STATE_HOME": "."}
        )
        == 1
    )
    assert "newer botkit" in capsys.readouterr().err


def test_postgres_knows_a_tables_size_during_a_backfill(postgres):
    estimate = sa.text("SELECT reltuples FROM pg_class WHERE relname = 'orders'")
    with opened(postgres.new_database()) as database:
        fill_database(database, 100, 10)
        assert database.read_now(lambda connection: connection.scalar(estimate)) == 500


@simulated
async def test_a_steps_rows_and_its_cursor_commit_together(database_url, monkeypatch):
    real, failures = recording.summarise, [ZeroDivisionError()]

    def fail_once_at_the_end(rows, generator_ids):
        if generator_ids and failures:
            raise failures.pop()
        real(rows, generator_ids)

    monkeypatch.setattr(recording, "summarise", fail_once_at_the_end)
    async with indexing(world := sandbox(database_url, history=True)) as client:
        assert len(await client.generators()) == len(world.market.generators)
        client.events[:] = [
            event for event in client.events if event.fields.get("error") != "ZeroDivisionError"
        ]
        assert not failures


@simulated
async def test_a_database_outage_halts_and_resumes_and_loses_nothing(postgres):
    async with indexing(world := sandbox(postgres.new_database())) as client:
        postgres.stop()
        try:
            world.new_twap(bytes([1] * 20))
            await client.events.next("bot.halted")
            await trio.sleep(20)
            reply = await client.post("{ transactions { totalCount } }")
            shown = reply.text + repr(client.events) + repr(problems(client.process.root))
            assert reply.status_code == 503
            assert "database is unavailable" in reply.text
            assert not any(word in shown for word in ("hunter2", "127.0.0.1", "SELECT"))
        finally:
            postgres.start()
        await client.events.next("bot.resumed")
        await trio.sleep(20)
        assert await client.statuses() == ["open", None, None]
        assert problems(client.process.root) == []


@simulated
async def test_indexing_the_sdks_queries_and_orders_by_owner_search_by_index(tmp_path):
    asked = []

    def note(_connection, _cursor, sql, values, _context, many):
        if sql.startswith(("SELECT", "UPDATE", "DELETE")):
            asked.append((sql, values[0] if many else values))

    with opened(f"sqlite:///{tmp_path}/big.db") as database:
        database.read_now(lambda connection: None)  # to migrate it
        sa.event.listen(database._engine, "before_cursor_execute", note)
        fill_database(database, 50, 10)
        client, owner = Client(Api(database, load(None, {}))), "0x" + "00" * 19 + "01"
        twaps = await client.query(TWAPS, resolvedOwner=owner, **PAGE)
        await client.query(PARTS, parentEventId=twaps["twapOrders"]["items"][0]["eventId"], **PAGE)
        await client.get(f"/api/orders/by-owner/{owner}?chainId=1")
    with closing(sqlite3.connect(tmp_path / "big.db")) as db:
        explained = (db.execute(f"EXPLAIN QUERY PLAN {sql}", values) for sql, values in asked)
        steps = [row[3] for plan in explained for row in plan]
    assert len(steps) > 30
    scanned = {step.split()[1] for step in steps if step.startswith("SCAN")}
    assert scanned <= {"CONSTANT", "scans"}  # which has a row for each scan that is under way
    by_chain_alone = {step.split()[1] for step in steps if step.endswith("(chain_id=?)")}
    assert by_chain_alone == {"cursors", "writers"}
