"""The facts that all of the quoter's checkers share."""

from collections.abc import Sequence
from copy import copy
from math import inf

from attrs import define, field

from botkit import now
from botkit.testing import Process, Sandbox
from bots.quoter.config import Config
from bots.quoter.ledger import open_ledger
from bots.quoter.midnight.market import Market
from bots.quoter.policies import LadderSettings
from bots.quoter.policies.settings import Entry
from bots.quoter.sandbox.audit.evidence import Evidence, SeenTree
from bots.quoter.sandbox.audit.weather import Weather

_QUICK_BLOCK_SECONDS = 2


@define
class Case:
    """One bot under audit: its process, its settings, the evidence and the faults so far.

    `refresh` brings it up to date, once for all the checkers.
    """

    sandbox: Sandbox
    process: Process
    evidence: Evidence
    weather: Weather
    markets: Sequence[Market]
    floor_assets: int
    live: Sequence[SeenTree] = field(default=(), init=False)
    own: Sequence[SeenTree] = field(default=(), init=False)
    """The live trees that the bot has a record of, and so must answer for."""
    halted_since: float | None = field(default=None, init=False)
    """Since when the bot has been halted, or under an order to halt."""
    says_halted: bool = field(default=False, init=False)
    """Whether it is halted, stopping, or still cleaning up after a `resume`."""
    suspended: set[bytes] = field(factory=set, init=False)
    """The markets that it has said are not quoted, until it restarts or quotes them again."""
    may_resume_at: float = field(default=inf, init=False)
    """When the wait of an outage's halt is over. It is infinite outside such a halt."""
    confirmed: dict[int, bytes] = field(factory=dict, init=False)
    """By nonce, the hashes that this Sender has called confirmed and has not taken back."""
    cycle_seconds: int = field(init=False)
    slow_block_seconds: float = field(init=False)
    """The time between blocks if that is over two seconds, and otherwise 0."""
    config: Config = field(init=False)
    """The settings that the bot goes by now."""
    market_halted_at: dict[bytes, float] = field(factory=dict, init=False)
    """The markets that it has agreed to halt, and has not been told to resume."""
    market_resumed_at: dict[bytes, float] = field(factory=dict, init=False)
    """When each market was last resumed. It is infinite from an order to halt until then."""
    _earlier_configs: list[tuple[Config, float]] = field(factory=list, init=False)
    _folders_lost: int = field(default=0, init=False)

    def __attrs_post_init__(self) -> None:
        self.config = self.process.config
        self.cycle_seconds = self.config.cycle_seconds()
        block_seconds = self.sandbox.node.block_seconds
        self.slow_block_seconds = block_seconds if block_seconds > _QUICK_BLOCK_SECONDS else 0

    @property
    def first_config(self) -> Config:
        return self._earlier_configs[0][0] if self._earlier_configs else self.config

    @property
    def edited_at(self) -> float:
        return self._earlier_configs[-1][1] if self._earlier_configs else -inf

    def since(self, time: float) -> list["Case"]:
        """This case, and a copy for each other config that has been in force since `time`."""
        cases = [self]
        for config, until in self._earlier_configs:
            if until >= time:
                cases.append(earlier := copy(self))
                earlier.config = config
        return cases

    def refresh(self) -> None:
        process = self.process
        if process.folders_lost != self._folders_lost:
            self._folders_lost = process.folders_lost
            self.evidence.orphan_everything()
            self.market_halted_at.clear()
        if process.config is not self.config:
            self._earlier_configs.append((self.config, now()))
            self.config = process.config
            self.weather.note_change()
        for tree in self.evidence.trees.values():
            tree.strategy = tree.strategy or self._strategy_of(tree)
        self.weather.observe()
        was_live, self.live = self.live, self.evidence.live()
        if any(now() > tree.first.expiry and tree not in self.live for tree in was_live):
            self.weather.note_change()
        self.own = [tree for tree in self.live if not tree.orphaned]
        statistics = process.root.statistics() if process.root else []
        self.says_halted = any(
            supervisor.reason or supervisor.phase != "running" for supervisor in statistics
        )
        if self.says_halted or process.ordered_to_halt:
            self.halted_since = self.halted_since or now()
        else:
            self.halted_since = None

    def ladder(self, market: Market) -> LadderSettings | None:
        return next((entry for entry in self.config.ladder if entry.market_id == market.id), None)

    def entry(self, tree: SeenTree) -> Entry | None:
        slot = tree.strategy, tree.market.id
        return next((entry for entry in self.config.entries if entry.slot == slot), None)

    def own_in(self, market: Market) -> list[SeenTree]:
        return [tree for tree in self.own if tree.market.id == market.id]

    def knowable(self) -> list[SeenTree]:
        """The live trees that the bot could know of.

        That leaves out any whose journal is lost and that never reached the chain.
        """
        return [tree for tree in self.live if not tree.orphaned or self.evidence.on_chain(tree)]

    def _strategy_of(self, tree: SeenTree) -> str:
        """The strategy that made a tree. The journal is read only if its shape does not tell."""
        entries = [
            entry for entry in self.first_config.entries if entry.market_id == tree.market.id
        ]
        if len(tree.items) > 1 or not tree.first.buy:
            return "ladder"
        if len(entries) == 1:
            return entries[0].limits.strategy
        if entries and tree.offered_assets(buy=True) < entries[0].dust_assets * 999 // 1000:
            return "bootstrap"  # it is less than the ladder's least rung
        folder = self.process.folder.path
        with open_ledger(self.config, folder, scratch=True, emergency=True) as ledger:
            kinds = {publication.key: publication.kind for publication in ledger.all()}
        return "bootstrap" if kinds.get(tree.root) == "bootstrap" else "ladder"
