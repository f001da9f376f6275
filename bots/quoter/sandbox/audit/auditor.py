"""Passes each thing that the quoter does to the checker that judges it."""

from collections.abc import Iterator, Sequence
from math import dist

from attrs import define, field

from botkit import Event, now
from botkit.testing import Deadline, Process, Sandbox
from bots.quoter.midnight.market import Market
from bots.quoter.midnight.trees import Item
from bots.quoter.sandbox.audit.accounts import AccountsChecker
from bots.quoter.sandbox.audit.case import Case
from bots.quoter.sandbox.audit.claims import Claims
from bots.quoter.sandbox.audit.deadlines import deadlines
from bots.quoter.sandbox.audit.evidence import Evidence, SeenTree
from bots.quoter.sandbox.audit.offers import judge_new_tree, unquoted
from bots.quoter.sandbox.audit.prices import centres
from bots.quoter.sandbox.audit.spending import judge_signature
from bots.quoter.sandbox.audit.weather import Weather

# Each of these may rightly be followed by new offers, or by cancels.
_CHANGES = ("drill.fault", "bot.started", "bot.halted", "bot.resumed", "market.returned")
_DRIFT_BPS = 0.01  # in 30 s


@define
class Auditor:
    """Judges the quoter by the chain, by what has left it, and by the faults that it has met."""

    sandbox: Sandbox
    evidence: Evidence
    markets: Sequence[Market]
    floor_assets: int
    untouchable: Sequence[Item] = ()
    """Offers that are the maker's but not the bot's, and that nobody takes."""
    objections: list[str] = field(factory=list, init=False)
    """Violations that a fault has noticed itself, to be reported at the next check."""
    weather: Weather = field(init=False)
    _accounts: AccountsChecker = field(factory=AccountsChecker, init=False)
    _claims: Claims | None = field(default=None, init=False)
    _state: object = field(default=None, init=False)
    _targets: Sequence[float] = field(default=(), init=False)
    _targets_at: int = field(default=0, init=False)

    def __attrs_post_init__(self) -> None:
        self.weather = Weather(self.sandbox)

    @property
    def trees(self) -> dict[bytes, SeenTree]:
        """Every tree that has left the bot and is not long expired, by its root."""
        return self.evidence.trees

    @property
    def case(self) -> Case:
        """The case of the bot that it last judged."""
        assert self._claims
        return self._claims.case

    def live(self) -> list[SeenTree]:
        """The trees that the chain would honour."""
        return self.evidence.live()

    def violations(self, process: Process, event: Event | None) -> Iterator[str]:
        claims = self._open(process)
        case, evidence, node = claims.case, self.evidence, self.sandbox.node
        self._note_changes(case, event)
        if node.head.state is not self._state:
            self._state = node.head.state
            for item in self.untouchable:
                if node.read(evidence.midnight.consumed(item.offer.group)):
                    yield "it cancelled a group that is not its own"
        yield from self.objections
        while evidence.unjudged:
            if isinstance(news := evidence.unjudged.pop(0), SeenTree):
                # It was planned by one of the configs that have been in force since its start.
                start = news.first.start - 1
                verdicts = (list(judge_new_tree(then, news)) for then in case.since(start))
                yield from min(verdicts, key=len)
            else:
                yield from judge_signature(case, news)
        yield from self._accounts.judge(case)
        if event:
            yield from claims.judge(event)

    def deadlines(self, process: Process) -> Iterator[Deadline]:
        return deadlines(self._open(process).case)

    def shortfall(self, process: Process) -> str | None:
        case = self._open(process).case
        return next(filter(None, (unquoted(case, market) for market in self.markets)), None)

    def sees_others_offers(self) -> bool:
        """Whether the maker has offers that the bot did not make, or has no record of."""
        return bool(self.untouchable) or any(tree.orphaned for tree in self.trees.values())

    def _open(self, process: Process) -> Claims:
        if not self._claims or self._claims.case.process is not process:
            case = Case(
                self.sandbox, process, self.evidence, self.weather, self.markets, self.floor_assets
            )
            self._claims = Claims(case)
            self.weather.note_change()
        self._claims.case.refresh()
        return self._claims

    def _note_changes(self, case: Case, event: Event | None) -> None:
        if event and event.name in _CHANGES and event.message not in ("blip", "outage"):
            self.weather.note_change()
        if (time := self.sandbox.node.head.timestamp // 30 * 30) != self._targets_at:
            targets = [
                centres(case, entry, market, time)[0]
                for market in self.markets
                for entry in case.config.entries
                if entry.market_id == market.id
            ]
            if [*map(int, targets)] != [*map(int, self._targets)]:
                self.weather.note_change()
            elif dist(targets, self._targets) > _DRIFT_BPS:  # it may pass a tolerance at any time
                self.weather.changed_at = now()
            self._targets, self._targets_at = targets, time
