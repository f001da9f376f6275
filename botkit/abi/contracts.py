"""Calls to a contract."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar, overload

from attrs import field, frozen

from botkit.abi.codec import decode, encode, selector
from botkit.abi.reverts import Revert, decode_revert

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


@frozen
class Call(Generic[T_co]):
    """Calldata for an address, and how to read the result. It can be read or sent."""

    to: bytes
    data: bytes = field(repr=False)  # it may hold a signature that is not public yet
    name: str
    parse: Callable[[bytes], T_co] = field(eq=False, repr=False)
    value: int = 0

    def revert(self, data: bytes) -> Revert:
        """What it means that this call reverted with `data`. It never raises."""
        return decode_revert(data)


@frozen
class Contract:
    """Builds calls to one address."""

    address: bytes

    @overload
    def call(self, signature: str, *args: Any) -> Call[None]: ...

    @overload
    def call(self, signature: str, *args: Any, returns: str, into: Callable[..., T]) -> Call[T]: ...

    def call(
        self, signature: str, *args: Any, returns: str = "", into: Callable[..., Any] | None = None
    ) -> Call[Any]:
        """A call whose return values, of types `returns`, are passed to `into`.

        For example `token.call("balanceOf(address)", owner, returns="uint256", into=int)`.
        """
        name, _, types = signature.removesuffix(")").partition("(")

        def parse_result(data: bytes) -> Any:
            values: Sequence[Any] = decode(returns, data)
            return into(*values) if into else None

        return Call(self.address, selector(signature) + encode(types, *args), name, parse_result)
