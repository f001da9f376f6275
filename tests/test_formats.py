"""What was stored in each format must open whole in every later version.

The dumps in formats/ are never changed. A new format adds its own.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from botkit.testing import simulated
from bots.indexer.api.app import Api
from bots.indexer.config import load
from bots.indexer.store.database import Database
from tests.support.cow import Client

FORMATS = Path(__file__).with_name("formats")


def restore(dump, name):
    with closing(sqlite3.connect(name)) as db:
        db.executescript(dump.read_text())
    return Path(name)


@pytest.mark.parametrize("dump", sorted(FORMATS.glob("indexer-*.sql")), ids=lambda path: path.stem)
@simulated
async def test_indexer_databases(dump):
    with closing(Database(None, restore(dump, "indexer.db").parent)) as database:
        client = Client(Api(database, load(None, {})))
        assert (await client.statuses())[:6] == ["fulfilled"] * 4 + ["expired"] * 2
        assert len(await client.generators()) == 5
        assert len(await client.all("flashLoanOrders", "owner")) == 1
        assert (await client.get("/status")).json()["mainnet"]["block"]["number"] == 7202
