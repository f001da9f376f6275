"""Midnight's contracts on Base, and the calls that a maker makes to them."""

from collections.abc import Sequence
from functools import lru_cache

from attrs import frozen

from botkit.abi import Call, Contract, from_hex, keccak, selector
from bots.quoter.midnight import payload
from bots.quoter.midnight.market import MARKET_ABI, MAX_CAP, Market, MarketState, Position
from bots.quoter.midnight.trees import Item

CHAIN_ID = 8453
MIDNIGHT = from_hex("0xAdedD8ab6dE832766Fedf0FaC4992E5C4D3EA18A")
MEMPOOL = from_hex("0xdD6DCE32e21f7b020898a8258dA37355b4017993")
ECRECOVER = from_hex("0xd6e70365C8E8DDa9a4ca662C07bbE663b017755E")
SETTER = from_hex("0x800B5F12A61B8198a5a6EfD794Cac6699B294d63")
USDC = from_hex("0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913")

MEMPOOL_TOPICS = (keccak(b"Event(bytes)"), keccak(b"Data(bytes)"))  # its makers use both names
CANCEL_ROOT = "cancelRoot(address,bytes32)"
SET_RATIFIED = "setIsRootRatified(address,bytes32,bool)"
SET_CONSUMED = "setConsumed(bytes32,uint128,address)"
MULTICALL = "multicall(bytes[])"
SIGNABLE = (
    (MEMPOOL, payload.VERSION),
    (ECRECOVER, selector(CANCEL_ROOT)),
    (SETTER, selector(SET_RATIFIED)),
)


@frozen
class Midnight:
    """Midnight, as one maker sees it."""

    address: bytes
    maker: bytes

    @property
    def _contract(self) -> Contract:
        return Contract(self.address)

    def market(self, market_id: bytes) -> Call[Market]:
        return self._contract.call(
            "toMarket(bytes32)", market_id, returns=MARKET_ABI, into=Market.from_abi
        )

    def state(self, market_id: bytes) -> Call[MarketState]:
        return self._contract.call(
            "marketState(bytes32)",
            market_id,
            returns="uint128,uint128,uint128,uint128," + "uint16," * 7 + "uint32,uint8",
            into=lambda units, loss, *rest: MarketState(units, loss, *rest[-2:]),
        )

    def position(self, market_id: bytes) -> Call[Position]:
        return self._contract.call(
            "position(bytes32,address)",
            market_id,
            self.maker,
            returns="uint128,uint128,uint128,uint128,uint128,uint128",
            into=lambda *fields: Position(*fields[:5]),
        )

    def consumed(self, group: bytes) -> Call[int]:
        return _consumed(self.address, self.maker, group)

    def is_authorized(self, ratifier: bytes) -> Call[bool]:
        return self._contract.call(
            "isAuthorized(address,address)", self.maker, ratifier, returns="bool", into=bool
        )

    def cancel_group(self, group: bytes) -> Call[None]:
        return self._contract.call(SET_CONSUMED, group, MAX_CAP, self.maker)

    def cancel_groups(self, groups: Sequence[bytes]) -> Call[None]:
        return self._contract.call(MULTICALL, [self.cancel_group(each).data for each in groups])

    def balance(self, token: bytes) -> Call[int]:
        return Contract(token).call("balanceOf(address)", self.maker, returns="uint256", into=int)

    def allowance(self, token: bytes) -> Call[int]:
        return Contract(token).call(
            "allowance(address,address)", self.maker, self.address, returns="uint256", into=int
        )


@frozen
class Ratifier:
    """Ecrecover takes any root that the maker signed; the Setter, those that it set on chain."""

    address: bytes
    maker: bytes

    @property
    def needs_signature(self) -> bool:
        return self.address != SETTER

    def midnight(self) -> Call[bytes]:
        return Contract(self.address).call("MIDNIGHT()", returns="address", into=bytes)

    def accepts(self, root: bytes) -> Call[bool]:
        name = "isRootCanceled" if self.needs_signature else "isRootRatified"
        return Contract(self.address).call(
            f"{name}(address,bytes32)",
            self.maker,
            root,
            returns="bool",
            into=lambda flag: bool(flag) != self.needs_signature,
        )

    def ratify(self, root: bytes) -> Call[None]:
        return Contract(self.address).call(SET_RATIFIED, self.maker, root, True)

    def revoke(self, root: bytes) -> Call[None]:
        if self.needs_signature:
            return Contract(self.address).call(CANCEL_ROOT, self.maker, root)
        return Contract(self.address).call(SET_RATIFIED, self.maker, root, False)


@lru_cache(maxsize=4096)  # every cycle asks about every live group
def _consumed(midnight: bytes, maker: bytes, group: bytes) -> Call[int]:
    signature = "consumed(address,bytes32)"
    return Contract(midnight).call(signature, maker, group, returns="uint128", into=int)


def publish(items: Sequence[Item]) -> Call[object]:
    """The Mempool has no functions: it logs whatever it is sent."""
    return Call(MEMPOOL, payload.encode(items), "publish", bytes)


def publish_gas(call: Call[object]) -> int:
    """More than enough. An estimate would show a node the signed offers before they are sent."""
    return 50_000 + 45 * len(call.data)
