"""Column types that behave alike on SQLite and PostgreSQL."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from sqlalchemy import JSON, Dialect, LargeBinary, Numeric, Text, TypeDecorator

# Byte order on both, so that they sort and page alike.
PlainText = Text().with_variant(Text(collation="C"), "postgresql")
Json = JSON(none_as_null=True)


class Uint256(TypeDecorator[int]):
    """Sorts and compares exactly. SQLite's own numbers would not, so sums are made in Python."""

    impl = LargeBinary
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> Any:
        return Numeric(78, 0) if dialect.name == "postgresql" else LargeBinary()

    # In place of TypeDecorator's own hooks, which take three calls for each of millions of values.

    def bind_processor(self, dialect: Dialect) -> Callable[[int | None], object]:
        if dialect.name == "postgresql":
            return lambda value: None if value is None else Decimal(value)
        return lambda value: None if value is None else value.to_bytes(32)

    def result_processor(self, dialect: Dialect, coltype: object) -> Callable[[Any], int | None]:
        if dialect.name == "postgresql":
            return lambda value: None if value is None else int(value)
        return lambda value: None if value is None else int.from_bytes(value)
