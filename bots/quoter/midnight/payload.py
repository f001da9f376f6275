"""The bytes that carry offers to the Mempool: a version, a length, and gzipped ABI data."""

import gzip
import zlib
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Literal

from botkit.abi import ZERO_ADDRESS, sized, words
from bots.quoter.midnight.market import MAX_CAP, Collateral, Market
from bots.quoter.midnight.offers import Offer
from bots.quoter.midnight.ticks import MAX_TICK, WAD
from bots.quoter.midnight.trees import Item

VERSION = b"\x01"
_MAX_GZIP_BYTES = 999_739
_MAX_INFLATED_BYTES = 6_000_000
_MAX_SUFFIX_BYTES = 256
_MAX_COLLATERALS = 128

Fault = Literal[
    "version", "frame", "gzip_length", "suffix_too_large", "decompression", "abi_decode"
]


class BadPayload(ValueError):
    """Bytes that are not a valid payload of offers.

    `fault` is the API's name for what is wrong, less its `payload_` prefix.
    """

    def __init__(self, fault: Fault) -> None:
        super().__init__(f"not a Midnight payload: {fault}")
        self.fault = fault


def encode(items: Sequence[Item]) -> bytes:
    """The payload that carries these offers. Raises `BadPayload` if the API could not decode it."""
    if not items or not all(_well_formed(item.offer) for item in items):
        raise BadPayload("abi_decode")
    packed = gzip.compress(encode_items(items), compresslevel=6, mtime=0)
    if len(packed) > _MAX_GZIP_BYTES:
        raise BadPayload("gzip_length")
    return VERSION + len(packed).to_bytes(4) + packed


def decode(payload: bytes) -> list[Item]:
    """The offers in a payload, which may be anyone's. Raises `BadPayload`."""
    return decode_items(inflate(payload))


def inflate(payload: bytes) -> bytes:
    """The ABI data inside a payload."""
    if len(payload) < 5:
        raise BadPayload("frame")
    if payload[:1] != VERSION:
        raise BadPayload("version")
    size = int.from_bytes(payload[1:5])
    if size > min(_MAX_GZIP_BYTES, len(payload) - 5):
        raise BadPayload("gzip_length")
    if len(payload) - 5 - size > _MAX_SUFFIX_BYTES:
        raise BadPayload("suffix_too_large")
    stream = zlib.decompressobj(wbits=31)
    try:
        data = stream.decompress(payload[5 : 5 + size], _MAX_INFLATED_BYTES + 1)
    except zlib.error:
        raise BadPayload("decompression") from None
    if not stream.eof or stream.unused_data or len(data) > _MAX_INFLATED_BYTES:
        raise BadPayload("decompression")
    return data


def encode_items(items: Sequence[Item]) -> bytes:
    """`abi.encode` of `(Offer, bytes)[]`, packed by hand for speed."""
    bodies = []
    for item in items:
        offer = item.offer.encoded
        bodies.append(words(64, 64 + len(offer)) + offer + sized(item.ratifier_data))
    offsets = accumulate(map(len, bodies[:-1]), initial=32 * len(items))
    return b"".join([words(32, len(items), *offsets), *bodies])


def decode_items(data: bytes) -> list[Item]:
    """The offers in a payload's ABI data. Raises `BadPayload`.

    Only the canonical encoding is valid, so the data is read straight through, encoded again and
    compared. Following its offsets would let a stranger's payload cost far more than its size.
    """
    reader = _WordReader(data)
    _, count = reader.numbers(2)
    reader.take(32 * count)
    items = [reader.item() for _ in range(count)]
    is_canonical = bool(items) and encode_items(items) == data
    if not (is_canonical and all(_well_formed(item.offer) for item in items)):
        raise BadPayload("abi_decode")
    return items


class _WordReader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0
        self._markets: dict[Market, Market] = {}  # so that each is hashed once

    def take(self, size: int) -> bytes:
        self._at += size
        if self._at > len(self._data):
            raise BadPayload("abi_decode")
        return self._data[self._at - size : self._at]

    def numbers(self, count: int) -> list[int]:
        return [int.from_bytes(self.take(32)) for _ in range(count)]

    def sized(self) -> bytes:
        (size,) = self.numbers(1)
        return self.take(size + -size % 32)[:size]

    def item(self) -> Item:
        *_, buy, maker, start, expiry, tick, group, callback = self.numbers(10)
        _, receiver, ratifier, reduce_only, max_units, max_assets, fee_cap = self.numbers(7)
        offer = Offer(
            market=self._market(),
            buy=bool(buy),
            maker=_address(maker),
            start=start,
            expiry=expiry,
            tick=tick,
            group=group.to_bytes(32),
            callback=_address(callback),
            callback_data=self.sized(),
            receiver=_address(receiver),
            ratifier=_address(ratifier),
            reduce_only=bool(reduce_only),
            max_units=max_units,
            max_assets=max_assets,
            continuous_fee_cap=fee_cap,
        )
        return Item.received(offer, self.sized())

    def _market(self) -> Market:
        chain_id, midnight, loan_token, _, maturity, threshold, *gates, count = self.numbers(9)
        collaterals = tuple(
            Collateral(_address(token), lltv, cursor, _address(oracle))
            for token, lltv, cursor, oracle in (self.numbers(4) for _ in range(count))
        )
        tokens = _address(midnight), _address(loan_token)
        market = Market(chain_id, *tokens, collaterals, maturity, threshold, *map(_address, gates))
        return self._markets.setdefault(market, market)


def _address(word: int) -> bytes:
    return word.to_bytes(32)[12:]


def _well_formed(offer: Offer) -> bool:
    market = offer.market
    tokens = [ZERO_ADDRESS, *(collateral.token for collateral in market.collaterals)]
    return (
        (offer.max_units == 0) != (offer.max_assets == 0)
        and offer.max_units + offer.max_assets <= MAX_CAP
        and offer.tick <= MAX_TICK
        and offer.start <= offer.expiry <= market.maturity < 10**12
        and market.maturity % 86_400 == 15 * 3600
        and not (offer.buy and offer.receiver != ZERO_ADDRESS)
        and 0 < len(market.collaterals) <= _MAX_COLLATERALS
        and all(low < high for low, high in pairwise(tokens))
        and all(map(_possible, market.collaterals))
    )


def _possible(collateral: Collateral) -> bool:
    lltv, cursor = collateral.lltv, collateral.liquidation_cursor
    if lltv > WAD or cursor >= WAD:
        return False
    incentive = WAD * WAD // (WAD - cursor * (WAD - lltv) // WAD)
    return incentive <= 2 * WAD and (lltv == WAD or lltv * incentive <= 999 * WAD * WAD // 1000)
