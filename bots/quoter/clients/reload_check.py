"""The setup checks that an edited strategy must pass before `reload` applies it."""

from attrs import evolve

from botkit.config import ConfigError
from bots.quoter.clients.chain import ChainReader
from bots.quoter.clients.connections import Clients
from bots.quoter.clients.quotes_check import quotes_checks
from bots.quoter.clients.rate import WrongReference, reference_rate
from bots.quoter.config import Config
from bots.quoter.ledger import Ledger
from bots.quoter.policies.checks import account_checks, market_checks, reference_failure


async def check_edit(edited: Config, running: Config, clients: Clients, ledger: Ledger) -> None:
    """Raise `ConfigError` for each check that the edit fails, or an `Outage` if it cannot be told.

    What was wrong before is not held against it, since an edit may be meant to mend one of several
    faults, or to take risk off while something else is amiss.
    """
    reading = await ChainReader(edited, clients.rpc, ledger).read()
    snapshot, facts = reading.snapshot(), reading.facts
    checks = list(market_checks(facts, edited.expected))
    if edited.expected.allowance > running.expected.allowance:
        checks += [
            check
            for check in account_checks(facts, edited.expected)
            if check.name == "loan-allowance"
        ]
    rate_bps = None
    if rate := reference_rate(edited, clients.archive):
        try:
            rate_bps = await rate.read()
        except WrongReference as error:
            checks.append(reference_failure(str(error)))
    changed = evolve(
        edited,
        ladder=tuple(entry for entry in edited.ladder if entry not in running.ladder),
        bootstrap=tuple(entry for entry in edited.bootstrap if entry not in running.bootstrap),
    )
    checks += await quotes_checks(changed, clients.api, snapshot, rate_bps)
    if failed := [check for check in checks if check.status == "failed"]:
        raise ConfigError(*(f"{check.name}: {check.detail}; {check.remedy}" for check in failed))
