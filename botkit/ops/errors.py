"""Failures that the command line explains in one line."""

from botkit.actors import CleanupUnconfirmed, Halt, NoReply, Outage


class CommandFailed(Exception):
    """Raise it when a command cannot go on: its message is printed, and the process exits 1.

    There is no traceback. For a fault in the settings raise `ConfigError`, which exits 2.
    """


class AlreadyRunning(CommandFailed):
    """Raised by `StateFolder.lock` when another process holds the lock."""


class Unlockable(CommandFailed):
    """The state folder cannot be locked, so whether another process runs in it is unknown."""


def is_worded_for_operators(error: BaseException) -> bool:
    """Whether an error's own message may be shown. Any other may quote a key or a response."""
    from botkit.chain import JournalError  # imported late, so that `--help` stays quick

    own = CommandFailed | CleanupUnconfirmed | Halt | NoReply | Outage | JournalError
    return isinstance(error, own | OSError)
