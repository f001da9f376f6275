"""The manual agrees with the code: its generated pages, links, events and named tests."""

import re

from tests.support import ROOT
from tools.manual import generated_pages
from tools.manual.docstrings import markdown


def test_the_generated_pages_are_current():
    pages = generated_pages()
    outdated = [
        path.name
        for path in {*pages, *ROOT.glob("docs/api/*.md")}
        if not path.exists() or path.read_text(encoding="utf-8") != pages.get(path)
    ]
    assert outdated == [], "run `uv run python -m tools.manual`"


def test_the_reference_shows_no_private_name():
    reference = "".join(text for path, text in generated_pages().items() if path.match("api/*"))
    assert re.findall(r"(?<![\w.])_[A-Za-z]\w*", reference) == []
    assert "class Planner(Actor[Snapshot]):" in reference
    assert "entries: Sequence[LadderSettings]" in reference
    assert "most=2**127" in reference


def test_a_docstrings_sections_become_markdown():
    docstring = (
        "Keeps a <thing>, as in `a < b`.\n\n"
        "Args:\n    size: How many,\n        at most.\n\n"
        "Then more.\n\n"
        "Example:\n    >>> 1 + 1\n    2"
    )
    assert markdown(docstring).split("\n\n") == [
        "Keeps a &lt;thing>, as in `a < b`.",
        "Arguments:",
        "- `size`: How many, at most.",
        "Then more.",
        "Example:",
        "```pycon\n>>> 1 + 1\n2\n```",
    ]


def test_every_event_and_metric_is_in_the_reference():
    paths = [*ROOT.glob("botkit/**/*.py"), *ROOT.glob("bots/**/*.py")]
    source = "".join(path.read_text() for path in paths if "template" not in path.parts)
    source = re.sub(r"^ *(>>>|\.\.\.) .*", "", source, flags=re.M)  # docstrings' examples
    names = re.findall(r'(?:emit|Gauge|Report|result)\(\s*"([\w.:]+)"', source)
    reference = (ROOT / "docs/reference.md").read_text()
    assert len(names) > 60
    assert {name for name in names if f"`{name}`" not in reference} == set()


def test_links_lead_to_files_that_exist():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
        for target in re.findall(r"\]\((?!http)([^)#]+)", prose):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = [*ROOT.glob("docs/*.md"), *ROOT.glob("docs/how-to/*.md"), ROOT / "docs/api/index.md"]
    assert [page.name for page in pages if f"({page.relative_to(ROOT)})" not in readme] == []


def test_the_tests_that_the_page_of_failures_names_exist():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    named = re.findall(r"`([a-z0-9]+(?:_[a-z0-9]+){3,})`", (ROOT / "docs/failures.md").read_text())
    assert len(named) > 35
    assert [name for name in named if f"def test_{name}(" not in tests] == []
