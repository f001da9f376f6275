"""Finds definitions in the source files.

The files are parsed and not imported, because `inspect` prints annotations and docstrings
differently on each version of Python, and the reference must be the same on all of them.
"""

import ast
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from textwrap import dedent

from attrs import frozen

ROOT = Path(__file__).parents[2]

Function = ast.FunctionDef | ast.AsyncFunctionDef


@frozen(eq=False)
class Module:
    """A parsed file."""

    name: str
    lines: list[str]
    tree: ast.Module

    def text(self, node: ast.expr | ast.stmt) -> str:
        """A node as it is written, without the indentation of its first line."""
        lines = [line.encode() for line in self.lines[node.lineno - 1 : node.end_lineno]]
        indentation = len(lines[0]) - len(lines[0].lstrip())
        lines[-1] = lines[-1][: node.end_col_offset]  # the offsets count bytes
        lines[0] = b" " * indentation + lines[0][node.col_offset :]
        return dedent(b"\n".join(lines).decode())

    def exported(self) -> list[str]:
        """Its `__all__`."""
        node = next(node for node in self.tree.body if name_of(node) == "__all__")
        assert isinstance(node, ast.Assign)
        return list(ast.literal_eval(node.value))


@frozen(eq=False)
class Definition:
    """A class, function or assignment, with its docstring."""

    name: str
    module: Module
    node: ast.stmt
    docstring: str


@cache
def parse(name: str) -> Module:
    """The module or package that is imported as `name`."""
    path = ROOT.joinpath(*name.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    text = file.read_text(encoding="utf-8")
    return Module(name, text.splitlines(), ast.parse(text))


def find(module: Module, name: str) -> Definition | None:
    """What `name` means in a module, following its imports. None if it is not this project's."""
    for definition in reversed(definitions(module, module.tree.body)):
        if definition.name == name:
            return definition
    for node in module.tree.body:
        if isinstance(node, ast.ImportFrom) and node.module and node.module.startswith("bot"):
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return find(parse(node.module), alias.name)
    return None


def definitions(module: Module, body: Sequence[ast.stmt]) -> list[Definition]:
    """What a block defines. An assignment's docstring is the string that follows it."""
    found = []
    for node, following in zip(body, [*body[1:], None], strict=True):
        if name := name_of(node):
            if isinstance(node, ast.ClassDef | Function):
                docstring = ast.get_docstring(node)
            else:
                docstring = ast.get_docstring(ast.Module([following] if following else [], []))
            found.append(Definition(name, module, node, docstring or ""))
    return found


def name_of(node: ast.stmt) -> str | None:
    """The name that a statement defines. For `self.name = ...` that is `name`."""
    match node:
        case ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef():
            return node.name
        case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
            match target:
                case ast.Name(id=name) | ast.Attribute(value=ast.Name(id="self"), attr=name):
                    return name
    return None
