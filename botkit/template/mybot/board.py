"""The contract's calls."""

from attrs import frozen

from botkit.abi import Call, Contract, selector
from botkit.chain import Permit


@frozen
class Board:
    address: bytes

    def offer_of(self, maker: bytes) -> Call[int]:
        return Contract(self.address).call("offers(address)", maker, returns="uint256", into=int)

    def post(self, price: int) -> Call[None]:
        return Contract(self.address).call("post(uint256)", price)

    def withdraw(self) -> Call[None]:
        return Contract(self.address).call("withdraw()")

    def permits(self) -> list[Permit]:
        """The key signs these calls and no others."""
        return [Permit(self.address, selector(each)) for each in ("post(uint256)", "withdraw()")]
