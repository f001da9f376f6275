"""What was stored in each format must open whole in every later version.

The dumps in formats/ are never changed. A new format adds its own.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from random import Random

import pytest
import trio

from botkit.abi import Call
from botkit.chain import Journal, LocalSigner, Permit, pending_transactions, spending
from botkit.config import Secret
from botkit.testing import simulated
from bots.indexer.api.app import Api
from bots.indexer.config import load
from bots.indexer.store.database import Database
from bots.quoter.ledger import Ledger, Reached
from bots.quoter.midnight.contracts import ECRECOVER
from bots.quoter.sandbox import QuoterSandbox
from tests.support.cow import Client
from tests.support.sending import Rig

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


@simulated
async def test_a_cancel_in_a_journal_of_format_1_is_seen_through_by_its_own_account_alone():
    sandbox = QuoterSandbox(Random(1))  # whose maker wrote that journal
    sandbox.node.edit(sandbox.maker, balance=10**18)
    while sandbox.node.nonce(sandbox.maker) < 6:
        sandbox.node.transact(sandbox.maker, Call(sandbox.maker, b"", "filler", bytes))
    with Journal(restore(FORMATS / "journal-1.sql", "journal.db")) as journal:
        stranger = Rig(sandbox.node, LocalSigner(Secret("22" * 32)), journal)
        maker = Rig(sandbox.node, LocalSigner(Secret(sandbox.key.secret.hex())), journal)
        stranger.permits = maker.permits = [Permit(ECRECOVER, b"")]
        async with stranger.running(), maker.running():
            await trio.sleep(1500)
        assert (stranger.broadcasts, [tx.nonce for tx in maker.broadcasts]) == ([], [6])
        assert (pending_transactions(journal), spending(journal).transactions) == ({}, 3)
        assert not maker.events.named("tx.reorged", "tx.unknown")
