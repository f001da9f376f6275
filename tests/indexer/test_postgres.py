"""URLs as hosts hand them out, and one writer for each chain, with and without a pooler."""

import threading
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa

from botkit.config import ConfigError, Secret
from botkit.ops import run_command
from botkit.testing import simulated
from bots.indexer.cli import bot
from bots.indexer.store.database import Database, DatabaseUnavailable
from bots.indexer.store.urls import postgres_url
from tests.support.cow import indexing, sandbox
from tests.support.processes import eventually


def opened(url):
    return closing(Database(Secret(url), Path()))


def ask(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@pytest.fixture(scope="module")
def place(postgres):
    """The parts of a URL. Its database belongs to `guarded`, and `bare` may create nothing."""
    url = postgres.new_database()
    name, other = (made.rpartition("/")[2] for made in (url, postgres.new_database()))
    ask(url, "CREATE ROLE guarded LOGIN PASSWORD 'hunter2@/?#pass'; CREATE ROLE bare LOGIN")
    ask(url, "GRANT ALL ON SCHEMA public TO guarded")
    ask(url.replace(name, other), "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    login = "guarded:hunter2%40%2F%3F%23pass"
    host = f"127.0.0.1:{postgres.port}"
    return {"login": login, "host": host, "port": postgres.port, "name": name, "other": other}


@pytest.mark.parametrize(
    "url",
    [
        "postgres://{login}@{host}/{name}?schema=public",
        "postgresql://{login}@{host}/{name}?pgbouncer=true&connection_limit=1&supa=base-pooler.x",
        "postgres://{login}@{host},{host}/{name}?target_session_attrs=read-write",
        "postgresql+psycopg://{login}@/{name}?host={host}&host={host}",
        "postgres://{login}@127.0.0.1:{port}/{name}?host=127.0.0.1&application_name=a@b",
        "postgres://{host}/{name}?user=guarded&password=hunter2%40%2F%3F%23pass",
    ],
)
def test_a_url_as_it_is_handed_out_works(place, url):
    with opened(url.format(**place)) as database:
        assert database.read_now(lambda db: db.scalar(sa.text("SELECT current_user"))) == "guarded"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgres://me@host:p@ss#1@h/d", {"user": "me@host", "password": "p@ss#1", "host": "h"}),
        ("postgres://u:a/b?c@h:1/d", {"password": "a/b?c", "host": "h", "port": "1"}),
        ("postgres://[::1]:1,b/d", {"host": "::1,b", "port": "1,5432"}),
        ("postgres://%2Frun%2Fpg/d", {"host": "/run/pg", "dbname": "d"}),
        ("postgres://h/d?ssl=true", {"sslmode": "require"}),
        ("postgres://h/d?sslmode=verify-full&ssl=true", {"sslmode": "verify-full"}),
        ("postgres://h/d?sslmode=no-verify&connect_timeout=9", {"connect_timeout": "9"}),
    ],
)
def test_what_the_driver_is_given(url, expected):
    parsed = postgres_url(url)
    _, given = parsed.get_dialect()().create_connect_args(parsed)
    assert {name: str(given[name]) for name in expected} == expected


@pytest.mark.parametrize(
    ("url", "remedy"),
    [
        ("postgres://{login}@{host}/mistyped", "CREATE DATABASE"),
        ("postgres://guarded:hunter2@{host}/{name}", "user or password"),
        ("postgres://guarded@{host}/{name}", "user or password"),
        ("postgres://mistyped:hunter2@{host}/{name}", "user or password"),
        ("postgres://bare:hunter2@{host}/{other}", "GRANT CREATE"),
        ("postgres://{login}@{host}/{name}?sslmode=require", "no TLS"),
        ("postgres://{login}@{host}/{name}?sslmode=mistyped", "libpq refuses"),
        ("postgres://{login}@{host}/{name}?connect_timeout=soon", "libpq refuses"),
        ("postgres://{login}@{host}/{name}?schema=mine", "search_path"),
        ("postgres://{login}@{host}/{name}?sslaccept=strict", "`sslaccept`"),
        ("postgres://{login}@{host}/{name}?hunter2=1", "a parameter"),
        ("postgres://{login}@127.0.0.1:port/{name}", "must look like"),
        ("sqlite:///mistyped/orders.db", "a folder that exists"),
    ],
)
def test_a_wrong_url_gets_one_line_with_its_remedy(place, capsys, url, remedy):
    environ = {"DATABASE_URL": url.format(**place), "XDG_STATE_HOME": "."}
    assert run_command(bot, ["start", "--api-only"], environ) == 2
    (line,) = capsys.readouterr().err.strip().splitlines()
    assert "DATABASE_URL" in line
    assert remedy in line
    assert not any(word in line for word in ("hunter2", "mistyped", "127.0.0.1"))


