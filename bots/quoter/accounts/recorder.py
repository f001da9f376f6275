"""What the bot itself did: its transactions, its publications and its target rates.

The journal forgets these once they are final, so they are copied to the accounts. Neither a cancel
nor a publish waits for that.
"""

import json
from collections.abc import Sequence
from contextlib import suppress

from attrs import astuple, evolve, frozen

from botkit import now
from botkit.chain import GWEI, Journal, transaction_costs
from bots.quoter.accounts.database import AccountsError, Database
from bots.quoter.accounts.store import Accounts
from bots.quoter.config import STRATEGIES
from bots.quoter.policies import Publication

_MOST_UNSAVED = 20_000  # of each kind, while the disk refuses them


@frozen
class GasCost:
    """One mined transaction. The bot saw it mined at `time`. `fee_wei` includes the L1 fee."""

    nonce: int
    time: int
    hash: bytes
    name: str
    market_id: bytes | None
    gas: int
    fee_wei: int


class ChangeRecorder:
    """Notices changes in the journal, and holds them in memory until `save` succeeds."""

    def __init__(self, journal: Journal, accounts: Accounts) -> None:
        self._journal = journal
        self._accounts = accounts
        self._costs_seen: dict[int, GasCost | None] = {}
        self._publications_seen: dict[bytes, Publication] = {}
        self._targets_seen: dict[bytes, int] = {}
        self._unsaved_costs: dict[int, GasCost | None] = {}  # None if a reorg has unmined it
        self._unsaved_publications: dict[bytes, tuple[Publication, int]] = {}
        self._unsaved_targets: dict[tuple[bytes, int], int] = {}

    def note_target(self, market_id: bytes, rate_bps: int) -> None:
        if self._targets_seen.get(market_id) != rate_bps:
            self._targets_seen[market_id] = self._unsaved_targets[market_id, int(now())] = rate_bps

    def collect(self, publications: Sequence[Publication]) -> None:
        """Note what is new among the journal's `publications` and transactions, in memory only."""
        own = {known.key: known for known in publications if known.kind in STRATEGIES}
        costs = self._costs(own)
        mined_at = {cost.hash: cost.time for cost in costs.values() if cost}
        for nonce, cost in costs.items():
            if nonce not in self._costs_seen or cost != self._costs_seen[nonce]:
                self._unsaved_costs[nonce] = cost
        for root, publication in own.items():
            if publication != self._publications_seen.get(root):
                since = mined_at.get(publication.published_by, int(now()))
                self._unsaved_publications[root] = publication, since
        self._costs_seen, self._publications_seen = costs, own
        for unsaved in self._unsaved_costs, self._unsaved_publications, self._unsaved_targets:
            while len(unsaved) > _MOST_UNSAVED:
                del unsaved[next(iter(unsaved))]  # type: ignore[arg-type]

    def save(self) -> None:
        """Write what has been collected, or raise `AccountsError` and keep it for the next try."""
        if not (self._unsaved_costs or self._unsaved_publications or self._unsaved_targets):
            return
        database = self._accounts.database
        with database.transaction():
            for nonce, cost in self._unsaved_costs.items():
                _save_cost(database, nonce, cost)
            for publication, since in self._unsaved_publications.values():
                _save_publication(database, publication, since)
            for (market_id, time), rate_bps in self._unsaved_targets.items():
                self._accounts.add_target(market_id, time, rate_bps)
        self._unsaved_costs, self._unsaved_publications, self._unsaved_targets = {}, {}, {}

    def gas_since(self, time: int) -> list[GasCost]:
        """The cost of each transaction mined since `time`, saved or not, oldest first.

        If the file cannot be read, it returns only the costs that are not yet saved.
        """
        costs: dict[int, GasCost | None] = {}
        with suppress(AccountsError):
            query = "SELECT * FROM transactions WHERE time >= ? ORDER BY time, nonce"
            for *fields, gwei, wei in self._accounts.database.rows(query, time):
                costs[fields[0]] = GasCost(*fields, gwei * GWEI + wei)  # type: ignore[call-arg]
        costs |= self._unsaved_costs
        return [cost for cost in costs.values() if cost and cost.time >= time]

    def _costs(self, publications: dict[bytes, Publication]) -> dict[int, GasCost | None]:
        costs: dict[int, GasCost | None] = {}
        for nonce, mined in transaction_costs(self._journal).items():
            if mined is None:
                costs[nonce] = None
                continue
            gas, fee_wei = mined.cost.gas, mined.cost.fee_wei
            cost = GasCost(nonce, int(mined.seen_at), mined.hash, mined.name, None, gas, fee_wei)
            seen = self._costs_seen.get(nonce)
            if seen and seen.market_id and seen.hash == cost.hash:
                market_id: bytes | None = seen.market_id
            else:  # a cancel and a ratification name their tree's root
                about = (
                    tree
                    for tree in publications.values()
                    if tree.published_by == mined.hash or tree.key in mined.data
                )
                market_id = next((tree.markets[0] for tree in about), None)
            costs[nonce] = evolve(cost, market_id=market_id)
        return costs


def _save_cost(database: Database, nonce: int, cost: GasCost | None) -> None:
    if cost is None:
        database.change("DELETE FROM transactions WHERE nonce = ?", nonce)
        return
    # After a restart, the journal may have forgotten the tree that says which market it was for.
    query = "SELECT market FROM transactions WHERE (nonce, hash) = (?, ?)"
    (market_id,) = database.row(query, nonce, cost.hash) or (None,)
    *fields, fee_wei = astuple(evolve(cost, market_id=cost.market_id or market_id))
    statement = "REPLACE INTO transactions VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
    database.change(statement, *fields, *divmod(fee_wei, GWEI))  # so that no sum overflows


def _save_publication(database: Database, publication: Publication, since: int) -> None:
    if publication.published_in is None:  # not yet, or a reorg has lost its publish
        database.change("DELETE FROM publications WHERE root = ?", publication.key)
        return
    until = publication.expiry
    if publication.ended:
        until = min(until, publication.ended.timestamp)
    quotes = [(group.buy, group.ticks, group.cap, group.in_units) for group in publication.groups]
    database.change(
        "INSERT INTO publications VALUES (?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (root) DO UPDATE SET until = excluded.until",
        publication.key,
        publication.markets[0],
        publication.kind,
        since,
        until,
        json.dumps(quotes, separators=(",", ":")),
    )
