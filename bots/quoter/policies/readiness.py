"""Whether the maker is quoting as configured, or is limited by a cap or by funds as intended."""

from collections.abc import Mapping, Sequence

from attrs import frozen

from botkit.abi import short
from bots.quoter.policies.decision import Outlook
from bots.quoter.policies.safety import MATURED, is_intended, why_unquotable
from bots.quoter.policies.settings import Entry, SlotId
from bots.quoter.policies.state import Snapshot, side_name

_LONGEST_EMPTY_SECONDS = 60  # for which a side may be empty while its offers are on their way


@frozen
class EmptySide:
    """A side that should have offers and has none.

    `after` is the root of the last tree, if that had offers on this side. It tells two spells
    apart, so that a side that is emptied again and again does not look empty all along.
    """

    slot: SlotId
    buy: bool
    after: bytes | None


def unquoted_markets(entries: Sequence[Entry], snapshot: Snapshot) -> dict[bytes, str]:
    """Each market from which a strategy is withdrawn altogether, with the reason."""
    reasons = dict[bytes, str]()
    for entry in entries:
        if reason := why_unquotable(snapshot, entry.market_id, entry.limits):
            reasons.setdefault(entry.market_id, reason)
    return reasons


def market_problem(entries: Sequence[Entry], unquoted: Mapping[bytes, str]) -> str | None:
    """What is wrong, given `unquoted_markets`. Markets may mature or be halted, but not all."""
    for market_id, reason in unquoted.items():
        if not is_intended(reason):
            return f"cannot quote {short(market_id)}: {reason}"
    if all(entry.market_id in unquoted for entry in entries):
        fates = {"has matured" if why == MATURED else "is halted" for why in unquoted.values()}
        return f"has nothing to quote: every market {' or '.join(sorted(fates))}"
    return None


def empty_sides(
    outlooks: Mapping[SlotId, Outlook], snapshot: Snapshot, before: Mapping[EmptySide, int]
) -> dict[EmptySide, int]:
    """Each empty side, with the time since which it has been empty. `before` is the last result."""
    if snapshot.readonly:
        return {}
    found = {}
    for slot, outlook in outlooks.items():
        published = [tree for tree in snapshot.of(*slot) if tree.publication.published_in]
        for buy in outlook.sides:
            if not any(tree.ratified and tree.open_groups(buy=buy) for tree in published):
                side = EmptySide(slot, buy, _last_root(snapshot, slot, buy=buy))
                found[side] = before.get(side, snapshot.time)
    return found


def _last_root(snapshot: Snapshot, slot: SlotId, *, buy: bool) -> bytes | None:
    last = snapshot.last(slot)
    if last and last.publication.published_in and last.best_group(buy=buy):
        return last.publication.key
    return None


def shortfalls(
    outlooks: Mapping[SlotId, Outlook], empty_since: Mapping[EmptySide, int], time: int
) -> dict[SlotId, str]:
    """Why each strategy that falls short of its settings in some market does so."""
    found = {slot: outlook.problem for slot, outlook in outlooks.items() if outlook.problem}
    for side, since in empty_since.items():
        if time - since >= _LONGEST_EMPTY_SECONDS:
            reason = "others' offers leave them no clear tick, or they cannot be published"
            found.setdefault(side.slot, f"it has no {side_name(buy=side.buy)}: {reason}")
    return found
