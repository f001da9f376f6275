"""The quoter's actors. Subclass `Planner` to change what it quotes."""

from bots.quoter.actors.canceller import Cancel, Canceller, Recheck
from bots.quoter.actors.dry_run import DryRunPublisher
from bots.quoter.actors.planners import BootstrapPlanner, Planner
from bots.quoter.actors.publisher import CarryOut, Publisher
from bots.quoter.actors.reader import MarketReader, Suspend

__all__ = [
    "BootstrapPlanner",
    "Cancel",
    "Canceller",
    "CarryOut",
    "DryRunPublisher",
    "MarketReader",
    "Planner",
    "Publisher",
    "Recheck",
    "Suspend",
]
