"""The world outside the bot. `demo`, `sandbox` and `drill` all run in it."""

from collections.abc import Iterator
from pathlib import Path
from random import Random

import httpx

from botkit import Event, now
from botkit.abi import from_hex, to_hex
from botkit.chain import LocalSigner
from botkit.config import Secret
from botkit.testing import Deadline, Process, Sandbox

from .board import Board

BOARD = Board(bytes([0xB0] * 20))


class World(Sandbox):
    """A chain with the contract and a funded maker on it, and a price feed."""

    settings_file = "my-bot.yaml"

    def __init__(self, rng: Random, scenario: str | None = None) -> None:
        super().__init__(rng, scenario)
        self.price = 2_000_000
        self.key = rng.randbytes(32).hex()
        self.maker = LocalSigner(Secret(self.key)).address
        self.secrets.append(self.key)  # a drill fails if this appears in an event,
        self.accounts.append(self.maker)  # or if this account's nonces have a gap
        code = Path(__file__).with_name("board.hex").read_text().strip()
        self.node.edit(BOARD.address, code=from_hex(code))
        self.node.edit(self.maker, balance=10**18)
        self.add_provider("feed", "/feed/", self._feed)

    async def _feed(self, request: httpx.Request) -> httpx.Response:
        return httpx.Response(200, json={"price": self.price})

    def settings(self, origin: str) -> str:
        """The config of a bot that finds this sandbox at the URL `origin`."""
        return (
            f"chainId: {self.node.chain_id}\n"
            f"rpcUrl: {self.rpc_url(origin)}\n"
            f"feedUrl: {origin}/feed\n"
            f"privateKey: {self.key}\n"
            f"boardAddress: {to_hex(BOARD.address)}\n"
        )

    def trade(self) -> None:
        """Move the price. A drill calls this every few minutes."""
        self.price += self.price * self.rng.randint(-60, 60) // 10_000

    def offer(self) -> int:
        """The bot's offer as the chain has it now, or 0."""
        self.node.sync()
        return self.node.read(BOARD.offer_of(self.maker))

    def violations(self, process: Process, event: Event | None) -> Iterator[str]:
        """Say what is true now and must never be. Any answer fails the drill."""
        just_reorged = now() - self.node.reorged_at < 10  # the bot needs a moment to notice
        if event and event.name == "cleanup.confirmed" and self.offer() and not just_reorged:
            yield "its clean-up was confirmed while its offer is live"

    def deadlines(self, process: Process) -> Iterator[Deadline]:
        """Say what must become true, and how soon."""

        def offer_is_gone() -> bool:
            return not self.offer()

        def feed_is_down() -> bool:
            down = self.providers["feed"].down_seconds > 0
            return down and process.alive and self.chain_is_reachable()

        yield Deadline("an outage withdraws the offer", offer_is_gone, 180, whenever=feed_is_down)

    def shortfall(self, process: Process) -> str | None:
        """Say how the bot is not doing its job. After a drill's faults, this must become None."""
        return None if self.offer() > self.price else "it has no offer above the price"
