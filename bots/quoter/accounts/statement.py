"""The figures for one period, by market. docs/quoter-report.md defines each."""

from collections.abc import Sequence
from typing import Any, Self

from attrs import evolve, fields, frozen

from botkit.chain import Spending
from bots.quoter.accounts.activity import first_activity, gas_by_market, seconds_quoted
from bots.quoter.accounts.entries import AccountEntry
from bots.quoter.accounts.holding import Holding, in_bps, mark_price
from bots.quoter.accounts.store import Accounts

_USUAL_LAG_SECONDS = 120  # a running bot's accounts are never further behind than this


@frozen(kw_only=True)
class Figures:
    """One market's figures for a period or, with no `market_id`, the total of all markets.

    The fields' names are those of the report's JSON and CSV.
    """

    market_id: bytes | None = None
    maturity: int | None = None
    trades: int = 0
    bought_units: int = 0
    bought_assets: int = 0
    bought_rate_bps: float | None = None
    sold_units: int = 0
    sold_assets: int = 0
    sold_rate_bps: float | None = None
    redeemed: int = 0
    cash_flow: int = 0
    opening_credit: int = 0
    credit: int = 0
    debt: int = 0
    cost_basis: int = 0
    target_rate_bps: int | None = None
    value: int = 0
    realised_profit: int = 0
    marked_profit: int = 0
    continuous_fees: int = 0
    settlement_fees: int = 0
    losses: int = 0
    unexplained_units: int = 0
    transactions: int = 0
    gas: int = 0
    gas_wei: int = 0
    seconds_quoted: int | None = None
    early_fills: int = 0
    early_assets: int = 0

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        """The sum of these figures. Rates and times do not add up, and are left out."""
        amounts = [field.name for field in fields(cls) if field.type is int]
        sums: dict[str, Any] = {
            name: sum(getattr(part, name) for part in parts) for name in amounts
        }
        return cls(**sums)


@frozen
class Gap:
    """A time whose fills are unknown, which is not to say that there were none."""

    since: int
    until: int
    reason: str


@frozen(kw_only=True)
class Statement:
    """All that the report says of the period from `since` to just before `until`.

    Positions and cash are as of `positions_at`, which is before `until` if the accounts end first.
    If the accounts were opened after the period, that time and the cash figures are None.
    """

    since: int
    until: int
    positions_at: int | None
    block: int | None
    opening_cash: int | None
    transfers: int | None
    cash: int | None
    gaps: Sequence[Gap]
    markets: Sequence[Figures]
    total: Figures
    catch_up_failure: str | None = None


@frozen
class Valuation:
    """A holding at one moment, with fees and losses taken, and its value at the target rate."""

    holding: Holding
    value: int
    target_bps: int | None

    @property
    def profit(self) -> int:
        """The realised and unrealised profit since the accounts were opened."""
        return self.holding.realised + self.value - self.holding.cost


class MarketHistory:
    """Values one market's holding at any time, in a few look-ups."""

    def __init__(self, accounts: Accounts, market_id: bytes, maturity: int) -> None:
        self.market_id = market_id
        self.maturity = maturity
        self._accounts = accounts
        self._first = accounts.first_entry(market_id)
        tip = accounts.trail().tip
        self._known_until = tip.timestamp if tip else 0

    @property
    def began_at(self) -> int | None:
        """When the market entered the accounts."""
        return self._first[0].time if self._first else None

    def before(self, time: int) -> Valuation:
        """The valuation just before `time`.

        A time before the accounts begin gets their opening, and one after they end gets their end.
        """
        holding = self._accounts.holding(self.market_id, before=time)
        time = min(time, self._known_until)
        if holding is None and self._first and self._first[0].kind == "opening":
            time, holding = self._first[0].time, self._first[1]
        holding = (holding or Holding()).accrued(self.maturity, time)
        target_bps = self._accounts.target_bps(self.market_id, time)
        value = holding.value(mark_price(target_bps, self.maturity - time))
        return Valuation(holding, value, target_bps)


