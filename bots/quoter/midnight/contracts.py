"""The calls that a maker makes to Midnight's contracts."""

from collections.abc import Sequence
from functools import lru_cache

from attrs import frozen

from botkit.abi import Call, Contract, keccak, selector
from bots.quoter.midnight import payload
from bots.quoter.midnight.deployments import DEPLOYMENTS, RATIFIERS, Deployment, RatifierKind
from bots.quoter.midnight.market import MARKET_ABI, MAX_CAP, Market, MarketState, Position
from bots.quoter.midnight.trees import Item

MEMPOOL_TOPICS = (keccak(b"Event(bytes)"), keccak(b"Data(bytes)"))  # its makers use both names
ROOT_TOPICS = (
    keccak(b"SetIsRootRatified(address,address,bytes32,bool)"),
    keccak(
        b"SetIsRootRatifiedWithSig(address,address,address,bytes32,uint256,bool,uint128,uint128)"
    ),
)
"""The events of a root that is ratified or withdrawn. Topic 2 is its maker; topic 3, the root."""
CANCEL_ROOT = "cancelRoot(address,bytes32)"
SET_RATIFIED = "setIsRootRatified(address,bytes32,bool)"
SET_CONSUMED = "setConsumed(bytes32,uint128,address)"
MULTICALL = "multicall(bytes[])"


def signable(deployment: Deployment) -> list[tuple[bytes, bytes]]:
    """Each contract that the quoter may send to, with how its calldata must start."""
    ratifiers = [
        (address, selector(CANCEL_ROOT if kind is RatifierKind.ECRECOVER else SET_RATIFIED))
        for address, kind in deployment.ratifiers.items()
    ]
    multicall = deployment.midnight, selector(MULTICALL)
    return [(deployment.mempool, payload.VERSION), multicall, *ratifiers]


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
        return self._contract.call(MULTICALL, [self.cancel_group(group).data for group in groups])

    def balance(self, token: bytes) -> Call[int]:
        return Contract(token).call("balanceOf(address)", self.maker, returns="uint256", into=int)

    def allowance(self, token: bytes) -> Call[int]:
        return Contract(token).call(
            "allowance(address,address)", self.maker, self.address, returns="uint256", into=int
        )


@frozen
class Ratifier:
    """One of `RATIFIERS`, as one maker sees it.

    Ecrecover takes any root that the maker signed, until it is revoked, which is for good. The
    others take a root while it is ratified on chain, so one that is revoked can be ratified again.
    """

    address: bytes
    maker: bytes

    @property
    def needs_signature(self) -> bool:
        return RATIFIERS[self.address] is RatifierKind.ECRECOVER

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
    """The call that publishes offers. The Mempool has no functions: it logs whatever it is sent."""
    data = payload.encode(items)
    return Call(DEPLOYMENTS[items[0].offer.market.chain_id].mempool, data, "publish", bytes)


def publish_gas(call: Call[object]) -> int:
    """An ample gas limit for a publish. An estimate would show a node the signed offers early."""
    return 50_000 + 45 * len(call.data)
