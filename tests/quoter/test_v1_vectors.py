"""The Price and Rate ratifiers' formats and stand-ins, against what Morpho's contracts did."""

from itertools import islice

import pytest
from attrs import evolve

from botkit.abi import Call, Contract, from_hex, keccak, selector, sized, to_hex, words
from botkit.testing import Reverted
from bots.quoter.midnight import contracts, payload, rates, ticks
from bots.quoter.midnight.contracts import Midnight, Ratifier
from bots.quoter.midnight.deployments import DEPLOYMENTS, RatifierKind
from bots.quoter.midnight.offers import NO_GROUP, OFFER_ABI, grouped
from bots.quoter.midnight.proofs import Proof
from bots.quoter.midnight.trees import Item, Tree, padding_leaf, proven_root
from bots.quoter.sandbox.stand_ins import StandIns, take
from tests.support import vectors
from tests.support.midnight import argument, market_of, offer_of, snake, stand_in

pytestmark = pytest.mark.vectors

KINDS = {"price": RatifierKind.PRICE, "rate": RatifierKind.RATE}
SIGNATURES = {
    "setIsAuthorized": "setIsAuthorized(address,bool,address)",
    "setConsumed": contracts.SET_CONSUMED,
    "setIsRootRatified": contracts.SET_RATIFIED,
    "setIsRootRatifiedWithSig": (
        "setIsRootRatifiedWithSig(address,bytes32,uint256,bool,uint128,uint256,uint8,bytes32,bytes32)"
    ),
}


@pytest.fixture(scope="module")
def v1():
    return vectors("midnight/ratifiers-v1")


def entry_of(entry, v1):
    terms = {
        snake(name): argument(entry[name]) for name in ("rate", "allowedTaker") if name in entry
    }
    return evolve(offer_of(entry["offer"], v1["markets"]), **terms)


def changed(value, changes):
    names = {"leafIndex": "index"}
    return evolve(value, **{names.get(k, snake(k)): argument(v) for k, v in changes.items()})


def revert_data(result):
    special = {"empty": b"", "Panic(0x11)": selector("Panic(uint256)") + words(0x11)}
    return special.get(result, selector(f"{result}()") if result.isalpha() else None)


def is_ratified(node, item, taker):
    """What the ratifier returns, or the data with which it reverts."""
    offer = item.offer.encoded
    data = selector(f"isRatified({OFFER_ABI},bytes,address)")
    data += words(3 * 32, 3 * 32 + len(offer), taker) + offer + sized(item.ratifier_data)
    try:
        return node.read(Call(item.offer.ratifier, data, "isRatified", bytes))
    except Reverted as reverted:
        return reverted.data


def ratifier_at(time, v1, tree, *, ratified):
    """A node whose newest block is at `time`, with the tree's flag set as asked."""
    node, first = stand_in(market_of(v1["markets"][0]), int(time) - 2), tree.offers[0]
    ratifier = Ratifier(first.ratifier, first.maker)
    node.transact(first.maker, (ratifier.ratify if ratified else ratifier.revoke)(tree.root))
    assert node.head.timestamp == int(time)
    return node


def expected(result, v1):
    return from_hex(v1["constants"]["isRatifiedSuccess"]) if result == "ok" else revert_data(result)


def test_addresses_topics_and_padding(v1):
    served = [chain for chain in v1["chains"] if int(chain["chainId"]) in DEPLOYMENTS]
    assert served
    for chain in served:
        ratifiers = DEPLOYMENTS[int(chain["chainId"])].ratifiers
        assert ratifiers[from_hex(chain["ratifier"])] is KINDS[chain["kind"]]
    assert set(map(to_hex, contracts.ROOT_TOPICS)) == set(v1["constants"]["topics"].values())
    padding = {name: to_hex(padding_leaf(kind)) for name, kind in KINDS.items()}
    assert padding == v1["constants"]["paddingLeaf"]


def test_leaves(v1):
    for case in v1["leaves"]:
        offer, kind = entry_of(case, v1), KINDS[case["kind"]]
        assert to_hex(offer.leaf(kind)) == case["leaf"]
        assert to_hex(evolve(offer, group=NO_GROUP).leaf(kind)) == case["memberHash"]


def test_groups_trees_proofs_and_payloads(v1):
    for case in v1["trees"]:
        recorded = [entry_of(entry, v1) for entry in case["entries"]]
        bare = (evolve(offer, group=NO_GROUP) for offer in recorded)
        groups = [grouped(list(islice(bare, int(size)))) for size in case["groupSizes"]]
        tree = Tree.of([offer for group in groups for offer in group])
        assert list(tree.offers) == recorded
        assert (tree.height, to_hex(tree.root)) == (int(case["height"]), case["root"])
        assert [to_hex(leaf) for leaf in tree.levels[0]] == case["leaves"]
        items = tree.items(None)
        for proof in case["proofs"]:
            item = items[int(proof["leafIndex"])]
            assert to_hex(item.ratifier_data) == proof["ratifierData"]
            assert proven_root(item) == tree.root
        assert to_hex(keccak(payload.inflate(payload.encode(items)))) == case["itemsAbiKeccak"]
        if "payload" in case:
            assert payload.decode(from_hex(case["payload"])) == items


