"""Hypothesis strategies for testing the quoter's policies, or your own in their place."""

from hypothesis import strategies as st

from botkit.abi import ZERO_ADDRESS
from botkit.testing.strategies import amounts
from bots.quoter.midnight.deployments import BASE
from bots.quoter.midnight.market import Collateral, Market
from bots.quoter.policies import (
    Book,
    BootstrapSettings,
    Capacities,
    LadderSettings,
    Maker,
    MarketView,
    Snapshot,
)

__all__ = [
    "MAKER",
    "MARKET",
    "bootstrap_settings",
    "capacities",
    "ladder_settings",
    "rates",
    "snapshots",
]

MAKER = Maker(bytes([0xAA] * 20), BASE.ecrecover, 3600)
"""The maker to plan for."""
_COLLATERAL = Collateral(bytes([1] * 20), 860 * 10**15, 300 * 10**15, bytes([2] * 20))
MARKET = Market(
    BASE.chain_id,
    BASE.midnight,
    BASE.usdc,
    (_COLLATERAL,),
    1_830_006_000,
    0,
    ZERO_ADDRESS,
    ZERO_ADDRESS,
)
"""The one market of every value drawn here."""
_MOST = 10**13


def rates() -> st.SearchStrategy[int]:
    """Target rates in bps, in and beyond the usual bounds."""
    return st.integers(1, 3000)


@st.composite
def ladder_settings(draw: st.DrawFn) -> LadderSettings:
    """Settings that pass every rule."""
    rungs, floor = draw(st.integers(1, 8)), draw(st.integers(1, 10**9))
    spread, step = 2 * draw(st.integers(1, 100)), draw(st.integers(1, 100))
    least, cap = draw(st.integers(0, 500)), draw(st.integers(floor, _MOST))
    return LadderSettings(
        market_id=MARKET.id,
        quote_premium_bps=draw(st.integers(-100, 100)),
        spread_bps=spread,
        step_bps=step,
        rung_count=rungs,
        size_skew_bps=draw(st.integers(-9999 // rungs + 1, 10_000)),
        lower_rate_budget_assets=draw(amounts(floor, _MOST)),
        higher_rate_budget_assets=draw(amounts(floor, _MOST)),
        target_market_exposure_assets=cap,
        maximum_total_exposure_assets=draw(st.integers(cap, 2 * cap)),
        minimum_offer_assets=floor,
        group_mode=draw(st.sampled_from(["shared-rung", "per-book"])),
        loop_interval_seconds=5,
        movement_tolerance_bps=draw(st.integers(0, 50)),
        minimum_rate_bps=least,
        maximum_rate_bps=least + spread + 2 * rungs * step + draw(st.integers(0, 2000)),
    )


@st.composite
def bootstrap_settings(draw: st.DrawFn) -> BootstrapSettings:
    """Settings that pass every rule."""
    target = draw(amounts(1, _MOST))
    cap = draw(amounts(1, _MOST))
    least = draw(st.integers(0, 500))
    return BootstrapSettings(
        market_id=MARKET.id,
        credit_target=target,
        acceptance_assets=draw(st.integers(0, target // 2)),
        offer_size=draw(amounts(1, _MOST)),
        premium_bps=draw(st.integers(-100, 0)),
        maximum_market_exposure=cap,
        maximum_total_exposure=draw(st.integers(cap, 2 * cap)),
        minimum_rate_bps=least,
        maximum_rate_bps=least + draw(st.integers(0, 2000)),
        auto_refill=draw(st.booleans()),
    )


def capacities() -> st.SearchStrategy[Capacities]:
    """What each side may offer."""
    return st.builds(Capacities, st.none() | amounts(0, _MOST), st.none() | amounts(0, _MOST))


def snapshots() -> st.SearchStrategy[Snapshot]:
    """A maker with nothing live in `MARKET`, from an hour to two years before its maturity."""
    ticks = st.none() | st.integers(900, 1400).map(lambda tick: 4 * tick)
    views = st.builds(
        MarketView,
        market=st.just(MARKET),
        credit=st.integers(0, 10**10) | amounts(0, _MOST),
        tick_spacing=st.sampled_from([4, 2, 1]),
        continuous_fee=st.integers(0, 317_097_919),
        book=st.just(Book()) | st.builds(Book, ticks, ticks),
    )
    return st.builds(
        Snapshot,
        block_number=st.just(1),
        time=st.integers(3600, 2 * 31_536_000).map(lambda left: MARKET.maturity - left),
        cash=amounts(0, _MOST),
        markets=views.map(lambda view: {MARKET.id: view}),
    )
