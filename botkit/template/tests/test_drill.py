"""Two simulated hours of every kind of fault. When a seed finds a bug, add it here."""

import pytest
from mybot.bot import bot

from botkit.testing import drill


@pytest.mark.parametrize("seed", [0, 1])
def test_drill(seed):
    assert drill(bot, seed).violation is None
