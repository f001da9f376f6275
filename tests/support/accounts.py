"""The quoter's accounts, seen from outside the bot."""

from contextlib import contextmanager

from bots.quoter.ledger import open_ledger


@contextmanager
def stored(process):
    """The ledger as `status` and `report` open it."""
    with open_ledger(process.config, process.folder.path, scratch=True) as ledger:
        yield ledger


def entries(process, *kinds):
    with stored(process) as ledger:
        return [entry for entry in ledger.accounts.entries(0) if not kinds or entry.kind in kinds]
