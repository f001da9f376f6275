"""Markets, and a position in one."""

from functools import cached_property
from itertools import starmap
from typing import Any, Self

from attrs import astuple, frozen

from botkit.abi import keccak, words
from bots.quoter.midnight.ticks import div_up

MAX_CAP = 2**128 - 1
MARKET_ABI = (
    "(uint256,address,address,(address,uint256,uint256,address)[],uint256,uint256,address,address)"
)
COLLATERAL_TYPE = (
    b"CollateralParams(address token,uint256 lltv,uint256 liquidationCursor,address oracle)"
)
MARKET_TYPE = (
    b"Market(uint256 chainId,address midnight,address loanToken,"
    b"CollateralParams[] collateralParams,uint256 maturity,uint256 rcfThreshold,"
    b"address enterGate,address liquidatorGate)"
)
_STORE_AS_CODE = bytes.fromhex("600b380380600b5f395ff3")  # an id is a CREATE2 hash of this


@frozen
class Collateral:
    token: bytes
    lltv: int
    liquidation_cursor: int
    oracle: bytes

    @property
    def encoded(self) -> bytes:
        return words(self.token, self.lltv, self.liquidation_cursor, self.oracle)


@frozen
class Market:
    """A market's terms, which never change. Each unit pays one raw loan token at `maturity`."""

    chain_id: int
    midnight: bytes
    loan_token: bytes
    collaterals: tuple[Collateral, ...]
    maturity: int
    rcf_threshold: int
    enter_gate: bytes
    liquidator_gate: bytes

    @classmethod
    def from_abi(cls, fields: Any) -> Self:
        chain_id, midnight, loan_token, collaterals, *rest = fields
        return cls(chain_id, midnight, loan_token, tuple(starmap(Collateral, collaterals)), *rest)

    @cached_property
    def encoded(self) -> bytes:
        """The ABI encoding of the struct, without the offset that leads to it."""
        collaterals = b"".join(collateral.encoded for collateral in self.collaterals)
        return self._words(8 * 32) + words(len(self.collaterals)) + collaterals

    @property
    def as_argument(self) -> tuple[Any, ...]:
        """The struct, as `Contract.call` takes it."""
        return astuple(self)

    @cached_property
    def id(self) -> bytes:
        code = keccak(_STORE_AS_CODE, words(32), self.encoded)
        return keccak(b"\xff", self.midnight, bytes(32), code)

    @cached_property
    def struct_hash(self) -> bytes:
        hashes = (
            keccak(keccak(COLLATERAL_TYPE), collateral.encoded) for collateral in self.collaterals
        )
        return keccak(keccak(MARKET_TYPE, COLLATERAL_TYPE), self._words(keccak(*hashes)))

    def _words(self, collaterals: int | bytes) -> bytes:
        head = words(self.chain_id, self.midnight, self.loan_token, collaterals)
        return head + words(
            self.maturity, self.rcf_threshold, self.enter_gate, self.liquidator_gate
        )


@frozen
class MarketState:
    """The part of a market that changes.

    `loss_factor` is 0 until the market writes off a loan, and `MAX_CAP` if it has lost all.
    """

    total_units: int
    loss_factor: int
    continuous_fee: int
    tick_spacing: int


@frozen
class Position:
    """An account's credit and debt in a market, as stored. `accrued` brings it up to date."""

    credit: int
    pending_fee: int
    last_loss_factor: int
    last_accrual: int
    debt: int = 0

    def accrued(self, loss_factor: int, maturity: int, now: int) -> "Position":
        """The position after the market's losses and its continuous fee, up to `now`."""
        credit = pending = fee = 0
        if self.credit and self.last_loss_factor < MAX_CAP:
            credit = self.credit * (MAX_CAP - loss_factor) // (MAX_CAP - self.last_loss_factor)
            pending = self.pending_fee - div_up(
                self.pending_fee * (self.credit - credit), self.credit
            )
        if self.last_accrual < maturity:
            elapsed = min(now, maturity) - self.last_accrual
            fee = pending * elapsed // (maturity - self.last_accrual)
        return Position(credit - fee, pending - fee, loss_factor, now, self.debt)
