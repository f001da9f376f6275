"""What a config would quote if the maker could fund all of it."""

from collections.abc import Iterator, Sequence

from attrs import evolve

from bots.quoter.policies.bootstrap import decide_bootstrap
from bots.quoter.policies.decision import Decision
from bots.quoter.policies.ladder_plan import decide_ladder
from bots.quoter.policies.settings import BootstrapSettings, Entry
from bots.quoter.policies.state import Maker, Snapshot
from bots.quoter.policies.targets import target_bps, with_bootstrap_rates

_PLENTY = 2**127


def decisions_at_full_funding(
    entry: Entry, entries: Sequence[Entry], snapshot: Snapshot, maker: Maker
) -> Iterator[Decision]:
    """What one entry would decide with cash to spare: with no credit, and then with plenty.

    The first has all its buys, and the second all its sells. It yields nothing while the entry's
    target rate is unknown.
    """
    market_id = entry.market_id
    view = snapshot.markets[market_id]
    if not (target := target_bps(entry, view)):
        return
    neighbours = [other for other in entries if other.market_id == market_id]

    def holding(credit: int) -> Snapshot:
        views = {market_id: evolve(view, credit=credit, pending_fee=0)}
        alone = evolve(snapshot, cash=_PLENTY, markets=views, standings=(), latest_trees={})
        return with_bootstrap_rates(alone, neighbours)

    if isinstance(entry, BootstrapSettings):
        yield decide_bootstrap(entry, holding(0), maker, target, reached_before=False)
        return
    yield decide_ladder(entry, holding(0), maker, target)
    if entry.lower_rate_budget_assets:
        yield decide_ladder(entry, holding(_PLENTY), maker, target)
