import os

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["botkit.testing.fixtures", "tests.support.anvil", "tests.support.postgres"]

# Seeded, so that a failure in CI is one that anyone can repeat.
common = {"deadline": None, "database": None, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("quick", derandomize=True, max_examples=100, **common)
settings.register_profile("thorough", derandomize=False, max_examples=3000, **common)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def own_environment(tmp_path, monkeypatch):
    """No test sees the settings, state folder or proxy of whoever runs it."""
    kept = ("PATH", "HOME", "LANG", "LC_", "TMPDIR", "CI", "BOTKIT_", "PYTHON", "PYTEST", "UV_")
    for name in [name for name in os.environ if not name.startswith(kept)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)
