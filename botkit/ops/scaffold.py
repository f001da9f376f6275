"""`botkit new NAME`: a small, whole project to make one's own."""

import json
import keyword
import re
import sys
from argparse import ArgumentParser
from collections.abc import Collection, Sequence
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urlsplit

_TEMPLATE = Path(__file__).parent.parent / "template"


def new(arguments: Sequence[str], taken: Collection[str]) -> int:
    """Run `botkit new`, and return its exit code. `taken` has the names of installed bots."""
    parser = ArgumentParser(prog="botkit new", description="Write a project for a bot of your own.")
    parser.add_argument("name", metavar="NAME", help="of the folder, the package and the command")
    about = "where the project is to install botkit from (default: where this one came from)"
    parser.add_argument("--botkit", metavar="URL", default=_origin(), help=about)
    args = parser.parse_args(arguments)
    name, package = args.name, args.name.replace("-", "_")
    if "/" in name:
        parser.error("NAME is not a path; run this in the folder that is to hold the project")
    if not re.fullmatch(r"[a-z](-?[a-z0-9]|_[a-z0-9]){0,24}", name) or keyword.iskeyword(package):
        parser.error("NAME must be lower-case letters and digits, with - or _ between words")
    if Path(name).exists():
        parser.error(f"{name} already exists here, and is left as it is")
    if name in (*taken, "new", "tests") or find_spec(package):
        parser.error(f"{name} is the name of a command or of an installed package; choose another")
    # A bare `botkit` among its dependencies would fetch a stranger's package of that name.
    if not re.fullmatch(r"(file|https?|git\+\w+)://[!#-\[\]-z]+", args.botkit or ""):
        parser.error("give --botkit the URL of botkit's folder, wheel or git repository")
    try:
        _write(name, package, args.botkit)
    except OSError as error:
        print(f"error: cannot write {name}/: {error.strerror}", file=sys.stderr)
        return 1
    print(f"Wrote {name}/. Next:\n\n  cd {name}\n  uv run pytest\n  uv run botkit {name} demo")
    return 0


def _write(name: str, package: str, origin: str) -> None:
    words = {"mybot": package, "my-bot": name, "MYBOT": package.upper(), "BOTKIT_URL": origin}
    for source in sorted(_TEMPLATE.rglob("*")):
        if source.is_file() and "__pycache__" not in source.parts:
            relative = source.relative_to(_TEMPLATE).as_posix().removesuffix(".in")
            target = Path(name, relative.replace("mybot", package).replace("dot-", "."))
            text = re.sub("|".join(words), lambda m: words[m[0]], source.read_text("utf-8"))
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(text, "utf-8")


def _origin() -> str | None:
    """Where the installer says that this botkit came from, if that is still there."""
    record = json.loads(distribution("botkit").read_text("direct_url.json") or "{}")
    url: str | None = record.get("url")
    if not url or (url.startswith("file:") and not Path(unquote(urlsplit(url).path)).exists()):
        return None
    vcs = record.get("vcs_info")
    return f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else url
