"""What someone who writes a bot of their own relies on."""

import ast
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings

from botkit.ops.scaffold import new
from botkit.template.mybot.bot import bot as template_bot
from botkit.template.mybot.sandbox import World
from botkit.testing import Scenario, drill
from botkit.testing.strategies import fault_schedules
from tests.support import ROOT

PUBLIC = [
    *("botkit", "botkit.abi", "botkit.actors", "botkit.chain", "botkit.config", "botkit.ops"),
    *("botkit.reads", "botkit.reads.lookups", "botkit.testing", "botkit.testing.strategies"),
    "botkit.testing.fixtures",
]


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def test_bots_examples_and_the_template_import_only_public_names():
    for path in (
        p for top in ("bots", "examples", "botkit/template") for p in (ROOT / top).rglob("*.py")
    ):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").split(".")[0] == "botkit":
                assert node.module in PUBLIC, path
                for name in (alias.name for alias in node.names):
                    exported = importlib.import_module(node.module).__all__
                    assert name in exported or f"{node.module}.{name}" in PUBLIC, (path, name)


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_has_a_docstring_and_is_in_the_reference(name):
    module = importlib.import_module(name)
    reference = (ROOT / "docs/reference.md").read_text()
    for each in module.__all__:
        value = getattr(module, each)
        if inspect.isclass(value) or inspect.isfunction(value):
            assert value.__doc__, each
        assert re.search(rf"`{each}\b", reference), each


def test_every_event_and_metric_is_in_the_reference():
    source = "".join(
        p.read_text()
        for top in ("botkit", "bots")
        for p in (ROOT / top).rglob("*.py")
        if "template" not in p.parts
    )
    names = re.findall(r'(?:emit|Gauge|Report|result)\(\s*"([\w.:]+)"', source)
    reference = (ROOT / "docs/reference.md").read_text()
    assert len(names) > 60
    assert {name for name in names if f"`{name}`" not in reference} == set()


def test_wrong_messages_wrong_wiring_and_forgotten_cases_fail_the_type_check():
    # Strict mode reports an `ignore` that silences nothing, so each must be a real error.
    checked = python("-m", "mypy", "tests/type_errors.py", cwd=ROOT)
    assert checked.returncode == 0, checked.stdout


@pytest.mark.parametrize(
    ("arguments", "shows"),
    [
        (["smallest.py"], "bot.resumed"),
        (["run_quoter.py"], "quoter stopped cleanly"),
        (["run_indexer.py"], " fulfilled 1000000000000000000"),
        (["watchlist.py"], "hot wallet is no longer watched"),
        (["signed_api.py"], "order 7 is deleted"),
        (["keeper.py"], "job 2 is done"),
        (["skewed_quoter.py", "demo"], "around 376 bps"),
        (["skewed_quoter.py", "drill"], "seed 0 passed"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_examples(arguments, shows):
    done = python(ROOT / "examples" / arguments[0], *arguments[1:])
    assert done.returncode == 0
    assert shows in done.stdout
    assert done.stderr == ""


def test_the_tutorial():
    def run_tests():
        return python("-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", cwd="pegger")

    assert new(["pegger"], taken=()) == 0
    blocks = re.findall(
        r"```python\n# (\S+): (add|replace `[^`]*`)\n(.*?)```",
        (ROOT / "docs/tutorial.md").read_text(),
        re.S,
    )
    *sound, planted = blocks
    for number, (name, how, code) in enumerate(blocks):
        if number == len(sound):
            assert (done := run_tests()).returncode == 0, done.stdout
        path = Path("pegger", name)
        text = path.read_text() if path.exists() else ""
        if how == "add":
            path.write_text(f"{text}\n\n{code}")
        else:
            (old,) = (line for line in text.splitlines(keepends=True) if how[9:-1] in line)
            path.write_text(text.replace(old, code))
    command = "import pegger.bot, botkit.ops; botkit.ops.run_command(pegger.bot.bot, ['drill'])"
    report = python("-c", command, cwd="pegger").stdout
    assert "VIOLATION: its clean-up was confirmed while" in report
    assert len(report.splitlines()) <= 15
    assert report[report.index("VIOLATION") :] in (ROOT / "docs/tutorial.md").read_text()
    assert len(sound) >= 3
    assert planted[0] == "pegger/actors.py"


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


def test_the_docs_link_to_files_and_name_tests_that_exist():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    named = re.findall(r"`([a-z0-9]+(?:_[a-z0-9]+){3,})`", (ROOT / "docs/failures.md").read_text())
    assert len(named) > 35
    assert [name for name in named if f"def test_{name}(" not in tests] == []
