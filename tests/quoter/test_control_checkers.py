"""The checkers of the risk controls and of live orders each object to a bug planted for them."""

import pytest
import trio

from botkit.testing import Trouble
from bots.quoter.actors import Reloader, market_switch
from bots.quoter.actors.fills import FillFollower
from bots.quoter.config.sections import Markets
from bots.quoter.midnight.deployments import ETHEREUM
from bots.quoter.policies import decision, ladder_sides, risk, safety
from bots.quoter.policies.refills import Refill
from bots.quoter.sandbox.setting import ONE
from tests.support.quoter_drills import scripted


def ignores_losses(monkeypatch):
    for module in (safety, ladder_sides):
        monkeypatch.setattr(module, "side_barred", lambda *_, buy: None)


def has_no_breaker(monkeypatch):
    monkeypatch.setattr(risk, "_is_tripped", lambda *_, buy: False)


def has_no_gas_budget(monkeypatch):
    monkeypatch.setattr(decision, "gas_budget_is_spent", lambda _: False)


def refills_at_any_pace(monkeypatch):
    monkeypatch.setattr(Refill, "is_due", True)


def is_not_woken_by_fills(monkeypatch):
    monkeypatch.setattr(FillFollower, "_wake_reader", lambda _: trio.lowlevel.checkpoint())


def only_says_that_it_reloads(monkeypatch):
    async def reload(self, config):
        return ["ladder"]

    monkeypatch.setattr(Reloader, "_apply_in_time", reload)


def only_says_that_a_market_is_halted(monkeypatch):
    monkeypatch.setattr(market_switch, "switch_market", lambda *_: True)


def averages_over_an_hour(monkeypatch):
    monkeypatch.setattr(Markets, "lookback_seconds", 3600)


ROOMY = {"targetMarketExposureAssets": 8000 * ONE}
BREAKER = {"fillBreaker": {"periodSeconds": 300, "maximumFills": 2}}
CASES = [
    (ignores_losses, Trouble(10, "loss", 200, 0), {}, "loss"),
    (has_no_breaker, Trouble(100, "draining taker"), {"ladder": ROOMY | BREAKER}, "breaker"),
    (has_no_gas_budget, Trouble(100, "spent gas budget", 9), {}, "gas budget"),
    (refills_at_any_pace, Trouble(10, "draining taker", 0, 1), {"ladder": ROOMY}, "its pace"),
    (only_says_that_it_reloads, Trouble(10, "good edit", 200), {}, "an edit made unsafe"),
    (only_says_that_it_reloads, Trouble(10, "bad edit"), {}, "should have refused"),
    (only_says_that_a_market_is_halted, Trouble(10, "market halt", 200), {}, "market"),
    (averages_over_an_hour, Trouble(10, "rate jump"), {"variable_rate": True}, "true rate"),
    (
        is_not_woken_by_fills,
        Trouble(200, "fill before the cancel"),
        {"ladder": {"loopIntervalSeconds": 600}},
        "answers a fill",
    ),
]


@pytest.mark.parametrize(
    ("plant", "trouble", "setting", "objection"), CASES, ids=[case[1].kind for case in CASES]
)
def test_a_fault_fails_only_once_its_bug_is_planted(
    plant, trouble, setting, objection, monkeypatch
):
    assert scripted(trouble, **setting).violation is None
    plant(monkeypatch)
    assert objection in (scripted(trouble, **setting).violation or "it passed")


def test_a_halt_on_ethereum_is_given_its_blocks():
    report = scripted(Trouble(60, "stuck publish", 60), ratifier=ETHEREUM.rate, block_seconds=12)
    assert (report.violation, report.halts) == (None, 1)
