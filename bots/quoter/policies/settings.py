"""Each strategy's settings for one market, and the rules that they must meet."""

from functools import cached_property
from typing import Literal

from attrs import fields, frozen

from botkit.abi import keccak
from botkit.config import Bytes32, rule, setting
from bots.quoter.policies.controls import (
    MOST_BPS,
    FillBreaker,
    InventorySkew,
    MaturityPremium,
    Problems,
)

MAX_OFFERS = 256  # in one tree, as the API allows
_MOST_ASSETS = 2**127
_REFILL_BURST = 3
BOOTSTRAP_LOOP_SECONDS = 60

Strategy = Literal["ladder", "bootstrap"]
SlotId = tuple[str, bytes]
"""A slot is one strategy in one market, and has at most one live tree. This names the two."""


@frozen
class Limits:
    """What no offer of a strategy may break, however it was planned. Exposure is in units."""

    strategy: Strategy
    market_exposure: int
    total_exposure: int
    minimum_rate_bps: int
    maximum_rate_bps: int


@frozen(kw_only=True)
class TargetRate:
    """The rate to quote around: a fixed one, or the average of a Morpho Blue market's."""

    strategy: Literal["hardcoded", "variable_rate_avg"] = "variable_rate_avg"
    hardcoded_rate_bps: int | None = setting(None, least=1, most=MOST_BPS)

    @rule
    def _rate_suits_strategy(self) -> Problems:
        if (self.strategy == "hardcoded") != (self.hardcoded_rate_bps is not None):
            yield "hardcodedRateBps", "goes with `strategy: hardcoded`, and only with that"


