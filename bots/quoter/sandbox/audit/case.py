"""What every checker has before it."""

from collections.abc import Sequence

from attrs import define, field

from botkit import now
from botkit.testing import Process, Sandbox
from bots.quoter.config import Config
from bots.quoter.midnight.market import Market
from bots.quoter.policies import LadderSettings
from bots.quoter.sandbox.audit.evidence import Evidence, Seen
from bots.quoter.sandbox.audit.weather import Weather


@define
class Case:
    """One bot in one world. `refresh` brings it up to date, once for all the checkers."""

    sandbox: Sandbox
    process: Process
    evidence: Evidence
    weather: Weather
    markets: Sequence[Market]
    live: Sequence[Seen] = field(default=(), init=False)
    own: Sequence[Seen] = field(default=(), init=False)
    """The live trees that the bot has a record of, and so must answer for."""
    halted_since: float | None = field(default=None, init=False)
    """Since when it has been halted, or under an order to halt."""
    says_halted: bool = field(default=False, init=False)
    """Whether it is halted, stopping, or still cleaning up after a `resume`."""
    confirmed: dict[int, bytes] = field(factory=dict, init=False)
    """By nonce, the hashes that this Sender has called confirmed and has not taken back."""
    cycle_seconds: int = field(init=False)
    _folders_lost: int = field(default=0, init=False)

    def __attrs_post_init__(self) -> None:
        self.cycle_seconds = self.config.cycle_seconds()

    @property
    def config(self) -> Config:
        config: Config = self.process.config
        return config

    def refresh(self) -> None:
        process = self.process
        if process.folders_lost != self._folders_lost:
            self._folders_lost = process.folders_lost
            self.evidence.orphan_everything()
        self.weather.observe()
        was_live, self.live = self.live, self.evidence.live()
        if any(now() > tree.first.expiry and tree not in self.live for tree in was_live):
            self.weather.note_change()
        self.own = [tree for tree in self.live if not tree.orphaned]
        statistics = process.root.statistics() if process.root else []
        self.says_halted = any(found.reason or found.phase != "running" for found in statistics)
        if self.says_halted or process.ordered_to_halt:
            self.halted_since = self.halted_since or now()
        else:
            self.halted_since = None

    def ladder(self, market: Market) -> LadderSettings:
        return next(entry for entry in self.config.ladder if entry.market_id == market.id)

    def own_in(self, market: Market) -> list[Seen]:
        return [tree for tree in self.own if tree.market.id == market.id]

    def knowable(self) -> list[Seen]:
        """Nothing could tell a bot of a tree that is not on chain, once its record is lost."""
        return [tree for tree in self.live if not tree.orphaned or self.evidence.on_chain(tree)]
