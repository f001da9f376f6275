"""Each stand-in's committed bytecode is its source's. BOTKIT_RECOMPILE=1 writes it afresh."""

import os
from pathlib import Path

import pytest
from vyper.cli.vyper_compile import compile_files

ROOT = Path(__file__).parent.parent
SOURCES = sorted(
    p for top in ("botkit", "bots", "examples") for p in ROOT.glob(f"{top}/**/[!_]*.vy")
)


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.stem)
def test_bytecode_matches_source(source):
    (compiled,) = compile_files([str(source)], ["bytecode_runtime"]).values()
    if os.environ.get("BOTKIT_RECOMPILE"):
        source.with_suffix(".hex").write_text(compiled["bytecode_runtime"] + "\n")
    assert source.with_suffix(".hex").read_text().strip() == compiled["bytecode_runtime"]
