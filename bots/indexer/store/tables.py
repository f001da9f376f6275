"""The one description of what is stored. Both APIs are derived from it.

Hex is stored as lower-case text. A column's `info` says how the APIs show it; one without is
private. A change here needs a migration.
"""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Index,
    MetaData,
    PrimaryKeyConstraint,
    Table,
)

from bots.indexer.cow.contracts import ADAPTER_TYPES
from bots.indexer.cow.handlers import ORDER_TYPES
from bots.indexer.store.columns import PlainText, Uint256

ENUMS = {
    "orderType": ORDER_TYPES,
    "orderStatus": ("Active", "Cancelled", "Completed"),
    "addressType": ("cowshed_proxy", "flash_loan_helper"),
    "discreteOrderStatus": ("open", "fulfilled", "unfilled", "expired", "cancelled"),
    "flashLoanOrderSource": ("aave",),
    "flashLoanOrderType": tuple(ADAPTER_TYPES),
    "flashLoanOrderKind": ("sell", "buy"),
}
_STORED: dict[str, Any] = {
    "Int": BigInteger,
    "BigInt": BigInteger,
    "Amount": Uint256,
    "Boolean": Boolean,
    "JSON": JSON(none_as_null=True),
}

metadata = MetaData()


def _table(name: str, key: str, public: str, private: str = "") -> Table:
    """Columns are `name:Kind`, with `?` if nullable.

    The chain comes last in the key. Nearly every row has the same one, so a planner with no
    statistics must not be able to search by that alone.
    """
    columns = []
    for spec in ["chain_id:Int", *public.split(), *private.split()]:
        column, kind = spec.removesuffix("?").split(":")
        columns.append(
            Column(
                column,
                _STORED.get(kind, PlainText),
                autoincrement=False,
                nullable=spec.endswith("?"),
                info={} if spec in private.split() else {"kind": kind},
            )
        )
    return Table(name, metadata, *columns, PrimaryKeyConstraint(*key.split(), "chain_id"))


cursors = _table(
    "cursors",
    "",
    "",
    """trail:JSON start_block:Int block:Int? time:Int? head_block:Int head_time:Int
    highest_block:Int rewinds:Int backfilled:Boolean overlap:JSON?""",
)
transactions = _table("transactions", "hash", "hash:Hex block_number:BigInt block_timestamp:BigInt")
generators = _table(
    "generators",
    "event_id",
    """event_id:String owner:Hex resolved_owner:Hex? owner_address_type:addressType? handler:Hex
    salt:Hex static_input:Hex hash:Hex order_type:orderType status:orderStatus decoded_params:JSON?
    decode_error:String? tx_hash:Hex all_candidates_known:Boolean next_check_block:BigInt?
    last_check_block:BigInt? last_poll_result:String? next_check_timestamp:BigInt?
    consecutive_try_next_block:Int history_backfilled:Boolean updated_at_block:BigInt
    additional_data:JSON?""",
    "block_number:Int creation_id:String history_offset:Int",
)
# The same parameters can be created again. Each time is a row, and the generator names the newest.
creations = _table(
    "creations",
    "id",
    "",
    """id:String generator_id:String block_number:Int time:Int start:Amount next_part:Int
    renewed_block:Int more_at:Int? verified_block:Int? finished_block:Int?
    ended_block:Int? ended_time:Int? ended_hash:Hex? ended_by:String?""",
)
# Two generators can yield one order.
yields = _table(
    "yields", "creation_id order_uid", "", "creation_id:String order_uid:Hex block_number:Int"
)
# A row with no status is a candidate.
orders = _table(
    "orders",
    "order_uid",
    """order_uid:Hex conditional_order_generator_id:String status:discreteOrderStatus?
    sell_amount:Amount buy_amount:Amount fee_amount:Amount valid_to:Int creation_date:BigInt
    executed_sell_amount:Amount? executed_buy_amount:Amount? executed_fee:Amount?
    promoted_at:BigInt? updated_at_block:BigInt possible_valid_after_timestamp:BigInt""",
    """book_status:String? answered_block:Int? answered_time:Int? withdrawn_block:Int?
    withdrawn_time:Int? changed_at:Int? due_at:Int? retry_at:Int""",
)
owner_mappings = _table(
    "owner_mappings",
    "address",
    "address:Hex owner:Hex address_type:addressType tx_hash:Hex block_number:BigInt"
    " resolution_depth:Int",
    "user:Hex",  # the next step, which may itself be a proxy
)
flash_loan_orders = _table(
    "flash_loan_orders",
    "order_uid",
    """order_uid:Hex adapter:Hex sell_token:Hex buy_token:Hex executed_sell_amount:Amount
    executed_buy_amount:Amount fee_amount:Amount tx_hash:Hex block_number:BigInt
    block_timestamp:BigInt valid_to:Int owner:Hex? receiver:Hex? kind:flashLoanOrderKind?
    sell_amount_intended:Amount? buy_amount_intended:Amount? source:flashLoanOrderSource
    type:flashLoanOrderType? enriched_at:BigInt? enrichment_attempts:Int""",
    "retry_at:Int?",
)

for _each, _indexes in (
    (transactions, "block_number"),
    (generators, "owner hash resolved_owner,chain_id,event_id tx_hash block_number"),
    (generators, "status,chain_id,event_id history_backfilled,chain_id"),
    (creations, "generator_id block_number renewed_block verified_block finished_block"),
    (creations, "ended_block more_at"),
    (yields, "order_uid block_number"),
    (orders, "conditional_order_generator_id due_at answered_block"),
    (owner_mappings, "owner user block_number"),
    (flash_loan_orders, "owner adapter tx_hash block_number retry_at"),
):
    for _names in (index.split(",") for index in _indexes.split()):
        Index(f"{_each.name}_by_{_names[0]}", *(_each.c[name] for name in _names))
