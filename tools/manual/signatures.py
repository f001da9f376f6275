"""Writes a definition as a stub file would: its signature or its fields, with no bodies."""

import ast
import re
from textwrap import dedent, indent

from tools.manual.source import Definition, Function, Module, find

_SHOWN_DECORATORS = ("asynccontextmanager", "contextmanager", "classmethod", "staticmethod")
_LONGEST_VALUE = 400
_PRIVATE_NAME = re.compile(r"""(?<![\w.'"])_[A-Za-z]\w*""")


def function_stub(function: Definition) -> str:
    """A function's `def` line, under the decorators that change how it is called."""
    node = function.node
    assert isinstance(node, Function)
    shown = [f"@{name}" for name in decorators(function) if name in _SHOWN_DECORATORS]
    if any(name.endswith("property") for name in decorators(function)):
        shown.append("@property")
    last_line = (node.returns or node).lineno
    while not _code(function.module.lines[last_line - 1]).endswith((":", ": ...")):
        last_line += 1
    lines = function.module.lines[node.lineno - 1 : last_line]
    header = dedent("\n".join(map(_code, lines))).removesuffix(" ...").removesuffix(":")
    for default in filter(None, [*node.args.defaults, *node.args.kw_defaults]):
        written = re.escape(function.module.text(default))
        value = _value(function.module, default).replace("\\", r"\\")
        header = re.sub(rf"(?<== ){written}(?!\w)", value, header)
    # A private protocol is named after the public class that users pass for it.
    header = re.sub(r"(?<=: )_(?=[A-Z][a-z])", "", header)
    return "\n".join([*shown, header])


def class_stub(cls: Definition, members: list[Definition]) -> str:
    """A class's `class` line, with the fields or the `__init__` by which it is made."""
    assert isinstance(cls.node, ast.ClassDef)
    bases, type_arguments = _public_bases(cls)
    header = f"class {cls.name}({', '.join(bases)})" if bases else f"class {cls.name}"
    body = []
    for member in members:
        if member.name == "__init__":
            body.append(function_stub(member))
        elif isinstance(member.node, ast.Assign | ast.AnnAssign):
            body.append(assignment_stub(member))
    shown = [f"@{name}" for name in decorators(cls) if name.startswith(("define", "frozen"))]
    stub = "\n".join(
        [*shown, f"{header}:" if body else header, *(indent(line, "    ") for line in body)]
    )
    return re.sub(r"\w+", lambda word: type_arguments.get(word[0], word[0]), stub)


def assignment_stub(assignment: Definition) -> str:
    """`name: type = value`. An attrs `field(...)` is reduced to its default."""
    node, module = assignment.node, assignment.module
    assert isinstance(node, ast.Assign | ast.AnnAssign)
    stub = assignment.name
    if isinstance(node, ast.AnnAssign):
        stub += f": {module.text(node.annotation)}"
    match node.value:
        case None:
            return stub
        case ast.Call(func=ast.Name(id="field"), keywords=keywords):
            return stub + _field_default(module, keywords)
        case value:
            return f"{stub} = {_value(module, value)}"


def decorators(definition: Definition) -> list[str]:
    """The text of each of its decorators, without the `@`."""
    return [definition.module.text(node) for node in getattr(definition.node, "decorator_list", ())]


def _public_bases(cls: Definition) -> tuple[list[str], dict[str, str]]:
    """Its bases, with a private one's own in its place; and the types given to private ones."""
    assert isinstance(cls.node, ast.ClassDef)
    bases: list[str] = []
    type_arguments: dict[str, str] = {}
    for text in map(cls.module.text, cls.node.bases):
        name, *arguments = re.findall(r"[\w.]+", text)
        private = find(cls.module, name) if name.startswith("_") else None
        if not private:
            bases.append(text)
            continue
        for inherited in _public_bases(private)[0]:
            inherited_name, *variables = re.findall(r"[\w.]+", inherited)
            if inherited_name == "Generic":
                type_arguments.update(zip(variables, arguments, strict=True))
            else:
                bases.append(inherited)
    return bases, type_arguments


def _field_default(module: Module, keywords: list[ast.keyword]) -> str:
    options = {keyword.arg: _value(module, keyword.value) for keyword in keywords}
    if options.get("init") == "False":
        return "  # not an argument"
    default = options.get("default")
    if factory := options.get("factory"):
        default = f"{factory}()" if factory.replace(".", "").isidentifier() else "..."
    note = "  # keyword only" if options.get("kw_only") == "True" else ""
    return (f" = {default}" if default else "") + note


def _value(module: Module, node: ast.expr) -> str:
    """A constant's name would tell the reader little, so a number or a string is shown instead.

    So it is for a private name inside a value, which becomes `...` if it is neither.
    """
    if isinstance(node, ast.Name) and (literal := _literal(module, node.id)):
        return literal
    text = module.text(node)
    for part in ast.walk(node):
        if isinstance(part, ast.Lambda) and _PRIVATE_NAME.search(module.text(part)):
            text = text.replace(module.text(part), "...")

    def spelled_out(name: re.Match[str]) -> str:
        literal = _literal(module, name[0]) or "..."
        needs_brackets = isinstance(node, ast.BinOp) and " " in literal
        return f"({literal})" if needs_brackets else literal

    text = _PRIVATE_NAME.sub(spelled_out, text)
    return text if len(text) <= _LONGEST_VALUE else "..."


def _literal(module: Module, name: str) -> str | None:
    """The number, string or arithmetic that `name` stands for, if it stands for one."""
    constant = find(module, name)
    if constant and isinstance(constant.node, ast.Assign):
        value = constant.node.value
        if isinstance(value, ast.Constant | ast.BinOp):
            return _value(constant.module, value)
    return None


def _code(line: str) -> str:
    return line.partition("  # ")[0]
