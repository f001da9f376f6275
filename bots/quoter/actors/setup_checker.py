"""The setup checks of a running bot. One failure withdraws its offers, and a second latches it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import trio
from attrs import define, evolve, field

from botkit import Halt, Outage
from botkit.chain import Rpc
from botkit.reads import ProviderError
from bots.quoter.clients.chain import ChainReader
from bots.quoter.clients.rate import ReferenceRate, WrongReference
from bots.quoter.policies import Snapshot
from bots.quoter.policies.checks import (
    Check,
    Expected,
    Objection,
    account_checks,
    confirms,
    market_checks,
    reference_failure,
)

_SECOND_LOOK_SECONDS = 0.8


class SetupFailed(Exception):
    """One look found a setup check failing. Unlike an `Outage`, it gets no grace period."""


@define
class SetupChecker:
    """Reads the chain and the reference rate, and judges their answers by the setup checks.

    A failed check raises `SetupFailed`, and turns the client to its next endpoint. It is a `Halt`
    once a second look confirms it, and is forgotten if the next look passes.
    """

    chain: ChainReader
    reference: ReferenceRate | None
    expected: Expected
    _passed_before: bool = field(default=False, init=False)
    _first_looks: dict[str, list[Objection]] = field(factory=dict, init=False)  # by provider

    async def read_chain(self) -> Snapshot:
        try:
            return await self._look_at_chain()
        except SetupFailed:
            # A second look that agrees in time raises `Halt`, so the bot latches at once. If it is
            # slow, the cancel does not wait for it, and the halt's first probe is the second look.
            with trio.move_on_after(_SECOND_LOOK_SECONDS), suppress(Outage, SetupFailed):
                await trio.sleep(_SECOND_LOOK_SECONDS / 2)  # for a later block
                await self._look_at_chain()
            raise

    async def _look_at_chain(self) -> Snapshot:
        rpc = self.chain.rpc
        try:
            reading = await self.chain.read()
        except ProviderError as error:
            self._judge_chain_id(rpc, error)
            raise
        facts, expected = reading.facts, self.expected
        if self._passed_before or self.chain.ledger.has_published:
            # Fills use up an allowance, but only its owner can take it below the live buys.
            expected = evolve(expected, allowance=min(expected.allowance, facts.cash_on_offer))
        checks = *account_checks(facts, expected), *market_checks(facts, expected)
        self._judge(rpc, checks, reading.head.number)
        if isinstance(reading.outcome, ProviderError):
            self._judge_chain_id(rpc, reading.outcome)
        snapshot = reading.snapshot()
        self._first_looks.pop(rpc.name, None)
        self._passed_before = True
        return snapshot

    async def read_rate(self) -> int:
        assert self.reference
        rpc = self.reference.rpc
        try:
            rate_bps = await self.reference.read()
        except WrongReference as error:
            self._judge(rpc, [reference_failure(str(error))], error.head.number)
            raise
        except ProviderError as error:
            self._judge_chain_id(rpc, error)
            raise
        self._first_looks.pop(rpc.name, None)
        return rate_bps

    def _judge_chain_id(self, rpc: Rpc, error: ProviderError) -> None:
        if error.kind == "wrong_chain":
            check = Check("chain", "failed", str(error), "correct its URL")
            self._object(rpc, [Objection(check, error.provider, block_number=None)])

    def _judge(self, rpc: Rpc, checks: Iterable[Check], block_number: int) -> None:
        if failed := [check for check in checks if check.status == "failed"]:
            endpoint = rpc.endpoints()[0].name  # a client stays with the one that last answered
            self._object(rpc, [Objection(check, endpoint, block_number) for check in failed])

    def _object(self, rpc: Rpc, objections: Sequence[Objection]) -> None:
        """Raise `Halt` if these confirm an earlier objection, and otherwise `SetupFailed`."""
        earlier, endpoints = self._first_looks.pop(rpc.name, []), rpc.endpoints()
        for second in objections:
            if any(confirms(first, second, len(endpoints)) for first in earlier):
                raise Halt(str(second))
        self._first_looks[rpc.name] = list(objections)
        if endpoints[0].name == objections[0].endpoint:
            rpc.rotate()
        raise SetupFailed(str(objections[0]))
