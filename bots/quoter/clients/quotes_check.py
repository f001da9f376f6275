"""The setup check that plans what a config would quote, and has the API validate it."""

from collections.abc import Iterable

from attrs import evolve

from botkit.abi import short
from bots.quoter.clients.api import MorphoApi
from bots.quoter.config import Config, TransactionCaps
from bots.quoter.policies import Snapshot
from bots.quoter.policies.checks import Check, listing_problem
from bots.quoter.policies.decision import Decision
from bots.quoter.policies.full_funding import decisions_at_full_funding
from bots.quoter.policies.safety import MATURED, why_unquotable
from bots.quoter.policies.settings import Entry

_REMEDIES = {
    "group_consistency": "the API takes one offer to a group, so use groupMode: shared-rung",
    "min_offer_assets_usd": "raise minimumOfferAssets, or offerSize, above the API's size floor",
    "ratifier": "use another contracts.ratifierAddress",
}


async def quotes_checks(
    config: Config, api: MorphoApi, snapshot: Snapshot, rate_bps: int | None
) -> list[Check]:
    """One check for each entry, except those whose market or rate fails another check."""
    listings = await api.listings(config.quoted_markets)
    views = {
        market_id: evolve(view, reference_rate_bps=rate_bps, halted=None)
        for market_id, view in snapshot.markets.items()
        if not view.stale and not listing_problem(view.market, listings.get(market_id))
    }
    checks = []
    for entry in (entry for entry in config.entries if entry.market_id in views):
        known = evolve(snapshot, markets=views, standings=(), floor_assets=api.floor.assets)
        if (reason := why_unquotable(known, entry.market_id, entry.limits)) == MATURED:
            continue
        if reason:
            checks.append(_failure(entry, reason))
        elif decisions := list(
            decisions_at_full_funding(entry, config.entries, known, config.maker)
        ):
            checks.append(await _check(entry, decisions, api, config.caps))
    return checks


async def _check(
    entry: Entry, decisions: Iterable[Decision], api: MorphoApi, caps: TransactionCaps
) -> Check:
    offers, notices = 0, list[str]()
    for decision in decisions:
        plan, outlook = decision.plan, decision.outlook
        if outlook.problem:
            return _failure(entry, outlook.problem)
        if plan and plan.omissions.under_floor:
            reason = f"some of its offers are under the API's size floor of {api.floor.assets:,}"
            return _failure(entry, reason, _REMEDIES["min_offer_assets_usd"])
        if plan and plan.tree:
            if breach := caps.breach(plan.tree):
                return _failure(entry, breach, "raise that cap, or lower rungCount")
            if rules := await api.broken_rules(plan.tree):
                remedies = (_REMEDIES[rule] for rule in rules if rule in _REMEDIES)
                return _failure(entry, f"the API refuses it: {', '.join(rules)}", *remedies)
            offers += len(plan.tree.offers)
        elif not (offers or outlook.notice):
            return _failure(entry, "its caps leave no room for one offer")
        notices += [outlook.notice] if outlook.notice else []
    detail = "; ".join([f"the API accepts {_name(entry)}, {offers} offers in all", *notices[:1]])
    return Check("quotes", "passed", detail)


def _name(entry: Entry) -> str:
    return f"the {entry.limits.strategy} in {short(entry.market_id)}"


def _failure(entry: Entry, reason: str, *remedies: str) -> Check:
    remedy = "; ".join(remedies) or "change its settings; `botkit quoter plan` draws them"
    return Check("quotes", "failed", f"{_name(entry)} cannot be quoted: {reason}", remedy)
