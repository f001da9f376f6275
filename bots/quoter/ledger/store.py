"""The journal's publications, and how the chain is asked about each."""

from collections import deque
from collections.abc import Callable, Iterable

from attrs import asdict, evolve, frozen

from botkit import emit
from botkit.abi import short, to_hex
from botkit.chain import Batch, Block, Journal, Receipt, lost_transactions
from botkit.ops import Latches
from bots.quoter.accounts.database import AccountsError
from bots.quoter.accounts.entries import AccountEntry, Place
from bots.quoter.accounts.recorder import ChangeRecorder, GasCost
from bots.quoter.accounts.store import Accounts
from bots.quoter.midnight.contracts import Midnight, Ratifier
from bots.quoter.midnight.market import MAX_CAP
from bots.quoter.midnight.ticks import units_bought
from bots.quoter.policies import Group, Publication, Standing
from bots.quoter.policies.publications import Ending

FINAL_SECONDS = 1200  # until then a reorg could undo a cancel
_MOST_SIGHTINGS = 10_000


@frozen
class _EarlyFill:
    """A fill as version 0.1.0 kept its last 50: what a group lost between two looks at it."""

    time: int
    market_id: bytes
    buy: bool
    assets: int


@frozen
class Reached:
    """The note that a market once held this much credit."""

    credit_target: int


@frozen
class _Sighting:
    """What a group lost between a look at `after_block` and one at the fill's own block."""

    fill: AccountEntry
    after_block: int

    def may_be(self, logged: AccountEntry) -> bool:
        same_side = (logged.market_id, logged.buy) == (self.fill.market_id, self.fill.buy)
        return same_side and logged.block > self.after_block


