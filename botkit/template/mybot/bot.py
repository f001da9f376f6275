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


def supervision_tree(
    settings: Essentials, wallet: Wallet, feed: HttpClient | None = None
) -> Supervisor:
    """The root supervisor. Without a `feed` it has only the actors that the clean-up needs."""
    board = Board(settings.board_address)
    root = Supervisor("my-bot", permanent=True)
    sender = wallet.add_sender(root, board.permits())
    canceller = root.add(Canceller, board, sender)
    cleanup = partial(canceller.ask, Withdraw, timeout=inf)
    # A dry run withdraws nothing, so looking for its offer would only repeat the clean-up.
    still_clean = None if settings.dry_run else partial(has_no_offer, wallet, board)
    offering = root.nest(Supervisor("offering", cleanup=cleanup, still_clean=still_clean))
    if feed and isinstance(settings, Config):
        planner = offering.add(Planner, settings.pricing, board, sender)
        offering.add(
            PriceReader,
            subscriber=planner,
            interval_seconds=settings.interval_seconds,
            feed=feed,
            wallet=wallet,
            board=board,
        )
    return root


@asynccontextmanager
async def build(settings: Config, folder: Path) -> AsyncIterator[Supervisor]:
    """Open the clients and the journal in the state folder, and yield the bot, ready to run."""
    async with (
        open_wallet(settings, folder) as wallet,
        HttpClient("feed", settings.feed_url) as feed,
    ):
        yield supervision_tree(settings, wallet, feed)


@asynccontextmanager
async def build_cleanup(settings: Essentials, folder: Path) -> AsyncIterator[Supervisor]:
    """For `halt`, when no bot is running: the tree has nothing but its clean-up."""
    async with open_wallet(settings, folder) as wallet:
        yield supervision_tree(settings, wallet)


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
