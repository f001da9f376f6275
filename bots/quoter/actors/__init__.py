"""The quoter's actors. Subclass `Planner` to change what it quotes."""

from bots.quoter.actors.canceller import Cancel, Canceller
from bots.quoter.actors.dry_run import DryRunPublisher
from bots.quoter.actors.planners import BootstrapPlanner, Planner
from bots.quoter.actors.publisher import Publisher
from bots.quoter.actors.reader import MarketReader, Suspend

__all__ = [
    "BootstrapPlanner",
    "Cancel",
    "Canceller",
    "DryRunPublisher",
    "MarketReader",
    "Planner",
    "Publisher",
    "Suspend",
]
