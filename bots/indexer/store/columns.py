"""Column types that behave alike on SQLite and PostgreSQL."""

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

    def process_bind_param(self, value: int | None, dialect: Dialect) -> Any:
        if value is None:
            return None
        return Decimal(value) if dialect.name == "postgresql" else value.to_bytes(32)

    def process_result_value(self, value: Any, dialect: Dialect) -> int | None:
        if value is None:
            return None
        return int(value) if dialect.name == "postgresql" else int.from_bytes(value)
