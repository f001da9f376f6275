"""The quoter, leaning with its inventory. It has all of the quoter's commands:

python examples/skewed_quoter.py demo
python examples/skewed_quoter.py drill --seeds 5
"""

import sys
from functools import partial

from attrs import evolve

from botkit.ops import run_command
from bots.quoter.actors import Planner
from bots.quoter.cli import bot as quoter
from bots.quoter.policies import LadderSettings, MarketView
from bots.quoter.tree import build

MOST_LEAN_BPS = 60


class SkewedPlanner(Planner):
    """With more credit it asks a higher rate: its buys are less keen, and its sells cheaper."""

    def target_bps(self, settings: LadderSettings, view: MarketView) -> int:
        cap = settings.target_market_exposure_assets
        lean = MOST_LEAN_BPS * (2 * min(view.credit, cap) - cap) // cap
        return super().target_bps(settings, view) + lean


bot = evolve(quoter, build=partial(build, planner=SkewedPlanner))

if __name__ == "__main__":
    sys.exit(run_command(bot, sys.argv[1:] or ["demo"]))