def test_best_ticks(v1):
    for case in v1["bestTicks"]:
        terms = (int(case[name]) for name in ("rate", "ttm", "spacing"))
        assert rates.best_tick(*terms, buy=case["buy"]) == int(case["tick"])


def test_the_rate_bound(v1):
    maturity = int(v1["markets"][1]["maturity"])
    for case in (case for case in v1["bounds"] if case["bound"] and case["price"]):
        rate, seconds_left, buy = int(case["rate"]), maturity - int(case["now"]), case["buy"]
        assert rates.price_bound(rate, seconds_left, buy=buy) == int(case["bound"])
        tick, best = int(case["tick"]), rates.best_tick(rate, seconds_left, 1, buy=buy)
        assert ticks.price(tick) == int(case["price"])
        assert (tick <= best if buy else tick >= best) == (case["result"] == "ok")


def test_the_rate_stand_in_keeps_the_bounds(v1):
    model = next(entry_of(case, v1) for case in v1["leaves"] if case["kind"] == "rate")
    taker = from_hex(v1["accounts"]["taker"]["address"])
    model = evolve(
        model,
        market=market_of(v1["markets"][1]),
        ratifier=from_hex(v1["ratifiers"]["rate"]),
        allowed_taker=taker,
        callback_data=b"",
    )
    for case in v1["bounds"]:
        offer = evolve(model, buy=case["buy"], rate=int(case["rate"]), tick=int(case["tick"]))
        tree = Tree.of([offer])
        node = ratifier_at(case["now"], v1, tree, ratified=True)
        assert is_ratified(node, tree.items(None)[0], taker) == expected(case["result"], v1), case


def test_the_stand_ins_make_the_checks_in_order(v1):
    for checks in v1["checks"]:
        kind, tree = KINDS[checks["kind"]], Tree.of([entry_of(e, v1) for e in checks["entries"]])
        assert to_hex(tree.root) == checks["root"]
        for case in checks["cases"]:
            item = tree.items(None)[int(case["entry"])]
            proof = changed(Proof.decode(kind, item.ratifier_data), case.get("dataChange", {}))
            data = from_hex(case["rawData"]) if "rawData" in case else proof.encode(kind)
            item = Item(changed(item.offer, case.get("offerChange", {})), data)
            node = ratifier_at(case["now"], v1, tree, ratified=case["ratified"])
            answer = is_ratified(node, item, from_hex(case["taker"]))
            assert answer == expected(case["result"], v1), case["name"]
            if case["result"] in ("ok", "InvalidProof", "LeafIndexOutOfRange", "empty"):
                proven = proven_root(Item.received(item.offer, data))
                assert (proven == tree.root) == (case["result"] == "ok"), case["name"]


def call_of(step, sender, v1):
    if step["op"] != "take":
        return Contract(from_hex(step["to"])).call(SIGNATURES[step["op"]], *argument(step["args"]))
    recorded = v1["items"][int(step["item"])]
    item = Item(offer_of(recorded["offer"], v1["markets"]), from_hex(recorded["ratifierData"]))
    return take(item.at(int(step["tick"])), int(step["units"]), sender)


def test_the_stand_ins_replay_the_steps(v1):
    accounts = {name: from_hex(account["address"]) for name, account in v1["accounts"].items()}
    midnight = Midnight(from_hex(v1["midnight"]), accounts["maker"])
    node = stand_in(market_of(v1["markets"][0]), int(v1["steps"][0]["now"]) - 100)
    for account in accounts.values():
        StandIns(node).fund(account, 10**18)
    for step in v1["steps"]:
        if gap := int(step["now"]) - node.head.timestamp - 1:
            node.mine(gap)
        sender = accounts[step["from"]]
        call = call_of(step, sender, v1)
        if "error" in step:
            with pytest.raises(Reverted) as reverted:
                node.transact(sender, call)
            assert reverted.value.data == revert_data(step["error"]), step["name"]
        else:
            result = node.transact(sender, call).result
        if "consumed" in step:
            group = from_hex(v1["items"][int(step["item"])]["offer"]["group"])
            found = [*call.parse(result.output), node.read(midnight.consumed(group))]
            assert found == [int(step[k]) for k in ("buyerAssets", "sellerAssets", "consumed")]
        if "log" in step:
            ((_, topics, data),) = result.logs
            assert {"topics": list(map(to_hex, topics)), "data": to_hex(data)} == step["log"]
            assert (to_hex(call.data), to_hex(result.output)) == (step["data"], step["output"])
        if "after" in step:
            maker, root = argument(step["args"][:2])
            read = Contract(call.to).call(
                "ratification(address,bytes32)", maker, root, returns="bool,uint128"
            )
            assert list(node.read(read)) == argument(step["after"]), step["name"]
            assert node.read(Ratifier(call.to, maker).accepts(root)) == step["after"][0]
