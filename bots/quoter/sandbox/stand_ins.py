"""The stand-in contracts on the embedded node, and what others do with them."""

from collections.abc import Sequence
from importlib.resources import files

from attrs import define, field

from botkit.abi import ZERO_ADDRESS, Call, Contract, decode, from_hex, selector, sized, words
from botkit.testing import Node, Reverted, Tx
from bots.quoter.midnight.blue import WINDOW_SECONDS
from bots.quoter.midnight.contracts import MEMPOOL_TOPICS, Midnight
from bots.quoter.midnight.deployments import BASE, DEPLOYMENTS, Deployment
from bots.quoter.midnight.market import MARKET_ABI, Collateral, Market
from bots.quoter.midnight.offers import OFFER_ABI
from bots.quoter.midnight.ticks import BPS, YEAR
from bots.quoter.midnight.trees import Item
from bots.quoter.sandbox.rules import TICK_SPACING

TAKER = bytes([0x7A] * 20)
OPERATOR = bytes([0x09] * 20)  # the maker's agent, which can act for it without spending its nonces
BLUE_MARKET = bytes([0xB1] * 32)
MOST_CBPS = (14, 14, 98, 417, 1250, 2500, 5000)  # the highest settlement fees that Midnight allows
MOST_CONTINUOUS_FEE = 317_097_919  # 1% a year
_CBBTC = Collateral(
    from_hex("0xcbB7C0000aB88B473b1f5aFd9ef808440eed33Bf"),
    860 * 10**15,
    300 * 10**15,
    from_hex("0x663BECd10daE6C4A3Dcd89F1d76c1174199639B9"),
)
_SET_RATE = "setRate(bytes32,uint256)"
_INCLUSION_SECONDS = 60
_TAKE = f"take({OFFER_ABI},bytes,uint256,address,address,address,bytes)"
# Logs its calldata as `Event(bytes)`. Vyper cannot copy calldata of unbounded length.
_MEMPOOL_CODE = bytes.fromhex(
    "60205f52 36602052 365f604037"  # memory = 0x20, the length, the calldata
    f"7f{MEMPOOL_TOPICS[0].hex()}"
    "601f3601 601f1916 604001 5f a1 00"  # log1(0, 64 + the length rounded up to a word)
)


def usdc_market(maturity: int, deployment: Deployment = BASE) -> Market:
    """USDC against cbBTC, with the terms that Base's market has."""
    gates = ZERO_ADDRESS, ZERO_ADDRESS
    place = deployment.chain_id, deployment.midnight, deployment.usdc
    return Market(*place, (_CBBTC,), maturity, 3 * 10**9, *gates)


def touch(market: Market) -> Call[object]:
    data = selector(f"touchMarket({MARKET_ABI})") + words(32) + market.encoded
    return Call(market.midnight, data, "touchMarket", bytes)


def withdraw(market: Market, units: int, lender: bytes) -> Call[None]:
    """Turns a lender's credit into cash, as far as borrowers have repaid."""
    signature = f"withdraw({MARKET_ABI},uint256,address,address)"
    return Contract(market.midnight).call(signature, market.as_argument, units, lender, lender)


def take(item: Item, units: int, taker: bytes = TAKER) -> Call[tuple[int, ...]]:
    """Returns the buyer's assets and the seller's."""
    offer, proof = item.offer.encoded, sized(item.ratifier_data)
    receiver, at = taker if item.offer.buy else ZERO_ADDRESS, 7 * 32
    head = words(at, at + len(offer), units, taker, receiver, 0, at + len(offer) + len(proof))
    data = selector(_TAKE) + head + offer + proof + sized(b"")
    return Call(
        item.offer.market.midnight, data, "take", lambda result: decode("uint256,uint256", result)
    )


