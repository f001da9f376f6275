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
from botkit.chain import Wallet, open_wallet
from botkit.ops import Bot, essentials
from botkit.reads import HttpClient

from .actors import Canceller, Planner, PriceReader, Withdraw, has_no_offer
from .board import Board
from .config import Config, Essentials


def tree(settings: Essentials, wallet: Wallet, feed: HttpClient | None = None) -> Supervisor:
    root, board = Supervisor("my-bot", permanent=True), Board(settings.board_address)
    sender = wallet.add_sender(root, board.permits())
    cleanup = partial(root.add(Canceller, board, sender).ask, Withdraw, timeout=inf)
    # A dry run withdraws nothing, so looking for its offer would only repeat the clean-up.
    look = None if settings.dry_run else partial(has_no_offer, wallet, board)
    offering = root.nest(Supervisor("offering", cleanup=cleanup, still_clean=look))
    if feed and isinstance(settings, Config):
        offering.add(
            PriceReader,
            subscriber=offering.add(Planner, settings.pricing, board, sender),
            interval_seconds=settings.interval_seconds,
            feed=feed,
            wallet=wallet,
            board=board,
        )
    return root


@asynccontextmanager
async def build(settings: Config, folder: Path) -> AsyncIterator[Supervisor]:
    async with (
        open_wallet(settings, folder) as wallet,
        HttpClient("feed", settings.feed_url) as feed,
    ):
        yield tree(settings, wallet, feed)


@asynccontextmanager
async def build_cleanup(settings: Essentials, folder: Path) -> AsyncIterator[Supervisor]:
    """For `halt`, when no bot is running: the tree has nothing but its clean-up."""
    async with open_wallet(settings, folder) as wallet:
        yield tree(settings, wallet)


bot = Bot[Config](
    name="my-bot",
    summary="Keep one offer at a markup over a price feed.",
    load=partial(config.load, Config),
    identity=lambda settings: settings.folder_name("my-bot"),
    build=build,
    load_essentials=essentials(Essentials),
    build_cleanup=build_cleanup,
    sandbox="mybot.sandbox:World",
)
