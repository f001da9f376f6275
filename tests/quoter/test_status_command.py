"""`status`. Its runs as a separate process are in test_from_outside.py."""

from botkit.abi import to_hex
from botkit.testing import simulated
from bots.quoter.ledger import open_halted_markets
from tests.support.quoter import command, quoting, sandbox


@simulated
async def test_status_names_a_halted_market_and_the_reason():
    async with quoting(world := sandbox(), wait=5) as process:
        key = to_hex(world.markets[0].id)
        open_halted_markets(process.folder.path)[key] = "an odd oracle"
        _, events = await command("status", process, world)
        assert events[-1].fields["halted_markets"] == {key: "an odd oracle"}
        assert f"Market {key} is halted: an odd oracle." in events[-1].message
