# pragma version 0.4.3
# A stand-in for one Morpho Blue market, which is fully lent out and is its own rate model.

struct Params:
    loan_token: address
    collateral_token: address
    oracle: address
    irm: address
    lltv: uint256

struct Totals:
    supply_assets: uint128
    supply_shares: uint128
    borrow_assets: uint128
    borrow_shares: uint128
    last_update: uint128
    fee: uint128

idToMarketParams: public(HashMap[bytes32, Params])
market: public(HashMap[bytes32, Totals])
rate: uint256


@external
def create(id: bytes32, loan_token: address, assets: uint128):
    self.idToMarketParams[id].loan_token = loan_token
    self.idToMarketParams[id].irm = self
    self.market[id] = Totals(
        supply_assets=assets, supply_shares=assets * 10**6, borrow_assets=assets,
        borrow_shares=assets * 10**6, last_update=convert(block.timestamp, uint128), fee=0,
    )


@external
def setRate(id: bytes32, per_second: uint256):
    totals: Totals = self.market[id]
    x: uint256 = self.rate * (block.timestamp - convert(totals.last_update, uint256))
    growth: uint256 = x + x * x // (2 * 10**18)
    interest: uint128 = convert(convert(totals.borrow_assets, uint256) * growth // 10**18, uint128)
    self.market[id].supply_assets += interest
    self.market[id].borrow_assets += interest
    self.market[id].last_update = convert(block.timestamp, uint128)
    self.rate = per_second


@external
@view
def borrowRateView(params: Params, totals: Totals) -> uint256:
    return self.rate
