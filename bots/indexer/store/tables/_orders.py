"""Orders, and their fills."""

from sqlalchemy import BigInteger, Boolean, Column, Index, PrimaryKeyConstraint, Table

from bots.indexer.store.columns import PlainText, Uint256
from bots.indexer.store.tables._schema import (
    chain_id,
    metadata,
    partial_index,
    public,
    sparse_index,
)

# Which creation yields which order. Two generators can yield one order.
yields = Table(
    "yields",
    metadata,
    chain_id(),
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
    chain_id(),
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
    Column(
        "current_run",
        Boolean,
        nullable=False,
        info=public("Boolean"),
        doc="False for a part of a TWAP that has since been given a new start.",
    ),
    Column("kind", PlainText, doc="Whether it is a sell or a buy order."),
    Column("book_status", PlainText, doc="The orderbook's last word on it."),
    Column("book_sell_amount", Uint256, doc="What the orderbook says that it has sold."),
    Column("book_buy_amount", Uint256, doc="What the orderbook says that it has bought."),
    Column("traded_sell_amount", Uint256, doc="What its Trade logs have sold."),
    Column("traded_buy_amount", Uint256, doc="What its Trade logs have bought."),
    Column("undone_at", BigInteger, doc="When a reorg last undid one of those logs."),
    Column("answered_block", BigInteger, doc="The head when the orderbook was last asked."),
    Column("answered_time", BigInteger, doc="That block's timestamp."),
    Column(
        "withdrawn_block", BigInteger, doc="The block by which all of its generators had ended."
    ),
    Column("withdrawn_time", BigInteger, doc="That block's timestamp."),
    Column("changed_at", BigInteger, doc="When its status or amounts last changed."),
    Column("due_at", BigInteger, doc="The chain's time at which it is next looked up."),
    Column("retry_at", BigInteger, doc="Or else the clock time at which it is."),
    Column("awaited_listing", PlainText, doc="Or else the owner whose listing is to decide it."),
    PrimaryKeyConstraint("order_uid", "chain_id"),
    Index("orders_by_conditional_order_generator_id", "conditional_order_generator_id"),
    Index("orders_by_due_at", "due_at"),
    Index("orders_by_answered_block", "answered_block"),
    sparse_index("orders_by_retry_at", "retry_at"),
    sparse_index("orders_by_awaited_listing", "awaited_listing"),
    Index("orders_by_updated_at_block", "updated_at_block"),
    Index("orders_by_creation_date", "creation_date"),
    partial_index("orders_candidates", "order_uid", "chain_id", where="status IS NULL"),
    partial_index("orders_open", "order_uid", "chain_id", where="status = 'open'"),
)

# The Trade logs of known owners. One whose order is not stored is a stray.
trades = Table(
    "trades",
    metadata,
    chain_id(),
    Column(
        "order_uid",
        PlainText,
        nullable=False,
        info=public("Hex"),
        doc="The order that was filled. It may be one that no generator is known to yield.",
    ),
    Column(
        "tx_hash",
        PlainText,
        nullable=False,
        info=public("Hex"),
        doc="The transaction that settled it.",
    ),
    Column(
        "ordinal",
        BigInteger,
        nullable=False,
        info=public("Int"),
        doc="How many trades of that order came before it in that transaction.",
    ),
    Column("owner", PlainText, nullable=False, info=public("Hex"), doc="The order's owner."),
    Column(
        "block_number",
        BigInteger,
        nullable=False,
        info=public("BigInt"),
        doc="That transaction's block.",
    ),
    Column(
        "log_index",
        BigInteger,
        nullable=False,
        info=public("Int"),
        doc="The log's place in that block.",
    ),
    Column("sell_token", PlainText, nullable=False, info=public("Hex"), doc="The token sold."),
    Column("buy_token", PlainText, nullable=False, info=public("Hex"), doc="The token bought."),
    Column(
        "sell_amount",
        Uint256,
        nullable=False,
        info=public("Amount"),
        doc="All that the owner paid, with the fee.",
    ),
    Column(
        "buy_amount", Uint256, nullable=False, info=public("Amount"), doc="What the receiver got."
    ),
    Column(
        "fee_amount",
        Uint256,
        nullable=False,
        info=public("Amount"),
        doc="The fee that the order signs. A fee taken out of the price is in no log.",
    ),
    Column("retry_at", BigInteger, doc="The clock time at which a stray is next looked up."),
    Column("attempts", BigInteger, nullable=False, doc="How often the orderbook did not know it."),
    Column(
        "signed_hash", PlainText, doc="The hash of the generator that a stray's signature names."
    ),
    PrimaryKeyConstraint("order_uid", "tx_hash", "ordinal", "chain_id"),
    Index("trades_by_owner", "owner"),
    Index("trades_by_block_number", "block_number"),
    sparse_index("trades_by_retry_at", "retry_at"),
    sparse_index("trades_by_signed_hash", "signed_hash"),
)