class Ledger:
    """The journal's publications and reached targets, and the accounts: all that actors share.

    The Publisher adds the bot's trees, the reader adds others' and notes expiries, the Canceller
    ends what the chain shows dead, and the FillFollower keeps the `accounts`. No method waits, so
    each change is atomic.
    `newest_block` is the latest that any of them has acted on; no later read may be older.
    """

    def __init__(
        self,
        journal: Journal,
        midnight: Midnight,
        accounts: Accounts,
        halted_markets: Latches,
    ) -> None:
        self.journal = journal
        self.halted_markets = halted_markets
        """The reason for each market that the operator has halted, by its id in hex."""
        self.accounts = accounts
        self._reached = journal.section("bootstrapped", Reached)
        self._publications = journal.section("publications", Publication)
        self._recorder = ChangeRecorder(journal, accounts)
        self._sightings = deque[_Sighting](maxlen=_MOST_SIGHTINGS)
        self._looked_in: dict[bytes, int] = {}  # by key, the block of the last look at its groups
        self._midnight = midnight
        self._untakeable: set[bytes] = set()  # the keys of others' offers that were last seen dead
        self.newest_block = max(map(_last_seen_in, self.all()), default=0)
        self._recorder.collect(self.all())  # before a Sender forgets what a killed process left

    @property
    def has_published(self) -> bool:
        """Whether it holds a tree of this bot's, and so is the journal that the bot has used."""
        return any(known.kind in ("ladder", "bootstrap") for known in self.all())

    def all(self) -> list[Publication]:
        """Every publication. Ended ones are kept past their expiry, as the API may list them."""
        return list(self._publications.values())

    def open(self, kind: str | None = None, market_id: bytes | None = None) -> list[Publication]:
        """The bot's own publications that the chain has not shown to be dead."""
        return [
            publication
            for publication in self.all()
            if not publication.ended
            and publication.kind != "unknown"
            and kind in (None, publication.kind)
            if market_id is None or market_id in publication.markets
        ]

    def watched(self, time: float) -> list[Publication]:
        """The publications that have not ended, or that a reorg could still bring back."""
        return [
            publication
            for publication in self.all()
            if not publication.ended or (time <= publication.expiry and not publication.ended.final)
        ]

    def foreign(self, time: float) -> list[Publication]:
        """The maker's publications that this bot did not make, and that may be takeable."""
        return [
            publication
            for publication in self.all()
            if publication.kind == "unknown"
            and not publication.ended
            and time <= publication.expiry
            and publication.key not in self._untakeable
        ]

    def group_ids(self) -> set[bytes]:
        return {group.id for publication in self.all() for group in publication.groups}

    def unknown_keys(self) -> set[bytes]:
        return {known.key for known in self.all() if known.kind == "unknown"}

    def has_reached(self, market_id: bytes, credit_target: int) -> bool:
        return self._reached.get(to_hex(market_id)) == Reached(credit_target)

    def note_reached(self, market_id: bytes, credit_target: int) -> None:
        self._reached.note(to_hex(market_id), Reached(credit_target))

    def fills_since(self, time: int) -> list[AccountEntry]:
        """The fills since `time`, oldest first.

        Until its log is read, a fill is what a group has lost between two looks at it. So this
        never raises, and a fill breaker works even when the accounts do not.
        """
        try:
            tip = self.accounts.trail().tip
            logged = [entry for entry in self.accounts.entries(time) if entry.kind == "fill"]
        except AccountsError:
            tip, logged = None, []
        return logged + [
            sighting.fill
            for sighting in self._sightings
            if sighting.fill.time >= time
            and (not tip or sighting.fill.block > tip.number)
            and not any(map(sighting.may_be, logged))
        ]

    def early_fills(self) -> list[AccountEntry]:
        """The fills that version 0.1.0 kept before the accounts began. They have no units."""
        opened_at = self.accounts.opened_at()
        return [
            AccountEntry(kind="fill", **asdict(fill))
            for fill in self.journal.section("fills", _EarlyFill).values()
            if opened_at is None or fill.time <= opened_at
        ]

    def gas_since(self, time: int) -> list[GasCost]:
        """The bot's mined transactions, oldest first. It never raises."""
        self._recorder.collect(self.all())
        return self._recorder.gas_since(time)

    def note_target(self, market_id: bytes, rate_bps: int) -> None:
        """Remember a market's target rate, for the report."""
        self._recorder.note_target(market_id, rate_bps)

    def save_activity(self) -> None:
        """Copy new transactions, publications and targets to the accounts, or `AccountsError`."""
        self._recorder.collect(self.all())
        self._recorder.save()

    def saw_block(self, number: int) -> None:
        self.newest_block = max(self.newest_block, number)

    def commit(self, publication: Publication) -> None:
        """Write a publication to disk, or raise `JournalError`. Call this before it is signed."""
        self._publications.commit(to_hex(publication.key), publication)

    def note(self, publication: Publication) -> None:
        """Record a publication. If the disk refuses it, it is still held in memory."""
        self._publications.note(to_hex(publication.key), publication)

    def discard(self, key: bytes) -> None:
        """Forget a tree. Use this only if it never left the process, so nobody can take it."""
        self._publications.forget(to_hex(key))

    def mark_published(self, key: bytes, receipt: Receipt) -> None:
        current = self._publications[to_hex(key)]
        self.note(evolve(current, published_in=receipt.block_number, published_by=receipt.hash))

    def notice_lost_publishes(self) -> None:
        """A tree whose publish a reorg has lost is in no book, and counts as never published."""
        lost = lost_transactions(self.journal)
        for publication in self.open():
            if publication.published_by in lost:
                self.note(evolve(publication, published_in=None, published_by=b""))

    def end(self, key: bytes, block: Block) -> None:
        if (current := self._publications.get(to_hex(key))) and not current.ended:
            self.note(evolve(current, ended=Ending(block.number, block.timestamp)))

    def check(
        self,
        batch: Batch,
        block: Block,
        publications: Iterable[Publication],
        *,
        hurried: bool = False,
    ) -> Callable[[], list[Standing]]:
        """Add reads of these publications to a batch that is pinned to `block`.

        Returns a function to call once the batch is sent. That updates the ledger and returns the
        standings, except of publications that have expired, or have ended and are still dead.
        A `hurried` check asks only about a tree's root, and takes its groups as untouched.
        """
        results = [
            self._check(batch, block, publication, hurried=hurried) for publication in publications
        ]
        return lambda: [standing for result in results if (standing := result())]

    def prune(self, time: int) -> None:
        for publication in self.all():
            if publication.ended and time > publication.expiry + FINAL_SECONDS:
                self._publications.forget(to_hex(publication.key))
                self._untakeable.discard(publication.key)
                self._looked_in.pop(publication.key, None)

    def _check(
        self, batch: Batch, block: Block, asked: Publication, *, hurried: bool
    ) -> Callable[[], Standing | None]:
        ratifier = asked.ratifier and Ratifier(asked.ratifier, self._midnight.maker)
        accepted = batch.call(ratifier.accepts(asked.key)) if ratifier else None
        # A tree that ended by being filled still has a good root, so its groups must be read.
        root_will_do = (asked.ended or hurried) and ratifier and any(asked.left)
        groups = () if root_will_do else asked.groups
        reads = [batch.try_call(self._midnight.consumed(group.id)) for group in groups]

        def result() -> Standing | None:
            answers = tuple(read.value for read in reads if read.value is not None)
            stale = len(answers) < len(reads)
            consumed = (asked.consumed if stale else answers) or (0,) * len(asked.groups)
            self._notice_fills(asked.key, consumed, block)
            left = evolve(asked, consumed=consumed).left
            ratified = accepted is None or accepted.value
            if block.timestamp > asked.expiry:
                self.end(asked.key, block)
                return None
            if not asked.ended:
                return self._note_takeable(Standing(asked, left, ratified, stale))
            if stale or block.number < asked.ended.block_number:
                return None
            if not (ratified and any(left)):
                if block.timestamp >= asked.ended.timestamp + FINAL_SECONDS:
                    self.note(evolve(asked, ended=evolve(asked.ended, final=True)))
                return None
            message = f"a reorg brought {short(asked.key)} back to life"
            emit("offers.revived", message, "warning", root=asked.key)
            self.note(revived := evolve(asked, ended=None))
            return self._note_takeable(Standing(revived, left))

        return result

    def _note_takeable(self, standing: Standing) -> Standing:
        if standing.takeable:
            self._untakeable.discard(standing.publication.key)
        elif standing.publication.kind == "unknown":
            self._untakeable.add(standing.publication.key)
        return standing

    def _notice_fills(self, key: bytes, consumed: tuple[int, ...], block: Block) -> None:
        if not (current := self._publications.get(to_hex(key))):
            return
        after_block = self._looked_in.get(key, current.published_in or 0)
        self._looked_in[key] = max(after_block, block.number)
        before = current.consumed or (0,) * len(consumed)
        for group, old, new in zip(current.groups, before, consumed, strict=True):
            if old < new < MAX_CAP and current.kind in ("ladder", "bootstrap"):
                fill = _fill_of(current.markets[0], group, new - old, block)
                self._sightings.append(_Sighting(fill, after_block))
        if (newest := tuple(map(max, before, consumed))) != before:
            self.note(evolve(current, consumed=newest))


def _fill_of(market_id: bytes, group: Group, amount: int, block: Block) -> AccountEntry:
    units = amount if group.in_units else units_bought(amount, min(group.ticks))
    entry = Place(block.timestamp, block.number).entry("fill", market_id)
    return evolve(entry, buy=group.buy, units=units)


def _last_seen_in(publication: Publication) -> int:
    """The block that ended or published it. Before its end, a block may lack some of its fills."""
    return publication.ended.block_number if publication.ended else publication.published_in or 0
