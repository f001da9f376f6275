"""What several tests share."""

import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
VECTORS = Path(os.environ.get("BOTKIT_VECTORS") or ROOT / "tests/vectors").resolve()


def vectors(name):
    return json.loads((VECTORS / f"{name}.json").read_text())


def shared(name):
    """A reference file that may not be copied into this repository."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"../shared/{name} is absent")
    return json.loads(path.read_text())


def missing(what):
    """Skip for want of a program, except in CI, where that would hide a failure."""
    (pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip)(what)
