"""The policies, against outputs recorded from Morpho's own quoter.

Where botkit departs from that quoter, the test says so and checks the departure on the same case.
"""

from collections import Counter

import pytest
from attrs import evolve

from botkit import config
from botkit.abi import from_hex, to_hex
from bots.quoter.ledger import adoption
from bots.quoter.midnight import blue, ticks
from bots.quoter.midnight.offers import grouped
from bots.quoter.midnight.trees import Tree
from bots.quoter.policies import (
    Book,
    BootstrapSettings,
    Capacities,
    Group,
    LadderSettings,
    Level,
    Limits,
    Maker,
    MarketView,
    Publication,
    Quote,
    Rung,
    Snapshot,
    Standing,
    centre,
    generate,
    levels,
    plan_ladder,
    window,
)
from bots.quoter.policies.bootstrap import bootstrap_assets, bootstrap_rate, clear_of, reached
from bots.quoter.policies.capacity import Exposure, exposure
from bots.quoter.policies.pricing import build_tree
from bots.quoter.policies.safety import MATURED, why_unquotable
from bots.quoter.policies.spread import uncrossed
from bots.quoter.policies.state import NEVER
from tests.support import vectors
from tests.support.midnight import market_of, snake

pytestmark = pytest.mark.vectors

LADDER, BOOTSTRAP = vectors("midnight/ladder"), vectors("midnight/bootstrap")
MARKET = market_of(LADDER["market"])
MAKER = Maker(from_hex(LADDER["maker"]), from_hex(LADDER["ratifier"]), NEVER)  # until maturity
VIEW = MarketView(market=MARKET, credit=0, tick_spacing=4, continuous_fee=0)


def bad_fields(kind, values):
    def text(value):
        return {k: text(v) for k, v in value.items()} if isinstance(value, dict) else str(value)

    try:
        config.parse(kind, text(values), {})
    except config.ConfigError as error:
        return [problem.partition(":")[0] for problem in error.problems]
    return []


def settings_of(kind, values):
    """As they are, since some cases are beyond what a config may hold."""
    kept = {"marketId": from_hex, "groupMode": str, "autoRefill": bool}
    return kind(**{snake(name): kept.get(name, int)(value) for name, value in values.items()})


def quote_of(json):
    sides = (json["lower"], json["higher"])
    rungs = (tuple(Rung(int(r["rateBps"]), int(r["assets"])) for r in side) for side in sides)
    return Quote(int(json["centerRateBps"]), *rungs)


def capacities_of(json):
    buy = [
        int(value) for name, value in json.items() if name.startswith(("higher", "target", "max"))
    ]
    return Capacities(number(json.get("lowerRateCapacityAssets")), min(buy, default=None))


def number(text):
    return None if text is None else int(text)


def limits_of(case):
    return Limits("ladder", 0, 0, int(case["minimumRateBps"]), int(case["maximumRateBps"]))


@pytest.mark.parametrize(
    ("kind", "cases"), [(LadderSettings, LADDER), (BootstrapSettings, BOOTSTRAP)]
)
def test_validation(kind, cases):
    for case in cases["validate"]:
        values = {**cases["baseConfig"], **case["change"]}
        # A departure: a tree holds 256 offers, so 128 rungs a side.
        expected = "rungCount" if int(values.get("rungCount", 0)) > 128 else case["badField"]
        if kind is LadderSettings and int(values["lowerRateBudgetAssets"]) == 0:
            expected = None  # a departure: that ladder only lends
        found = bad_fields(kind, values)
        assert expected in found if expected else not found, case


def test_a_hardcoded_rate_must_keep_every_rung_in_bounds():
    for case in LADDER["hardcoded"]:
        rate = {"strategy": "hardcoded", "hardcodedRateBps": case["rateBps"]}
        found = bad_fields(LadderSettings, {**LADDER["baseConfig"], "targetRate": rate})
        assert found == (["targetRate.hardcodedRateBps"] if case["badField"] else [])


