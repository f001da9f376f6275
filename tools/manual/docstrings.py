"""Turns a docstring into Markdown."""

import re
from textwrap import dedent

_SECTION = re.compile(
    r"^(Args|Attributes|Raises|Returns|Yields|Examples?):\n((?:    .*|\n)+)", re.M
)
_LISTS = {"Args": "Arguments", "Attributes": "Attributes", "Raises": "Raises"}


def markdown(docstring: str) -> str:
    """Sections such as `Args:` become lists, and examples and drawings become code blocks."""
    before, *rest = _SECTION.split(docstring)
    blocks = [_prose(before)]
    for title, body, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        blocks += [_section(title, dedent(body).strip()), _prose(after)]
    return "\n\n".join(filter(None, blocks))


def summary(docstring: str) -> str:
    """The first sentence, on one line."""
    paragraph = " ".join(docstring.partition("\n\n")[0].split())
    return _escaped(re.split(r"(?<=\.) (?=[A-Z`])", paragraph)[0])


def _section(title: str, body: str) -> str:
    if title.startswith("Example"):
        return f"Example:\n\n```{'pycon' if '>>> ' in body else 'python'}\n{body}\n```"
    if title not in _LISTS:
        return f"{title}: {_escaped(' '.join(body.split()))}"
    items = []
    for entry in re.split(r"\n(?=\S)", body):
        name, _, meaning = " ".join(entry.split()).partition(": ")
        items.append(f"- `{name}`: {_escaped(meaning)}")
    return f"{_LISTS[title]}:\n\n" + "\n".join(items)


def _prose(text: str) -> str:
    paragraphs = []
    for paragraph in filter(str.strip, text.strip("\n").split("\n\n")):
        if paragraph.lstrip().startswith(">>> "):
            paragraphs.append(f"```pycon\n{dedent(paragraph)}\n```")
        elif paragraph.startswith("    ") or re.search(r"\S   +\S", paragraph):  # it has columns
            paragraphs.append(f"```text\n{dedent(paragraph)}\n```")
        else:
            paragraphs.append(_escaped(paragraph))
    return "\n\n".join(paragraphs)


def _escaped(text: str) -> str:
    """Outside code spans, `<` would begin a tag and `*` an emphasis."""
    return re.sub(
        r"`[^`]*`|[<*]", lambda found: {"<": "&lt;", "*": r"\*"}.get(found[0], found[0]), text
    )
