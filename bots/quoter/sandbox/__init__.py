"""Stand-ins for Midnight and Morpho's API, on which the quoter is shown, tested and drilled."""

from bots.quoter.sandbox.setting import Setting
from bots.quoter.sandbox.world import QuoterSandbox

__all__ = ["QuoterSandbox", "Setting"]