def test_generate():
    for case in LADDER["generate"]:
        settings = settings_of(LadderSettings, case["config"])
        middle = centre(settings, int(case["referenceRateBps"]), None)
        room = capacities_of(case["capacities"])
        bootstrap = number(case["capacities"].get("bootstrapBuyRateBps"))
        ours = generate(settings, middle, room, bootstrap)
        assert_same_but_for_clamped_rungs(ours, quote_of(case["quote"]), settings)


def assert_same_but_for_clamped_rungs(ours, theirs, settings):
    """A departure: the rungs that the reference moves onto a bound are dropped."""
    bounds = settings.minimum_rate_bps, settings.maximum_rate_bps
    assert ours.centre_bps == theirs.centre_bps
    for kept, dropped, rungs in (
        (ours.sells, ours.dropped_sells, theirs.sells),
        (ours.buys, ours.dropped_buys, theirs.buys),
    ):
        missing = Counter(rungs) - Counter(kept)
        assert (len(kept) + dropped, missing.total()) == (len(rungs), dropped)
        assert all(rung.rate_bps in bounds for rung in missing)


def test_decide():
    for case in LADDER["decide"]:
        settings = settings_of(LadderSettings, case["config"])
        rate = int(case["referenceRateBps"])
        active = case["active"] and quote_of(case["active"])
        room = capacities_of(case["capacities"])
        middle = centre(settings, rate, active and active.centre_bps)
        desired = generate(settings, middle, room)
        theirs = quote_of(case["desired"]) if case["desired"] else Quote(middle, (), ())
        assert_same_but_for_clamped_rungs(desired, theirs, settings)

        roomy = evolve(
            settings, target_market_exposure_assets=2**99, maximum_total_exposure_assets=2**99
        )
        time = MARKET.maturity - 300 * 86_400
        views = {settings.market_id: evolve(VIEW, credit=2**90)}
        snapshot = Snapshot(block_number=0, time=time, cash=2**99, markets=views)
        if active:
            start = active.centre_bps - settings.quote_premium_bps
            snapshot = published(
                snapshot, plan_ladder(roomy, snapshot, MAKER, start, always(active))
            )
        plan = plan_ladder(roomy, snapshot, MAKER, rate, always(desired))
        expected = case["decision"] != "rest"
        if case["decision"] == "resize":  # a departure: dust and a new hour cost no gas
            sides = ((active.sells, desired.sells), (active.buys, desired.buys))
            gaps = (abs(total(old) - total(new)) for old, new in sides)
            expected = max(gaps) >= settings.minimum_offer_assets
        assert bool(plan) == expected, case["name"]


def always(quote):
    return lambda *_: quote


def total(rungs):
    return sum(rung.assets for rung in rungs)


def published(snapshot, plan):
    publication = evolve(plan.publication, published_in=0)
    return evolve(snapshot, standings=(Standing(publication, publication.left),))


def test_capacity():
    other = bytes(32)
    for case in LADDER["capacity"]:
        credit, standings = int(case["currentCredit"]), []
        for reservation in case["reservations"]:
            # Held in units here, since the departure that converts assets is tested elsewhere.
            group = Group(b"", True, (0,), int(reservation["assets"]), in_units=True)
            where = (MARKET.id if reservation["sameMarket"] else other,)
            publication = Publication(
                key=b"", kind="unknown", markets=where, groups=(group,), expiry=0
            )
            standings.append(Standing(publication, publication.left))
        views = {
            MARKET.id: evolve(VIEW, credit=credit),
            other: evolve(VIEW, credit=int(case["otherMarketCredit"])),
        }
        snapshot = Snapshot(
            block_number=0,
            time=0,
            cash=int(case["balance"]),
            markets=views,
            standings=tuple(standings),
        )
        caps = int(case["targetMarketExposureAssets"]), int(case["maximumTotalExposureAssets"])
        used = exposure(snapshot, MARKET.id)
        found = Capacities(credit, min(used.cash, used.room(Limits("ladder", *caps, 0, 0))))
        assert found == capacities_of(case["capacities"])


def test_window():
    for case in LADDER["window"]:
        found = window(limits_of(case), int(case["ttm"]), int(case["spacing"]))
        assert (found.lowest, found.highest) == (int(case["lowestTick"]), int(case["highestTick"]))


