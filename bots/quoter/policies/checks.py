"""The setup checks: what must hold before the maker quotes, and what to do where it does not."""

from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Final, Literal

from attrs import frozen

from botkit.abi import checksummed, short
from bots.quoter.midnight.market import Market
from bots.quoter.policies.state import SHORTEST_LIFETIME_SECONDS, Snapshot

Status = Literal["passed", "failed", "unavailable", "not-required"]


@frozen
class Check:
    """The outcome of one setup check, with what to do if it did not pass."""

    name: str
    status: Status
    detail: str
    remedy: str = ""


@frozen
class Objection:
    """A failed check, with the endpoint whose answers failed it, and their block if known."""

    check: Check
    endpoint: str
    block_number: int | None

    def __str__(self) -> str:
        return f"setup check `{self.check.name}` failed: {self.check.detail}; {self.check.remedy}"


def confirms(first: Objection, second: Objection, endpoints: int) -> bool:
    """Whether the same check failed at a later block, and on another endpoint if there is one."""
    if first.block_number is None or second.block_number is None:
        later = first.block_number == second.block_number
    else:
        later = second.block_number > first.block_number
    elsewhere = endpoints == 1 or second.endpoint != first.endpoint
    return first.check.name == second.check.name and later and elsewhere


class Unanswered(Enum):
    """Stands for a read that the node did not answer. No check is judged by one."""

    UNANSWERED = "unanswered"


UNANSWERED: Final = Unanswered.UNANSWERED


@frozen(kw_only=True)
class Expected:
    """What the settings say that the chain must show."""

    midnight: bytes
    loan_token: bytes
    ratifier: bytes
    reserve_wei: int
    allowance: int


@frozen(kw_only=True)
class Facts:
    """What the chain shows the setup checks. None where a call reverted or found no contract."""

    ether_wei: int | Unanswered
    allowance: int | Unanswered | None
    authorised: bool | Unanswered | None
    ratifier_midnight: bytes | Unanswered | None
    markets: Mapping[bytes, Market | None]
    cash_on_offer: int  # what the bot's live buys would spend, as far as they could be read


@frozen
class ListedMarket:
    """A market as the API has it."""

    loan_token: bytes
    maturity: int
    has_book: bool


def verdict(name: str, passed: bool, detail: str, remedy: str) -> Check:
    return Check(name, "passed", detail) if passed else Check(name, "failed", detail, remedy)


def account_checks(facts: Facts, expected: Expected) -> Iterator[Check]:
    """The checks of the maker's account, as far as the facts were answered."""
    midnight, ratifier = checksummed(expected.midnight), checksummed(expected.ratifier)
    if facts.authorised is not UNANSWERED:
        found = facts.authorised is not None
        detail = f"Midnight is {'' if found else 'not '}at {midnight}"
        yield verdict("chain", found, detail, "check contracts.midnightAddress and chain.rpcUrl")

    if facts.ether_wei is not UNANSWERED:
        detail = f"{facts.ether_wei:,} wei, against a reserve of {expected.reserve_wei:,}"
        remedy = "send ether to the maker, or lower setup.nativeReserveWei"
        yield verdict("native-balance", facts.ether_wei >= expected.reserve_wei, detail, remedy)

    if facts.allowance is None:
        yield Check("loan-allowance", "failed", "no token", "check contracts.loanAssetAddress")
    elif facts.allowance is not UNANSWERED:
        amount = "unlimited" if facts.allowance >= 2**128 else f"{facts.allowance:,}"
        detail = f"{amount}, against {expected.allowance:,}"
        remedy = f"from the maker, call approve({midnight}, amount) on the loan token"
        yield verdict("loan-allowance", facts.allowance >= expected.allowance, detail, remedy)

    if facts.ratifier_midnight not in (expected.midnight, UNANSWERED):
        detail = "it does not serve this Midnight"
        yield Check("ratifier", "failed", detail, "check contracts.ratifierAddress")
    elif facts.authorised is not UNANSWERED:
        detail = f"{ratifier} is {'' if facts.authorised else 'not '}authorised"
        remedy = f"from the maker, call setIsAuthorized({ratifier}, true, maker) on Midnight"
        yield verdict("ratifier", bool(facts.authorised), detail, remedy)


def market_checks(facts: Facts, expected: Expected) -> Iterator[Check]:
    """A failure for each allowed market that the chain says can never be quoted."""
    for market_id, market in facts.markets.items():
        if market is None:
            yield _market_failure(market_id, "is not on chain")
        elif market.loan_token != expected.loan_token:
            yield _market_failure(market_id, "lends another token than contracts.loanAssetAddress")


def listing_problem(market: Market, listing: ListedMarket | None) -> str | None:
    """Why takers would not find a market's offers through the API."""
    if not (listing and listing.has_book):
        return "is not listed by the API, or has no book"
    if (listing.loan_token, listing.maturity) != (market.loan_token, market.maturity):
        return "has other terms in the API than on chain"
    return None


def listing_checks(snapshot: Snapshot, listings: Mapping[bytes, ListedMarket]) -> Iterator[Check]:
    """Whether each market can be quoted now. A running bot withdraws from one that cannot."""
    for market_id, view in snapshot.markets.items():
        if snapshot.seconds_left(market_id) < SHORTEST_LIFETIME_SECONDS:
            yield _market_failure(market_id, "has matured")
        elif view.stale:
            yield _market_failure(market_id, "cannot be read from Midnight")
        elif problem := listing_problem(view.market, listings.get(market_id)):
            yield _market_failure(market_id, problem)
        else:
            yield Check("books", "passed", f"{short(market_id)} is listed and has a book")


def _market_failure(market_id: bytes, problem: str) -> Check:
    remedy = "correct its id, or take it out of markets.allowlist"
    return Check("books", "failed", f"{short(market_id)} {problem}", remedy)


def reference_failure(problem: str) -> Check:
    return Check("reference", "failed", problem, "check markets.referenceMarketId")


def offers_check(snapshot: Snapshot) -> Check:
    unknown = [
        standing for standing in snapshot.standings if standing.publication.kind == "unknown"
    ]
    if count := sum(left > 0 for standing in unknown for left in standing.left):
        remedy = "wait until they expire, or run `botkit quoter invalidate`"
        detail = f"{count} live groups of the maker's are not this bot's"
        return Check("offers", "failed", detail, remedy)
    return Check("offers", "passed", "every live group of the maker's is this bot's")
