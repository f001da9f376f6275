"""The API reference: a page for each group of public modules, and an index of every name."""

import ast
from collections.abc import Iterator
from functools import cache

from attrs import frozen

from tools.manual.docstrings import markdown, summary
from tools.manual.signatures import assignment_stub, class_stub, decorators, function_stub
from tools.manual.source import Definition, Function, definitions, find, parse

# A page's name and its modules. A module's public names are its `__all__`, unless some follow it.
# A name that several modules export is described under the first.
PAGES = {
    "botkit": ["botkit", "botkit.actors", "botkit.actors.policies"],
    "botkit.reads": ["botkit.reads", "botkit.reads.lookups"],
    "botkit.chain": ["botkit.chain"],
    "botkit.abi": ["botkit.abi"],
    "botkit.config": ["botkit.config"],
    "botkit.ops": ["botkit.ops"],
    "botkit.testing": ["botkit.testing", "botkit.testing.strategies", "botkit.testing.fixtures"],
    "bots.quoter": [
        "bots.quoter.cli bot",
        "bots.quoter.tree build",
        "bots.quoter.actors Planner",
        "bots.quoter.policies",
        "bots.quoter.strategies",
        "bots.quoter.sandbox",
    ],
    "bots.indexer": [
        "bots.indexer.cli bot",
        "bots.indexer.tree build",
        "bots.indexer.api.app open_api",
        "bots.indexer.policies",
        "bots.indexer.strategies",
        "bots.indexer.sandbox",
    ],
}
_SHOWN_DUNDERS = ("__init__", "__call__")


@frozen
class PublicModule:
    """A module, the page that it is on, and what it makes public."""

    name: str
    page: str
    exports: list[Definition]


@cache
def public_modules() -> list[PublicModule]:
    """Every module that users may import from, in the order of the reference."""
    modules = []
    for page, entries in PAGES.items():
        for module_name, *chosen in map(str.split, entries):
            module, exports = parse(module_name), []
            for name in sorted(chosen or module.exported(), key=str.lower):
                definition = find(module, name)
                assert definition, f"{module_name} does not define {name}"
                exports.append(definition)
            modules.append(PublicModule(module_name, page, exports))
    return modules


def pages() -> dict[str, str]:
    """The text of each page, by its path in docs/."""
    blocks = {page: [f"# {page}"] for page in PAGES}
    index = [
        "# API reference",
        "These names are public, and nothing else is. "
        "[Events and metrics](../reference.md) and [settings](../settings.md) have other pages.",
    ]
    links: dict[ast.stmt, str] = {}
    for module in public_modules():
        page = blocks[module.page]
        if module.name != module.page:
            page.append(f"## {module.name}")
        page.append(markdown(ast.get_docstring(parse(module.name).tree) or ""))
        again = [f"`{export.name}`" for export in module.exports if export.node in links]
        if again:
            page.append(f"It also exports {', '.join(again)}, as described above.")
        rows = ["| Name | Summary |", "|---|---|"]
        for export in module.exports:
            if export.node not in links:
                level = "##" if module.name == module.page else "###"
                page += _entry(export, level)
                link = f"{module.page}.md#{export.name.lower()}"
                # `node` has the anchor of `Node`, and renderers number such repeats differently.
                if link in links.values():
                    link = f"{module.page}.md#{module.name.replace('.', '')}"
                links[export.node] = link
            about = summary(export.docstring).replace("|", r"\|")
            rows.append(f"| [`{export.name}`]({links[export.node]}) | {about} |")
        index += [f"## {module.name}", "\n".join(rows)]
    texts = {"index": index, **blocks}
    return {f"api/{name}.md": "\n\n".join(filter(None, text)) for name, text in texts.items()}


def members(cls: Definition) -> list[Definition]:
    """A class's public fields and methods, with those of bases that have no entry of their own."""
    assert isinstance(cls.node, ast.ClassDef)
    documented = {export.node for module in public_modules() for export in module.exports}
    found: dict[str, Definition] = {}
    for base_node in cls.node.bases:
        base = find(cls.module, cls.module.text(base_node).partition("[")[0])
        if base and isinstance(base.node, ast.ClassDef) and base.node not in documented:
            found |= {member.name: member for member in members(base)}
    for member in definitions(cls.module, cls.node.body):
        is_setter = any(name.endswith(".setter") for name in decorators(member))
        if (member.name[0] != "_" or member.name in _SHOWN_DUNDERS) and not is_setter:
            found[member.name] = member
    return list(found.values())


def _entry(export: Definition, level: str) -> Iterator[str]:
    yield f"{level} {export.name}"
    if not isinstance(export.node, ast.ClassDef):
        stub = function_stub if isinstance(export.node, Function) else assignment_stub
        yield from (_python(stub(export)), markdown(export.docstring))
        return
    own = members(export)
    yield from (_python(class_stub(export, own)), markdown(export.docstring))
    yield from _attributes(export, own)
    for member in own:
        if member.name == "__init__":
            yield markdown(member.docstring)
        elif isinstance(member.node, Function):
            yield f"{level}# `{export.name}.{member.name}`"
            yield from (_python(function_stub(member)), markdown(member.docstring))


def _attributes(cls: Definition, own: list[Definition]) -> Iterator[str]:
    """The attributes that have their own docstring, and any others that `__init__` sets."""
    attributes = [
        member for member in own if member.docstring and not isinstance(member.node, Function)
    ]
    for member in own:
        if isinstance(member.node, Function) and member.name == "__init__":
            attributes += [
                assigned
                for assigned in definitions(member.module, member.node.body)
                if member.module.text(assigned.node).startswith("self.") and assigned.name[0] != "_"
            ]
    described, others = [], []
    for attribute in attributes:
        if attribute.docstring:
            about = markdown(" ".join(attribute.docstring.split()))
            described.append(f"- `{attribute.name}`: {about}")
        elif f"    {attribute.name}: " not in cls.docstring:
            others.append(f"`{attribute.name}`")
    if described:
        yield "More attributes:" if "Attributes:" in cls.docstring else "Attributes:"
        yield "\n".join(described)
    if others:
        yield f"It also has {', '.join(others)}."


def _python(code: str) -> str:
    return f"```python\n{code}\n```"
