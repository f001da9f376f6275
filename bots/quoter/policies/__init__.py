"""What to quote, as pure functions of frozen values. Amounts are raw loan-token units."""

from bots.quoter.policies.bootstrap import plan_bootstrap
from bots.quoter.policies.capacity import Capacities, capacities
from bots.quoter.policies.ladder import Quote, Rung, centre, generate
from bots.quoter.policies.ladder_plan import ladder_capacities, plan_ladder
from bots.quoter.policies.pricing import Level, Window, levels, window
from bots.quoter.policies.publications import Group, Publication, Standing
from bots.quoter.policies.safety import fault
from bots.quoter.policies.settings import BootstrapSettings, LadderSettings, Limits, TargetRate
from bots.quoter.policies.state import Book, Maker, MarketView, Plan, Snapshot

__all__ = [
    "Book",
    "BootstrapSettings",
    "Capacities",
    "Group",
    "LadderSettings",
    "Level",
    "Limits",
    "Maker",
    "MarketView",
    "Plan",
    "Publication",
    "Quote",
    "Rung",
    "Snapshot",
    "Standing",
    "TargetRate",
    "Window",
    "capacities",
    "centre",
    "fault",
    "generate",
    "ladder_capacities",
    "levels",
    "plan_bootstrap",
    "plan_ladder",
    "window",
]
