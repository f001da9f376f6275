"""What the REST routes return. The OpenAPI document is made from these types."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct, field

from bots.indexer.store.tables import ENUMS

Hex = Annotated[str, Meta(description="Lower-case hex, after 0x.")]
Amount = Annotated[str, Meta(description="A token amount in its smallest unit, in decimal digits.")]
BlockNumber = Annotated[str, Meta(description="A block number, in decimal digits.")]
Timestamp = Annotated[str, Meta(description="Unix seconds, in decimal digits.")]
ValidTo = Annotated[int, Meta(description="The last Unix second at which it can trade.")]

# mypy cannot read a literal's values from a table.
OrderType: TypeAlias = Literal[ENUMS["orderType"]]  # type: ignore
GeneratorStatus: TypeAlias = Literal[ENUMS["orderStatus"]]  # type: ignore
AddressType: TypeAlias = Literal[ENUMS["addressType"]]  # type: ignore
OrderStatus: TypeAlias = Literal[ENUMS["discreteOrderStatus"]]  # type: ignore
LoanKind: TypeAlias = Literal[ENUMS["flashLoanOrderKind"]]  # type: ignore
LoanSource: TypeAlias = Literal[ENUMS["flashLoanOrderSource"]]  # type: ignore
LoanType: TypeAlias = Literal[ENUMS["flashLoanOrderType"]]  # type: ignore
Proofs: TypeAlias = Literal[ENUMS["merkleProofs"]]  # type: ignore


class Reply(Struct, rename="camel"):
    """A JSON object with keys in camel case."""


class Generator(Reply):
    event_id: str
    chain_id: int
    order_type: OrderType
    owner: Hex
    resolved_owner: Hex | None
    status: GeneratorStatus
    hash: Hex
    owner_address_type: AddressType | None


class Order(Reply):
    order_uid: Hex
    chain_id: int
    status: OrderStatus
    sell_amount: Amount
    buy_amount: Amount
    fee_amount: Amount
    valid_to: ValidTo
    creation_date: Timestamp
    executed_sell_amount: Amount | None
    executed_buy_amount: Amount | None
    generator_id: str
    generator: Generator


class FlashLoanOrder(Reply):
    chain_id: int
    order_uid: Hex
    adapter: Hex
    sell_token: Hex
    buy_token: Hex
    executed_sell_amount: Amount
    executed_buy_amount: Amount
    fee_amount: Amount
    tx_hash: Hex
    block_number: BlockNumber
    block_timestamp: Timestamp
    valid_to: ValidTo
    owner: Hex | None
    receiver: Hex | None
    kind: LoanKind | None
    sell_amount_intended: Amount | None
    buy_amount_intended: Amount | None
    source: LoanSource
    type: LoanType | None


class MerkleRoot(Reply):
    event_id: str
    chain_id: int
    owner: Hex
    resolved_owner: Hex
    root: Hex
    location: Annotated[str, Meta(description="Where the owner says that the proofs are.")]
    proofs: Annotated[Proofs, Meta(description="Only orders with emitted proofs are indexed.")]
    order_count: Annotated[int, Meta(description="How many generators its log proves.")]


class OwnersOrders(Reply, omit_defaults=True):
    orders: list[Order]
    flash_loan_orders: list[FlashLoanOrder]
    merkle_roots: Annotated[
        list[MerkleRoot], Meta(description="The roots in force. Left out if there are none.")
    ] = field(default_factory=list)


class ExecutionSummary(Reply):
    generator_id: str
    chain_id: int
    total_parts: int
    filled_parts: int
    open_parts: int
    unfilled_parts: int
    expired_parts: int
    cancelled_parts: int


class SyncProgress(Reply):
    total_blocks: int
    processed_blocks: int
    historical_blocks_fetched_pct: float
    is_realtime: bool
    is_complete: bool


class Block(Reply):
    number: int
    timestamp: int


class ChainStatus(Reply):
    id: int
    block: Block


class Issue(Reply):
    code: Literal["custom"]
    path: Annotated[list[str], Meta(description="The parameter's name.")]
    message: str


class Issues(Reply):
    issues: list[Issue]
    name: Literal["ZodError"]


class BadParameters(Reply):
    success: bool
    error: Issues


class Problem(Reply):
    message: str


class Failure(Reply):
    errors: list[Problem]
