"""`setup-check`: every check, with the remedy for each failure."""

from collections.abc import Awaitable, Callable, Iterable

import trio
from attrs import asdict

from botkit import Outage
from botkit.abi import checksummed
from botkit.actors import stop_on_signals
from botkit.chain import Rpc
from botkit.config import ConfigError
from botkit.ops import Invocation, table
from botkit.reads import HttpClient
from bots.quoter.config import Config
from bots.quoter.desk import Desk, open_desk
from bots.quoter.policies.checks import Check, account_checks, book_checks, offers_check
from bots.quoter.reference_rate import WrongReference
from bots.quoter.signers import load_signer

_MONITOR_SECONDS = 60
_ON_CHAIN = ("chain", "native-balance", "loan-allowance", "ratifier")


async def setup_check(call: Invocation[Config]) -> int:
    signer, passed = await _signer(call.config), False
    with trio.CancelScope() as scope, stop_on_signals(scope.cancel):
        while True:
            async with open_desk(call.config, call.folder.path, scratch=True) as desk:
                checks = [signer, *await _run(desk)]
            passed = all(check.status in ("passed", "not-required") for check in checks)
            lines = ["Every check passed." if passed else "The quoter is not ready.", ""]
            lines += table([(c.name, c.status, c.detail) for c in checks])
            remedies = [f"  {c.name}: {c.remedy}" for c in checks if c.remedy]
            lines += ["", "What to do:", *remedies] if remedies else []
            found = [asdict(check) for check in checks]
            call.printer.result(
                "setup.checked", lines, "info" if passed else "error", passed=passed, checks=found
            )
            if not call.args.monitor:
                break
            await trio.sleep(_MONITOR_SECONDS)
    return 0 if passed else 1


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


async def _run(desk: Desk) -> list[Check]:
    observer = desk.observer

    async def account() -> Iterable[Check]:
        return account_checks((await observer.read_chain())[1], observer.expected)

    async def books() -> Iterable[Check]:
        listings = await observer.api.listings(desk.config.markets.allowlist)
        snapshot, facts = await observer.read_chain()
        return book_checks(facts, observer.expected, snapshot.time, listings)

    async def reference() -> Iterable[Check]:
        if not observer.reference:
            return [Check("reference", "not-required", "every rate is hardcoded")]
        try:
            return [Check("reference", "passed", f"{await observer.reference.read()} bps")]
        except WrongReference as error:
            return [Check("reference", "failed", str(error), "check markets.referenceMarketId")]

    async def offers() -> Iterable[Check]:
        await observer.discover()
        return [offers_check((await observer.read_chain())[0])]

    async def nodes() -> Iterable[Check]:
        chain = desk.config.chain
        for number, url in enumerate((chain.rpc_url, *chain.fallback_rpc_urls), 1):
            async with HttpClient(f"rpc-{number}", url) as http:
                await Rpc(http, chain.id).head(max_age_seconds=60)
        return [Check("fallbacks", "passed", f"each of the {number} nodes answers")]

    return [
        *await _attempt(account, *_ON_CHAIN),
        *(await _attempt(nodes, "fallbacks") if desk.config.chain.fallback_rpc_urls else ()),
        *await _attempt(books, "books"),
        *await _attempt(reference, "reference"),
        *await _attempt(offers, "offers"),
        Check("position-health", "not-required", "sells are reduce-only, so it never borrows"),
    ]


async def _attempt(check: Callable[[], Awaitable[Iterable[Check]]], *names: str) -> list[Check]:
    try:
        return list(await check())
    except Outage as outage:
        remedy = "check that provider's URL, or try again when it is back"
        return [Check(name, "unavailable", str(outage), remedy) for name in names]
