"""Contracts that act for a user, and their flash loans."""

from sqlalchemy import BigInteger, Column, Index, PrimaryKeyConstraint, Table

from bots.indexer.store.columns import PlainText, Uint256
from bots.indexer.store.tables._schema import chain_id, metadata, public

# Contracts that act for a user.
owner_mappings = Table(
    "owner_mappings",
    metadata,
    chain_id(),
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
    chain_id(),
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
