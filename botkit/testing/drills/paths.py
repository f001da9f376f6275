"""Rare paths through a bot, known by the events that they cause. A drill counts them."""

from collections.abc import Callable, Mapping

from botkit.events import Event

Paths = Mapping[str, str | Callable[[Event], object]]

SUPERVISION_PATHS: Paths = {
    "a restart": "actor.restarted",
    "an actor cut off": "actor.cut_off",
    "a latched halt": lambda event: event.name == "bot.halted" and event.fields["latched"],
    "a failed probe": "probe.failed",
    "a resume": "bot.resumed",
    "a learned limit": "rpc.limit",
}
"""The rare paths of any supervised bot, for `Sandbox.rare_paths` where it sends no transactions."""
TRANSACTION_PATHS: Paths = {
    "a bump": lambda event: _replaces(event) == event.fields.get("call", ""),
    "a replaced nonce": lambda event: _replaces(event) not in (None, event.fields.get("call")),
    "a void": lambda event: event.name == "tx.confirmed" and event.fields["call"] == "void",
    "a transaction undone": "tx.reorged",
    "a nonce spent by a stranger": "tx.unknown",
    "a bid at the ceiling": "tx.stuck",
    "an unwritable journal": "journal.unwritable",
    "a retried clean-up": "cleanup.retry",
    "a reopened clean-up": "cleanup.undone",
    "an unconfirmed stop": lambda event: event.name == "bot.stopped" and event.fields["leftovers"],
}


def _replaces(event: Event) -> object:
    return event.fields["replaces"] if event.name == "tx.sent" else None


def paths_of(event: Event, paths: Paths) -> list[str]:
    """The names of the paths that an event shows."""
    return [
        name
        for name, sign in paths.items()
        if (event.name == sign if isinstance(sign, str) else sign(event))
    ]
