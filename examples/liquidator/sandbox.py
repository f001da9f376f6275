"""Morpho Blue's own contracts with borrowers in them, and what a drill expects of a liquidator.

The contracts are compiled from Morpho's npm package by a helper of this repository's tests.
"""

from collections.abc import Iterator
from random import Random
from typing import Any, ClassVar

import trio
from attrs import frozen

from botkit import Event
from botkit.abi import Abi, Call, Contract, keccak, to_hex, words
from botkit.chain import LocalSigner
from botkit.config import Secret
from botkit.testing import Anvil, Deadline, Node, Process, Sandbox, Scenario
from tests.support.blue import deploy_blue

OWNER, LENDER, BROKER, PAYEE = (bytes([byte] * 20) for byte in (0xA1, 0xA2, 0xA3, 0xA4))
UNIT, PAR, LLTV = 10**18, 10**36, 86 * 10**16
MOST_REPAID, LEAST_PROFIT, PLENTY = 1000 * UNIT, UNIT, 10**12 * UNIT
LIQUIDATE = Abi.load(  # Morpho's artifact lacks its events, which a library declares
    [
        "event Liquidate(bytes32 indexed id, address indexed caller, address indexed borrower,"
        " uint repaidAssets, uint repaidShares, uint seized, uint badDebt, uint badDebtShares)"
    ]
).event("Liquidate")


@frozen
class BlueMarket:
    morpho: Contract
    loan_token: Contract
    collateral_token: Contract
    oracle: Contract
    irm: Contract
    lltv: int

    @property
    def params(self) -> tuple[bytes, bytes, bytes, bytes, int]:
        tokens = self.loan_token.address, self.collateral_token.address
        return *tokens, self.oracle.address, self.irm.address, self.lltv

    @property
    def id(self) -> bytes:
        return keccak(words(*self.params))

    def borrowing(
        self, borrower: bytes, collateral: int, assets: int
    ) -> list[tuple[bytes, Call[Any]]]:
        """Who calls what to open a loan. Its caller, borrower and receiver all differ."""
        morpho = self.morpho
        return [
            (borrower, morpho.call("setAuthorization", BROKER, True)),
            (LENDER, morpho.call("supplyCollateral", self.params, collateral, borrower, b"")),
            (BROKER, morpho.call("borrow", self.params, assets, 0, borrower, PAYEE)),
        ]


class Blue:
    """Morpho on either kind of node. Its markets share a loan token, which `liquidator` has."""

    def __init__(self, chain: Node | Anvil, liquidator: bytes) -> None:
        self.chain, self.liquidator = chain, liquidator
        self.morpho: Contract = deploy_blue(chain, "Morpho", OWNER)
        self.irm: Contract = deploy_blue(chain, "IrmMock")
        chain.transact(OWNER, self.morpho.call("enableIrm", self.irm.address))
        self.loan_token = self._token(LENDER, liquidator)
        chain.edit(liquidator, balance=100 * UNIT)

    def open_market(self, lltv: int = LLTV) -> BlueMarket:
        """One with plenty to lend, whose collateral is at par."""
        chain, morpho = self.chain, self.morpho
        oracle = deploy_blue(chain, "OracleMock")
        market = BlueMarket(morpho, self.loan_token, self._token(LENDER), oracle, self.irm, lltv)
        chain.transact(OWNER, oracle.call("setPrice", PAR))
        if not chain.read(morpho.call("isLltvEnabled", lltv)):
            chain.transact(OWNER, morpho.call("enableLltv", lltv))
        chain.transact(OWNER, morpho.call("createMarket", market.params))
        chain.transact(LENDER, morpho.call("supply", market.params, 10**5 * UNIT, 0, LENDER, b""))
        return market

    def borrow(self, market: BlueMarket, borrower: bytes, collateral: int, assets: int) -> None:
        steps = market.borrowing(borrower, collateral, assets)
        authorized = self.chain.read(self.morpho.call("isAuthorized", borrower, BROKER))
        for sender, call in steps[1:] if authorized else steps:
            self.chain.transact(sender, call)

    def position(self, market: BlueMarket, borrower: bytes) -> Any:
        return self.chain.read(self.morpho.call("position", market.id, borrower))

    def settings(self, *markets: BlueMarket) -> str:
        """The part of the bot's settings that is about Morpho."""
        limits = f"{{mostRepaid: {MOST_REPAID}, leastProfit: {LEAST_PROFIT}}}"
        listed = "".join(f'  "{to_hex(market.id)}": {limits}\n' for market in markets)
        return f"morphoAddress: {to_hex(self.morpho.address)}\nstartBlock: 0\nmarkets:\n{listed}"

    def _token(self, *holders: bytes) -> Contract:
        token: Contract = deploy_blue(self.chain, "ERC20Mock")
        for holder in holders:
            self.chain.transact(holder, token.call("setBalance", holder, PLENTY))
            self.chain.transact(holder, token.call("approve", self.morpho.address, PLENTY))
        return token


