"""The indexer, started from Python and then queried, on its sandbox."""

from random import Random

import httpx
import trio

from botkit import listen
from botkit.abi import to_hex
from botkit.ops import Printer
from botkit.testing import running, simulate
from bots.indexer.api.app import open_api
from bots.indexer.cli import bot
from bots.indexer.sandbox import IndexerSandbox
from bots.indexer.sandbox.world import SAFE


async def main() -> None:
    # `running` stands in for the `load`, `build` and `run` that run_quoter.py spells out.
    async with running(bot, IndexerSandbox(Random(0))) as process:
        await process.events.next("sync.done")
        await trio.sleep(10)
        async with (
            open_api(process.config, process.folder.path) as api,
            httpx.AsyncClient(transport=httpx.ASGITransport(api)) as client,
        ):
            url = f"http://indexer/api/orders/by-owner/{to_hex(SAFE)}"
            for order in (await client.get(url)).json()["orders"]:
                print(order["orderUid"][:18], order["status"], order["executedSellAmount"])
        await process.stop()


if __name__ == "__main__":
    with listen(Printer()):
        simulate(main)
