"""The drills hold the accounts to the chain through reorgs and kills, and notice when they fail."""

import trio
from attrs import evolve

from botkit.testing import Provider, Trouble
from bots.quoter.accounts import entries
from bots.quoter.accounts.store import Accounts
from bots.quoter.actors import bookkeeper
from bots.quoter.actors.bookkeeper import Bookkeeper
from tests.support.quoter_drills import scripted


def violation():
    troubles = [
        Trouble(30, "reorg", seed=1, cue="offer.filled"),
        Trouble(60, "death", 120),
    ]
    return scripted(*troubles, seconds=420, seconds_between_trades=30).violation


def test_sound_accounts_pass():
    assert violation() is None


def test_fills_that_a_reorg_leaves_in_the_accounts_are_caught(monkeypatch):
    monkeypatch.setattr(Accounts, "undo_after", lambda self, mark: [])
    assert "its report has" in violation()


def test_fills_that_are_skipped_after_a_kill_are_caught(monkeypatch):
    load = Bookkeeper.load

    async def from_the_head(self):
        await load(self)
        self.open_at(head := await self.rpc.head(), await self.read_state(head))
        return self._stored

    monkeypatch.setattr(Bookkeeper, "load", from_the_head)
    monkeypatch.setattr(Accounts, "add_gap", lambda self, since, until: None)
    assert "its report has" in violation()


def test_a_gap_with_no_cause_is_caught(monkeypatch):
    monkeypatch.setattr(Accounts, "gaps", lambda self: [(0, 1)])
    assert violation() == "its accounts have a gap, though no node was pruned"


def test_a_gap_excuses_no_fill_outside_it_and_nor_does_a_meter(monkeypatch):
    monkeypatch.setattr(Accounts, "gaps", lambda self: [(0, 1)] if trio.current_time() > 9 else [])
    monkeypatch.setattr(bookkeeper, "_decoded", lambda logs: [])
    monkeypatch.setattr(Provider, "refusals", property(lambda self: trio.current_time() // 60))
    report = scripted(Trouble(5, "pruned node", 1), seconds=420, seconds_between_trades=30)
    assert "its report has" in report.violation


def test_one_raw_token_too_many_is_caught(monkeypatch):
    post = entries._post_trade

    def generous(holding, take, *rest):
        return post(holding, evolve(take, buyer_assets=take.buyer_assets + 1), *rest)

    monkeypatch.setattr(entries, "_post_trade", generous)
    assert "its report has" in violation()
