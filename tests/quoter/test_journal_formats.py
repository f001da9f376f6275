"""A journal of each format must open whole in every later version.

The dumps in formats/ are never changed. A new format adds its own.
"""

from pathlib import Path
from random import Random

import pytest
import trio

from botkit.abi import Call
from botkit.chain import Journal, LocalSigner, Permit, pending_transactions, spending
from botkit.config import Secret
from botkit.testing import simulated
from bots.quoter.accounts.database import Database
from bots.quoter.accounts.store import Accounts
from bots.quoter.ledger import Ledger, Reached
from bots.quoter.midnight.deployments import BASE
from bots.quoter.sandbox import QuoterSandbox
from tests.support.sending import Rig
from tests.test_formats import FORMATS, restore


@pytest.mark.parametrize("dump", sorted(FORMATS.glob("journal-*.sql")), ids=lambda path: path.stem)
def test_journals(dump):
    with Journal(restore(dump, "journal.db")) as journal:
        ledger = Ledger(
            journal, None, Accounts(Database(Path("none"), readonly=True), b"", b""), {}
        )
        assert [(tree.kind, len(tree.groups)) for tree in ledger.open()] == [
            ("ladder", 2),
            ("bootstrap", 1),
        ]
        assert [fill.assets for fill in ledger.early_fills()] == [100_000_000]
        assert [*pending_transactions(journal).values()] == ["cancelRoot"]
        assert spending(journal).transactions == 2
        assert len(journal.section("bootstrapped", Reached)) == 1


@simulated
async def test_a_cancel_in_a_journal_of_format_1_is_seen_through_by_its_own_account_alone():
    sandbox = QuoterSandbox(Random(1))  # whose maker wrote that journal
    sandbox.node.edit(sandbox.maker, balance=10**18)
    while sandbox.node.nonce(sandbox.maker) < 6:
        sandbox.node.transact(sandbox.maker, Call(sandbox.maker, b"", "filler", bytes))
    with Journal(restore(FORMATS / "journal-1.sql", "journal.db")) as journal:
        stranger = Rig(sandbox.node, LocalSigner(Secret("22" * 32)), journal)
        maker = Rig(sandbox.node, LocalSigner(Secret(sandbox.key.secret.hex())), journal)
        stranger.permits = maker.permits = [Permit(BASE.ecrecover, b"")]
        async with stranger.running(), maker.running():
            await trio.sleep(1500)
        assert (stranger.broadcasts, [tx.nonce for tx in maker.broadcasts]) == ([], [6])
        assert (pending_transactions(journal), spending(journal).transactions) == ({}, 3)
        assert not maker.events.named("tx.reorged", "tx.unknown")
