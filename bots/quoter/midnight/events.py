"""The events with which Midnight changes an account's credit, debt or cash.

A position changes only in these. Losses and the continuous fee build up unseen, and are taken from
it in an `UpdatePosition`, which comes before the `Take` or `Withdraw` that needs it.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol, TypeAlias

from attrs import frozen

from botkit.abi import Abi, ContractEvent

_ABI = Abi(
    [
        "event Take(address caller, bytes32 offerHash, bytes32 indexed marketId, bool offerIsBuy,"
        " address indexed maker, bytes32 group, address ratifier, bytes ratifierData,"
        " uint256 units, address indexed taker, uint256 buyerAssets, uint256 sellerAssets,"
        " uint256 consumed, uint256 buyerPendingFeeIncrease, uint256 sellerPendingFeeDecrease,"
        " int256 totalUnitsDelta, address receiver, address payer)",
        "event UpdatePosition(bytes32 indexed marketId, address indexed user,"
        " uint256 creditDecrease, uint256 pendingFeeDecrease, uint256 accruedFee)",
        "event Withdraw(address caller, bytes32 indexed marketId, uint256 units,"
        " address indexed onBehalf, address indexed receiver, uint256 pendingFeeDecrease)",
        "event Repay(address indexed caller, bytes32 indexed marketId, uint256 units,"
        " address indexed onBehalf, address payer)",
    ]
)


@frozen(kw_only=True)
class Take:
    """A fill. `payer` paid `buyer_assets`, and `receiver` got `seller_assets`.

    The gap between those is the settlement fee, which the taker bears. The buyer's debt is repaid
    before it gains credit, and the seller's credit is spent before it takes on debt.
    """

    market_id: bytes
    offer_is_buy: bool
    maker: bytes
    taker: bytes
    group: bytes
    units: int
    buyer_assets: int
    seller_assets: int
    consumed: int
    buyer_pending_fee_increase: int
    seller_pending_fee_decrease: int
    receiver: bytes
    payer: bytes

    @property
    def buyer(self) -> bytes:
        return self.maker if self.offer_is_buy else self.taker


@frozen(kw_only=True)
class UpdatePosition:
    """Credit taken for the continuous fee (`accrued_fee`) and for losses (the rest)."""

    market_id: bytes
    user: bytes
    credit_decrease: int
    pending_fee_decrease: int
    accrued_fee: int


@frozen(kw_only=True)
class Withdraw:
    """`units` of credit, paid to `receiver` at one raw loan token each."""

    market_id: bytes
    on_behalf: bytes
    receiver: bytes
    units: int
    pending_fee_decrease: int


@frozen(kw_only=True)
class Repay:
    """`units` of debt, paid by `payer` at one raw loan token each."""

    market_id: bytes
    on_behalf: bytes
    payer: bytes
    units: int


PositionEvent: TypeAlias = Take | UpdatePosition | Withdraw | Repay

TAKE = _ABI.event("Take", into=Take)
UPDATE_POSITION = _ABI.event("UpdatePosition", into=UpdatePosition)
WITHDRAW = _ABI.event("Withdraw", into=Withdraw)
REPAY = _ABI.event("Repay", into=Repay)

ACCOUNT_TOPICS: Mapping[int, Sequence[ContractEvent[PositionEvent]]] = {
    2: (TAKE, UPDATE_POSITION, WITHDRAW),
    3: (TAKE, REPAY),
}
"""By a topic's position, the events that name an account there whose position they change.

`Take` has its maker in topic 2, and its taker in topic 3.
"""


class _Log(Protocol):
    @property
    def address(self) -> bytes: ...

    @property
    def topics(self) -> Sequence[bytes]: ...

    @property
    def data(self) -> bytes: ...


def position_event(log: _Log) -> PositionEvent | None:
    """What a log of Midnight's says, or None if it is none of these. Its address is not checked."""
    kinds: Sequence[ContractEvent[PositionEvent]] = TAKE, UPDATE_POSITION, WITHDRAW, REPAY
    return next(filter(None, (kind.decode(log) for kind in kinds)), None)
