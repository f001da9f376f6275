"""Whether to liquidate, and for how much. It accrues interest and rounds just as Morpho does."""

from typing import Any

from attrs import field, frozen, validators

WAD, PRICE_SCALE, VIRTUAL_SHARES = 10**18, 10**36, 10**6


@frozen
class Limits:
    most_repaid: int = field(validator=validators.gt(0))
    least_profit: int = field(validator=validators.gt(0))


@frozen
class Market:
    params: Any  # its tokens, oracle, rate model and lltv, as Morpho gave them
    price: int  # zero if its oracle gave none
    borrow_assets: int
    borrow_shares: int


@frozen
class Order:
    amounts: tuple[int, int]  # collateral to seize, or shares to repay: Morpho works out the other
    cost: int


def with_interest(assets: int, rate: int, seconds: int) -> int:
    first = rate * seconds
    second = first * first // (2 * WAD)
    third = second * first // (3 * WAD)
    return assets + assets * (first + second + third) // WAD


def divide_up(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def decide(market: Market, position: Any, limits: Limits, funds: int) -> Order | None:
    """As large a liquidation as the limits and funds allow, if it is due and worthwhile."""
    assets, shares = market.borrow_assets + 1, market.borrow_shares + VIRTUAL_SHARES
    debt = divide_up(position.borrow_shares * assets, shares)
    worth, lltv = position.collateral * market.price // PRICE_SCALE, market.params.lltv
    if not market.price or debt <= worth * lltv // WAD:
        return None
    incentive = min(WAD * 115 // 100, WAD * WAD // (WAD - (WAD - lltv) * 3 // 10))
    budget = min(limits.most_repaid, funds) * 999 // 1000  # interest accrues until it is mined
    collateral_value = divide_up(position.collateral * market.price, PRICE_SCALE)
    repaid = divide_up(divide_up(collateral_value * WAD, incentive) * shares, assets)
    # Seizing it all leaves the rest as bad debt. If the price rises, it may cost the whole debt.
    if repaid <= position.borrow_shares and debt <= budget:
        seized, amounts = position.collateral, (position.collateral, 0)
    else:
        covered = worth * WAD // incentive * 999 // 1000
        repaid = min(position.borrow_shares, min(budget, covered) * shares // assets)
        seized = repaid * assets // shares * incentive // WAD * PRICE_SCALE // market.price
        amounts = (0, repaid)
    cost = divide_up(repaid * assets, shares)
    profit = seized * market.price // PRICE_SCALE - cost
    return Order(amounts, cost) if profit >= limits.least_profit else None
