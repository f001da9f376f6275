"""Where a maker's ledger is kept, and how it is opened."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from botkit.abi import to_hex
from botkit.chain import Journal
from botkit.ops import Latches
from bots.quoter.accounts.database import AccountsError, Database
from bots.quoter.accounts.store import Accounts
from bots.quoter.config import Essentials
from bots.quoter.ledger.adoption import adopt
from bots.quoter.ledger.store import Ledger


def folder_name(config: Essentials) -> str:
    return f"quoter-{config.chain.id}-{to_hex(config.maker.address)}"


@contextmanager
def open_ledger(
    config: Essentials, folder: Path, *, scratch: bool = False, emergency: bool = False
) -> Iterator[Ledger]:
    """Open the ledger in a state `folder`, which is directly under `$XDG_STATE_HOME/botkit`.

    A `scratch` ledger keeps its changes in memory. In an `emergency`, a state file of Morpho's
    quoter that cannot be read is reported and skipped.
    """
    readonly = config.identity.readonly
    # A read-only run has a folder of its own, and looks at the real journal.
    home = folder.with_name(folder_name(config)) if readonly else folder
    scratch = scratch or readonly
    with (
        Journal(home / "journal.db", scratch=scratch) as journal,
        open_accounts(config, home, readonly=scratch) as accounts,
    ):
        ledger = Ledger(journal, config.midnight, accounts, open_halted_markets(folder))
        adopt(config, folder.parent.parent, ledger, emergency=emergency)
        try:
            yield ledger
        finally:
            with suppress(AccountsError):  # the journal still has it for the next process
                ledger.save_activity()


@contextmanager
def open_accounts(config: Essentials, folder: Path, *, readonly: bool) -> Iterator[Accounts]:
    """Open the accounts. This cannot fail, since the file is not touched until it is used."""
    with closing(Database(folder / "accounts.db", readonly=readonly)) as database:
        yield Accounts(database, config.maker.address, config.contracts.loan_asset_address)


def open_halted_markets(folder: Path) -> Latches:
    """The reason for each market's halt, by its id in hex. A damaged file halts them all."""
    return Latches(folder / "halted-markets.json")
