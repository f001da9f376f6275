"""What was stored in each format must open whole in every later version.

The dumps in formats/ are never changed. A new format adds its own.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from botkit.chain import Journal, pending_transactions, spending
from botkit.testing import simulated
from bots.indexer.api.app import Api
from bots.indexer.config import load
from bots.indexer.store.database import Database
from bots.quoter.actors.planners import Reached
from bots.quoter.ledger import Ledger
from tests.support.cow import Client

FORMATS = Path(__file__).with_name("formats")


def restore(dump, name):
    with closing(sqlite3.connect(name)) as db:
        db.executescript(dump.read_text())
    return Path(name)


@pytest.mark.parametrize("dump", sorted(FORMATS.glob("journal-*.sql")), ids=lambda path: path.stem)
def test_journals(dump):
    with Journal(restore(dump, "journal.db")) as journal:
        ledger = Ledger(journal, None, None)
        assert [(each.kind, len(each.groups)) for each in ledger.open()] == [
            ("ladder", 2),
            ("bootstrap", 1),
        ]
        assert [fill.assets for fill in ledger.fills()] == [100_000_000]
        assert [*pending_transactions(journal).values()] == ["cancelRoot"]
        assert spending(journal).transactions == 2
        assert len(journal.section("bootstrapped", Reached)) == 1


@pytest.mark.parametrize("dump", sorted(FORMATS.glob("indexer-*.sql")), ids=lambda path: path.stem)
@simulated
async def test_indexer_databases(dump):
    with closing(Database(None, restore(dump, "indexer.db").parent)) as database:
        client = Client(Api(database, load(None, {})))
        assert (await client.statuses())[:6] == ["fulfilled"] * 4 + ["expired"] * 2
        assert len(await client.generators()) == 5
        assert len(await client.all("flashLoanOrders", "owner")) == 1
        assert (await client.get("/status")).json()["mainnet"]["block"]["number"] == 7202
