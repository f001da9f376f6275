"""Whether the accounts have each of the maker's fills once, and the chain's cash and credit."""

from collections.abc import Iterator
from math import inf

from attrs import define, field

from botkit import now
from botkit.chain import Mark
from bots.quoter.accounts.statement import Statement, draw_up
from bots.quoter.accounts.store import Accounts
from bots.quoter.ledger import open_accounts
from bots.quoter.sandbox.audit.case import Case

_EVERY_SECONDS = 120
_SETTLING_SECONDS = 150  # for a follower to end its backoff, and to read its overlap again


@define
class AccountsChecker:
    """Compares the bot's accounts with the chain, once it has had time to recover from faults.

    The bot copies from the chain whatever its logs do not explain, so equal figures alone would
    prove little. In a drill nobody moves the maker's cash, and so there must be nothing to copy.
    """

    _looked_at: float = field(default=-inf, init=False)

    def judge(self, case: Case) -> Iterator[str]:
        poll_seconds = case.config.setup.fill_poll_seconds
        calm_seconds = case.weather.calm_seconds_but_for_limits - poll_seconds
        due = now() >= self._looked_at + _EVERY_SECONDS
        if due and case.process.alive and calm_seconds > _SETTLING_SECONDS:
            self._looked_at = now()
            with open_accounts(case.config, case.process.folder.path, readonly=True) as accounts:
                yield from _judge(case, accounts)


def _judge(case: Case, accounts: Accounts) -> Iterator[str]:
    node, midnight = case.sandbox.node, case.evidence.midnight
    tip, poll_seconds = accounts.trail().tip, case.config.setup.fill_poll_seconds
    if tip is None:
        if now() - case.process.events.named("bot.started")[-1].time > _SETTLING_SECONDS:
            yield "it has not opened its accounts"
        return
    if node.head.timestamp - tip.timestamp > _SETTLING_SECONDS + poll_seconds:
        yield f"its accounts end {node.head.timestamp - tip.timestamp} s before the chain"
    if tip.number > node.head.number or node.block(tip.number).hash != tip.hash:
        yield f"its accounts end at a block {tip.number} that the chain does not have"
        return
    statement = draw_up(accounts, (), since=None, until=None, now=tip.timestamp)
    if statement.cash != (
        cash := node.read(midnight.balance(accounts.loan_token), block=tip.number)
    ):
        yield f"its report has cash of {statement.cash}, and the chain {cash}"
    for row in statement.markets:
        if row.market_id and row.maturity and (holding := accounts.holding(row.market_id)):
            position = node.read(midnight.position(row.market_id), block=tip.number)
            # A loss that no log has shown yet is found only by a poll with no fill in it.
            credit = position.accrued(holding.loss_factor, row.maturity, tip.timestamp).credit
            known = node.read(midnight.state(row.market_id), block=tip.number).loss_factor
            if row.credit != credit and known == holding.loss_factor:
                yield f"its report has credit of {row.credit}, and the chain {credit}"
    yield from _judge_fills(case, accounts, statement, tip)


def _judge_fills(case: Case, accounts: Accounts, statement: Statement, tip: Mark) -> Iterator[str]:
    """Only a pruned node excuses a gap, and a gap excuses only the fills within it."""
    gaps, faults = accounts.gaps(), case.sandbox.faults
    if any(faults.seconds_since("pruned node") > now() - until + 1 for _, until in gaps):
        yield "its accounts have a gap, though no node was pruned"

    def is_in_a_gap(time: int) -> bool:
        return any(since <= time <= until for since, until in gaps)

    entries = list(accounts.entries(0))
    opened_in = min((entry.block for entry in entries), default=tip.number)
    fills = [fill for fill in case.evidence.fills if opened_in < fill.block_number <= tip.number]
    made = [(fill.transaction, fill.take.units) for fill in fills if not is_in_a_gap(fill.time)]
    kept = [
        (entry.transaction, entry.units)
        for entry in entries
        if entry.kind == "fill" and not is_in_a_gap(entry.time)
    ]
    if len(made) == len(fills) and (statement.transfers or statement.total.unexplained_units):
        yield "its report has cash or credit that its entries do not explain"
    if kept != made:
        yield f"its accounts have {len(kept)} fills, which are not the chain's {len(made)}"