@frozen(kw_only=True)
class LadderSettings:
    """Reduce-only sells at lower rates than a centre, and buys at higher rates."""

    market_id: Bytes32
    target_rate: TargetRate = setting(TargetRate())
    quote_premium_bps: int = setting(least=-MOST_BPS, most=MOST_BPS)
    spread_bps: int = setting(least=1)
    step_bps: int = setting(least=1)
    rung_count: int = setting(least=1, most=MAX_OFFERS // 2)
    size_skew_bps: int
    lower_rate_budget_assets: int = setting(most=_MOST_ASSETS)  # 0 for a ladder that only lends
    higher_rate_budget_assets: int = setting(most=_MOST_ASSETS)
    target_market_exposure_assets: int = setting(least=1)
    maximum_total_exposure_assets: int = setting(least=1)
    minimum_offer_assets: int = setting(least=1)
    group_mode: Literal["shared-rung", "per-book"]
    loop_interval_seconds: int = setting(least=1, most=2_147_483)
    movement_tolerance_bps: int = setting(least=0)
    minimum_rate_bps: int = setting(least=0)
    maximum_rate_bps: int = setting(least=1, most=MOST_BPS)
    maturity_premium: MaturityPremium | None = None
    inventory_skew: InventorySkew | None = None
    fill_breaker: FillBreaker | None = None
    refill_burst: int = setting(_REFILL_BURST, least=1)
    # Two keys of Morpho's quoter: the first has no effect here, and the second is refused.
    book_crossed_cooldown_seconds: int | None = setting(None, least=0)
    debt: dict[str, str] | None = None

    @property
    def slot(self) -> SlotId:
        """Its strategy and market, which together have at most one live tree."""
        return "ladder", self.market_id

    @cached_property
    def fingerprint(self) -> bytes:
        """A hash of these settings, which shows whether a live tree was made from them."""
        return _fingerprint(self)

    @property
    def dust_assets(self) -> int:
        """Anything smaller is not worth gas, whether it is a fill or a stranger's offer."""
        return self.minimum_offer_assets

    @property
    def limits(self) -> Limits:
        """Its exposure caps and rate bounds."""
        exposure = self.target_market_exposure_assets, self.maximum_total_exposure_assets
        return Limits("ladder", *exposure, self.minimum_rate_bps, self.maximum_rate_bps)

    def offset_bps(self, rung: int) -> int:
        """How far a rung is from the centre."""
        return self.spread_bps // 2 + rung * self.step_bps

    @rule
    def _does_not_borrow(self) -> Problems:
        if self.debt is not None:
            yield "debt", "asks for borrowing, and this quoter never borrows; take it out"

    @rule
    def _spread_is_even(self) -> Problems:
        if self.spread_bps % 2:
            yield "spreadBps", "must be even"

    @rule
    def _weights_are_positive(self) -> Problems:
        if 10_000 + (self.rung_count - 1) * self.size_skew_bps <= 0:
            yield "sizeSkewBps", "leaves the outermost rung with no weight"

    @rule
    def _budgets_fund_a_rung(self) -> Problems:
        sells = self.lower_rate_budget_assets
        if sells and sells < self.minimum_offer_assets:
            yield "lowerRateBudgetAssets", "must be at least minimumOfferAssets, or 0 to only lend"
        if self.higher_rate_budget_assets < self.minimum_offer_assets:
            yield "higherRateBudgetAssets", "must be at least minimumOfferAssets"

    @rule
    def _market_is_within_total(self) -> Problems:
        if self.target_market_exposure_assets > self.maximum_total_exposure_assets:
            yield "targetMarketExposureAssets", "must be at most maximumTotalExposureAssets"

    @rule
    def _rungs_are_within_bounds(self) -> Problems:
        reach, rate = self.offset_bps(self.rung_count - 1), self.target_rate.hardcoded_rate_bps
        lowest = -reach if self.lower_rate_budget_assets else self.offset_bps(0)
        centre = rate + self.quote_premium_bps if rate else None
        if self.minimum_rate_bps >= self.maximum_rate_bps:
            yield "minimumRateBps", "must be below maximumRateBps"
        elif (span := reach - lowest) > self.maximum_rate_bps - self.minimum_rate_bps:
            yield "spreadBps", f"and the steps span {span} bps, more than the rate bounds allow"
        elif centre is None:
            return
        elif centre + lowest < self.minimum_rate_bps and not self.maturity_premium:
            yield "targetRate.hardcodedRateBps", "puts the lowest rung below minimumRateBps"
        elif centre + reach > self.maximum_rate_bps:
            yield "targetRate.hardcodedRateBps", "puts the outermost buy above maximumRateBps"


@frozen(kw_only=True)
class BootstrapSettings:
    """One buy at or below the target rate, until the maker has enough credit to quote sells."""

    market_id: Bytes32
    target_rate: TargetRate = setting(TargetRate())
    credit_target: int = setting(least=1)
    acceptance_assets: int = setting(least=0)
    offer_size: int = setting(least=1, most=_MOST_ASSETS)
    premium_bps: int = setting(least=-MOST_BPS, most=0)
    maximum_market_exposure: int = setting(least=1)
    maximum_total_exposure: int = setting(least=1)
    minimum_rate_bps: int = setting(least=0)
    maximum_rate_bps: int = setting(least=0, most=MOST_BPS)
    auto_refill: bool
    maturity_premium: MaturityPremium | None = None
    refill_burst: int = setting(_REFILL_BURST, least=1)

    @property
    def slot(self) -> SlotId:
        """Its strategy and market, which together have at most one live tree."""
        return "bootstrap", self.market_id

    @cached_property
    def fingerprint(self) -> bytes:
        """A hash of these settings, which shows whether a live tree was made from them."""
        return _fingerprint(self)

    @property
    def dust_assets(self) -> int:
        """Anything smaller is not worth gas, whether it is a fill or a stranger's offer."""
        return max(1, self.offer_size // 10)

    @property
    def loop_interval_seconds(self) -> int:
        """The time between a bootstrap's cycles, which has no setting."""
        return BOOTSTRAP_LOOP_SECONDS

    @property
    def limits(self) -> Limits:
        """Its exposure caps and rate bounds."""
        exposure = self.maximum_market_exposure, self.maximum_total_exposure
        return Limits("bootstrap", *exposure, self.minimum_rate_bps, self.maximum_rate_bps)

    @rule
    def _acceptance_is_within_target(self) -> Problems:
        if self.acceptance_assets > self.credit_target:
            yield "acceptanceAssets", "must be at most creditTarget"

    @rule
    def _market_is_within_total(self) -> Problems:
        if self.maximum_market_exposure > self.maximum_total_exposure:
            yield "maximumMarketExposure", "must be at most maximumTotalExposure"

    @rule
    def _rate_is_within_bounds(self) -> Problems:
        rate = self.target_rate.hardcoded_rate_bps
        if self.minimum_rate_bps > self.maximum_rate_bps:
            yield "minimumRateBps", "must be at most maximumRateBps"
        elif rate and (
            rate + self.premium_bps > self.maximum_rate_bps
            or (rate + self.premium_bps < self.minimum_rate_bps and not self.maturity_premium)
        ):
            yield "targetRate.hardcodedRateBps", "with premiumBps is outside the rate bounds"


Entry = LadderSettings | BootstrapSettings
"""One item of the settings' `ladder` or `bootstrap` list: a strategy's settings for one market."""


def _fingerprint(settings: Entry) -> bytes:
    """A hash that changes when the settings do.

    Journals hold it, so an optional key must add nothing to it while it is at its default. Only
    `targetRate` has always been a part of it.
    """
    given = ", ".join(
        f"{key.name}={value!r}"
        for key in fields(type(settings))
        if (value := getattr(settings, key.name)) != key.default or key.name == "target_rate"
    )
    return keccak(f"{type(settings).__name__}({given})".encode())[:8]
