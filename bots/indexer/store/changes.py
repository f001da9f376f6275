"""What the parts of the store share while one fact is being recorded."""

from collections import Counter

from attrs import define, field

from bots.indexer.policies import Moment
from bots.indexer.store.rows import Rows


@define
class Changes:
    """One transaction.

    `stamp` is the `updatedAtBlock` of what it changes, and never goes back. `touched` gathers the
    generators whose summaries are out of date, and `statuses` how many orders came to each.
    `has_new_traders` is set once it stores a creation or a root, whose owner's trades then matter.
    """

    rows: Rows
    head: Moment
    stamp: int
    touched: set[str] = field(factory=set)
    statuses: Counter[str] = field(factory=Counter)
    has_new_traders: bool = False
