"""The one description of what is stored. Both APIs are derived from it.

A column with `info=public(kind)` is served, and its `doc` is its description there. The others are
private. Hex is stored as lower-case text. A change here needs a migration.

The chain comes last in every key. Nearly every row has the same one, so a planner with no
statistics must not be able to search by that alone.
"""

from sqlalchemy import BigInteger, Boolean, Column, Index, MetaData, PrimaryKeyConstraint, Table

from bots.indexer.cow.contracts import ADAPTER_TYPES
from bots.indexer.cow.handlers import ORDER_TYPES
from bots.indexer.store.columns import Json, PlainText, Uint256

ENUMS = {
    "orderType": ORDER_TYPES,
    "orderStatus": ("Active", "Cancelled", "Completed"),
    "addressType": ("cowshed_proxy", "flash_loan_helper"),
    "discreteOrderStatus": ("open", "fulfilled", "unfilled", "expired", "cancelled"),
    "flashLoanOrderSource": ("aave",),
    "flashLoanOrderType": tuple(ADAPTER_TYPES),
    "flashLoanOrderKind": ("sell", "buy"),
}

metadata = MetaData()


def public(kind: str) -> dict[str, str]:
    """The `info` of a column that the APIs serve.

    `kind` is a key of `ENUMS`, or one of: Int (a JSON number), BigInt and Amount (decimal strings;
    an Amount has 256 bits), Hex, String, Boolean and JSON.
    """
    return {"kind": kind}


def _chain_id() -> Column[int]:
    return Column(
        "chain_id",
        BigInteger,
        nullable=False,
        autoincrement=False,
        info=public("Int"),
        doc="The chain's id.",
    )


# Which process may write each chain; see writers.py.
writers = Table(
    "writers",
    metadata,
    _chain_id(),
    Column("epoch", BigInteger, nullable=False, doc="How many times a writer has taken over."),
    PrimaryKeyConstraint("chain_id"),
)

# How far each chain is indexed.
cursors = Table(
    "cursors",
    metadata,
    _chain_id(),
    Column("trail", Json, nullable=False, doc="The newest blocks indexed, to find a reorg by."),
    Column("start_block", BigInteger, nullable=False, doc="The first block indexed."),
    Column("block", BigInteger, doc="The newest block indexed."),
    Column("time", BigInteger, doc="That block's timestamp."),
    Column("head_block", BigInteger, nullable=False, doc="The newest block seen."),
    Column("head_time", BigInteger, nullable=False, doc="That block's timestamp."),
    Column("highest_block", BigInteger, nullable=False, doc="The highest `block` has ever been."),
    Column("rewinds", BigInteger, nullable=False, doc="How many rollbacks there have been."),
    Column("backfilled", Boolean, nullable=False, doc="Whether `block` has reached the head."),
    Column("overlap", Json, doc="The blocks still to be read a second time."),
    PrimaryKeyConstraint("chain_id"),
)

transactions = Table(
    "transactions",
    metadata,
    _chain_id(),
    Column("hash", PlainText, nullable=False, info=public("Hex"), doc="The transaction's hash."),
    Column(
        "block_number",
        BigInteger,
        nullable=False,
        info=public("BigInt"),
        doc="The block that it is in.",
    ),
    Column(
        "block_timestamp",
        BigInteger,
        nullable=False,
        info=public("BigInt"),
        doc="That block's time, in Unix seconds.",
    ),
    PrimaryKeyConstraint("hash", "chain_id"),
    Index("transactions_by_block_number", "block_number"),
)

