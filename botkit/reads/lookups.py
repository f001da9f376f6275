"""The three answers to "is it there?". With only two, a failure gets read as a no."""

from typing import Generic, NoReturn, TypeAlias, TypeVar, final

from attrs import frozen

__all__ = ["Absent", "Found", "Lookup", "Unavailable"]  # policies import these from here: no I/O

T_co = TypeVar("T_co", covariant=True)


class _NoTruth:
    __slots__ = ()

    def __bool__(self) -> NoReturn:
        raise TypeError("a lookup has three cases: `match` it on Found, Absent and Unavailable")


@final
@frozen
class Found(_NoTruth, Generic[T_co]):
    """It is there."""

    value: T_co


@final
@frozen
class Absent(_NoTruth):
    """A complete, well-formed success says that it is not there."""


@final
@frozen
class Unavailable(_NoTruth):
    """Nothing was learned. `reason` is safe to log."""

    reason: str


Lookup: TypeAlias = Found[T_co] | Absent | Unavailable
"""End a `match` on one with `assert_never`, and a forgotten case fails the type check."""
