"""The quoter's actors. Subclass `Planner` to change what it quotes."""

from bots.quoter.actors.canceller import Cancel, Canceller
from bots.quoter.actors.planners import BootstrapPlanner, Planner
from bots.quoter.actors.publisher import Publisher, Rehearser
from bots.quoter.actors.reader import MarketReader

__all__ = [
    "BootstrapPlanner",
    "Cancel",
    "Canceller",
    "MarketReader",
    "Planner",
    "Publisher",
    "Rehearser",
]
