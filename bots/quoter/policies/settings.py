"""Each strategy's settings for one market, and the rules that they must meet."""

from collections.abc import Iterator
from typing import Literal

from attrs import frozen

from botkit.config import Bytes32, rule, setting

MAX_OFFERS = 256  # in one tree, as the API allows
_MOST_ASSETS = 2**127
_MOST_BPS = 10**7

Strategy = Literal["ladder", "bootstrap"]
Problems = Iterator[tuple[str, str]]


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
    strategy: Literal["hardcoded", "variable_rate_avg"] = "variable_rate_avg"
    hardcoded_rate_bps: int | None = setting(None, least=1, most=_MOST_BPS)

    @rule
    def _rate_suits_strategy(self) -> Problems:
        if (self.strategy == "hardcoded") != (self.hardcoded_rate_bps is not None):
            yield "hardcodedRateBps", "goes with `strategy: hardcoded`, and only with that"


@frozen(kw_only=True)
class LadderSettings:
    """Reduce-only sells at lower rates than a centre, and buys at higher rates."""

    market_id: Bytes32
    target_rate: TargetRate = setting(TargetRate())
    quote_premium_bps: int = setting(least=-_MOST_BPS, most=_MOST_BPS)
    spread_bps: int = setting(least=1)
    step_bps: int = setting(least=1)
    rung_count: int = setting(least=1, most=MAX_OFFERS // 2)
    size_skew_bps: int
    lower_rate_budget_assets: int = setting(most=_MOST_ASSETS)
    higher_rate_budget_assets: int = setting(most=_MOST_ASSETS)
    target_market_exposure_assets: int = setting(least=1)
    maximum_total_exposure_assets: int = setting(least=1)
    minimum_offer_assets: int = setting(least=1)
    group_mode: Literal["shared-rung", "per-book"]
    loop_interval_seconds: int = setting(least=1, most=2_147_483)
    movement_tolerance_bps: int = setting(least=0)
    minimum_rate_bps: int = setting(least=0)
    maximum_rate_bps: int = setting(least=1, most=_MOST_BPS)

    @property
    def limits(self) -> Limits:
        exposure = self.target_market_exposure_assets, self.maximum_total_exposure_assets
        return Limits("ladder", *exposure, self.minimum_rate_bps, self.maximum_rate_bps)

    def offset_bps(self, rung: int) -> int:
        """How far a rung is from the centre."""
        return self.spread_bps // 2 + rung * self.step_bps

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
        if self.lower_rate_budget_assets < self.minimum_offer_assets:
            yield "lowerRateBudgetAssets", "must be at least minimumOfferAssets"
        if self.higher_rate_budget_assets < self.minimum_offer_assets:
            yield "higherRateBudgetAssets", "must be at least minimumOfferAssets"

    @rule
    def _market_is_within_total(self) -> Problems:
        if self.target_market_exposure_assets > self.maximum_total_exposure_assets:
            yield "targetMarketExposureAssets", "must be at most maximumTotalExposureAssets"

    @rule
    def _rungs_are_within_bounds(self) -> Problems:
        reach, rate = self.offset_bps(self.rung_count - 1), self.target_rate.hardcoded_rate_bps
        if self.minimum_rate_bps >= self.maximum_rate_bps:
            yield "minimumRateBps", "must be below maximumRateBps"
        elif 2 * reach > self.maximum_rate_bps - self.minimum_rate_bps:
            yield (
                "spreadBps",
                f"and the steps span {2 * reach} bps, more than the rate bounds allow",
            )
        elif rate and rate + self.quote_premium_bps - reach < self.minimum_rate_bps:
            yield "targetRate.hardcodedRateBps", "puts the outermost sell below minimumRateBps"
        elif rate and rate + self.quote_premium_bps + reach > self.maximum_rate_bps:
            yield "targetRate.hardcodedRateBps", "puts the outermost buy above maximumRateBps"


@frozen(kw_only=True)
class BootstrapSettings:
    """One buy at a keen rate, until the maker has credit enough to quote sells."""

    market_id: Bytes32
    target_rate: TargetRate = setting(TargetRate())
    credit_target: int = setting(least=1)
    acceptance_assets: int = setting(least=0)
    offer_size: int = setting(least=1, most=_MOST_ASSETS)
    premium_bps: int = setting(least=-_MOST_BPS, most=0)
    maximum_market_exposure: int = setting(least=1)
    maximum_total_exposure: int = setting(least=1)
    minimum_rate_bps: int = setting(least=0)
    maximum_rate_bps: int = setting(least=0, most=_MOST_BPS)
    auto_refill: bool

    @property
    def limits(self) -> Limits:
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
        elif rate and not self.minimum_rate_bps <= rate + self.premium_bps <= self.maximum_rate_bps:
            yield "targetRate.hardcodedRateBps", "with premiumBps is outside the rate bounds"
