"""The first tables."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, PrimaryKeyConstraint

from bots.indexer.store.columns import PlainText, Uint256

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "cursors",
        Column("chain_id", BigInteger, nullable=False, autoincrement=False),
        Column("trail", JSON, nullable=False),
        Column("start_block", BigInteger, nullable=False),
        Column("block", BigInteger),
        Column("time", BigInteger),
        Column("head_block", BigInteger, nullable=False),
        Column("head_time", BigInteger, nullable=False),
        Column("highest_block", BigInteger, nullable=False),
        Column("rewinds", BigInteger, nullable=False),
        Column("backfilled", Boolean, nullable=False),
        PrimaryKeyConstraint("chain_id"),
    )

    op.create_table(
        "transactions",
        Column("chain_id", BigInteger, nullable=False, autoincrement=False),
        Column("hash", PlainText, nullable=False),
        Column("block_number", BigInteger, nullable=False),
        Column("block_timestamp", BigInteger, nullable=False),
        PrimaryKeyConstraint("hash", "chain_id"),
    )
    op.create_index("transactions_by_block_number", "transactions", ["block_number"])

    op.create_table(
        "generators",
        Column("chain_id", BigInteger, nullable=False, autoincrement=False),
        Column("event_id", PlainText, nullable=False),
        Column("owner", PlainText, nullable=False),
        Column("resolved_owner", PlainText),
        Column("owner_address_type", PlainText),
        Column("handler", PlainText, nullable=False),
        Column("salt", PlainText, nullable=False),
        Column("static_input", PlainText, nullable=False),
        Column("hash", PlainText, nullable=False),
        Column("order_type", PlainText, nullable=False),
        Column("status", PlainText, nullable=False),
        Column("decoded_params", JSON),
        Column("decode_error", PlainText),
        Column("tx_hash", PlainText, nullable=False),
        Column("all_candidates_known", Boolean, nullable=False),
        Column("next_check_block", BigInteger),
        Column("last_check_block", BigInteger),
        Column("last_poll_result", PlainText),
        Column("next_check_timestamp", BigInteger),
        Column("consecutive_try_next_block", BigInteger, nullable=False),
        Column("history_backfilled", Boolean, nullable=False),
        Column("updated_at_block", BigInteger, nullable=False),
        Column("additional_data", JSON),
        Column("block_number", BigInteger, nullable=False),
        Column("creation_id", PlainText, nullable=False),
        Column("history_offset", BigInteger, nullable=False),
        PrimaryKeyConstraint("event_id", "chain_id"),
    )
    op.create_index("generators_by_block_number", "generators", ["block_number"])
    op.create_index(
        "generators_by_history_backfilled", "generators", ["history_backfilled", "chain_id"]
    )
    op.create_index("generators_by_hash", "generators", ["hash"])
    op.create_index("generators_by_owner", "generators", ["owner"])
    op.create_index(
        "generators_by_resolved_owner", "generators", ["resolved_owner", "chain_id", "event_id"]
    )
    op.create_index("generators_by_status", "generators", ["status", "chain_id", "event_id"])
    op.create_index("generators_by_tx_hash", "generators", ["tx_hash"])

    op.create_table(
        "creations",
        Column("chain_id", BigInteger, nullable=False, autoincrement=False),
        Column("id", PlainText, nullable=False),
        Column("generator_id", PlainText, nullable=False),
        Column("block_number", BigInteger, nullable=False),
        Column("time", BigInteger, nullable=False),
        Column("start", Uint256, nullable=False),
        Column("next_part", BigInteger, nullable=False),
        Column("renewed_block", BigInteger, nullable=False),
        Column("more_at", BigInteger),
        Column("verified_block", BigInteger),
        Column("finished_block", BigInteger),
        Column("ended_block", BigInteger),
        Column("ended_time", BigInteger),
        Column("ended_hash", PlainText),
        Column("ended_by", PlainText),
        PrimaryKeyConstraint("id", "chain_id"),
    )
    op.create_index("creations_by_block_number", "creations", ["block_number"])
    op.create_index("creations_by_ended_block", "creations", ["ended_block"])
    op.create_index("creations_by_finished_block", "creations", ["finished_block"])
    op.create_index("creations_by_generator_id", "creations", ["generator_id"])
    op.create_index("creations_by_more_at", "creations", ["more_at"])
    op.create_index("creations_by_renewed_block", "creations", ["renewed_block"])
    op.create_index("creations_by_verified_block", "creations", ["verified_block"])

    op.create_table(
        "yields",
        Column("chain_id", BigInteger, nullable=False, autoincrement=False),
        Column("creation_id", PlainText, nullable=False),
        Column("order_uid", PlainText, nullable=False),
        Column("block_number", BigInteger, nullable=False),
        PrimaryKeyConstraint("creation_id", "order_uid", "chain_id"),
    )
    op.create_index("yields_by_block_number", "yields", ["block_number"])
    op.create_index("yields_by_order_uid", "yields", ["order_uid"])

    op.create_table(
        "orders",
        Column("chain_id", BigInteger, nullable=False, autoincrement=False),
        Column("order_uid", PlainText, nullable=False),
        Column("conditional_order_generator_id", PlainText, nullable=False),
        Column("status", PlainText),
        Column("sell_amount", Uint256, nullable=False),
        Column("buy_amount", Uint256, nullable=False),
        Column("fee_amount", Uint256, nullable=False),
        Column("valid_to", BigInteger, nullable=False),
        Column("creation_date", BigInteger, nullable=False),
        Column("executed_sell_amount", Uint256),
        Column("executed_buy_amount", Uint256),
        Column("executed_fee", Uint256),
        Column("promoted_at", BigInteger),
        Column("updated_at_block", BigInteger, nullable=False),
        Column("possible_valid_after_timestamp", BigInteger, nullable=False),
        Column("book_status", PlainText),
        Column("answered_block", BigInteger),
        Column("answered_time", BigInteger),
        Column("withdrawn_block", BigInteger),
        Column("withdrawn_time", BigInteger),
        Column("changed_at", BigInteger),
        Column("due_at", BigInteger),
        Column("retry_at", BigInteger, nullable=False),
        PrimaryKeyConstraint("order_uid", "chain_id"),
    )
    op.create_index("orders_by_answered_block", "orders", ["answered_block"])
    op.create_index(
        "orders_by_conditional_order_generator_id", "orders", ["conditional_order_generator_id"]
    )
    op.create_index("orders_by_due_at", "orders", ["due_at"])

    op.create_table(
        "owner_mappings",
        Column("chain_id", BigInteger, nullable=False, autoincrement=False),
        Column("address", PlainText, nullable=False),
        Column("owner", PlainText, nullable=False),
        Column("address_type", PlainText, nullable=False),
        Column("tx_hash", PlainText, nullable=False),
        Column("block_number", BigInteger, nullable=False),
        Column("resolution_depth", BigInteger, nullable=False),
        Column("user", PlainText, nullable=False),
        PrimaryKeyConstraint("address", "chain_id"),
    )
    op.create_index("owner_mappings_by_block_number", "owner_mappings", ["block_number"])
    op.create_index("owner_mappings_by_owner", "owner_mappings", ["owner"])
    op.create_index("owner_mappings_by_user", "owner_mappings", ["user"])

    op.create_table(
        "flash_loan_orders",
        Column("chain_id", BigInteger, nullable=False, autoincrement=False),
        Column("order_uid", PlainText, nullable=False),
        Column("adapter", PlainText, nullable=False),
        Column("sell_token", PlainText, nullable=False),
        Column("buy_token", PlainText, nullable=False),
        Column("executed_sell_amount", Uint256, nullable=False),
        Column("executed_buy_amount", Uint256, nullable=False),
        Column("fee_amount", Uint256, nullable=False),
        Column("tx_hash", PlainText, nullable=False),
        Column("block_number", BigInteger, nullable=False),
        Column("block_timestamp", BigInteger, nullable=False),
        Column("valid_to", BigInteger, nullable=False),
        Column("owner", PlainText),
        Column("receiver", PlainText),
        Column("kind", PlainText),
        Column("sell_amount_intended", Uint256),
        Column("buy_amount_intended", Uint256),
        Column("source", PlainText, nullable=False),
        Column("type", PlainText),
        Column("enriched_at", BigInteger),
        Column("enrichment_attempts", BigInteger, nullable=False),
        Column("retry_at", BigInteger),
        PrimaryKeyConstraint("order_uid", "chain_id"),
    )
    op.create_index("flash_loan_orders_by_adapter", "flash_loan_orders", ["adapter"])
    op.create_index("flash_loan_orders_by_block_number", "flash_loan_orders", ["block_number"])
    op.create_index("flash_loan_orders_by_owner", "flash_loan_orders", ["owner"])
    op.create_index("flash_loan_orders_by_retry_at", "flash_loan_orders", ["retry_at"])
    op.create_index("flash_loan_orders_by_tx_hash", "flash_loan_orders", ["tx_hash"])