def draw_up(
    accounts: Accounts,
    early_fills: Sequence[AccountEntry],
    *,
    since: int | None,
    until: int | None,
    now: int,
    market: str = "",
) -> Statement:
    """The statement for a period, which by default runs from the first record until now.

    `early_fills` are those that version 0.1.0 kept. Only the markets whose id in hex begins with
    `market` are included, but cash is always the whole wallet's.
    """
    opened_at, tip = accounts.opened_at(), accounts.trail().tip
    present = max(now, tip.timestamp if tip else 0) + 1
    until = present if until is None else min(until, present)
    if since is None:
        times = [first_activity(accounts.database), opened_at, *(fill.time for fill in early_fills)]
        since = min(filter(None, times), default=until)
    since = min(since, until)
    gas = gas_by_market(accounts.database, since, until)
    early = [fill for fill in early_fills if since <= fill.time < until]
    maturities = accounts.maturities()
    markets, flow_before, flow = [], 0, 0
    for market_id in dict.fromkeys(
        [*maturities, *filter(None, gas), *(fill.market_id for fill in early)]
    ):
        figures = Figures(market_id=market_id, maturity=maturities.get(market_id))
        history = MarketHistory(accounts, market_id, maturities.get(market_id, 0))
        if history.began_at is not None and history.began_at < until:
            start, end = history.before(since), history.before(until)
            figures = _with_trading(figures, start, end)
            flow_before, flow = flow_before + start.holding.cash_flow, flow + figures.cash_flow
        early_assets_here = [fill.assets for fill in early if fill.market_id == market_id]
        figures = evolve(
            _with_gas(figures, gas.get(market_id, Spending())),
            seconds_quoted=seconds_quoted(accounts.database, market_id, since, until),
            early_fills=len(early_assets_here),
            early_assets=sum(early_assets_here),
        )
        is_over = (figures.maturity or 0) < since and Figures.total([figures]) == Figures()
        if market_id.hex().startswith(market) and not is_over:
            markets.append(figures)
    unattributed = _with_gas(Figures(), gas.get(None, Spending()))
    reaches = tip is not None and opened_at is not None and opened_at < until
    from_outside = (
        accounts.cash_from_outside(before=since),
        accounts.cash_from_outside(before=until),
    )
    return Statement(
        since=since,
        until=until,
        positions_at=min(until, tip.timestamp) if tip and reaches else None,
        block=tip.number if tip and tip.timestamp < until else None,
        opening_cash=from_outside[0] + flow_before if reaches else None,
        transfers=from_outside[1] - from_outside[0] if reaches else None,
        cash=from_outside[1] + flow_before + flow if reaches else None,
        gaps=_gaps(accounts, since, until),
        markets=markets,
        total=Figures.total(markets if market else [*markets, unattributed]),
    )


def _with_trading(figures: Figures, start: Valuation, end: Valuation) -> Figures:
    before, after = start.holding, end.holding
    bought, sold = after.bought.since(before.bought), after.sold.since(before.sold)
    return evolve(
        figures,
        trades=bought.trades + sold.trades,
        bought_units=bought.units,
        bought_assets=bought.assets,
        bought_rate_bps=in_bps(bought.rate),
        sold_units=sold.units,
        sold_assets=sold.assets,
        sold_rate_bps=in_bps(sold.rate),
        redeemed=after.redeemed - before.redeemed,
        cash_flow=after.cash_flow - before.cash_flow,
        opening_credit=before.position.credit,
        credit=after.position.credit,
        debt=after.position.debt,
        cost_basis=after.cost,
        target_rate_bps=end.target_bps,
        value=end.value,
        realised_profit=after.realised - before.realised,
        marked_profit=end.profit - start.profit,
        continuous_fees=after.continuous_fee - before.continuous_fee,
        settlement_fees=after.settlement_fee - before.settlement_fee,
        losses=after.losses - before.losses,
        unexplained_units=after.unexplained - before.unexplained,
    )


def _with_gas(figures: Figures, spent: Spending) -> Figures:
    return evolve(figures, transactions=spent.transactions, gas=spent.gas, gas_wei=spent.fee_wei)


def _gaps(accounts: Accounts, since: int, until: int) -> list[Gap]:
    opened_at, tip = accounts.opened_at(), accounts.trail().tip
    if opened_at is None or tip is None:
        return [Gap(since, until, "the accounts have not been opened")]
    if until <= opened_at:  # even if the period is empty, its zeros must not pass for facts
        return [Gap(since, until, "the accounts had not been opened")]
    gaps = [Gap(*times, "no node had the logs") for times in accounts.gaps()]
    gaps.insert(0, Gap(0, opened_at, "the accounts had not been opened"))
    if until > tip.timestamp + _USUAL_LAG_SECONDS:
        gaps.append(Gap(tip.timestamp, until, "the accounts have not caught up with the chain"))
    within = (Gap(max(gap.since, since), min(gap.until, until), gap.reason) for gap in gaps)
    return [gap for gap in within if gap.since < gap.until]