@define
class StandIns:
    """Installs the stand-ins for Midnight, its ratifiers, USDC and Blue, and acts on them.

    Each act is mined in the next block. `window_seconds` is the window of `average_rate_bps`.
    """

    node: Node
    window_seconds: int = WINDOW_SECONDS
    _indexed: object = field(default=None, init=False)
    _by_taker: list[tuple[int, Tx]] = field(factory=list, init=False)
    _averages: dict[float, float] = field(factory=dict, init=False)

    @property
    def deployment(self) -> Deployment:
        return DEPLOYMENTS[self.node.chain_id]

    @property
    def _midnight(self) -> Contract:
        return Contract(self.deployment.midnight)

    def install(self) -> None:
        """Put each stand-in where the real contract is on the node's chain."""
        here = self.deployment
        places = {
            "midnight": here.midnight,
            "ecrecover": here.ecrecover,
            "setter": here.setter,
            "price": here.price,
            "rate": here.rate,
            "token": here.usdc,
            "blue": here.blue,
        }
        for name, address in places.items():
            code = from_hex((files(__package__) / "contracts" / f"{name}.hex").read_text().strip())
            self.node.edit(address, code=code.replace(BASE.midnight, here.midnight))
        self.node.edit(here.mempool, code=_MEMPOOL_CODE)

    def fund(self, account: bytes, cash: int, ratifiers: Sequence[bytes] = ()) -> None:
        queue, token = self.node.queue, Contract(self.deployment.usdc)
        queue(account, token.call("mint(address,uint256)", account, cash))
        queue(account, token.call("approve(address,uint256)", self.deployment.midnight, 2**256 - 1))
        for ratifier in ratifiers:
            signature = "setIsAuthorized(address,bool,address)"
            queue(account, self._midnight.call(signature, ratifier, True, account))

    def authorise(self, maker: bytes, ratifier: bytes, *, allowed: bool) -> None:
        """Have `OPERATOR`, whom the maker must have authorised, do this in the next block."""
        signature = "setIsAuthorized(address,bool,address)"
        self.node.queue(OPERATOR, self._midnight.call(signature, ratifier, allowed, maker))

    def set_fee(self, market: Market, per_second: int) -> None:
        signature = "setMarketContinuousFee(bytes32,uint256)"
        self.node.queue(TAKER, self._midnight.call(signature, market.id, per_second))

    def set_settlement_fees(self, market: Market, cbps: Sequence[int] = MOST_CBPS) -> None:
        """Set what takers pay at each of the seven times to maturity, in hundredths of a bp."""
        signature = "setMarketSettlementFee(bytes32,uint256,uint256)"
        for index, fee in enumerate(cbps):
            self.node.queue(TAKER, self._midnight.call(signature, market.id, index, fee * 10**12))

    def write_off(self, market: Market, bps: int) -> None:
        """Have a market lose this share of its loans, which shrinks every lender's credit."""
        self.node.queue(TAKER, self._midnight.call("writeOff(bytes32,uint256)", market.id, bps))

    def repay(self, market: Market, borrower: bytes) -> None:
        """Have a borrower repay all its debt, which lenders can then withdraw."""
        debt = self.node.read(Midnight(market.midnight, borrower).position(market.id)).debt
        signature = f"repay({MARKET_ABI},uint256,address,address,bytes)"
        arguments = market.as_argument, debt, borrower, ZERO_ADDRESS, b""
        self.node.queue(borrower, self._midnight.call(signature, *arguments))

    def open_blue(self, rate_bps: int) -> None:
        signature = "create(bytes32,address,uint128)"
        self.node.queue(
            TAKER,
            Contract(self.deployment.blue).call(
                signature, BLUE_MARKET, self.deployment.usdc, 10**14
            ),
        )
        self.set_blue_rate(rate_bps)

    def set_blue_rate(self, rate_bps: int) -> None:
        per_second = rate_bps * BPS // YEAR
        self.node.queue(
            TAKER, Contract(self.deployment.blue).call(_SET_RATE, BLUE_MARKET, per_second)
        )

    def at_best_tick(self, item: Item) -> Item:
        """The item at its taker's best tick, of those that pass both now and in a minute."""
        offer = item.offer
        if offer.rate is None:
            return item
        time = self.node.head.timestamp + (0 if offer.buy else _INCLUSION_SECONDS)
        return item.at(offer.tick_at(time, TICK_SPACING))

    def takeable(self, item: Item) -> bool:
        """Whether the contract would let a small take of it through now."""
        try:
            self.node.read(take(self.at_best_tick(item), 1000), sender=TAKER)
        except Reverted:
            return False
        return True

    def average_rate_bps(self, time: float) -> float:
        """Blue's true rate over the window before `time`, from the calls that set it."""
        self._index()
        if time not in self._averages:
            set_rate, total, until = selector(_SET_RATE), 0.0, time
            for set_at, tx in reversed(self._by_taker):
                if tx.data[:4] == set_rate and set_at < until:
                    since = max(set_at, time - self.window_seconds)
                    total += int.from_bytes(tx.data[-32:]) * (until - since)
                    until = since
            self._averages[time] = total / self.window_seconds * YEAR / BPS
        return self._averages[time]

    def posted_by_strangers(self) -> list[tuple[int, bytes]]:
        """Each payload that `TAKER` has put in the Mempool, with its block's time."""
        self._index()
        return [(time, tx.data) for time, tx in self._by_taker if tx.to == self.deployment.mempool]

    def _index(self) -> None:
        """Go through the chain again, if it has changed."""
        if self._indexed is self.node.head.state:
            return
        self._indexed, self._averages = self.node.head.state, {}
        self._by_taker = [
            (block.timestamp, included.tx)
            for block in self.node.busy_blocks()
            for included in block.transactions
            if included.result.succeeded and included.tx.sender == TAKER
        ]
