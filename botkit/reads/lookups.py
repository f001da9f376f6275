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
    """A lookup's answer when the thing is there. `value` is the thing."""

    value: T_co


@final
@frozen
class Absent(_NoTruth):
    """A lookup's answer when a complete, well-formed success says that the thing is not there.

    Never return it for a failure: that is `Unavailable`.
    """


@final
@frozen
class Unavailable(_NoTruth):
    """A lookup's answer when nothing was learned. `reason` must be safe to log."""

    reason: str


Lookup: TypeAlias = Found[T_co] | Absent | Unavailable
"""End a `match` on one with `assert_never`, and a forgotten case fails the type check."""