def test_trees():
    for case in LADDER["trees"]:
        now = int(case["now"])
        spacing = int(case["tickSpacing"])
        quote = quote_of(case["quote"])
        view = evolve(VIEW, tick_spacing=spacing, continuous_fee=int(case["continuousFee"]))
        snapshot = Snapshot(block_number=0, time=now, cash=0, markets={MARKET.id: view})
        if case.get("error") in ("market-matured", "rate-window-empty"):
            reason = why_unquotable(snapshot, MARKET.id, limits_of(case))
            assert reason
            assert (reason == MATURED) == (case["error"] == "market-matured")
            continue
        allowed = window(limits_of(case), MARKET.maturity - now, spacing)
        ours = levels(quote, allowed, number(case["bootstrapBuyTick"]))
        if case.get("error") == "empty-ladder":
            assert not ours
            continue
        # A departure: the reference rounds buys up, against the maker. So ours are a step lower,
        # unless the rate falls on a tick or outside the window.
        their_buys = {}
        for rung in quote.buys:
            wanted = ticks.rate_price(rung.rate_bps, allowed.seconds_left)
            tick = max(
                allowed.lowest, min(ticks.tick_at_or_above(wanted, spacing), allowed.highest)
            )
            their_buys[tick] = their_buys.get(tick, 0) + rung.assets
            mine = allowed.tick(rung.rate_bps, buy=True)
            assert ticks.price(mine) <= wanted or mine == allowed.lowest
            assert ticks.price(mine + spacing) > wanted or mine == allowed.highest
        theirs = [x for x in ours if not x.buy] + [Level(True, *x) for x in their_buys.items()]
        per_book = case["quote"]["groupMode"] == "per-book"
        tree = capped_in_assets(build_tree(theirs, MAKER, view, now, per_book=per_book))
        found = [
            {"buy": o.buy, "tick": str(o.tick), "maxAssets": str(o.max_assets)} for o in tree.offers
        ]
        assert found == case["offers"]
        group_ids = dict.fromkeys(to_hex(offer.group) for offer in tree.offers)
        assert list(group_ids) == [group["groupId"] for group in case["groups"]]
        assert to_hex(tree.root) == case["root"]


def capped_in_assets(built):
    """A departure: our caps are in units. This is the tree with each as the assets it is worth."""
    tree, groups = built
    offers = []
    for group in groups:
        members = [offer for offer in tree.offers if offer.group == group.id]
        assert all((offer.max_units, offer.max_assets) == (group.cap, 0) for offer in members)
        caps = {"max_units": 0, "max_assets": group.assets(group.cap)}
        offers += grouped([evolve(offer, **caps) for offer in members])
    return Tree.of(offers)


def test_remaining():
    """A departure: `consumed` comes from the chain. These cases give what it would say."""
    for case in LADDER["remaining"]:
        consumed = {indexed["id"]: int(indexed["consumed"]) for indexed in case["indexed"]}
        groups = []
        for group in case["groups"]:
            rungs = [r for r in case["quote"][group["side"]] if r["index"] in group["rungIndexes"]]
            cap = sum(int(rung["assets"]) for rung in rungs)
            groups.append(
                Group(from_hex(group["groupId"]), group["side"] == "higher", (4000,), cap)
            )
        used = tuple(consumed.get(to_hex(group.id), 0) for group in groups)
        publication = Publication(
            key=b"", kind="ladder", markets=(), groups=tuple(groups), expiry=0, consumed=used
        )
        standing = Standing(publication, publication.left)
        active = quote_of(case["active"]) if case["active"] else Quote(0, (), ())
        assert standing.assets(buy=False) == total(active.sells)
        assert standing.assets(buy=True) == total(active.buys)


def test_spread():
    for case in LADDER["spread"]:
        buys, sells = (
            [int(o["tick"]) for o in case["book"] if o["buy"] == buy] for buy in (True, False)
        )
        book = Book(max(buys, default=None), min(sells, default=None))
        wanted = [Level(offer["buy"], int(offer["tick"]), 1) for offer in case["prospective"]]
        # A departure: a sell never ties with a buy, not even with the maker's own bootstrap.
        ties = any(not level.buy and level.tick == book.highest_buy for level in wanted)
        assert (uncrossed(wanted, book) == wanted) == (case["ok"] and not ties), case


