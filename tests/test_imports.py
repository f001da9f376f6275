"""Importing botkit changes nothing in the process, and no modules form a cycle."""

import graphlib
import subprocess
import sys

import grimp

_IMPORT_EVERYTHING = """
import importlib, logging, os, pkgutil, sys

def settings():
    loggers = ("", "botkit", "httpx", "httpcore", "trio-websocket")
    levels = [logging.getLogger(name).level for name in loggers]
    return dict(os.environ), sys.getrecursionlimit(), levels

before = settings()
import botkit
for module in pkgutil.walk_packages(botkit.__path__, "botkit."):
    if not module.name.startswith("botkit.template") and not module.name.endswith("__main__"):
        importlib.import_module(module.name)
        assert settings() == before, module.name
assert "botkit.testing.node.evm" in sys.modules
"""


def test_no_import_changes_a_log_level_a_variable_or_the_recursion_limit():
    command = [sys.executable, "-c", _IMPORT_EVERYTHING]
    done = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stderr


def test_no_modules_import_each_other_but_for_the_commands_that_load_a_sandbox():
    graph = grimp.build_graph("botkit", "bots", cache_dir=None)
    graph.remove_import(importer="botkit.ops.commands", imported="botkit.testing.commands")
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("botkit.actors.actor") < order.index("botkit.actors.supervisor")
