"""Whether what the bot says is true, and whether what it does to itself has a cause."""

from collections.abc import Iterator
from math import inf

from attrs import define, field

from botkit import Event, now
from botkit.abi import short, to_hex
from bots.quoter.sandbox.audit.case import Case
from bots.quoter.sandbox.audit.evidence import SeenTree

_REORG_SECONDS = 30  # what it read just before a reorg, it may say just after
_REORG_WATCH_SECONDS = 90  # it looks for undone transactions once a minute
_CAUSE_SECONDS = 120  # beyond a cycle, for a fault to run through its retries
_STOP_SECONDS = 60  # after this much calm, a stop has no excuse for leaving an offer
_STILL_DOWN_SECONDS = 45
_RECEIPT_SECONDS = 20  # for which a receipt must have been there for the asking
_FIRST_WAIT_SECONDS = 5
_FLAPPING_SECONDS = 3600
LONGEST_WAIT_SECONDS = 900  # before a halted bot first tries to resume
_LATCHING_FAULTS = ("full disk", "revoked authorisation", "low ether")
_CRASHING_FAULTS = ("crash", "stuck actor")
_RESUMING_FAULTS = (
    "impatient operator",
    "operator's halt",
    "second halt",
    "undone cancel",
    "stuck publish",
    "halt in trouble",
    "restart in a halt",
)