def test_a_database_that_goes_wrong_later_is_an_outage_that_says_why(postgres):
    url = postgres.new_database()
    server, _, name = url.rpartition("/")
    with opened(url) as database:
        database.read_now(lambda db: None)
        ask(f"{server}/postgres", f"DROP DATABASE {name} WITH (FORCE)")
        with pytest.raises(DatabaseUnavailable, match="no database of that name"):
            database.read_now(lambda db: None)


def test_a_wrong_name_is_no_outage_through_a_pooler_either(postgres, through_pgbouncer):
    url = through_pgbouncer(postgres.new_database() + "mistyped")
    with opened(url) as database, pytest.raises(ConfigError, match="no database of that name"):
        database.read_now(lambda db: None)


@pytest.fixture(params=["direct", "pooled"])
def urls(request, postgres):
    """A new database's URL for writers, and one that leads straight to it."""
    url = postgres.new_database()
    ask(url, "CREATE TABLE marks (writer text)")
    pooled = request.param == "pooled"
    return request.getfixturevalue("through_pgbouncer")(url) if pooled else url, url


def mark(name):
    return lambda db: db.execute(sa.text("INSERT INTO marks VALUES (:name)"), {"name": name})


def drop_the_lock(url):
    holders = "pg_locks JOIN pg_database d ON d.oid = database AND datname = current_database()"
    ask(url, f"SELECT pg_terminate_backend(pid, 5000) FROM {holders} WHERE locktype = 'advisory'")


def test_one_process_at_a_time_leads_each_chain(urls):
    with opened(urls[0]) as first, opened(urls[0]) as second:
        leader, other_chain = first.lead(1), second.lead(100)
        for _ in range(10):  # enough to meet every session of a pooler's
            assert second.lead(1) is None
            first.write(leader, mark("first"))
        second.write(other_chain, mark("second"))
        first.resign(leader)
        second.resign(eventually(lambda: second.lead(1)))
        second.resign(other_chain)


def test_a_writer_that_has_lost_its_lock_commits_nothing_after_its_successor_begins(urls):
    with opened(urls[0]) as first, opened(urls[0]) as second:
        ousted = first.lead(1)
        drop_the_lock(urls[1])
        successor = second.lead(1)
        for _ in range(2):  # the second time, it may have reconnected
            with pytest.raises(DatabaseUnavailable):
                first.write(ousted, mark("ousted"))
        second.write(successor, mark("successor"))
        first.resign(ousted)
        second.resign(successor)
    assert ask(urls[1], "SELECT * FROM marks") == [("successor",)]


def test_a_successor_waits_for_a_write_that_is_under_way(postgres, through_pgbouncer):
    ask(url := postgres.new_database(), "CREATE TABLE marks (writer text)")
    with opened(through_pgbouncer(url)) as first, opened(through_pgbouncer(url)) as second:
        ousted, successors = first.lead(1), []
        takeover = threading.Thread(target=lambda: successors.append(second.lead(1)))

        def write_while_being_replaced(db):
            drop_the_lock(url)
            takeover.start()
            eventually(lambda: ask(url, "SELECT pid FROM pg_locks WHERE NOT granted"))
            mark("ousted")(db)

        first.write(ousted, write_while_being_replaced)
        takeover.join()
        marks = second.write(successors[0], lambda db: db.scalars(sa.text("TABLE marks")).all())
        first.resign(ousted)
        second.resign(successors[0])
    assert marks == ["ousted"]


def test_two_processes_on_one_sqlite_file_never_both_commit(tmp_path):
    with opened(url := f"sqlite:///{tmp_path}/orders.db") as first, opened(url) as second:
        ousted, successor = first.lead(1), second.lead(1)
        with pytest.raises(DatabaseUnavailable, match="taken over"):
            first.write(ousted, lambda db: None)
        assert second.write(successor, lambda db: "written") == "written"
        first.resign(ousted)
        second.resign(successor)


@simulated
async def test_it_indexes_through_a_pooler_and_holds_up_no_vacuum(postgres, through_pgbouncer):
    url = postgres.new_database()
    async with indexing(sandbox(through_pgbouncer(url), history=True), wait=60) as client:
        assert (await client.statuses())[:4] == ["fulfilled"] * 4
        assert client.events.named("bot.halted") == []
        holders = "pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory'"
        assert ask(url, f"SELECT backend_xmin, backend_xid FROM {holders}") == [(None, None)]
