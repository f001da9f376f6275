"""The rate that each strategy quotes around in a market."""

from collections.abc import Container, Sequence

from attrs import evolve

from bots.quoter.policies.bootstrap import bootstrap_rate
from bots.quoter.policies.settings import BootstrapSettings, Entry
from bots.quoter.policies.state import MarketView, Snapshot


def target_bps(settings: Entry, view: MarketView) -> int | None:
    """An entry's target, before any premium or skew. None while the variable rate is not known."""
    return settings.target_rate.hardcoded_rate_bps or view.reference_rate_bps


def target_rates(entries: Sequence[Entry], snapshot: Snapshot) -> dict[bytes, int]:
    """Each market's target, where that is known. Of two entries for a market, the first counts."""
    rates = dict[bytes, int]()
    for entry in entries:
        if rate_bps := target_bps(entry, snapshot.markets[entry.market_id]):
            rates.setdefault(entry.market_id, rate_bps)
    return rates


def with_bootstrap_rates(
    snapshot: Snapshot, entries: Sequence[Entry], reached: Container[bytes] = ()
) -> Snapshot:
    """The snapshot with the rate at which each market's bootstrap buys, for sells to stay under.

    A bootstrap that has `reached` its target for good still counts if it shares the ladder's
    target, since the credit that it bought would otherwise be sold at a sure loss.
    """
    views = dict(snapshot.markets)
    ladders = {
        entry.market_id: entry for entry in entries if not isinstance(entry, BootstrapSettings)
    }
    for entry in entries:
        market_id = entry.market_id
        if not isinstance(entry, BootstrapSettings) or market_id not in ladders:
            continue
        is_over = market_id in reached and not entry.auto_refill
        if is_over and entry.target_rate != ladders[market_id].target_rate:
            continue
        if target := target_bps(entry, views[market_id]):
            rate_bps = bootstrap_rate(entry, target, snapshot.seconds_left(market_id))
            views[market_id] = evolve(views[market_id], bootstrap_rate_bps=rate_bps)
    return evolve(snapshot, markets=views)