# One row for each conditional order: an owner and its parameters.
generators = Table(
    "generators",
    metadata,
    _chain_id(),
    Column(
        "event_id",
        PlainText,
        nullable=False,
        info=public("String"),
        doc="The generator's id. Ids sort by the time of the first creation.",
    ),
    Column(
        "owner",
        PlainText,
        nullable=False,
        info=public("Hex"),
        doc="The contract that owns the order: a Safe, or a proxy.",
    ),
    Column(
        "resolved_owner",
        PlainText,
        info=public("Hex"),
        doc="The user behind a proxy; otherwise the owner.",
    ),
    Column(
        "owner_address_type",
        PlainText,
        info=public("addressType"),
        doc="What kind of proxy the owner is, if it is one.",
    ),
    Column(
        "handler",
        PlainText,
        nullable=False,
        info=public("Hex"),
        doc="The contract that turns the parameters into orders.",
    ),
    Column(
        "salt",
        PlainText,
        nullable=False,
        info=public("Hex"),
        doc="Tells apart generators with the same input.",
    ),
    Column(
        "static_input",
        PlainText,
        nullable=False,
        info=public("Hex"),
        doc="The handler's input, ABI-encoded.",
    ),
    Column(
        "hash",
        PlainText,
        nullable=False,
        info=public("Hex"),
        doc="The hash of the handler, the salt and the input.",
    ),
    Column(
        "order_type",
        PlainText,
        nullable=False,
        info=public("orderType"),
        doc="The handler's name, if it is a known one.",
    ),
    Column(
        "status",
        PlainText,
        nullable=False,
        info=public("orderStatus"),
        doc="Cancelled once removed; Completed once it can yield no more and all is decided.",
    ),
    Column(
        "decoded_params",
        Json,
        info=public("JSON"),
        doc="The input's fields. A TWAP's t0 is the start of its current run.",
    ),
    Column(
        "decode_error", PlainText, info=public("String"), doc="Why the input could not be decoded."
    ),
    Column(
        "tx_hash",
        PlainText,
        nullable=False,
        info=public("Hex"),
        doc="The transaction that first created it.",
    ),
    Column(
        "all_candidates_known",
        Boolean,
        nullable=False,
        info=public("Boolean"),
        doc="Whether every order that it can yield is stored.",
    ),
    Column(
        "next_check_block",
        BigInteger,
        info=public("BigInt"),
        doc="About the block at which it is next polled.",
    ),
    Column(
        "last_check_block",
        BigInteger,
        info=public("BigInt"),
        doc="The block at which it was last polled.",
    ),
    Column(
        "last_poll_result", PlainText, info=public("String"), doc="What its handler last answered."
    ),
    Column(
        "next_check_timestamp",
        BigInteger,
        info=public("BigInt"),
        doc="The time at which it is next polled.",
    ),
    Column(
        "consecutive_try_next_block",
        BigInteger,
        nullable=False,
        info=public("Int"),
        doc="How many polls in a row gave no order.",
    ),
    Column(
        "history_backfilled",
        Boolean,
        nullable=False,
        info=public("Boolean"),
        doc="Whether its past orders have been recovered from the orderbook.",
    ),
    Column(
        "updated_at_block",
        BigInteger,
        nullable=False,
        info=public("BigInt"),
        doc="Rises whenever it or one of its orders changes. Sync by it.",
    ),
    Column(
        "additional_data",
        Json,
        info=public("JSON"),
        doc="A TWAP's executed amounts, summed over the parts of its current run.",
    ),
    Column("block_number", BigInteger, nullable=False, doc="The block of its first creation."),
    Column("creation_id", PlainText, nullable=False, doc="Its newest creation."),
    Column(
        "history_offset", BigInteger, nullable=False, doc="How far its owner's listing is read."
    ),
    PrimaryKeyConstraint("event_id", "chain_id"),
    Index("generators_by_owner", "owner"),
    Index("generators_by_hash", "hash"),
    Index("generators_by_resolved_owner", "resolved_owner", "chain_id", "event_id"),
    Index("generators_by_tx_hash", "tx_hash"),
    Index("generators_by_block_number", "block_number"),
    Index("generators_by_status", "status", "chain_id", "event_id"),
    Index("generators_by_history_backfilled", "history_backfilled", "chain_id"),
)

# The same parameters can be created again. Each time is a row, and the generator names the newest.
creations = Table(
    "creations",
    metadata,
    _chain_id(),
    Column(
        "id",
        PlainText,
        nullable=False,
        doc="The id of its log, with `@` and a block if a poll revealed it.",
    ),
    Column("generator_id", PlainText, nullable=False, doc="The generator that it created."),
    Column(
        "block_number", BigInteger, nullable=False, doc="The block with which it is rolled back."
    ),
    Column("time", BigInteger, nullable=False, doc="When it was created."),
    Column("start", Uint256, nullable=False, doc="When a TWAP's first part opens."),
    Column(
        "next_part",
        BigInteger,
        nullable=False,
        doc="The index of the first part that is not stored yet.",
    ),
    Column("renewed_block", BigInteger, nullable=False, doc="The last block that logged it."),
    Column("more_at", BigInteger, doc="When its next part is to be stored."),
    Column("verified_block", BigInteger, doc="The block at which the contract first confirmed it."),
    Column(
        "finished_block", BigInteger, doc="The block at which its handler said that it was over."
    ),
    Column("ended_block", BigInteger, doc="The block at which it was seen to have ended."),
    Column("ended_time", BigInteger, doc="That block's timestamp."),
    Column("ended_hash", PlainText, doc="That block's hash."),
    Column("ended_by", PlainText, doc="What ended it."),
    PrimaryKeyConstraint("id", "chain_id"),
    Index("creations_by_generator_id", "generator_id"),
    Index("creations_by_block_number", "block_number"),
    Index("creations_by_renewed_block", "renewed_block"),
    Index("creations_by_verified_block", "verified_block"),
    Index("creations_by_finished_block", "finished_block"),
    Index("creations_by_ended_block", "ended_block"),
    Index("creations_by_more_at", "more_at"),
)

