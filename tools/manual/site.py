"""MkDocs hooks that bring the README, and every file that a page links to, into the site.

Pages link to files outside docs/ by relative paths, which work on a code host. A site cannot reach
those files, so each gets a page of its own, and the links are pointed there.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
_CODE_OR_LINK = re.compile(r"```.*?```|\]\((?!\w+:)(?P<target>[^)#\s]+)", re.S)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Replace each page by one with its links rewritten, and add the pages that those need."""
    waiting = [ROOT / "README.md"]
    for file in files.documentation_pages():
        waiting.append(DOCS / file.src_uri)
        files.remove(file)
    while waiting:
        path = waiting.pop()
        if _page_of(path) not in files.src_uris:
            text, linked = _relinked(path) if path.suffix == ".md" else (_listing(path), [])
            file = File.generated(config, _page_of(path), content=text)
            if path.suffix != ".md":
                file.inclusion = InclusionLevel.NOT_IN_NAV
            files.append(file)
            waiting += linked
    return files


def _page_of(path: Path) -> str:
    if path == ROOT / "README.md":
        return "index.md"
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    return f"repository/{path.relative_to(ROOT).as_posix().removesuffix('.md')}.md"


def _relinked(path: Path) -> tuple[str, list[Path]]:
    """A Markdown file's text with its links as the site needs them, and the files they lead to."""
    linked = []

    def relink(found: re.Match[str]) -> str:
        if not found["target"]:
            return found[0]
        target = (path.parent / found["target"]).resolve()
        if not target.exists():
            raise PluginError(f"{path.name} links to {found['target']}, which does not exist")
        linked.append(target)
        return f"]({os.path.relpath(_page_of(target), Path(_page_of(path)).parent)}"

    return _CODE_OR_LINK.sub(relink, path.read_text(encoding="utf-8")), linked


def _listing(path: Path) -> str:
    """A page that shows a file, or the Python and YAML files of a folder."""
    blocks = [f"# {path.relative_to(ROOT)}"]
    files = sorted([*path.glob("*.py"), *path.glob("*.yaml")]) if path.is_dir() else [path]
    for file in files:
        if code := file.read_text(encoding="utf-8"):
            blocks += [f"## {file.name}"] if path.is_dir() else []
            blocks.append(f"````{file.suffix.removeprefix('.')}\n{code}````")
    return "\n\n".join(blocks)
