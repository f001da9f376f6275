"""The code in the README, the tutorial and the how-to pages runs as a reader would paste it."""

import re
import shutil
from pathlib import Path

from botkit.ops.scaffold import new
from tests.support import ROOT
from tests.support.programs import python


def run_tests(folder):
    return python(
        "-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "no:schemathesis", cwd=folder
    )


def test_the_readmes_bot_is_the_smallest_example_and_prints_what_is_shown():
    readme = (ROOT / "README.md").read_text()
    code, shown = re.search(r"```python\n(.*?)```\s+```\n(.*?)```", readme, re.S).groups()
    assert code == (ROOT / "examples/smallest.py").read_text()
    Path("bot.py").write_text(code)
    done = python("bot.py")
    assert (done.returncode, done.stderr, done.stdout) == (0, "", shown)


def test_the_how_to_pages():
    shutil.copy(ROOT / "examples/contracts/jobs.hex", ".")
    tests = 0
    for page in ROOT.glob("docs/how-to/*.md"):
        blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.S)
        for code in blocks:
            Path(re.match(r"# (\w+\.py)\n", code)[1]).write_text(code)
        assert "def test_" in "".join(blocks), page.name
        tests += "".join(blocks).count("def test_")
    done = run_tests(".")
    assert f"{tests} passed" in done.stdout, done.stdout
    demo = python("keeper.py", "demo")
    assert (demo.returncode, demo.stderr) == (0, "")
    assert "job 0 is done" in demo.stdout


def test_the_tutorial():
    assert new(["pegger"], taken=()) == 0
    blocks = re.findall(
        r"```python\n# (\S+): (add|replace `[^`]*`)\n(.*?)```",
        (ROOT / "docs/tutorial.md").read_text(),
        re.S,
    )
    *sound, planted = blocks
    for number, (name, how, code) in enumerate(blocks):
        if number == len(sound):
            assert (done := run_tests("pegger")).returncode == 0, done.stdout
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