# Which creation yields which order. Two generators can yield one order.
yields = Table(
    "yields",
    metadata,
    _chain_id(),
    Column("creation_id", PlainText, nullable=False, doc="The creation."),
    Column("order_uid", PlainText, nullable=False, doc="The order."),
    Column(
        "block_number", BigInteger, nullable=False, doc="The block with which it is rolled back."
    ),
    PrimaryKeyConstraint("creation_id", "order_uid", "chain_id"),
    Index("yields_by_order_uid", "order_uid"),
    Index("yields_by_block_number", "block_number"),
)

# A row with no status is a candidate.
orders = Table(
    "orders",
    metadata,
    _chain_id(),
    Column(
        "order_uid",
        PlainText,
        nullable=False,
        info=public("Hex"),
        doc="The order's UID: its digest, its owner and its validTo.",
    ),
    Column(
        "conditional_order_generator_id",
        PlainText,
        nullable=False,
        info=public("String"),
        doc="The eventId of the first generator that yields it.",
    ),
    Column("status", PlainText, info=public("discreteOrderStatus"), doc="Where the order stands."),
    Column(
        "sell_amount", Uint256, nullable=False, info=public("Amount"), doc="What it offers to sell."
    ),
    Column(
        "buy_amount", Uint256, nullable=False, info=public("Amount"), doc="What it asks in return."
    ),
    Column(
        "fee_amount", Uint256, nullable=False, info=public("Amount"), doc="The fee that it signs."
    ),
    Column(
        "valid_to",
        BigInteger,
        nullable=False,
        info=public("Int"),
        doc="The last second at which it can trade.",
    ),
    Column(
        "creation_date",
        BigInteger,
        nullable=False,
        info=public("BigInt"),
        doc="When it was first known, in Unix seconds. A TWAP's parts have their generator's.",
    ),
    Column("executed_sell_amount", Uint256, info=public("Amount"), doc="What it has sold."),
    Column("executed_buy_amount", Uint256, info=public("Amount"), doc="What it has bought."),
    Column(
        "executed_fee",
        Uint256,
        info=public("Amount"),
        doc="The fee that it has paid, as the orderbook reckons it.",
    ),
    Column(
        "promoted_at", BigInteger, info=public("BigInt"), doc="When it stopped being a candidate."
    ),
    Column(
        "updated_at_block",
        BigInteger,
        nullable=False,
        info=public("BigInt"),
        doc="Rises whenever its status or amounts change. Sync by it.",
    ),
    Column(
        "possible_valid_after_timestamp",
        BigInteger,
        nullable=False,
        info=public("BigInt"),
        doc="The first second at which it can trade.",
    ),
    Column("book_status", PlainText, doc="The orderbook's last word on it."),
    Column("answered_block", BigInteger, doc="The head when the orderbook was last asked."),
    Column("answered_time", BigInteger, doc="That block's timestamp."),
    Column(
        "withdrawn_block", BigInteger, doc="The block by which all of its generators had ended."
    ),
    Column("withdrawn_time", BigInteger, doc="That block's timestamp."),
    Column("changed_at", BigInteger, doc="When its status or amounts last changed."),
    Column("due_at", BigInteger, doc="The chain's time at which it is next looked up."),
    Column(
        "retry_at",
        BigInteger,
        nullable=False,
        doc="After a failed lookup, the clock time of the next.",
    ),
    PrimaryKeyConstraint("order_uid", "chain_id"),
    Index("orders_by_conditional_order_generator_id", "conditional_order_generator_id"),
    Index("orders_by_due_at", "due_at"),
    Index("orders_by_answered_block", "answered_block"),
)

