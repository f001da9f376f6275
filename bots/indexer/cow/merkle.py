"""Merkle roots, with which an owner authorises many generators at once.

An owner has one root at a time, and may publish any bytes with it. Nothing here trusts them, and
the work of reading them grows no faster than their length.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Self

from attrs import frozen

from botkit.abi import keccak
from bots.indexer.cow.params import Params, bytes_at, number_at

NO_ROOT = bytes(32)
"""Setting this withdraws the last root, and authorises nothing."""
CABINET_KEY = bytes(32)
"""Where `setRootWithContext` keeps the start of a root's TWAPs. `setRoot` leaves it as it was."""
LOCATIONS = ("private", "emitted", "swarm", "waku", "reserved", "ipfs")
"""Where an owner says that the proofs are, by their numbers in the log."""

_LONGEST_PROOF = 64
_LEAST_ENTRY_BYTES = 6 * 32


@frozen
class Leaf:
    """A generator, and the proof that it is under a root."""

    params: Params
    proof: tuple[bytes, ...]

    def is_under(self, root: bytes) -> bool:
        """As ComposableCoW judges it. With no proof, it would look for a single order instead."""
        node = leaf_hash(self.params)
        for sibling in self.proof:
            node = parent_hash(node, sibling)
        return bool(self.proof) and node == root


@frozen
class RootSet:
    """A `MerkleRootSet` log.

    `location` is one of `LOCATIONS`, or "unknown". `leaves` are the generators that the log proves
    to be under the root, each once. The root may have more: an owner need not publish them all.
    """

    root: bytes
    location: str
    leaves: tuple[Leaf, ...] = ()

    @classmethod
    def from_log(cls, data: bytes) -> Self:
        """From the log's data. Raises `ValueError`, though never for what the owner chose."""
        root, struct = data[:32], number_at(data, 32)
        number, published = number_at(data, struct), bytes_at(data, struct + 32, base=struct)
        location = LOCATIONS[number] if number < len(LOCATIONS) else "unknown"
        return cls(root, location, _proven(published, root) if location == "emitted" else ())


def leaf_hash(params: Params) -> bytes:
    return keccak(params.hash)


def parent_hash(left: bytes, right: bytes) -> bytes:
    return keccak(*sorted((left, right)))


def _proven(published: bytes, root: bytes) -> tuple[Leaf, ...]:
    """CoW's SDK writes one encoding, and its watch-tower reads another. The root decides."""
    leaves = {
        leaf.params.hash: leaf
        for locate in (_in_array_of_structs, _in_array_of_bytes)
        for leaf in _entries(published, locate)
        if leaf.is_under(root)
    }
    return tuple(leaves.values())


def _in_array_of_structs(element_at: int) -> int:
    return element_at


def _in_array_of_bytes(element_at: int) -> int:
    return element_at + 32  # past its length


def _entries(published: bytes, locate: Callable[[int], int]) -> Iterator[Leaf]:
    """The array's entries, up to the first that cannot be read.

    Offsets could point a million entries at one long value. In a true encoding no two overlap, so
    the reading stops once it has taken out as many bytes as there are.
    """
    bytes_left = len(published)
    with suppress(ValueError):
        first = number_at(published, 0) + 32
        for index in range(number_at(published, first - 32)):
            entry = locate(first + number_at(published, first + 32 * index))
            proof = _proof_at(published, entry + number_at(published, entry))
            params = Params.at(published, entry + 32, base=entry)
            bytes_left -= _LEAST_ENTRY_BYTES + 32 * len(proof) + len(params.static_input)
            if bytes_left < 0:
                return
            yield Leaf(params, tuple(proof))


def _proof_at(data: bytes, length_at: int) -> Sequence[bytes]:
    if (length := number_at(data, length_at)) > _LONGEST_PROOF:
        raise ValueError("deeper than any tree")
    return [number_at(data, length_at + 32 * (1 + index)).to_bytes(32) for index in range(length)]
