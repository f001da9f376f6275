"""The quoter's actors. Subclass `Planner` to change what it quotes."""

from bots.quoter.actors.canceller import Cancel, Canceller, Recheck
from bots.quoter.actors.dry_run import DryRunPublisher
from bots.quoter.actors.market_switch import MarketSwitch, SwitchMarket
from bots.quoter.actors.planners import BootstrapPlanner, Planner
from bots.quoter.actors.publisher import CarryOut, Publisher
from bots.quoter.actors.reader import MarketReader, Suspend
from bots.quoter.actors.reloader import Reload, Reloader

__all__ = [
    "BootstrapPlanner",
    "Cancel",
    "Canceller",
    "CarryOut",
    "DryRunPublisher",
    "MarketReader",
    "MarketSwitch",
    "Planner",
    "Publisher",
    "Recheck",
    "Reload",
    "Reloader",
    "Suspend",
    "SwitchMarket",
]
