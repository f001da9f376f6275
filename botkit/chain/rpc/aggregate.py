"""Multicall3's `aggregate3`, in which each call may fail. It is packed by hand, for speed."""

from collections.abc import Sequence
from itertools import accumulate

from attrs import field, frozen

from botkit.abi import Revert, selector, sized, words

_AGGREGATE3 = selector("aggregate3((address,bool,bytes)[])")


@frozen
class CallOutcome:
    """What a contract returned or reverted with.

    Attributes:
        succeeded: False if it reverted. An address with no code succeeds, with no data.
        data: The raw result, or the revert data.
        revert: The decoded reason of a call that did not succeed, and otherwise None.
    """

    succeeded: bool
    data: bytes = field(repr=False)
    revert: Revert | None = field(default=None, eq=False)


def pack(calls: Sequence[tuple[bytes, bytes]]) -> bytes:
    """The calldata that makes these calls, each given as its address and its data."""
    items = [words(to, True, 3 * 32) + sized(data) for to, data in calls]
    offsets = accumulate(map(len, items[:-1]), initial=32 * len(items))
    return _AGGREGATE3 + words(32, len(items), *offsets) + b"".join(items)


def unpack(result: bytes, count: int) -> list[CallOutcome]:
    """The outcomes of `count` calls, or `ValueError`."""

    def cut(start: int, size: int) -> bytes:
        if start + size > len(result):
            raise ValueError("it is cut short")
        return result[start : start + size]

    def number(start: int) -> int:
        return int.from_bytes(cut(start, 32))

    first = number(0) + 32
    if number(first - 32) != count:
        raise ValueError("not one result for each call")
    outcomes, end = [], 0
    for index in range(count):
        start = first + number(first + 32 * index)
        if start < end:  # overlapping results could multiply a small reply without bound
            raise ValueError("its results overlap")
        size_at = start + number(start + 32)
        data = cut(size_at + 32, number(size_at))
        outcomes.append(CallOutcome(bool(number(start)), data))
        end = size_at + 32 + len(data)
    return outcomes
