"""Failures that the command line explains in one line."""


class CommandFailed(Exception):
    """The command cannot go on. It prints this message, with no traceback, and exits 1."""


class AlreadyRunning(CommandFailed):
    """Another process holds the state folder's lock."""


class Unlockable(CommandFailed):
    """The state folder cannot be locked, so whether another process runs in it is unknown."""
