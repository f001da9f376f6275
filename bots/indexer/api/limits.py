"""What one request may cost."""

import time

from attrs import Factory, define, field, frozen

MIB = 2**20


@frozen(kw_only=True, cache_hash=True)
class Limits:
    """The most that a request may have, do and return.

    `fields` are counted with fragments written out. `repeats` is how often one object may be
    selected in one place, as validation compares every pair. `schema_values` come from
    introspection. With `long_searches` it may filter and sort by values of any length.
    """

    request_bytes: int
    tokens: int
    fields: int
    repeats: int
    long_searches: bool
    statements: int
    rows: int
    values: int
    schema_values: int
    reply_bytes: int
    database_seconds: float
    seconds: float


LIGHT = Limits(
    request_bytes=16 * 1024,
    tokens=400,
    fields=60,
    repeats=4,
    long_searches=False,
    statements=12,
    rows=500,
    values=5000,
    schema_values=100,
    reply_bytes=MIB // 4,
    database_seconds=0.2,
    seconds=3,  # a distant database takes a while over the smallest request
)
"""A request within these is answered at once. Any other starts again, as a heavy one."""

HEAVY = Limits(
    request_bytes=256 * 1024,
    tokens=2000,
    fields=300,
    repeats=30,
    long_searches=True,
    statements=50,
    rows=20_000,
    values=200_000,
    schema_values=40_000,
    reply_bytes=16 * MIB,
    database_seconds=10,
    seconds=10,
)
"""A request beyond these is refused."""


class BadRequest(Exception):
    """The client's fault. The message names the parameter, and is safe to send back."""

    def __init__(self, parameter: str, problem: str) -> None:
        super().__init__(f"{parameter} {problem}")
        self.parameter = parameter


class OverLimit(BadRequest):
    """A request needs more than its `Limits` allow."""


class TooSlow(OverLimit):
    """The database gave up on a statement at the time limit."""

    def __init__(self) -> None:
        super().__init__("this query", "takes too long; narrow it")


@define
class UsageCounter:
    """Counts what a request uses. Each method raises `OverLimit` once that is too much."""

    limits: Limits
    _statements: int = field(default=0, init=False)
    _rows: int = field(default=0, init=False)
    _stored_bytes: int = field(default=0, init=False)
    _values: int = field(default=0, init=False)
    _schema_values: int = field(default=0, init=False)
    _reply_bytes: int = field(default=0, init=False)
    _began: float = field(default=Factory(time.monotonic), init=False)

    @property
    def rows_left(self) -> int:
        return self.limits.rows - self._rows

    def count_request(self, request_bytes: int) -> None:
        if request_bytes > self.limits.request_bytes:
            raise OverLimit("the request", f"may be {self.limits.request_bytes:,} bytes")

    def count_statement(self) -> None:
        self._statements += 1
        if self._statements > self.limits.statements:
            raise _too_large(f"make {self.limits.statements} selections of rows or counts")
        self._check_time()

    def count_long_search(self) -> None:
        if not self.limits.long_searches:
            raise _too_large("not filter or sort by a field of unbounded length")

    def count_read(self, *, rows: int, stored_bytes: int = 0) -> None:
        """`stored_bytes` are those of values that can be of any length."""
        self._rows += rows
        self._stored_bytes += stored_bytes
        if self._rows > self.limits.rows:
            raise _too_large(f"read {self.limits.rows:,} rows; ask for smaller pages")
        self._check_bytes(self._stored_bytes)

    def count_reply(self, reply_bytes: int, *, values: int = 0) -> None:
        """Call it before the bytes are put together."""
        self._values += values
        self._reply_bytes += reply_bytes
        if self._values > self.limits.values:
            raise _too_large(f"return {self.limits.values:,} values; ask for smaller pages")
        self._check_bytes(self._reply_bytes)
        self._check_time()

    def count_schema_value(self) -> None:
        self._schema_values += 1
        if self._schema_values > self.limits.schema_values:
            raise _too_large(f"return {self.limits.schema_values:,} values of introspection")

    def _check_bytes(self, count: int) -> None:
        if count > self.limits.reply_bytes:
            most = self.limits.reply_bytes / MIB
            raise _too_large(f"return {most:g} MiB; ask for smaller pages or fewer fields")

    def _check_time(self) -> None:
        if time.monotonic() - self._began > self.limits.seconds:
            raise _too_large(f"take {self.limits.seconds} seconds")


def _too_large(allowed: str) -> OverLimit:
    return OverLimit("this query", f"is too large: a query may {allowed}")
