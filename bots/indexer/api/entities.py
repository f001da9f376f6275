"""The tables as GraphQL clients know them. Their fields and kinds come from `store.tables`."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from attrs import field, frozen
from sqlalchemy import Column, ColumnElement, Table

from bots.indexer.store import tables

NUMBERS = ("Int", "BigInt", "Amount")
TEXTS = ("String", "Hex")


@frozen
class Relation:
    """Rows of `entity`, on the same chain, whose `theirs` equals this row's `ours`."""

    entity: str
    ours: str
    theirs: str
    description: str
    many: bool = False


@frozen(eq=False)
class Entity:
    """A GraphQL type, and the table behind it.

    `only` picks its rows from a table that it shares, and `without` names columns that it hides.
    `then_by` breaks ties before the key does. The fields in `unbounded` can be of any length.
    """

    name: str
    description: str
    table: Table
    relations: Mapping[str, Relation] = field(factory=dict)
    only: tuple[ColumnElement[bool], ...] = ()
    without: tuple[str, ...] = ()
    then_by: tuple[str, ...] = ()
    unbounded: tuple[str, ...] = ()

    @cached_property
    def fields(self) -> dict[str, Column[Any]]:
        return {
            re.sub("_(.)", lambda match: match[1].upper(), column.name): column
            for column in self.table.c
            if column.info and column.name not in self.without
        }

    @cached_property
    def key(self) -> list[str]:
        """In the order of the table's own index, which can then serve a sort by it."""
        names = {column.name: name for name, column in self.fields.items()}
        return [names[column.name] for column in self.table.primary_key]

    def required(self, name: str) -> bool:
        return not self.fields[name].nullable or name == "status"  # only candidates have none


def kind_of(column: Column[Any]) -> str:
    return str(column.info["kind"])


_GENERATOR = "conditionalOrderGenerator"
_GENERATOR_ID = "conditionalOrderGeneratorId"
_ITS_GENERATOR = Relation(_GENERATOR, _GENERATOR_ID, "eventId", "The generator that yields it.")
_ITS_TRANSACTION = Relation("transaction", "txHash", "hash", "The transaction that `txHash` names.")

_GENERATORS = Entity(
    _GENERATOR,
    "A conditional order, such as a TWAP or a stop-loss, which yields discrete orders over time.",
    tables.generators,
    {
        "transaction": _ITS_TRANSACTION,
        "discreteOrders": Relation(
            "discreteOrder", "eventId", _GENERATOR_ID, "Its orders that have a status.", many=True
        ),
        "candidateDiscreteOrders": Relation(
            "candidateDiscreteOrder", "eventId", _GENERATOR_ID, "Its orders to come.", many=True
        ),
    },
    unbounded=("staticInput", "decodedParams"),
)
_ORDERS = Entity(
    "discreteOrder",
    "One order that a generator yields, such as a TWAP's part, once it has a status.",
    tables.orders,
    {
        _GENERATOR: _ITS_GENERATOR,
        "trades": Relation("trade", "orderUid", "orderUid", "Its fills on chain.", many=True),
    },
    only=(tables.orders.c.status.is_not(None),),
    without=("possible_valid_after_timestamp",),
    then_by=("validTo",),  # a TWAP's parts share a creation date
)
_CANDIDATES = Entity(
    "candidateDiscreteOrder",
    "An order that a generator is known to yield, and that has no status yet.",
    tables.orders,
    {_GENERATOR: _ITS_GENERATOR},
    only=(tables.orders.c.status.is_(None),),
    without=(
        "status",
        "executed_sell_amount",
        "executed_buy_amount",
        "executed_fee",
        "promoted_at",
        "updated_at_block",
    ),
    then_by=("validTo",),
)
_TRANSACTIONS = Entity(
    "transaction",
    "A transaction in which something was indexed.",
    tables.transactions,
    {
        "conditionalOrderGenerators": Relation(
            _GENERATOR, "hash", "txHash", "The generators that it created.", many=True
        ),
        "flashLoanOrders": Relation(
            "flashLoanOrder", "hash", "txHash", "The flash-loan orders that it settled.", many=True
        ),
    },
)
_OWNER_MAPPINGS = Entity(
    "ownerMapping", "A contract that owns orders for a user.", tables.owner_mappings
)
_FLASH_LOAN_ORDERS = Entity(
    "flashLoanOrder",
    "An order that one of Aave's adapters settled. It has no generator.",
    tables.flash_loan_orders,
    {
        "transaction": _ITS_TRANSACTION,
        "ownerMapping": Relation("ownerMapping", "adapter", "address", "Its adapter's user."),
    },
)
_TRADES = Entity(
    "trade",
    "A fill of a known owner's order, as the settlement contract logged it.",
    tables.trades,
    {
        "discreteOrder": Relation(
            "discreteOrder", "orderUid", "orderUid", "Null until it is linked to a generator."
        )
    },
    then_by=("logIndex",),
)
_MERKLE_ROOTS = Entity(
    "merkleRoot",
    "A root that stands for many conditional orders of one owner.",
    tables.merkle_roots,
    {"transaction": _ITS_TRANSACTION},
)

ENTITIES = {
    entity.name: entity
    for entity in (
        _GENERATORS,
        _ORDERS,
        _CANDIDATES,
        _TRANSACTIONS,
        _OWNER_MAPPINGS,
        _FLASH_LOAN_ORDERS,
        _TRADES,
        _MERKLE_ROOTS,
    )
}
