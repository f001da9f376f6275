"""Where Midnight's contracts are, on each chain that Morpho's API serves."""

from collections.abc import Mapping
from enum import StrEnum

from attrs import frozen

from botkit.abi import from_hex


class RatifierKind(StrEnum):
    """How a maker vouches for a tree of offers, and what a leaf of that tree fixes."""

    ECRECOVER = "Ecrecover"  # a signature; a leaf fixes the tick
    SETTER = "Setter"  # a call; a leaf fixes the tick
    PRICE = "PriceRatifierV1"  # a call; a leaf fixes the tick, and may name the taker
    RATE = "RateRatifierV1"  # a call; a leaf fixes the rate, and may name the taker

    @property
    def is_v1(self) -> bool:
        return self in (RatifierKind.PRICE, RatifierKind.RATE)


@frozen(kw_only=True)
class Deployment:
    """One chain's addresses, and the usual time between its blocks."""

    name: str
    chain_id: int
    block_seconds: float
    midnight: bytes
    mempool: bytes
    blue: bytes
    usdc: bytes
    ecrecover: bytes
    setter: bytes
    price: bytes
    rate: bytes

    @property
    def ratifiers(self) -> Mapping[bytes, RatifierKind]:
        return {
            self.ecrecover: RatifierKind.ECRECOVER,
            self.setter: RatifierKind.SETTER,
            self.price: RatifierKind.PRICE,
            self.rate: RatifierKind.RATE,
        }


ETHEREUM = Deployment(
    name="Ethereum",
    chain_id=1,
    block_seconds=12,
    midnight=from_hex("0x471686c42792F93528B000beF54bC10E3aa2045f"),
    mempool=from_hex("0xde2d62449301a09A51EbF9326EA60d2e8BF4A8F7"),
    blue=from_hex("0xBBBBBbbBBb9cC5e90e3b3Af64bdAF62C37EEFFCb"),
    usdc=from_hex("0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48"),
    ecrecover=from_hex("0xAC439c81CAA6ef4C7B7E8F0110F8CE63A4b6D43e"),
    setter=from_hex("0xb72c416382c8A6399D0765CebfB032F040B00B3c"),
    price=from_hex("0x5A7CbC4458344fd11E1ED81D7834082a1138f975"),
    rate=from_hex("0x14A4cd3D7a28d90D37fd0917EDeaa496E5931095"),
)
BASE = Deployment(
    name="Base",
    chain_id=8453,
    block_seconds=0.2,
    midnight=from_hex("0xAdedD8ab6dE832766Fedf0FaC4992E5C4D3EA18A"),
    mempool=from_hex("0xdD6DCE32e21f7b020898a8258dA37355b4017993"),
    blue=from_hex("0xBBBBBbbBBb9cC5e90e3b3Af64bdAF62C37EEFFCb"),
    usdc=from_hex("0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913"),
    ecrecover=from_hex("0xd6e70365C8E8DDa9a4ca662C07bbE663b017755E"),
    setter=from_hex("0x800B5F12A61B8198a5a6EfD794Cac6699B294d63"),
    price=from_hex("0x08a0e69772315652165921D722B3caAea4C326e6"),
    rate=from_hex("0x3B2FbA901C88f026BF50A12c8B28484Cd81F9526"),
)
DEPLOYMENTS: Mapping[int, Deployment] = {chain.chain_id: chain for chain in (ETHEREUM, BASE)}
"""By chain id."""

RATIFIERS: Mapping[bytes, RatifierKind] = {**ETHEREUM.ratifiers, **BASE.ratifiers}
"""By address. No address is a ratifier on two chains."""


def deployment_of(ratifier: bytes) -> Deployment:
    """The deployment that has this ratifier, which must be one of `RATIFIERS`."""
    (found,) = (chain for chain in DEPLOYMENTS.values() if ratifier in chain.ratifiers)
    return found
