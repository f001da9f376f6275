"""The record of every offer that may be takeable: the one store that the actors share."""

from bots.quoter.ledger.opening import folder_name, open_accounts, open_halted_markets, open_ledger
from bots.quoter.ledger.store import Ledger, Reached

__all__ = [
    "Ledger",
    "Reached",
    "folder_name",
    "open_accounts",
    "open_halted_markets",
    "open_ledger",
]
