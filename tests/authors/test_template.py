"""`botkit new`, and the project that it makes."""

from pathlib import Path

import pytest
from hypothesis import given, settings

from botkit.ops.scaffold import new
from botkit.template.mybot.bot import bot as template_bot
from botkit.template.mybot.sandbox import World
from botkit.testing import Scenario, drill
from botkit.testing.strategies import fault_schedules
from tests.support import ROOT


def test_a_new_project_depends_on_this_botkit_by_url():
    assert new(["my-first"], taken=()) == 0
    assert f'"botkit[testing] @ {ROOT.as_uri()}"' in Path("my-first/pyproject.toml").read_text()
    assert Path("my-first/my_first/board.hex").exists()


@pytest.mark.parametrize("name", ["quoter", "trio", "json", "class", "../up", "Two Words", "there"])
def test_new_refuses_a_name_that_cannot_work_and_overwrites_nothing(name):
    Path("there").mkdir()
    with pytest.raises(SystemExit) as raised:
        new([name], taken=["quoter"])
    assert (raised.value.code, [*Path().rglob("*.py")]) == (2, [])


@settings(max_examples=10)
@given(fault_schedules(seconds=300))
def test_any_schedule_of_faults_can_be_drilled(script):
    report = drill(template_bot, 0, Scenario(seconds=300, script=script), sandbox=World)
    assert (report.violation, sum(report.faults.values())) == (None, len(script))
