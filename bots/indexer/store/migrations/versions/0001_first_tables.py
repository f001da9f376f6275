"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from bots.indexer.store.columns import PlainText, Uint256

revision = "0001"
down_revision = None

_TYPES: dict[str, Any] = {
    "int": sa.BigInteger(),
    "text": PlainText,
    "uint256": Uint256(),
    "bool": sa.Boolean(),
    "json": sa.JSON(),
}
# Each has its key besides the chain, its columns (`?` if nullable), and its indexes.
_TABLES = {
    "cursors": (
        "",
        """chain_id:int trail:json start_block:int block:int? time:int? head_block:int
        head_time:int highest_block:int rewinds:int backfilled:bool""",
        "",
    ),
    "transactions": (
        "hash",
        "chain_id:int hash:text block_number:int block_timestamp:int",
        "block_number",
    ),
    "generators": (
        "event_id",
        """chain_id:int event_id:text owner:text resolved_owner:text? owner_address_type:text?
        handler:text salt:text static_input:text hash:text order_type:text status:text
        decoded_params:json? decode_error:text? tx_hash:text all_candidates_known:bool
        next_check_block:int? last_check_block:int? last_poll_result:text?
        next_check_timestamp:int? consecutive_try_next_block:int history_backfilled:bool
        updated_at_block:int additional_data:json? block_number:int creation_id:text
        history_offset:int""",
        """block_number history_backfilled,chain_id hash owner resolved_owner,chain_id,event_id
        status,chain_id,event_id tx_hash""",
    ),
    "creations": (
        "id",
        """chain_id:int id:text generator_id:text block_number:int time:int start:uint256
        next_part:int renewed_block:int more_at:int? verified_block:int? finished_block:int?
        ended_block:int? ended_time:int? ended_hash:text? ended_by:text?""",
        """block_number ended_block finished_block generator_id more_at renewed_block
        verified_block""",
    ),
    "yields": (
        "creation_id order_uid",
        "chain_id:int creation_id:text order_uid:text block_number:int",
        "block_number order_uid",
    ),
    "orders": (
        "order_uid",
        """chain_id:int order_uid:text conditional_order_generator_id:text status:text?
        sell_amount:uint256 buy_amount:uint256 fee_amount:uint256 valid_to:int
        creation_date:int executed_sell_amount:uint256? executed_buy_amount:uint256?
        executed_fee:uint256? promoted_at:int? updated_at_block:int
        possible_valid_after_timestamp:int book_status:text? answered_block:int?
        answered_time:int? withdrawn_block:int? withdrawn_time:int? changed_at:int?
        due_at:int? retry_at:int""",
        "answered_block conditional_order_generator_id due_at",
    ),
    "owner_mappings": (
        "address",
        """chain_id:int address:text owner:text address_type:text tx_hash:text block_number:int
        resolution_depth:int user:text""",
        "block_number owner user",
    ),
    "flash_loan_orders": (
        "order_uid",
        """chain_id:int order_uid:text adapter:text sell_token:text buy_token:text
        executed_sell_amount:uint256 executed_buy_amount:uint256 fee_amount:uint256
        tx_hash:text block_number:int block_timestamp:int valid_to:int owner:text?
        receiver:text? kind:text? sell_amount_intended:uint256? buy_amount_intended:uint256?
        source:text type:text? enriched_at:int? enrichment_attempts:int retry_at:int?""",
        "adapter block_number owner retry_at tx_hash",
    ),
}


def upgrade() -> None:
    for table, (key, columns, indexes) in _TABLES.items():
        key_then_chain = sa.PrimaryKeyConstraint(*key.split(), "chain_id")
        op.create_table(table, *map(_column, columns.split()), key_then_chain)
        for names in (index.split(",") for index in indexes.split()):
            op.create_index(f"{table}_by_{names[0]}", table, names)


def _column(spec: str) -> sa.Column[object]:
    name, kind = spec.removesuffix("?").split(":")
    return sa.Column(name, _TYPES[kind], autoincrement=False, nullable=spec.endswith("?"))
