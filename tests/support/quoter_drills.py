"""Short, scripted drills of the quoter in a fixed world."""

from attrs import evolve

from botkit.testing import drill
from bots.quoter.cli import bot
from bots.quoter.sandbox import QuoterSandbox, Setting
from bots.quoter.sandbox.setting import ONE


def scripted(*troubles, seconds=0, seconds_between_trades=None, ladder=(), **setting):
    """The report of a drill with only these troubles, and a cap that one ladder reaches."""
    usual = {"loopIntervalSeconds": 30, "rungCount": 2, "targetMarketExposureAssets": 3000 * ONE}

    class World(QuoterSandbox):
        def __init__(self, rng, scenario):
            super().__init__(rng, scenario, Setting(ladder=usual | dict(ladder), **setting))

    scenario = evolve(
        QuoterSandbox.scenarios["mixed"],
        seconds=max(seconds, *(trouble.at + 1 for trouble in troubles), 0),
        seconds_between_trades=seconds_between_trades,
        script=troubles,
    )
    return drill(bot, 0, scenario, sandbox=World)
