"""The setup checks: what must hold before the maker quotes, and what to do where it does not."""

from collections.abc import Iterator, Mapping
from typing import Literal

from attrs import frozen

from botkit.abi import checksummed, short
from bots.quoter.midnight.market import Market
from bots.quoter.policies.state import SHORTEST_LIFETIME_SECONDS, Snapshot

Status = Literal["passed", "failed", "unavailable", "not-required"]


@frozen
class Check:
    """A failure that is not `fatal` keeps one market unquoted, and the others go on."""

    name: str
    status: Status
    detail: str
    remedy: str = ""
    fatal: bool = True


@frozen(kw_only=True)
class Expected:
    midnight: bytes
    loan_token: bytes
    ratifier: bytes
    reserve_wei: int
    allowance: int


@frozen(kw_only=True)
class Facts:
    """As the chain has them. None where a call reverted or found no contract."""

    ether_wei: int
    allowance: int | None
    authorised: bool | None
    ratifier_midnight: bytes | None
    markets: Mapping[bytes, Market | None]


@frozen
class Listing:
    """A market as the API has it."""

    loan_token: bytes
    maturity: int
    has_book: bool


def verdict(name: str, passed: bool, detail: str, remedy: str) -> Check:
    return Check(name, "passed", detail) if passed else Check(name, "failed", detail, remedy)


def account_checks(facts: Facts, expected: Expected) -> Iterator[Check]:
    midnight, ratifier = checksummed(expected.midnight), checksummed(expected.ratifier)
    found = facts.authorised is not None
    detail = f"Midnight is {'' if found else 'not '}at {midnight}"
    yield verdict("chain", found, detail, "check contracts.midnightAddress and chain.rpcUrl")

    detail = f"{facts.ether_wei:,} wei, against a reserve of {expected.reserve_wei:,}"
    remedy = "send ether to the maker, or lower setup.nativeReserveWei"
    yield verdict("native-balance", facts.ether_wei >= expected.reserve_wei, detail, remedy)

    if facts.allowance is None:
        yield Check("loan-allowance", "failed", "no token", "check contracts.loanAssetAddress")
    else:
        amount = "unlimited" if facts.allowance >= 2**128 else f"{facts.allowance:,}"
        detail = f"{amount}, against {expected.allowance:,}"
        remedy = f"from the maker, call approve({midnight}, amount) on the loan token"
        yield verdict("loan-allowance", facts.allowance >= expected.allowance, detail, remedy)

    if facts.ratifier_midnight != expected.midnight:
        detail = "it does not serve this Midnight"
        yield Check("ratifier", "failed", detail, "check contracts.ratifierAddress")
    else:
        detail = f"{ratifier} is {'' if facts.authorised else 'not '}authorised"
        remedy = f"from the maker, call setIsAuthorized({ratifier}, true, maker) on Midnight"
        yield verdict("ratifier", bool(facts.authorised), detail, remedy)


def book_checks(
    facts: Facts, expected: Expected, time: int, listings: Mapping[bytes, Listing] | None
) -> Iterator[Check]:
    """With no `listings`, only what the chain can say."""
    for market_id, market in facts.markets.items():
        listing, fatal = (listings or {}).get(market_id), True
        if market is None:
            problem = "is not on chain"
        elif market.loan_token != expected.loan_token:
            problem = "lends another token than contracts.loanAssetAddress"
        elif market.maturity - time < SHORTEST_LIFETIME_SECONDS:
            problem, fatal = "has matured", False
        elif listings is None:
            continue
        elif not (listing and listing.has_book):
            problem = "is not listed by the API, or has no book"
        elif (listing.loan_token, listing.maturity) != (market.loan_token, market.maturity):
            problem = "has other terms in the API than on chain"
        else:
            yield Check("books", "passed", f"{short(market_id)} is listed and has a book")
            continue
        remedy = "correct its id, or take it out of markets.allowlist"
        yield Check("books", "failed", f"{short(market_id)} {problem}", remedy, fatal)


def offers_check(snapshot: Snapshot) -> Check:
    unknown = [each for each in snapshot.standings if each.publication.kind == "unknown"]
    if count := sum(left > 0 for each in unknown for left in each.left):
        remedy = "wait until they expire, or run `botkit quoter invalidate`"
        detail = f"{count} live groups of the maker's are not this bot's"
        return Check("offers", "failed", detail, remedy, fatal=False)
    return Check("offers", "passed", "every live group of the maker's is this bot's")
