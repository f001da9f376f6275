"""What a contract offers, as its ABI describes it."""

from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, Self, TypeVar, overload

from botkit.abi.artifacts import Source, read_artifact
from botkit.abi.codec import function_for
from botkit.abi.entries import Function, encode_arguments, name_of
from botkit.abi.events import ContractEvent
from botkit.abi.parsing import Json, has_library_type, parse_signature, struct_of
from botkit.abi.primitives import from_hex

T = TypeVar("T")


class Abi:
    """A contract's functions, events and errors and, from an artifact, its creation code.

    Get one from `Abi.load`, and use it through `Contract(address, abi)`.
    """

    def __init__(self, entries: Sequence[Json | str], code_digits: str = "") -> None:
        self._code_digits = code_digits
        self._constructor = struct_of(())
        self._functions: dict[str, dict[str, Function]] = {}
        self._library_functions: set[str] = set()  # those that cannot be encoded
        self._events: dict[str, dict[str, Json]] = {}
        self.errors: dict[bytes, Function] = {}
        for position, entry in enumerate(entries):
            try:
                self._add(parse_signature(entry) if isinstance(entry, str) else entry)
            except ValueError as error:
                raise ValueError(f"entry {position} of the ABI: {error}") from None
            except (LookupError, TypeError, AttributeError):
                raise ValueError(f"entry {position} of the ABI is malformed") from None

    @classmethod
    def load(cls, source: Source, contract: str | None = None) -> Self:
        """Read ABI JSON, or an artifact of Foundry, Hardhat, solc or Vyper.

        Args:
            source: A path, JSON text, or parsed JSON. In a list, an entry may be a signature, such
                as `"function price() returns (uint256)"`.
            contract: Chooses one of a file's several contracts.

        Raises:
            ValueError: If it holds no ABI, several and none is chosen, or a malformed entry.
            OSError: If the file cannot be read.
        """
        return cls(*read_artifact(source, contract))

    def creation_code(self, /, *args: Any, **named: Any) -> bytes:
        """The code that deploys the contract, with these arguments for its constructor.

        Raises:
            ValueError: If the ABI came without code, or the code needs libraries to be linked.
        """
        if not self._code_digits:
            raise ValueError("this ABI came without creation code: load a compiler's artifact")
        if "__" in self._code_digits:
            raise ValueError("this creation code needs libraries to be linked into it first")
        arguments = encode_arguments("constructor", self._constructor, args, named)
        return from_hex(f"0x{self._code_digits}") + arguments

    def function(self, name: str) -> Function:
        """The function with that name or, if it is overloaded, that signature.

        Raises:
            ValueError: If there is not exactly one, or only Solidity code can call it.
        """
        if name in self._library_functions and name not in self._functions:
            raise ValueError(
                f"{name} has a type that only a library has, such as a storage pointer"
            )
        return _find("function", self._functions, name)

    @overload
    def event(self, name: str, *, address: bytes | None = None) -> ContractEvent[Any]: ...

    @overload
    def event(
        self, name: str, *, address: bytes | None = None, into: Callable[..., T]
    ) -> ContractEvent[T]: ...

    def event(
        self, name: str, *, address: bytes | None = None, into: Callable[..., Any] | None = None
    ) -> ContractEvent[Any]:
        """As `Contract.event`, but from any contract unless `address` is given."""
        return ContractEvent(_find("event", self._events, name), address, into)

    def _add(self, entry: Json) -> None:
        match entry.get("type", "function"):
            case "function" if has_library_type(entry):
                self._library_functions.add(name_of(entry))
            case "function":
                function = Function.from_json(entry)
                self._functions.setdefault(function.name, {})[function.signature] = function
            case "error":
                error = Function.from_json(entry)
                self.errors[error.selector] = error
            case "event":
                self._events.setdefault(name_of(entry), {})[_with_indexed(entry)] = entry
            case "constructor":
                self._constructor = struct_of(entry.get("inputs") or ())


def _with_indexed(event: Json) -> str:
    """An event's signature with its `indexed` words, as one ABI may have several layouts of it."""
    parameters = event.get("inputs") or ()
    types = [
        f"{kind.name} indexed" if parameter.get("indexed") else kind.name
        for kind, parameter in zip(struct_of(parameters).members, parameters, strict=True)
    ]
    return f"{event['name']}({','.join(types)})"


def _find(kind: str, entries: Mapping[str, Mapping[str, T]], wanted: str) -> T:
    name = function_for(wanted).name if "(" in wanted else wanted
    overloads = entries.get(name, {})
    found = list(overloads)
    if "(" in wanted:
        signature = function_for(wanted).signature
        found = [key for key in found if key.replace(" indexed", "") == signature]
        if len(found) > 1:
            found = [key for key in found if key == _with_indexed(parse_signature(wanted))] or found
    if len(found) == 1:
        return overloads[found[0]]
    if found:
        raise ValueError(f"{name} is overloaded: give one of {', '.join(found)}")
    alike = list(overloads) or get_close_matches(name, entries, n=1)
    hint = f"; did you mean {' or '.join(alike)}?" if alike else ""
    raise ValueError(f"the ABI has no {kind} {wanted}{hint}")