@define
class Claims:
    """Judges each event. An event is never evidence for the bot, only a claim to be tested."""

    case: Case
    _started_at: float = field(factory=now, init=False)
    _has_read: bool = field(default=False, init=False)
    _halted_at: float = field(default=-inf, init=False)
    _cleaned_up_at: float = field(default=-inf, init=False)
    _halts_in_a_row: int = field(default=0, init=False)
    _latched: bool = field(default=False, init=False)

    def judge(self, event: Event) -> Iterator[str]:
        fields = event.fields
        self._note_confirmations(event)
        self._note_outages(event)
        match event.name:
            case "bot.started":
                self._started_at, self._has_read = now(), False
                self.case.suspended.clear()
            case "cycle.read":
                self._has_read = True
            case "bot.halted":
                yield from self._judge_halt(fields["reason"], latched=fields["latched"])
            case "bot.resumed":
                yield from self._judge_resume()
            case "cleanup.confirmed":
                yield from self._judge_clean("its clean-up was confirmed")
            case "bot.stopped":
                yield from self._judge_stop(fields["leftovers"])
            case "market.unquoted":
                yield from self._judge_withdrawal(fields["market"], fields["reason"])
            case "market.returned":
                self.case.suspended.discard(fields["market"])
            case "offers.cancelled":
                for tree in self._undeniably_live():
                    if tree.root in fields["roots"]:
                        yield f"it says that {tree} is cancelled, and it is takeable"
            case "tx.confirmed" if self.case.weather.seconds_since_reorg > _REORG_SECONDS:
                mined = self.case.sandbox.node.included.get(fields["hash"])
                if not (mined and mined.result.succeeded and mined.block_number == fields["block"]):
                    yield f"the chain does not show that {event.message}"
            case "tx.unknown":
                yield from self._judge_disowned(fields["nonce"])
            case "ladder.published" | "bootstrap.published":
                self.case.suspended.discard(fields["market"])
                yield from self._judge_published(fields["root"])

    def _note_confirmations(self, event: Event) -> None:
        confirmed = self.case.confirmed
        if event.name == "tx.confirmed":
            confirmed[event.fields["nonce"]] = event.fields["hash"]
        elif event.name in ("tx.reorged", "tx.reverted", "tx.unknown"):
            confirmed.pop(event.fields["nonce"], None)
        elif event.name in ("bot.started", "actor.restarted", "config.reloaded"):
            confirmed.clear()

    def _note_outages(self, event: Event) -> None:
        """Work out when a halt may end. The wait after its clean-up doubles with each in a row."""
        if event.name == "bot.started":
            self._halts_in_a_row = 0
        if event.name == "cleanup.confirmed" and not self._latched:
            flapping = now() - self._cleaned_up_at < _FLAPPING_SECONDS
            self._halts_in_a_row = self._halts_in_a_row + 1 if flapping else 1
            self._cleaned_up_at = now()
            wait_seconds = _FIRST_WAIT_SECONDS * 2 ** (self._halts_in_a_row - 1)
            self.case.may_resume_at = now() + min(wait_seconds, LONGEST_WAIT_SECONDS)
        elif event.name in ("bot.started", "bot.halted", "bot.resumed", "cleanup.undone"):
            self.case.may_resume_at = inf

    def _judge_disowned(self, nonce: int) -> Iterator[str]:
        case = self.case
        if min(case.weather.reachable_seconds, case.weather.seconds_since_reorg) < _RECEIPT_SECONDS:
            return
        disk_was_full_at = now() - case.sandbox.faults.seconds_since("full disk")
        for _, mined, _ in case.evidence.gas_costs:
            if mined.tx.nonce == nonce and not mined.orphaned and mined.left_at > disk_was_full_at:
                yield f"it finds no receipt for nonce {nonce}, which its own transaction spent"

    def _undeniably_live(self) -> list[SeenTree]:
        """Its own live trees, but for those that a reorg has only just revived."""
        case = self.case
        just_reorged = case.weather.seconds_since_reorg < _REORG_SECONDS
        return [tree for tree in case.own if not (just_reorged and tree.ended_at > -inf)]

    def _judge_published(self, root: bytes) -> Iterator[str]:
        evidence = self.case.evidence
        mined = root in evidence.trees and evidence.on_chain(evidence.trees[root])
        if not mined and self.case.weather.seconds_since_reorg > _REORG_SECONDS:
            yield f"it says that {short(root)} is published, and no block holds it"

    def _judge_clean(self, claim: str) -> Iterator[str]:
        for tree in self._undeniably_live():
            yield f"{claim} while {tree} is takeable"
        if self.case.weather.seconds_since_reorg > _REORG_WATCH_SECONDS:
            for signature in self.case.evidence.pending():
                if not signature.orphaned:
                    yield f"{claim} while nonce {signature.tx.nonce} is pending"

    def _judge_stop(self, leftovers: list[str]) -> Iterator[str]:
        case, named = self.case, " ".join(leftovers)
        if not leftovers:
            yield from self._judge_clean("it stopped cleanly")
        for tree in self._undeniably_live():
            if to_hex(tree.root) not in named:
                yield f"it stopped without naming {tree}, which is takeable"
            hindered_seconds = case.sandbox.faults.seconds_since(*_CRASHING_FAULTS, "full disk")
            if min(case.weather.reachable_seconds, hindered_seconds) > _STOP_SECONDS:
                yield f"it stopped with {tree} takeable, though the chain could be reached"
        if self._has_read and not leftovers:
            for tree in case.knowable():
                if tree.orphaned and case.sandbox.node.reorged_at < tree.left_at:
                    yield f"it stopped cleanly while {tree}, from its lost journal, is takeable"

    def _judge_halt(self, reason: str, *, latched: bool) -> Iterator[str]:
        case, window = self.case, self.case.cycle_seconds + _CAUSE_SECONDS
        inherited = self._latched and now() - self._started_at < 1
        self._halted_at, self._latched = now(), self._latched or latched
        if case.process.ordered_to_halt or inherited:
            return
        if latched:
            causes = _CRASHING_FAULTS if "keeps crashing" in reason else _LATCHING_FAULTS
            if case.sandbox.faults.seconds_since(*causes) > window:
                yield f"it latched with no cause: {reason}"
        elif min(case.weather.calm_seconds, self._seconds_since_every_market_was_hit()) > window:
            yield f"it halted for no more than a blip: {reason}"

    def _seconds_since_every_market_was_hit(self) -> float:
        case = self.case
        return max(case.weather.market_calm_seconds(market.id) for market in case.markets)

    def _judge_resume(self) -> Iterator[str]:
        case, self._latched = self.case, False
        case.weather.note_trouble()  # what was suspended before the halt is reported anew
        if case.process.ordered_to_halt:
            yield "it resumed against the operator's order"
        by_hand = *_RESUMING_FAULTS, *_LATCHING_FAULTS, *_CRASHING_FAULTS
        if case.sandbox.faults.seconds_since(*by_hand) > now() - self._halted_at + _CAUSE_SECONDS:
            node_down = min(node.down_seconds for node in case.weather.nodes)
            if max(node_down, case.sandbox.providers["api"].down_seconds) > _STILL_DOWN_SECONDS:
                yield "it resumed while the outage was still going on"

    def _judge_withdrawal(self, market_id: bytes, reason: str) -> Iterator[str]:
        case = self.case
        calm_seconds = min(case.weather.calm_seconds, case.weather.market_calm_seconds(market_id))
        explained = (
            market_id in case.suspended
            or now() - case.market_resumed_at.get(market_id, -inf) < _CAUSE_SECONDS
            or calm_seconds < 2 * case.cycle_seconds + _CAUSE_SECONDS
            or any(tree.orphaned and tree.market.id == market_id for tree in case.live)
        )
        case.suspended.add(market_id)
        if not explained:
            yield f"it withdrew from {short(market_id)}, where nothing was wrong: {reason}"
