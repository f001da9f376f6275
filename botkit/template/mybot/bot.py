"""The supervision tree, and `botkit my-bot`.

my-bot              outlives every halt
├─ Sender           owns the key and the nonce
├─ Canceller
└─ offering         halts and resumes; on a halt, asks the Canceller
   ├─ Planner
   └─ PriceReader
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from math import inf
from pathlib import Path

from botkit import Supervisor, config
from botkit.abi import to_hex
from botkit.chain import Journal, LocalSigner, Rpc, Sender
from botkit.ops import Bot, essentials
from botkit.reads import HttpClient

from .actors import Canceller, Planner, PriceReader, Withdraw
from .board import Board
from .config import Config, Essentials


@asynccontextmanager
async def build(settings: Essentials, folder: Path) -> AsyncIterator[Supervisor]:
    """Given only the essentials, as by `halt`, the tree has nothing but its clean-up."""
    board, signer = Board(settings.board_address), LocalSigner(settings.private_key)
    async with AsyncExitStack() as stack:
        node = await stack.enter_async_context(HttpClient("rpc", settings.rpc_url))
        rpc = Rpc(node, settings.chain_id)
        journal = stack.enter_context(Journal(folder / "journal.db"))
        root = Supervisor("my-bot", permanent=True)
        sender = root.add(Sender, rpc, signer, journal, board.permits())
        canceller = root.add(Canceller, board, sender)
        cleanup = partial(canceller.ask, Withdraw, timeout=inf)
        offering = root.nest(Supervisor("offering", cleanup=cleanup))
        if isinstance(settings, Config):
            offering.add(
                PriceReader,
                subscriber=offering.add(Planner, settings.pricing, board, sender),
                interval_seconds=settings.interval_seconds,
                feed=await stack.enter_async_context(HttpClient("feed", settings.feed_url)),
                rpc=rpc,
                board=board,
                maker=signer.address,
            )
        yield root


def identity(settings: Essentials) -> str:
    """One state folder for each key, so that two copies cannot fight over its nonce."""
    return f"my-bot-{settings.chain_id}-{to_hex(LocalSigner(settings.private_key).address)}"


bot = Bot[Config](
    name="my-bot",
    summary="Keep one offer at a markup over a price feed.",
    load=partial(config.load, Config),
    identity=identity,
    build=build,
    load_essentials=essentials(Essentials),
    build_cleanup=build,
    sandbox="mybot.sandbox:World",
)