def test_bootstrap_decisions():
    for case in BOOTSTRAP["decide"]:
        settings, decision = settings_of(BootstrapSettings, case["config"]), case["decision"]
        credit, *used = (
            int(case["position"][k])
            for k in ("credit", "cashBalance", "marketExposure", "totalExposure")
        )
        why = decision.get("reason", decision["kind"])
        assert reached(settings, credit) == (why == "target-reached")
        if why not in ("target-reached", "auto-refill-disabled"):
            offer = decision.get("offer", {"assets": 0})
            assert bootstrap_assets(settings, credit, Exposure(*used)) == int(offer["assets"])
        if "offer" in decision:
            target, theirs = int(case["rate"]["rateBps"]), int(decision["offer"]["rateBps"])
            # A departure: where the reference moves its rate onto a bound, there is no offer.
            clamped = theirs != target + settings.premium_bps
            assert bootstrap_rate(settings, target, 0) == (None if clamped else theirs)


def test_bootstrap_keeps_clear_of_the_book():
    base = settings_of(BootstrapSettings, BOOTSTRAP["baseConfig"])
    market = market_of(BOOTSTRAP["market"])
    maker = Maker(from_hex(BOOTSTRAP["maker"]), from_hex(BOOTSTRAP["ratifier"]), NEVER)
    for case in BOOTSTRAP["crossBook"]:
        bounds = limits_of(case)
        settings = evolve(
            base, minimum_rate_bps=bounds.minimum_rate_bps, maximum_rate_bps=bounds.maximum_rate_bps
        )
        now = int(case["now"])
        spacing = int(case["spacing"])
        sell = number(case["lowestSellTick"])
        allowed = window(bounds, market.maturity - now, spacing)
        found = clear_of(settings, int(case["rateBps"]), sell, allowed)
        theirs = case["result"]
        # A departure: the reference lets a rate pass the bound by less than a basis point.
        if not theirs or (tick := int(theirs["tick"])) < allowed.lowest:
            assert found is None
            continue
        assert found[1] in allowed
        assert sell is None or found[1] < sell
        # A departure: buys round down, so ours is a step lower, or clear without giving way.
        assert found[1] in (tick, tick - spacing) or found[0] == int(case["rateBps"]), case
        level = Level(True, tick, int(case["assets"]))
        tree = capped_in_assets(build_tree([level], maker, evolve(VIEW, market=market), now))
        assert to_hex(tree.offers[0].group) == theirs["group"]


def test_reference_rate():
    words = {"reference-stale": "stale", "reference-checkpoint": "order", "reference-rate": "zero"}
    for case in BOOTSTRAP["referenceRate"]:
        start, latest = (
            blue.Checkpoint(int(case[k]["timestamp"]), int(case[k]["supplyAssetsPerWadShares"]))
            for k in ("start", "latest")
        )
        now = int(case["now"])
        if -30 <= now - latest.timestamp < 0:  # a departure: a clock may be a little slow
            assert outcome(start, latest, now) == outcome(start, latest, latest.timestamp)
        elif "error" in case:
            assert words[case["error"]] in outcome(start, latest, now)
        else:
            assert outcome(start, latest, now) == case["rateBps"]


def outcome(*arguments):
    try:
        return str(blue.average_rate_bps(*arguments))
    except blue.NoRate as error:
        return str(error)


def test_state_files(tmp_path):
    state = vectors("midnight/state")
    for file in state["files"]:
        (tmp_path / file["name"]).write_text(file["text"])
    whose = (
        tmp_path,
        8453,
        from_hex(state["maker"]),
        [from_hex(market_id) for market_id in state["marketIds"]],
    )
    assert sorted(map(to_hex, adoption.ladder_groups(*whose))) == sorted(state["ladderGroupIds"])
    assert sorted(map(to_hex, adoption.bootstrap_groups(*whose))) == sorted(
        state["bootstrapGroupIds"]
    )
