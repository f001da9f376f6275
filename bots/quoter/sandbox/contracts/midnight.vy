# pragma version 0.4.3
# A stand-in for Midnight: takes, fees, losses, withdrawals and cancels. It has no collateral or
# callbacks, so every seller is healthy. Anyone may set a market's fees, or write off its loans.

from ethereum.ercs import IERC20
import _offers as offers
import _ticks as ticks

interface Ratifier:
    def isRatified(offer: offers.Offer, data: Bytes[864], taker: address) -> bytes32: view

struct Position:
    credit: uint256
    pending_fee: uint256
    last_loss_factor: uint256
    last_accrual: uint256
    debt: uint256
    collateral_bitmap: uint256

event Take:
    caller: address
    offer_hash: bytes32
    id: indexed(bytes32)
    offer_is_buy: bool
    maker: indexed(address)
    group: bytes32
    ratifier: address
    ratifier_data: Bytes[864]
    units: uint256
    taker: indexed(address)
    buyer_assets: uint256
    seller_assets: uint256
    consumed: uint256
    buyer_pending_fee_increase: uint256
    seller_pending_fee_decrease: uint256
    total_units_delta: int256
    receiver: address
    payer: address

event UpdatePosition:
    id: indexed(bytes32)
    user: indexed(address)
    credit_decrease: uint256
    pending_fee_decrease: uint256
    accrued_fee: uint256

event Withdraw:
    caller: address
    id: indexed(bytes32)
    units: uint256
    on_behalf: indexed(address)
    receiver: indexed(address)
    pending_fee_decrease: uint256

event Repay:
    caller: indexed(address)
    id: indexed(bytes32)
    units: uint256
    on_behalf: indexed(address)
    payer: address

event Liquidate:
    caller: address
    id: indexed(bytes32)
    collateral: indexed(address)
    seized_assets: uint256
    repaid_units: uint256
    borrower: indexed(address)
    post_maturity_mode: bool
    receiver: address
    payer: address
    bad_debt: uint256
    latest_loss_factor: uint256
    latest_continuous_fee_credit: uint256

event SetIsAuthorized:
    caller: indexed(address)
    agent: indexed(address)
    authorized: bool
    on_behalf: indexed(address)

event SetConsumed:
    caller: indexed(address)
    group: indexed(bytes32)
    amount: uint256
    on_behalf: indexed(address)

WAD: constant(uint256) = 10**18
TOTAL_LOSS: constant(uint256) = 2**128 - 1
DAY: constant(uint256) = 86400
BREAKPOINTS: constant(uint256[7]) = [0, DAY, 7 * DAY, 30 * DAY, 90 * DAY, 180 * DAY, 360 * DAY]

markets: HashMap[bytes32, offers.Market]
total_units: HashMap[bytes32, uint256]
cbps: HashMap[bytes32, uint256[7]]
fee_credit: HashMap[bytes32, uint256]
withdrawable: public(HashMap[bytes32, uint256])
lossFactor: public(HashMap[bytes32, uint256])
tickSpacing: public(HashMap[bytes32, uint256])
continuousFee: public(HashMap[bytes32, uint256])
position: public(HashMap[bytes32, HashMap[address, Position]])
consumed: public(HashMap[address, HashMap[bytes32, uint256]])
isAuthorized: public(HashMap[address, HashMap[address, bool]])


@external
def touchMarket(market: offers.Market) -> bytes32:
    id: bytes32 = self._id(market)
    if self.tickSpacing[id] == 0:
        self.markets[id] = market
        self.tickSpacing[id] = 4
    return id


@external
def setMarketSettlementFee(id: bytes32, index: uint256, fee: uint256):
    self.cbps[id][index] = fee // 10**12


@external
def setMarketContinuousFee(id: bytes32, fee: uint256):
    self.continuousFee[id] = fee


@external
def writeOff(id: bytes32, bps: uint256):
    # What `liquidate` does with bad debt. A market with no loans is taken to have one of a WAD.
    total: uint256 = self.total_units[id] if self.total_units[id] > 0 else WAD
    bad_debt: uint256 = total * bps // 10**4
    whole_before: uint256 = TOTAL_LOSS - self.lossFactor[id]
    whole: uint256 = whole_before * (total - bad_debt) // total
    self.lossFactor[id] = TOTAL_LOSS - whole
    self.total_units[id] -= min(bad_debt, self.total_units[id])
    self.fee_credit[id] = self.fee_credit[id] * whole // max(whole_before, 1)
    log Liquidate(
        caller=msg.sender, id=id, collateral=self.markets[id].collaterals[0].token,
        seized_assets=0, repaid_units=0, borrower=msg.sender, post_maturity_mode=False,
        receiver=msg.sender, payer=msg.sender, bad_debt=bad_debt,
        latest_loss_factor=self.lossFactor[id], latest_continuous_fee_credit=self.fee_credit[id],
    )


@external
def setIsAuthorized(agent: address, authorized: bool, on_behalf: address):
    self._check_agent(on_behalf)
    self.isAuthorized[on_behalf][agent] = authorized
    log SetIsAuthorized(caller=msg.sender, agent=agent, authorized=authorized, on_behalf=on_behalf)


