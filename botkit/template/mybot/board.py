"""The contract's calls."""

from attrs import frozen

from botkit.abi import Abi, Call, Contract
from botkit.chain import Permit

ABI = Abi.load(  # or the path of a compiler's artifact
    [
        "function offers(address maker) view returns (uint256)",
        "function post(uint256 price)",
        "function withdraw()",
    ]
)


@frozen
class Board:
    """The contract at `address`, which keeps one offer for each maker. It only builds calls."""

    address: bytes

    @property
    def contract(self) -> Contract:
        return Contract(self.address, ABI)

    def offer_of(self, maker: bytes) -> Call[int]:
        return self.contract.call("offers", maker, into=int)

    def post(self, price: int) -> Call[None]:
        return self.contract.call("post", price)

    def withdraw(self) -> Call[None]:
        return self.contract.call("withdraw")

    def permits(self) -> list[Permit]:
        """The calls that the Sender may sign. One that carries ether needs a `max_value_wei`."""
        return [Permit(self.address, self.contract.selector(name)) for name in ("post", "withdraw")]
