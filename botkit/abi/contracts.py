"""Calls to a contract."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar, overload

from attrs import field, frozen
from attrs.validators import instance_of

from botkit.abi.codec import function_for, struct_for
from botkit.abi.entries import Function, encode_arguments
from botkit.abi.events import ContractEvent
from botkit.abi.interface import Abi
from botkit.abi.results import converter, in_order
from botkit.abi.reverts import Revert, decode_revert

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


@frozen
class Call(Generic[T_co]):
    """One call of a contract's function, to read with a `Batch` or to send with a `Sender`.

    `Contract.call` builds it. To add ether, use `attrs.evolve(call, value=wei)`.

    Attributes:
        to: The contract's address.
        data: The calldata.
        name: What events and errors call it.
        parse: Decodes what the function returns.
        value: The wei that go with it.
    """

    to: bytes
    data: bytes = field(repr=False)  # it may hold a signature that is not public yet
    name: str
    parse: Callable[[bytes], T_co] = field(eq=False, repr=False)
    value: int = 0
    _errors: Mapping[bytes, Function] = field(factory=dict, eq=False, repr=False, kw_only=True)

    def revert(self, data: bytes) -> Revert:
        """Decode the `data` with which this call reverted. It never raises."""
        return decode_revert(data, self._errors)


@frozen
class Contract:
    """Builds calls to one contract. It does no I/O.

    Args:
        address: Its 20 bytes. Text raises `TypeError`: use `from_hex`.
        abi: With one, functions go by their names, and events and custom errors can be decoded.
            Without, each call gives a signature.

    Example:
        >>> call = Contract(bytes(20)).call("balanceOf(address)", bytes(20), returns="uint256")
        >>> call.data[:4].hex(), call.parse((42).to_bytes(32))
        ('70a08231', 42)
    """

    address: bytes = field(validator=instance_of(bytes))
    abi: Abi | None = field(default=None, repr=False, eq=False)

    @overload
    def call(
        self, /, signature: str, *args: Any, returns: str = "", into: Callable[..., T], **named: Any
    ) -> Call[T]: ...

    @overload
    def call(self, /, signature: str, *args: Any, returns: str = "", **named: Any) -> Call[Any]: ...

    def call(
        self,
        /,
        signature: str,
        *args: Any,
        returns: str = "",
        into: Callable[..., Any] | None = None,
        **named: Any,
    ) -> Call[Any]:
        """A call of a function. With an ABI, its name will do unless it is overloaded.

        For example `morpho.call("position", market_id, borrower)`, or without an ABI,
        `token.call("balanceOf(address)", owner, returns="uint256")`.

        The result is None, the only return value, or a tuple of them, named if the ABI names them.
        An attrs class, dataclass or named tuple given as `into` is filled by those names. Any other
        `into`, and any that comes with `returns`, is passed the values in order.

        Raises:
            ValueError: If there is no such function, or an argument does not fit its type.
            TypeError: If arguments are missing or left over, or the results cannot fill `into`.
        """
        function = self._function(signature)
        data = function.selector + encode_arguments(function.name, function.inputs, args, named)
        outputs = struct_for(returns) if returns else function.outputs
        convert = in_order(into) if returns and into else converter(function.name, outputs, into)

        def parse(result: bytes) -> Any:
            return convert(outputs.decode_all(result))

        errors = self.abi.errors if self.abi else {}
        return Call(self.address, data, function.name, parse, errors=errors)

    def selector(self, signature: str) -> bytes:
        """The four bytes that select a function, as a `Permit` needs them."""
        return self._function(signature).selector

    @overload
    def event(self, name: str) -> ContractEvent[Any]: ...

    @overload
    def event(self, name: str, *, into: Callable[..., T]) -> ContractEvent[T]: ...

    def event(self, name: str, *, into: Any = None) -> ContractEvent[Any]:
        """An event of the ABI, at this address. Its logs decode to named tuples, or to `into`.

        Raises:
            ValueError: If there is no ABI, or it has not exactly one such event.
        """
        if self.abi is None:
            raise ValueError("events need an ABI: use Contract(address, Abi.load(...))")
        return self.abi.event(name, address=self.address, into=into)

    def _function(self, signature: str) -> Function:
        return self.abi.function(signature) if self.abi else function_for(signature)
