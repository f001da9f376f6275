"""An offer's `ratifierData`: what a taker shows the ratifier along with it."""

from typing import Self

from attrs import field, frozen

from botkit.abi import ZERO_ADDRESS, decode, keccak, words
from bots.quoter.midnight.deployments import RatifierKind

MAX_HEIGHT = 20
_MOST_BYTES = 32 * (7 + MAX_HEIGHT)
_PATH = "bytes32,uint256,bytes32[]"


@frozen
class Proof:
    """The path from leaf number `index` to `root`, and what else one kind of ratifier needs.

    Ecrecover needs the `signature`, as r, s and v. Price needs the `allowed_taker`, and Rate the
    `rate` too, since those are in the leaf but not in the offer that Midnight is given.
    """

    root: bytes
    index: int
    siblings: tuple[bytes, ...]
    signature: bytes = field(default=b"", repr=False)
    rate: int | None = None
    allowed_taker: bytes = ZERO_ADDRESS

    @classmethod
    def decode(cls, kind: RatifierKind, data: bytes) -> Self | None:
        """The proof in `data`, or None if that is no proof of this kind: anyone may publish."""
        signature, rate, taker = b"", None, ZERO_ADDRESS
        if len(data) > _MOST_BYTES:
            return None
        try:
            match kind:
                case RatifierKind.ECRECOVER:
                    v, r, s, root, index, siblings = decode(f"uint8,bytes32,bytes32,{_PATH}", data)
                    signature = r + s + bytes([v])
                case RatifierKind.SETTER:
                    root, index, siblings = decode(_PATH, data)
                case RatifierKind.PRICE:
                    root, index, siblings, taker = decode(f"{_PATH},address", data)
                case RatifierKind.RATE:
                    root, index, siblings, rate, taker = decode(f"{_PATH},uint256,address", data)
        except ValueError:
            return None
        return cls(root, index, tuple(siblings), signature, rate, taker)

    def encode(self, kind: RatifierKind) -> bytes:
        """Its ABI encoding. It is packed by hand, which is many times faster for a large tree."""
        before = words(self.signature[64]) + self.signature[:64] if self.signature else b""
        before += self.root + words(self.index)
        after = b"" if self.rate is None else words(self.rate)
        after += words(self.allowed_taker) if kind.is_v1 else b""
        offset = words(len(before) + 32 + len(after))
        return b"".join([before, offset, after, words(len(self.siblings)), *self.siblings])

    def holds(self, leaf: bytes) -> bool:
        """Whether it leads from this leaf to its root."""
        node = leaf
        for depth, sibling in enumerate(self.siblings):
            node = keccak(sibling, node) if self.index >> depth & 1 else keccak(node, sibling)
        return node == self.root and not self.index >> len(self.siblings)
