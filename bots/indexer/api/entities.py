"""The tables as clients know them. Their fields and kinds come from `store.tables`."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from attrs import field, frozen
from sqlalchemy import Column, ColumnElement, Table

from bots.indexer.store import tables

NUMBERS = ("Int", "BigInt", "Amount")
TEXTS = ("String", "Hex")


class BadRequest(Exception):
    """The client's fault. The message names the parameter, and is safe to send back."""

    def __init__(self, parameter: str, problem: str) -> None:
        super().__init__(f"{parameter} {problem}")
        self.parameter = parameter


@frozen
class Relation:
    """Rows of `entity`, on the same chain, whose `theirs` equals this row's `ours`."""

    entity: str
    ours: str
    theirs: str
    many: bool = False


@frozen(eq=False)
class Entity:
    """`only` picks its rows from a table that it shares. `then_by` breaks ties before the key."""

    name: str
    table: Table
    relations: Mapping[str, Relation] = field(factory=dict)
    only: tuple[ColumnElement[bool], ...] = ()
    without: tuple[str, ...] = ()
    then_by: tuple[str, ...] = ()

    @cached_property
    def fields(self) -> dict[str, Column[Any]]:
        public = (c for c in self.table.c if c.info and c.name not in self.without)
        return {re.sub("_(.)", lambda match: match[1].upper(), c.name): c for c in public}

    @cached_property
    def key(self) -> list[str]:
        return [name for name, column in self.fields.items() if column.primary_key]

    def required(self, name: str) -> bool:
        return not self.fields[name].nullable or name == "status"  # only candidates have none


def kind_of(column: Column[Any]) -> str:
    return str(column.info["kind"])


def shown(column: Column[Any], value: Any) -> Any:
    """Amounts, block numbers and timestamps are decimal strings."""
    return str(value) if value is not None and kind_of(column) in ("BigInt", "Amount") else value


_GENERATOR = "conditionalOrderGenerator"
_PARENT = {_GENERATOR: Relation(_GENERATOR, "conditionalOrderGeneratorId", "eventId")}
_TRANSACTION = {"transaction": Relation("transaction", "txHash", "hash")}
_OUTCOME = ("status", "executed_sell_amount", "executed_buy_amount", "executed_fee", "promoted_at")


def _children(entity: str, ours: str, theirs: str) -> dict[str, Relation]:
    return {f"{entity}s": Relation(entity, ours, theirs, many=True)}


ENTITIES = {
    each.name: each
    for each in (
        Entity(
            _GENERATOR,
            tables.generators,
            _TRANSACTION
            | _children("discreteOrder", "eventId", "conditionalOrderGeneratorId")
            | _children("candidateDiscreteOrder", "eventId", "conditionalOrderGeneratorId"),
        ),
        Entity(
            "discreteOrder",
            tables.orders,
            _PARENT,
            only=(tables.orders.c.status.is_not(None),),
            without=("possible_valid_after_timestamp",),
            then_by=("validTo",),  # a TWAP's parts share a creation date
        ),
        Entity(
            "candidateDiscreteOrder",
            tables.orders,
            _PARENT,
            only=(tables.orders.c.status.is_(None),),
            without=(*_OUTCOME, "updated_at_block"),
            then_by=("validTo",),
        ),
        Entity(
            "transaction",
            tables.transactions,
            _children(_GENERATOR, "hash", "txHash") | _children("flashLoanOrder", "hash", "txHash"),
        ),
        Entity("ownerMapping", tables.owner_mappings),
        Entity(
            "flashLoanOrder",
            tables.flash_loan_orders,
            _TRANSACTION | {"ownerMapping": Relation("ownerMapping", "adapter", "address")},
        ),
    )
}
