"""The settings of the risk controls. `risk` has what they do."""

from collections.abc import Iterator, Mapping
from typing import Literal

from attrs import field, frozen

from botkit.config import rule, setting

DAY_SECONDS = 86_400
MOST_BPS = 10**7
MOST_CONTINUOUS_FEE = 317_097_919  # 1% a year, in WAD a second: Midnight allows no more

Problems = Iterator[tuple[str, str]]


@frozen(kw_only=True)
class MaturityPremium:
    """A rate to add for each year that a market has left."""

    shape: Literal["linear"] = "linear"
    premium_per_year_bps: int = setting(least=1, most=MOST_BPS)
    maximum_premium_bps: int | None = setting(None, least=1)


@frozen(kw_only=True)
class InventorySkew:
    """Raises a ladder's buys by one `stepBps` for each `units_per_step` above `neutral_credit`."""

    units_per_step: int = setting(least=1)
    neutral_credit: int = setting(0, least=0)
    max_skew_bps: int | None = setting(None, least=1)


@frozen(kw_only=True)
class FillBreaker:
    """Withdraws one side of a market while its fills of the last period reach either maximum."""

    period_seconds: int = setting(least=1, most=DAY_SECONDS)
    maximum_units: int | None = setting(None, least=1)
    maximum_fills: int | None = setting(None, least=1)

    @rule
    def _has_a_maximum(self) -> Problems:
        if self.maximum_units is None and self.maximum_fills is None:
            yield "maximumUnits", "is required, unless there is a maximumFills"


@frozen(kw_only=True)
class Guards:
    """The controls that bind every strategy. The mappings are by market id."""

    accepted_loss_factors: Mapping[bytes, int] = field(factory=dict)
    fill_breakers: Mapping[bytes, FillBreaker] = field(factory=dict)
    max_continuous_fee: int = MOST_CONTINUOUS_FEE
    daily_gas_budget_wei: int | None = None
