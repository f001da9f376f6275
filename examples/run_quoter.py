"""The quoter, started from Python. `main` is all that a real run needs; the rest is the sandbox."""

from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import trio

from botkit import listen
from botkit.actors import stop_on_signals
from botkit.ops import Printer, StateFolder
from botkit.testing import network, simulate
from bots.quoter.cli import bot
from bots.quoter.sandbox import QuoterSandbox


async def main(settings: Path, environ: dict[str, str], seconds: float) -> None:
    config = bot.load(settings, environ)
    folder = StateFolder(bot.identity(config), environ)
    with folder.lock(), listen(Printer(illustrate=bot.illustrate)):
        async with bot.build(config, folder.path) as root:
            with stop_on_signals(root.stop), trio.move_on_after(seconds):
                await root.run(folder.latches())  # being cancelled is a clean stop too


async def on_the_sandbox() -> None:
    sandbox = QuoterSandbox(Random(0))
    with TemporaryDirectory() as home, network(sandbox):
        settings = Path(home, sandbox.settings_file)
        settings.write_text(sandbox.settings("http://sandbox.invalid"))
        await main(settings, {"XDG_STATE_HOME": home}, seconds=60)


if __name__ == "__main__":
    simulate(on_the_sandbox)