@external
def setConsumed(group: bytes32, amount: uint128, on_behalf: address):
    self._check_agent(on_behalf)
    wide: uint256 = convert(amount, uint256)
    if wide < self.consumed[on_behalf][group]:
        raw_revert(method_id("AlreadyConsumed()"))
    self.consumed[on_behalf][group] = wide
    log SetConsumed(caller=msg.sender, group=group, amount=wide, on_behalf=on_behalf)


@external
def multicall(calls: DynArray[Bytes[100], 256]):
    for data: Bytes[100] in calls:
        raw_call(self, data, is_delegate_call=True)


@external
def take(
    offer: offers.Offer,
    ratifier_data: Bytes[864],
    units: uint256,
    taker: address,
    taker_receiver: address,
    taker_callback: address,
    taker_callback_data: Bytes[64],
) -> (uint256, uint256):
    id: bytes32 = self._id(offer.market)
    self._check_agent(taker)
    self._check_offer(id, offer, ratifier_data, taker)
    maturity: uint256 = offer.market.maturity
    ttm: uint256 = maturity - min(block.timestamp, maturity)
    price: uint256 = ticks.price(offer.tick)
    fee: uint256 = self._settlement_fee(id, ttm)
    paid: uint256 = units * price // WAD if offer.buy else self._up(units * (price + fee), WAD)
    got: uint256 = units * (price - fee) // WAD if offer.buy else self._up(units * price, WAD)

    used: uint256 = self.consumed[offer.maker][offer.group]
    if offer.max_assets > 0:
        used += paid if offer.buy else got
        if used > convert(offer.max_assets, uint256):
            raw_revert(method_id("ConsumedAssets()"))
    else:
        used += units
        if used > convert(offer.max_units, uint256):
            raw_revert(method_id("ConsumedUnits()"))
    self.consumed[offer.maker][offer.group] = used

    buyer: address = offer.maker if offer.buy else taker
    seller: address = taker if offer.buy else offer.maker
    if self.position[id][buyer].credit > 0 or units > self.position[id][buyer].debt:
        self._update(id, buyer, maturity)
    if self.position[id][seller].credit > 0:
        self._update(id, seller, maturity)
    buying: Position = self.position[id][buyer]
    selling: Position = self.position[id][seller]
    gained: uint256 = units - min(units, buying.debt)
    spent: uint256 = min(units, selling.credit)
    if offer.reduce_only and (gained > 0 if offer.buy else spent < units):
        raw_revert(method_id("MakerCreditOrDebtIncreased()"))
    if spent < units and block.timestamp > maturity:
        raw_revert(method_id("CannotIncreaseDebtPostMaturity()"))
    fee_added: uint256 = gained * self.continuousFee[id] * ttm // WAD
    fee_shed: uint256 = self._up(selling.pending_fee * spent, max(selling.credit, 1))
    buying.debt -= units - gained
    buying.credit += gained
    buying.pending_fee += fee_added
    selling.debt += units - spent
    selling.credit -= spent
    selling.pending_fee -= fee_shed
    self.position[id][buyer] = buying
    self.position[id][seller] = selling
    self.total_units[id] = self.total_units[id] + gained - spent

    receiver: address = taker_receiver if offer.buy else offer.receiver
    payer: address = buyer if offer.buy else msg.sender
    log Take(
        caller=msg.sender, offer_hash=keccak256(abi_encode(offer)), id=id, offer_is_buy=offer.buy,
        maker=offer.maker, group=offer.group, ratifier=offer.ratifier, ratifier_data=ratifier_data,
        units=units, taker=taker, buyer_assets=paid, seller_assets=got, consumed=used,
        buyer_pending_fee_increase=fee_added, seller_pending_fee_decrease=fee_shed,
        total_units_delta=convert(gained, int256) - convert(spent, int256), receiver=receiver,
        payer=payer,
    )
    assert extcall IERC20(offer.market.loan_token).transferFrom(payer, self, paid - got)
    assert extcall IERC20(offer.market.loan_token).transferFrom(payer, receiver, got)
    return paid, got


@external
def repay(market: offers.Market, units: uint256, on_behalf: address, callback: address, data: Bytes[64]):
    id: bytes32 = self._id(market)
    self._check_agent(on_behalf)
    self.position[id][on_behalf].debt -= units
    self.withdrawable[id] += units
    log Repay(caller=msg.sender, id=id, units=units, on_behalf=on_behalf, payer=msg.sender)
    assert extcall IERC20(market.loan_token).transferFrom(msg.sender, self, units)


@external
def withdraw(market: offers.Market, units: uint256, on_behalf: address, receiver: address):
    id: bytes32 = self._id(market)
    self._check_agent(on_behalf)
    self._update(id, on_behalf, market.maturity)
    held: Position = self.position[id][on_behalf]
    fee_shed: uint256 = self._up(held.pending_fee * units, max(held.credit, 1))
    self.position[id][on_behalf].pending_fee -= fee_shed
    self.position[id][on_behalf].credit -= units
    self.withdrawable[id] -= units
    self.total_units[id] -= units
    log Withdraw(
        caller=msg.sender, id=id, units=units, on_behalf=on_behalf, receiver=receiver,
        pending_fee_decrease=fee_shed,
    )
    assert extcall IERC20(market.loan_token).transfer(receiver, units)


