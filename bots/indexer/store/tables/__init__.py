"""The one description of what is stored. Both APIs are derived from it.

A column with `info=public(kind)` is served, and its `doc` is its description there. The others are
private. Hex is stored as lower-case text. A change here needs a migration.

The chain comes last in every key. Nearly every row has the same one, so a planner with no
statistics must not be able to search by that alone.
"""

from bots.indexer.store.tables._bookkeeping import cursors, listings, rechecks, scans, writers
from bots.indexer.store.tables._generators import creations, generators, merkle_roots, transactions
from bots.indexer.store.tables._orders import orders, trades, yields
from bots.indexer.store.tables._proxies import flash_loan_orders, owner_mappings
from bots.indexer.store.tables._schema import ENUMS, metadata

__all__ = [
    "ENUMS",
    "creations",
    "cursors",
    "flash_loan_orders",
    "generators",
    "listings",
    "merkle_roots",
    "metadata",
    "orders",
    "owner_mappings",
    "rechecks",
    "scans",
    "trades",
    "transactions",
    "writers",
    "yields",
]
