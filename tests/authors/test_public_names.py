"""The public names are enough for a bot, are documented, and catch mistakes by their types."""

import ast
import importlib

import pytest

from tests.support import ROOT
from tests.support.programs import python
from tools.manual.reference import public_modules

PUBLIC = [module.name for module in public_modules()]


def test_bots_examples_and_the_template_import_only_public_names():
    folders = ("bots", "examples", "botkit/template")
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").split(".")[0] == "botkit":
                assert node.module in PUBLIC, path
                for name in (alias.name for alias in node.names):
                    exported = importlib.import_module(node.module).__all__
                    assert name in exported or f"{node.module}.{name}" in PUBLIC, (path, name)


@pytest.mark.parametrize("module", public_modules(), ids=PUBLIC)
def test_every_public_class_and_function_can_be_imported_and_has_a_docstring(module):
    imported = importlib.import_module(module.name)
    assert module.exports
    for export in module.exports:
        assert hasattr(imported, export.name)
        assert export.docstring or isinstance(export.node, ast.Assign | ast.AnnAssign), export.name


def test_wrong_messages_wrong_wiring_and_forgotten_cases_fail_the_type_check():
    # Strict mode reports an `ignore` that silences nothing, so each must be a real error.
    checked = python("-m", "mypy", "tests/type_errors.py", cwd=ROOT)
    assert checked.returncode == 0, checked.stdout