@external
def updatePosition(market: offers.Market, user: address):
    self._update(self._id(market), user, market.maturity)


@external
@view
def toMarket(id: bytes32) -> offers.Market:
    if self.tickSpacing[id] == 0:
        raw_revert(method_id("MarketNotCreated()"))
    return self.markets[id]


@external
@view
def marketState(id: bytes32) -> (uint256, uint256[3], uint256[7], uint256, uint256):
    totals: uint256[3] = [self.lossFactor[id], self.withdrawable[id], self.fee_credit[id]]
    return self.total_units[id], totals, self.cbps[id], self.continuousFee[id], self.tickSpacing[id]


@external
@view
def settlementFee(id: bytes32, ttm: uint256) -> uint256:
    return self._settlement_fee(id, ttm)


@external
@view
def updatePositionView(market: offers.Market, id: bytes32, user: address) -> (uint256, uint256, uint256):
    return self._accrued(id, user, market.maturity)


@view
def _check_agent(on_behalf: address):
    if msg.sender != on_behalf and not self.isAuthorized[on_behalf][msg.sender]:
        raw_revert(method_id("Unauthorized()"))


@view
def _check_offer(id: bytes32, offer: offers.Offer, ratifier_data: Bytes[864], taker: address):
    if self.lossFactor[id] == TOTAL_LOSS:
        raw_revert(method_id("MarketLossFactorMaxedOut()"))
    if (offer.max_assets == 0) == (offer.max_units == 0):
        raw_revert(method_id("InvalidOfferCaps()"))
    if self.continuousFee[id] > offer.continuous_fee_cap:
        raw_revert(method_id("ContinuousFeeAboveOfferCap()"))
    if offer.tick > ticks.MAX_TICK or offer.tick % self.tickSpacing[id] != 0:
        raw_revert(method_id("TickNotAccessible()"))
    if block.timestamp < offer.start:
        raw_revert(method_id("OfferNotStarted()"))
    if block.timestamp > offer.expiry:
        raw_revert(method_id("OfferExpired()"))
    if taker == offer.maker:
        raw_revert(method_id("SelfTake()"))
    if not self.isAuthorized[offer.maker][offer.ratifier]:
        raw_revert(method_id("RatifierUnauthorized()"))
    assert staticcall Ratifier(offer.ratifier).isRatified(offer, ratifier_data, taker) == offers.RATIFIED


def _update(id: bytes32, user: address, maturity: uint256):
    credit: uint256 = 0
    pending_fee: uint256 = 0
    fee: uint256 = 0
    credit, pending_fee, fee = self._accrued(id, user, maturity)
    log UpdatePosition(
        id=id, user=user, credit_decrease=self.position[id][user].credit - credit,
        pending_fee_decrease=self.position[id][user].pending_fee - pending_fee, accrued_fee=fee,
    )
    self.position[id][user].credit = credit
    self.position[id][user].pending_fee = pending_fee
    self.position[id][user].last_loss_factor = self.lossFactor[id]
    self.position[id][user].last_accrual = block.timestamp
    self.fee_credit[id] += fee


@view
def _accrued(id: bytes32, user: address, maturity: uint256) -> (uint256, uint256, uint256):
    # The credit and the pending fee after losses and the continuous fee, and that fee.
    held: Position = self.position[id][user]
    if held.credit == 0 or held.last_loss_factor == TOTAL_LOSS:
        return 0, 0, 0
    credit: uint256 = held.credit * (TOTAL_LOSS - self.lossFactor[id]) // (TOTAL_LOSS - held.last_loss_factor)
    pending_fee: uint256 = held.pending_fee - self._up(held.pending_fee * (held.credit - credit), held.credit)
    fee: uint256 = 0
    if held.last_accrual < maturity:
        elapsed: uint256 = min(block.timestamp, maturity) - held.last_accrual
        fee = pending_fee * elapsed // (maturity - held.last_accrual)
    return credit - fee, pending_fee - fee, fee


@view
def _settlement_fee(id: bytes32, ttm: uint256) -> uint256:
    for i: uint256 in range(6):
        start: uint256 = BREAKPOINTS[i]
        end: uint256 = BREAKPOINTS[i + 1]
        if ttm < end:
            weighted: uint256 = self.cbps[id][i] * (end - ttm) + self.cbps[id][i + 1] * (ttm - start)
            return weighted * 10**12 // (end - start)
    return self.cbps[id][6] * 10**12


@view
def _id(market: offers.Market) -> bytes32:
    code: bytes32 = keccak256(concat(x"600b380380600b5f395ff3", abi_encode(market)))
    return keccak256(concat(x"ff", convert(self, bytes20), empty(bytes32), code))


@pure
def _up(numerator: uint256, denominator: uint256) -> uint256:
    return (numerator + denominator - 1) // denominator
