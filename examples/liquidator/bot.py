"""A liquidator for Morpho Blue that repays with its own funds. See docs/liquidator.md."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

import trio
from attrs import define, field, frozen, validators

from botkit import Actor, Address, Backoff, Mailbox, Supervisor, chain, config, emit
from botkit.abi import ZERO_ADDRESS, Abi, Call, Contract, to_hex
from botkit.config import Bytes32, EthAddress, WebsocketUrl, setting
from botkit.ops import Bot, run_command
from botkit.reads import Reader

from .policy import Limits, Market, decide, with_interest

PARAMS = "(address loanToken, address collateral, address oracle, address irm, uint256 lltv)"
TOTALS = "(uint128, uint128, uint128 assets, uint128 shares, uint128 lastUpdate, uint128 fee)"
SIGNATURES = f"""\
event Borrow(bytes32 indexed id, address, address indexed borrower, address indexed, uint, uint)
function idToMarketParams(bytes32) returns {PARAMS}
function market(bytes32) returns {TOTALS}
function position(bytes32, address) returns (uint256, uint128 borrowShares, uint128 collateral)
function liquidate({PARAMS}, address, uint256 seizedAssets, uint256 repaidShares, bytes)
function borrowRateView({PARAMS}, {TOTALS}) returns (uint256)
function price() returns (uint256)
function balanceOf(address) returns (uint256)
function allowance(address, address) returns (uint256)"""
ABI = Abi.load(SIGNATURES.splitlines())  # Morpho's, and its rate models', oracles' and tokens'


@frozen(kw_only=True)
class Config(chain.WalletSettings):
    morpho_address: EthAddress
    markets: dict[Bytes32, Limits] = field(validator=validators.min_len(1))
    start_block: int = setting(least=0)
    interval_seconds: float = setting(2, least=0.1)
    tip_wei: int | None = setting(None, least=0)
    websocket_url: WebsocketUrl | None = setting(None, env="WEBSOCKET_URL")


@frozen
class Loan:
    id: bytes  # of its market
    borrower: bytes


@frozen
class Reading:
    block_number: int
    positions: dict[Loan, Any]
    markets: dict[bytes, Market] = field(factory=dict)
    funds: dict[bytes, int] = field(factory=dict)  # what Morpho may take of each loan token


@define(kw_only=True)
class Finder(chain.Follower):
    loans: chain.Section[Loan]
    full_headers: bool = False

    async def apply(self, step: chain.Advance | chain.Rewind) -> None:
        # A loan that a reorg undoes may stay, since it reads as a position with no debt.
        if isinstance(step, chain.Advance) and step.logs:
            found = filter(None, map(ABI.event("Borrow", into=Loan).decode, step.logs))
            self.loans.commit_all({to_hex(loan.id + loan.borrower): loan for loan in found})


@define(kw_only=True)
class Scanner(Reader[Reading]):
    rpc: chain.Rpc
    config: Config
    loans: chain.Section[Loan]
    _warned: Backoff[bytes] = field(factory=Backoff, init=False)

    async def read(self) -> Reading:
        morpho, account = Contract(self.config.morpho_address, ABI), self.config.address
        head, ids = await self.rpc.head(max_age_seconds=60), self.config.markets
        batch = self.rpc.batch(head, multicall=True)
        params = {id: batch.call(morpho.call("idToMarketParams", id)) for id in ids}
        totals = {id: batch.call(morpho.call("market", id)) for id in ids}
        loans = [loan for loan in self.loans.values() if loan.id in ids]
        held = {loan: batch.call(morpho.call("position", loan.id, loan.borrower)) for loan in loans}
        await batch.send()
        batch, answers = self.rpc.batch(head, multicall=True), {}
        for id in ids:  # these are strangers' contracts, so any of them may fail
            token, _, oracle, irm, _ = market = params[id].value
            rate_model = Contract(irm, ABI)
            answers[id] = [
                batch.try_call(Contract(oracle, ABI).call("price")),
                batch.try_call(rate_model.call("borrowRateView", market, totals[id].value)),
                batch.try_call(Contract(token, ABI).call("balanceOf", account)),
                batch.try_call(Contract(token, ABI).call("allowance", account, morpho.address)),
            ]
        await batch.send()
        reading = Reading(head.number, {loan: position.value for loan, position in held.items()})
        for id in ids:
            price, rate, balance, allowance = (answer.value or 0 for answer in answers[id])
            if answers[id][1].value is None and params[id].value.irm != ZERO_ADDRESS:
                price = 0  # with no rate the debt is unknown, and could be over the limit
            if not price and self._warned.is_due(id):
                self._warned.record(id, ok=False)
                emit("market.unpriced", f"{to_hex(id)} has no price, or no rate", "warning")
            total, token = totals[id].value, params[id].value.loan_token
            assets = with_interest(total.assets, rate, head.timestamp - total.last_update)
            reading.markets[id] = Market(params[id].value, price, assets, total.shares)
            reading.funds[token] = min(balance, allowance)
            if reading.funds[token] < ids[id].most_repaid and self._warned.is_due(token):
                self._warned.record(token, ok=False)
                emit("market.underfunded", f"{to_hex(token)}: low balance or allowance", "warning")
        return reading


@define
class Liquidator(Actor[Reading]):
    mailbox = Mailbox(1, overflow="drop_oldest")

    config: Config
    sender: Address[chain.Send | chain.Settle]
    _failures: Backoff[Loan] = field(factory=Backoff, init=False)
    _mined_in_block: int = field(default=-1, init=False)

    async def receive(self, reading: Reading) -> None:
        if self._mined_in_block < 0:  # what was sent before a restart may still be mined
            self._mined_in_block = await self.sender.ask(chain.Settle, timeout=inf)
        if reading.block_number < self._mined_in_block:
            return
        morpho, funds = Contract(self.config.morpho_address, ABI), dict(reading.funds)
        async with trio.open_nursery() as nursery:
            for loan in filter(self._failures.is_due, reading.positions):
                market, limits = reading.markets[loan.id], self.config.markets[loan.id]
                token = market.params.loan_token
                if order := decide(market, reading.positions[loan], limits, funds[token]):
                    funds[token] -= order.cost
                    emit("loan.due", f"{to_hex(loan.borrower)}: {order.cost:,}", market=loan.id)
                    arguments = market.params, loan.borrower, *order.amounts, b""
                    nursery.start_soon(self._send, loan, morpho.call("liquidate", *arguments))

    async def _send(self, loan: Loan, call: Call[object]) -> None:
        options = {"tip_wei": self.config.tip_wei, "deadline_seconds": 60, "simulate": True}
        try:
            receipt = await self.sender.ask(chain.Send, call, timeout=inf, **options)
            self._mined_in_block = max(self._mined_in_block, receipt.block_number)
            self._failures.forget(loan)
        except chain.TransactionFailed as error:  # a halt would void the others that are in flight
            self._failures.record(loan, ok=False)
            emit("loan.missed", f"{to_hex(loan.borrower)}: {error}", "warning", market=loan.id)


@asynccontextmanager
async def build(settings: Config, folder: Path) -> AsyncIterator[Supervisor]:
    morpho = Contract(settings.morpho_address, ABI)
    permits = [chain.Permit(morpho.address, morpho.selector("liquidate"))]
    borrow = chain.LogFilter.of(morpho.event("Borrow"), id=set(settings.markets))
    async with chain.open_wallet(settings, folder) as wallet:
        root = Supervisor("liquidator", permanent=True)
        sender = wallet.add_sender(root, permits, in_flight=20)
        work = root.nest(Supervisor("work", cleanup=partial(sender.ask, chain.Settle, timeout=inf)))
        rpc, journal, start = wallet.rpc, wallet.journal, settings.start_block
        loans = journal.section("loans", Loan)
        scanner = work.add(
            Scanner,
            subscriber=work.add(Liquidator, settings, sender),
            interval_seconds=settings.interval_seconds,
            rpc=rpc,
            config=settings,
            loans=loans,
        )
        work.add(Finder, rpc=rpc, journal=journal, filters=[borrow], start_block=start, loans=loans)
        work.add(chain.Waker, settings.websocket_url, [scanner])
        yield root


bot = Bot[Config](
    name="liquidator",
    summary="Liquidate unhealthy loans in the listed markets of Morpho Blue.",
    load=partial(config.load, Config),
    identity=lambda settings: settings.folder_name("liquidator"),
    build=build,
    sandbox=f"{__package__}.sandbox:World",
)

if __name__ == "__main__":
    sys.exit(run_command(bot, sys.argv[1:]))
