"""The rules by which Morpho's API accepts a payload."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from itertools import combinations

from botkit.abi import ZERO_ADDRESS
from bots.quoter.midnight.deployments import Deployment
from bots.quoter.midnight.offers import Offer, group_id
from bots.quoter.midnight.proofs import Proof
from bots.quoter.midnight.ticks import WAD, div_up, price
from bots.quoter.midnight.trees import Item

SMALLEST_ASSETS = 100 * 10**6  # 100 USDC
MOST_OFFERS = 256
SHORTEST_SECONDS = 300
TICK_SPACING = 4


def broken_rules(
    items: Sequence[Item], deployment: Deployment, markets: Container[bytes], floor_assets: int
) -> list[str]:
    """The names of the rules that a payload breaks. Proofs and signatures are not checked.

    One bad offer is enough for the API to drop the whole payload.
    """
    if not all(map(_has_its_terms, items)):
        return ["ratifier"]
    offers = [item.offer for item in items]
    broken = [
        *_tree_rules(offers),
        *(
            rule
            for offer in offers
            for rule in _offer_rules(offer, deployment, markets, floor_assets)
        ),
    ]
    return list(dict.fromkeys(broken))


def _has_its_terms(item: Item) -> bool:
    kind = item.offer.kind
    return not kind.is_v1 or Proof.decode(kind, item.ratifier_data) is not None


def _offer_rules(
    offer: Offer, deployment: Deployment, markets: Container[bytes], floor_assets: int
) -> Iterator[str]:
    # It is not known by which of a Rate offer's ticks its size is measured, so both must do.
    worth = offer.max_units * price(min(offer.tick, offer.tick_at(offer.start, TICK_SPACING)))
    cap = offer.max_assets or (worth // WAD if offer.buy else div_up(worth, WAD))
    holds = {
        "market_chain_mismatch": offer.market.chain_id == deployment.chain_id,
        "market_triplet": offer.market.id in markets,
        "min_duration": offer.expiry - offer.start >= SHORTEST_SECONDS,
        "min_tick": price(offer.tick) >= WAD // 2,
        "tick_spacing": offer.tick % TICK_SPACING == 0,
        "min_offer_assets_usd": cap >= floor_assets,
        "ratifier": offer.ratifier in deployment.ratifiers,
        "non_empty_callback": offer.callback == ZERO_ADDRESS and not offer.callback_data,
    }
    return (rule for rule, held in holds.items() if not held)


def _tree_rules(offers: Sequence[Offer]) -> Iterator[str]:
    if len(offers) > MOST_OFFERS:
        yield "max_offers_per_tree"
        return
    if len({offer.maker for offer in offers}) > 1:
        yield "mixed_maker"
    if len({offer.ratifier for offer in offers}) > 1:
        yield "mixed_ratifier"
    if len({offer.hash for offer in offers}) < len(offers):
        yield "duplicate_offer_hash"
    groups = defaultdict[bytes, list[Offer]](list)
    for offer in offers:
        groups[offer.group].append(offer)
    for group, members in groups.items():
        if group != group_id(members):
            yield "group_identity"
        terms = {
            (offer.buy, offer.market.loan_token, offer.max_assets, offer.max_units)
            for offer in members
        }
        if len(terms) > 1 or any(_overlap(*pair) for pair in combinations(members, 2)):
            yield "group_consistency"


def _overlap(a: Offer, b: Offer) -> bool:
    return a.market == b.market and a.start < b.expiry and b.start < a.expiry
