"""`setup-check`: every check, with the remedy for each failure."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress

import trio
from attrs import asdict, evolve

from botkit import Outage
from botkit.abi import checksummed
from botkit.actors import stop_on_signals
from botkit.config import ConfigError
from botkit.ops import Invocation, table
from bots.quoter.clients.chain import ChainReader
from bots.quoter.clients.connections import Clients, open_clients
from bots.quoter.clients.discovery import Discovery
from bots.quoter.clients.endpoints import check_archive, check_node
from bots.quoter.clients.quotes_check import quotes_checks
from bots.quoter.clients.rate import WrongReference, reference_rate
from bots.quoter.clients.signers import load_signer
from bots.quoter.config import Config
from bots.quoter.config.differences import differences
from bots.quoter.ledger import Ledger, open_ledger
from bots.quoter.midnight.contracts import Ratifier
from bots.quoter.policies.checks import (
    Check,
    account_checks,
    listing_checks,
    market_checks,
    offers_check,
    reference_failure,
)
from bots.quoter.policies.usage import DailyUsage, daily_usage

_MONITOR_SECONDS = 60
_ON_CHAIN = ("chain", "native-balance", "loan-allowance", "ratifier")


async def setup_check(call: Invocation[Config]) -> int:
    config = call.config
    signer, passed = await _signer(config), False
    with trio.CancelScope() as scope, stop_on_signals(scope.cancel):
        async with open_clients(config) as clients:
            while True:
                with open_ledger(config, call.folder.path, scratch=True) as ledger:
                    checks = [signer, *await _run(config, clients, ledger)]
                passed = all(check.status in ("passed", "not-required") for check in checks)
                _report(call, checks, passed=passed)
                if not call.args.monitor:
                    break
                await trio.sleep(_MONITOR_SECONDS)
    return 0 if passed else 1


def _report(call: Invocation[Config], checks: Sequence[Check], *, passed: bool) -> None:
    usage = _usage(call.config)
    archive = f", {usage.archive_calls:,} to the archive" if usage.archive_calls else ""
    remedies = [f"  {check.name}: {check.remedy}" for check in checks if check.remedy]
    ignored, differing = call.config.ignored, list(differences(call.config))
    lines = [
        "Every check passed." if passed else "The quoter is not ready.",
        "",
        *table([(check.name, check.status, check.detail) for check in checks]),
        "",
        f"A day without fills takes about {usage.node_calls:,} calls to the node{archive}"
        f" and {usage.api_requests:,} requests to the API.",
        *(["", f"These settings have no effect here: {', '.join(ignored)}."] if ignored else []),
        *(["", "Unlike in Morpho's quoter 1.0:"] if differing else []),
        *(f"  {item.settings}: {item.here}; there, {item.there}" for item in differing),
        *(["", "What to do:", *remedies] if remedies else []),
    ]
    fields = {
        "checks": [asdict(check) for check in checks],
        "per_day": asdict(usage),
        "ignored": ignored,
        "differences": [asdict(item) for item in differing],
    }
    call.printer.result(
        "setup.checked", lines, "info" if passed else "error", passed=passed, **fields
    )


def _usage(config: Config) -> DailyUsage:
    ratifier = Ratifier(config.maker.ratifier, config.maker.address)
    return daily_usage(
        config.entries,
        allowed_markets=len(config.markets.allowlist),
        cycle_seconds=config.cycle_seconds(),
        lifetime_seconds=config.maker.lifetime_seconds,
        transactions_per_tree=1 if ratifier.needs_signature else 2,
        fill_poll_seconds=config.setup.fill_poll_seconds,
    )


async def _signer(config: Config) -> Check:
    if config.identity.readonly:
        return Check("maker", "not-required", "no key is loaded")
    try:
        signer = await load_signer(config.identity)
    except ConfigError as error:
        return Check("maker", "failed", str(error), "correct the signer, or identity.makerAddress")
    except Outage as outage:
        return Check("maker", "unavailable", str(outage), "check the AWS credentials and key")
    return Check("maker", "passed", f"the signer is {checksummed(signer.address)}")


async def _run(config: Config, clients: Clients, ledger: Ledger) -> list[Check]:
    chain, expected = ChainReader(config, clients.rpc, ledger), config.expected
    rate = reference_rate(config, clients.archive)

    async def account() -> Iterable[Check]:
        reading = await chain.read()
        reading.snapshot()  # a check that was not answered must not be left out
        # With no allowance at all it could never lend, whatever the settings ask for.
        return account_checks(reading.facts, evolve(expected, allowance=expected.allowance or 1))

    async def books() -> Iterable[Check]:
        listings = await clients.api.listings(config.markets.allowlist)
        reading = await chain.read()
        on_chain = market_checks(reading.facts, expected)
        return *on_chain, *listing_checks(reading.snapshot(), listings)

    async def reference() -> Iterable[Check]:
        if not rate:
            return [Check("reference", "not-required", "every rate is hardcoded")]
        try:
            return [Check("reference", "passed", f"{await rate.read()} bps")]
        except WrongReference as error:
            return [reference_failure(str(error))]

    async def offers() -> Iterable[Check]:
        discovery = Discovery(config, clients.rpc, ledger)
        await discovery.catch_up()
        discovery.note_listed(await clients.api.offer_groups())
        return [offers_check(await chain.snapshot())]

    async def quotes() -> Iterable[Check]:
        with suppress(Outage):  # validation gives the floor too
            await clients.api.read_floor(config.contracts.loan_asset_address)
        rate_bps = rate.recent() if rate else None
        return await quotes_checks(config, clients.api, await chain.snapshot(), rate_bps)

    return [
        *[await check_node(endpoint, config) for endpoint in clients.rpc.endpoints()],
        *([await check_archive(rate.rpc, rate.market_id, rate.window_seconds)] if rate else []),
        *await _attempt(account, *_ON_CHAIN),
        *await _attempt(books, "books"),
        *await _attempt(offers, "offers"),
        *await _attempt(reference, "reference"),
        *await _attempt(quotes, "quotes"),
        Check("position-health", "not-required", "sells are reduce-only, so it never borrows"),
    ]


async def _attempt(check: Callable[[], Awaitable[Iterable[Check]]], *names: str) -> list[Check]:
    try:
        return list(await check())
    except Outage as outage:
        remedy = "check that provider's URL, or try again when it is back"
        return [Check(name, "unavailable", str(outage), remedy) for name in names]
