"""What the tables' definitions have in common."""

from sqlalchemy import BigInteger, Column, Index, MetaData, text

from bots.indexer.cow.contracts import ADAPTER_TYPES
from bots.indexer.cow.handlers import ORDER_TYPES

ENUMS = {
    "orderType": ORDER_TYPES,
    "orderStatus": ("Active", "Cancelled", "Completed"),
    "addressType": ("cowshed_proxy", "flash_loan_helper"),
    "discreteOrderStatus": ("open", "fulfilled", "unfilled", "expired", "cancelled"),
    "flashLoanOrderSource": ("aave",),
    "flashLoanOrderType": tuple(ADAPTER_TYPES),
    "flashLoanOrderKind": ("sell", "buy"),
    "merkleRootStatus": ("Active", "Replaced", "Empty"),
    "merkleProofs": ("emitted", "elsewhere", "invalid"),
}

metadata = MetaData()


def public(kind: str) -> dict[str, str]:
    """The `info` of a column that the APIs serve.

    `kind` is a key of `ENUMS`, or one of: Int (a JSON number), BigInt and Amount (decimal strings;
    an Amount has 256 bits), Hex, String, Boolean and JSON.
    """
    return {"kind": kind}


def chain_id() -> Column[int]:
    """The first column of a table, and the last of its key."""
    return Column(
        "chain_id",
        BigInteger,
        nullable=False,
        autoincrement=False,
        info=public("Int"),
        doc="The chain's id.",
    )


def sparse_index(name: str, column: str) -> Index:
    """An index of only the rows that have a value, for a column that nearly all leave null."""
    return partial_index(name, column, where=f"{column} IS NOT NULL")


def partial_index(name: str, *columns: str, where: str) -> Index:
    """An index of only the rows that meet a condition in SQL."""
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))