class World(Sandbox):
    """Two markets that the bot's settings list, and one that they do not."""

    settings_file = "liquidator.yaml"
    scenarios: ClassVar = {"mixed": Scenario(seconds=1800, seconds_between_trades=45)}

    def __init__(self, rng: Random, scenario: str | None = None) -> None:
        super().__init__(rng, scenario)
        self.key = rng.randbytes(32).hex()
        self.blue = Blue(self.node, LocalSigner(Secret(self.key)).address)
        self.secrets.append(self.key)
        self.accounts.append(self.blue.liquidator)
        *self.listed, self.unlisted = (self.blue.open_market() for _ in range(3))
        self.loans: list[tuple[BlueMarket, bytes]] = []
        for market in (*self.listed, self.unlisted):
            self.lend(market)
        self.node.mine()
        self._judged_through = self.node.head.number
        self._overdue: tuple[object, list[bytes]] = None, []

    def settings(self, origin: str) -> str:
        return (
            f"chainId: {self.node.chain_id}\n"
            f"rpcUrl: {self.rpc_url(origin)}\n"
            f"privateKey: {self.key}\n"
            f"intervalSeconds: 10\n{self.blue.settings(*self.listed)}"
        )

    def lend(self, market: BlueMarket, assets: int = 500 * UNIT, share: float = 0.95) -> bytes:
        """In the next block a new borrower takes `assets`, which is `share` of the most allowed."""
        borrower = self.rng.randbytes(20)
        collateral = assets * UNIT // int(share * LLTV) * PAR // self._price(market)
        for sender, call in market.borrowing(borrower, collateral, assets):
            self.node.queue(sender, call)
        self.loans.append((market, borrower))
        return borrower

    def move_price(self, market: BlueMarket, percent: int) -> None:
        price = self._price(market) * (100 + percent) // 100
        self.node.queue(OWNER, market.oracle.call("setPrice", price))

    def trade(self) -> None:
        market = self.rng.choice([*self.listed, *self.listed, self.unlisted])
        if self.rng.random() < 0.4:
            assets = self.rng.choice([200, 700, 2500]) * UNIT
            self.lend(market, assets, self.rng.uniform(0.8, 0.99))
        else:
            self.move_price(market, self.rng.choice([-25, -8, -8, -3, 5]))

    def violations(self, process: Process, event: Event | None) -> Iterator[str]:
        # A reorg may put a transaction at a height that has been judged.
        first = 0 if event and event.name == "bot.stopped" else self._judged_through + 1
        for block in self.node.busy_blocks(first):
            for log in (log for mined in block.transactions for log in mined.result.logs):
                if done := LIQUIDATE.decode(log):
                    if done.id == self.unlisted.id:
                        yield "it liquidated in a market that its settings do not list"
                    if done.repaid_assets > MOST_REPAID:
                        yield f"it repaid {done.repaid_assets:,}, which is over its limit"
        self._judged_through = self.node.head.number

    def deadlines(self, process: Process) -> Iterator[Deadline]:
        def nothing_is_in_its_way() -> bool:
            return process.ready and self.chain_is_reachable()

        # After failures, a loan may rest for 15 minutes.
        what = "unhealthy loans are liquidated"
        yield Deadline(what, lambda: not self.overdue(), 1000, whenever=nothing_is_in_its_way)

    def shortfall(self, process: Process) -> str | None:
        overdue = self.overdue()
        return f"the unhealthy loan of {to_hex(overdue[0])} still stands" if overdue else None

    def overdue(self) -> list[bytes]:
        """The borrowers in listed markets who are plainly unhealthy, and worth liquidating."""
        state = self.node.sync().state
        if self._overdue[0] is not state:
            loans = [(market, who) for market, who in self.loans if market in self.listed]
            self._overdue = state, [who for market, who in loans if self._is_due(market, who)]
        return self._overdue[1]

    async def demo(self, process: Process) -> None:
        await trio.sleep(20)
        self.narrate("one market's collateral falls by 8%")
        self.move_price(self.listed[0], -8)
        await process.events.next("tx.confirmed")
        await super().demo(process)
        self.narrate("the other's falls by 25%, which leaves bad debt")
        self.move_price(self.listed[1], -25)
        await process.events.next("tx.confirmed")

    def _price(self, market: BlueMarket) -> int:
        return int(self.node.read(market.oracle.call("price")))

    def _is_due(self, market: BlueMarket, borrower: bytes) -> bool:
        """A rough sum, which leaves out interest and owes nothing to the policy."""
        position = self.blue.position(market, borrower)
        debt = position.borrow_shares // 10**6
        worth = position.collateral * self._price(market) // PAR
        return bool(debt * UNIT > worth * LLTV and min(debt, worth) > 50 * LEAST_PROFIT)