# Contracts that act for a user.
owner_mappings = Table(
    "owner_mappings",
    metadata,
    _chain_id(),
    Column("address", PlainText, nullable=False, info=public("Hex"), doc="The proxy."),
    Column(
        "owner",
        PlainText,
        nullable=False,
        info=public("Hex"),
        doc="The user behind it, through any further proxies.",
    ),
    Column(
        "address_type",
        PlainText,
        nullable=False,
        info=public("addressType"),
        doc="What kind of proxy it is.",
    ),
    Column(
        "tx_hash",
        PlainText,
        nullable=False,
        info=public("Hex"),
        doc="The transaction that revealed it.",
    ),
    Column(
        "block_number",
        BigInteger,
        nullable=False,
        info=public("BigInt"),
        doc="That transaction's block.",
    ),
    Column(
        "resolution_depth",
        BigInteger,
        nullable=False,
        info=public("Int"),
        doc="How many proxies lead to the user. A CoWShed counts as none.",
    ),
    Column("user", PlainText, nullable=False, doc="The next step, which may itself be a proxy."),
    PrimaryKeyConstraint("address", "chain_id"),
    Index("owner_mappings_by_owner", "owner"),
    Index("owner_mappings_by_user", "user"),
    Index("owner_mappings_by_block_number", "block_number"),
)

# Orders that Aave's adapters settled. They have no generator.
flash_loan_orders = Table(
    "flash_loan_orders",
    metadata,
    _chain_id(),
    Column("order_uid", PlainText, nullable=False, info=public("Hex"), doc="The order's UID."),
    Column(
        "adapter",
        PlainText,
        nullable=False,
        info=public("Hex"),
        doc="The adapter that owns the order.",
    ),
    Column("sell_token", PlainText, nullable=False, info=public("Hex"), doc="The token sold."),
    Column("buy_token", PlainText, nullable=False, info=public("Hex"), doc="The token bought."),
    Column(
        "executed_sell_amount", Uint256, nullable=False, info=public("Amount"), doc="What it sold."
    ),
    Column(
        "executed_buy_amount", Uint256, nullable=False, info=public("Amount"), doc="What it bought."
    ),
    Column(
        "fee_amount",
        Uint256,
        nullable=False,
        info=public("Amount"),
        doc="The fee in its Trade log.",
    ),
    Column(
        "tx_hash",
        PlainText,
        nullable=False,
        info=public("Hex"),
        doc="The transaction that settled it.",
    ),
    Column(
        "block_number",
        BigInteger,
        nullable=False,
        info=public("BigInt"),
        doc="That transaction's block.",
    ),
    Column(
        "block_timestamp",
        BigInteger,
        nullable=False,
        info=public("BigInt"),
        doc="That block's time, in Unix seconds.",
    ),
    Column(
        "valid_to",
        BigInteger,
        nullable=False,
        info=public("Int"),
        doc="The last second at which it could trade.",
    ),
    Column("owner", PlainText, info=public("Hex"), doc="The user behind the adapter."),
    Column(
        "receiver", PlainText, info=public("Hex"), doc="Who was paid, if the orderbook knows it."
    ),
    Column(
        "kind",
        PlainText,
        info=public("flashLoanOrderKind"),
        doc="Which of its amounts was fixed, if the orderbook knows it.",
    ),
    Column(
        "sell_amount_intended",
        Uint256,
        info=public("Amount"),
        doc="What it offered to sell, if the orderbook knows it.",
    ),
    Column(
        "buy_amount_intended",
        Uint256,
        info=public("Amount"),
        doc="What it asked in return, if the orderbook knows it.",
    ),
    Column(
        "source", PlainText, nullable=False, info=public("flashLoanOrderSource"), doc="The lender."
    ),
    Column("type", PlainText, info=public("flashLoanOrderType"), doc="What the adapter does."),
    Column(
        "enriched_at",
        BigInteger,
        info=public("BigInt"),
        doc="When the orderbook's fields were added.",
    ),
    Column(
        "enrichment_attempts",
        BigInteger,
        nullable=False,
        info=public("Int"),
        doc="How often the orderbook did not know it.",
    ),
    Column("retry_at", BigInteger, doc="The clock time of its next lookup."),
    PrimaryKeyConstraint("order_uid", "chain_id"),
    Index("flash_loan_orders_by_owner", "owner"),
    Index("flash_loan_orders_by_adapter", "adapter"),
    Index("flash_loan_orders_by_tx_hash", "tx_hash"),
    Index("flash_loan_orders_by_block_number", "block_number"),
    Index("flash_loan_orders_by_retry_at", "retry_at"),
)
