"""The drills' mutation score: how many planted bugs they catch. See `python -m tests.mutants -h`.

Nothing here imports botkit or a bot, since a bug must be planted before its module is imported.
"""

from tests.mutants.bugs import MUTANTS
from tests.mutants.mutant import Mutant
from tests.mutants.runner import Result, hunt

__all__ = ["MUTANTS", "Mutant", "Result", "hunt"]
