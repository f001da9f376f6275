"""The supervision tree, and `botkit my-bot`.

my-bot              outlives every halt
├─ Sender           owns the key and the nonce
├─ Canceller
└─ offering         halts and resumes; on a halt, asks the Canceller
   ├─ Planner
   └─ PriceReader
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from math import inf
from pathlib import Path

from botkit import Supervisor, config
from botkit.abi import to_hex
from botkit.chain import Journal, LocalSigner, Rpc, Sender
from botkit.ops import Bot
from botkit.reads import HttpClient

from .actors import Canceller, Planner, PriceReader, Withdraw
from .board import Board
from .config import Config


@asynccontextmanager
async def build(settings: Config, folder: Path) -> AsyncIterator[Supervisor]:
    board, signer = Board(settings.board_address), LocalSigner(settings.private_key)
    async with (
        HttpClient("feed", settings.feed_url) as feed,
        HttpClient("rpc", settings.rpc_url) as for_reads,
        HttpClient("rpc", settings.rpc_url, cooldowns=False) as for_sends,
    ):
        with Journal(folder / "journal.db") as journal:
            root = Supervisor("my-bot", permanent=True)
            rpc = Rpc(for_sends, settings.chain_id)
            sender = root.add(Sender, rpc, signer, journal, board.permits())
            canceller = root.add(Canceller, board, sender)
            cleanup = partial(canceller.ask, Withdraw, timeout=inf)
            offering = root.nest(Supervisor("offering", cleanup=cleanup))
            offering.add(
                PriceReader,
                subscriber=offering.add(Planner, settings.pricing, board, sender),
                interval_seconds=settings.interval_seconds,
                feed=feed,
                rpc=Rpc(for_reads, settings.chain_id),
                board=board,
                maker=signer.address,
            )
            yield root


def identity(settings: Config) -> str:
    """One state folder for each key, so that two copies cannot fight over its nonce."""
    return f"my-bot-{settings.chain_id}-{to_hex(LocalSigner(settings.private_key).address)}"


bot = Bot(
    name="my-bot",
    summary="Keep one offer at a markup over a price feed.",
    load=partial(config.load, Config),
    identity=identity,
    build=build,
    sandbox="mybot.sandbox:World",
)
