"""Midnight's maths and formats, against outputs recorded from Morpho's SDK and contracts."""

from types import SimpleNamespace

import pytest
from attrs import evolve

from botkit.abi import Contract, decode, from_hex, keccak, selector, to_hex, words
from botkit.chain import LocalSigner
from botkit.config import Secret
from botkit.testing import Reverted, simulate
from bots.quoter.midnight import contracts, payload, ticks
from bots.quoter.midnight.contracts import Midnight, Ratifier
from bots.quoter.midnight.deployments import BASE, RatifierKind
from bots.quoter.midnight.events import position_event
from bots.quoter.midnight.market import MAX_CAP, Position
from bots.quoter.midnight.offers import NO_GROUP, group_id
from bots.quoter.midnight.trees import Item, Tree, padding_leaf, proven_root, tree_type_hash
from bots.quoter.sandbox.stand_ins import StandIns, take
from tests.support import vectors
from tests.support.midnight import argument, market_of, offer_of, stand_in

pytestmark = pytest.mark.vectors


def or_none(function, *numbers):
    try:
        return str(function(*map(int, numbers)))
    except ValueError:
        return None


def test_ticks():
    cases = vectors("midnight/ticks")
    table = words(*map(ticks.price, range(ticks.MAX_TICK + 1)))
    assert to_hex(keccak(table)) == cases["priceTableKeccak"]
    for case in cases["tickToPrice"]:
        assert or_none(ticks.price, case["tick"]) == case["price"]
        assert or_none(ticks.period_rate, case["tick"]) == case["periodRate"]
    for case in cases["priceToTick"]:
        assert or_none(ticks.tick_at_or_above, case["price"], case["spacing"]) == case["tick"]
    for case in cases["tickToApr"]:
        assert or_none(ticks.apr, case["tick"], case["ttm"]) == case["aprWad"]
    for case in cases["rateToTick"]:
        assert or_none(ticks.rate_price, case["rateBps"], case["ttm"]) == case["price"]
        assert or_none(ticks.tick_at_or_above, case["price"], case["spacing"]) == case["tick"]


def test_market_ids_and_accrual():
    cases = vectors("midnight/markets")
    for case in cases["ids"]:
        market = market_of(case["market"])
        assert (to_hex(market.id), to_hex(market.struct_hash)) == (case["id"], case["structHash"])
    for case in cases["accrual"]:
        stored = [
            case["position"][k] for k in ("credit", "pendingFee", "lastLossFactor", "lastAccrual")
        ]
        held = Position(*map(int, stored)).accrued(
            *(int(case[k]) for k in ("lossFactor", "maturity", "now"))
        )
        assert (str(held.credit), str(held.pending_fee)) == (case["credit"], case["pendingFee"])


def test_offer_hashes_and_groups():
    cases = vectors("midnight/offers")
    assert to_hex(padding_leaf(RatifierKind.ECRECOVER)) == cases["emptyOfferHash"]
    for case in cases["offers"]:
        offer = offer_of(case["offer"], cases["markets"])
        assert to_hex(offer.hash) == case["hash"]
        assert to_hex(evolve(offer, group=NO_GROUP).hash) == case["zeroGroupHash"]
    for case in cases["groups"]:
        assert (
            to_hex(group_id([offer_of(o, cases["markets"]) for o in case["offers"]]))
            == case["group"]
        )


def test_trees_signatures_and_proofs():
    cases = vectors("midnight/trees")
    signer = LocalSigner(Secret(cases["privateKey"]))
    assert [to_hex(tree_type_hash(h)) for h in range(21)] == cases["treeTypeHashes"]
    for case in cases["trees"]:
        tree, signature = Tree.of([offer_of(o, cases["markets"]) for o in case["offers"]]), None
        assert (tree.height, to_hex(tree.root)) == (case["height"], case["root"])
        assert [to_hex(leaf) for leaf in tree.levels[0]] == case["leaves"]
        if case["kind"] == "ecrecover":
            signature = simulate(signer.sign_digest, tree.digest)
            assert (to_hex(tree.digest), to_hex(signature)) == (case["digest"], case["signature"])
        items = tree.items(signature)
        for proof in case["proofs"]:
            item = items[int(proof["leafIndex"])]
            assert to_hex(item.ratifier_data) == proof["ratifierData"]
            assert proven_root(item) == tree.root
        assert to_hex(keccak(payload.inflate(payload.encode(items)))) == case["itemsAbiKeccak"]
        assert payload.decode(from_hex(case["payload"])) == items


def test_payloads():
    cases = vectors("midnight/payloads")
    for case in cases["payloads"]:
        if case["items"] is None:
            with pytest.raises(payload.BadPayload):
                payload.decode(from_hex(case["payload"]))
        else:
            offers = [
                (offer_of(i["offer"], cases["markets"]), i["ratifierData"]) for i in case["items"]
            ]
            expected = [Item(offer, from_hex(data)) for offer, data in offers]
            assert payload.decode(from_hex(case["payload"])) == expected, case["name"]


def test_calldata_of_every_call_that_the_quoter_makes():
    def cancelled(calls):
        maker = decode("bytes32,uint128,address", calls[0][4:])[2]
        return Midnight(BASE.midnight, maker).cancel_groups([call[4:36] for call in calls])

    builders = {
        "setConsumed": lambda to, g, n, m: (
            Midnight(to, m).cancel_group(g) if n == MAX_CAP else None
        ),
        "multicall": lambda to, calls: cancelled(calls),
        "consumed": lambda to, maker, group: Midnight(to, maker).consumed(group),
        "isAuthorized": lambda to, maker, agent: Midnight(to, maker).is_authorized(agent),
        "toMarket": lambda to, market: Midnight(to, b"").market(market),
        "marketState": lambda to, market: Midnight(to, b"").state(market),
        "position": lambda to, market, maker: Midnight(to, maker).position(market),
        "MIDNIGHT": lambda to: Ratifier(to, b"").midnight(),
        "cancelRoot": lambda to, maker, root: Ratifier(to, maker).revoke(root),
        "isRootCanceled": lambda to, maker, root: Ratifier(to, maker).accepts(root),
        "isRootRatified": lambda to, maker, root: Ratifier(to, maker).accepts(root),
        "setIsRootRatified": lambda to, m, root, on: (Ratifier.ratify if on else Ratifier.revoke)(
            Ratifier(to, m), root
        ),
    }
    built = set()
    for case in vectors("midnight/calldata")["calls"]:
        name = case["signature"].partition("(")[0]
        if name in builders and (
            call := builders[name](from_hex(case["to"]), *map(argument, case["args"]))
        ):
            assert (call.to, to_hex(call.data)) == (from_hex(case["to"]), case["data"])
            built.add(name)
    assert built == builders.keys()


def test_the_real_take_log_is_decoded():
    run = vectors("midnight/take")
    sample = run["sampleLog"]
    step = run["steps"][sample["step"]]
    topics = [from_hex(topic) for topic in sample["topics"]]
    fill = position_event(
        SimpleNamespace(address=b"", topics=topics, data=from_hex(sample["data"]))
    )
    offer = offer_of(step["offer"], run["markets"])
    assert (fill.market_id, fill.group) == (offer.market.id, offer.group)
    assert (fill.maker, fill.offer_is_buy) == (offer.maker, offer.buy)
    amounts = [int(step[name]) for name in ("units", "buyerAssets", "sellerAssets", "consumed")]
    assert [fill.units, fill.buyer_assets, fill.seller_assets, fill.consumed] == amounts


def set_settlement_fees(node, market, cbps):
    StandIns(node).set_settlement_fees(market, [int(fee) for fee in cbps])
    node.mine()


def test_the_stand_in_charges_the_settlement_fee():
    cases = vectors("midnight/markets")
    market = market_of(cases["ids"][0]["market"])
    node = stand_in(market, 1)
    for case in cases["settlementFee"]:
        set_settlement_fees(node, market, case["cbps"])
        signature, ttm = "settlementFee(bytes32,uint256)", int(case["ttm"])
        fee = Contract(BASE.midnight).call(signature, market.id, ttm, returns="uint256", into=str)
        assert node.read(fee) == case["fee"]


def test_the_stand_in_replays_what_the_real_contracts_did():
    run = vectors("midnight/take")
    market = market_of(run["markets"][0])
    maker = from_hex(run["maker"])
    taker = from_hex(run["taker"])
    node = stand_in(market, int(run["steps"][0]["now"]) - 100)
    StandIns(node).fund(maker, int(run["startCash"]), [BASE.ecrecover, BASE.setter])
    StandIns(node).fund(taker, int(run["startCash"]))
    StandIns(node).set_fee(market, int(run["continuousFee"]))
    set_settlement_fees(node, market, run["cbps"])
    targets = {
        "setConsumed": (BASE.midnight, contracts.SET_CONSUMED),
        "setIsAuthorized": (BASE.midnight, "setIsAuthorized(address,bool,address)"),
        "cancelRoot": (BASE.ecrecover, contracts.CANCEL_ROOT),
        "setIsRootRatified": (BASE.setter, contracts.SET_RATIFIED),
    }

    def holdings(account):
        held = node.read(Midnight(BASE.midnight, account).position(market.id))
        cash = node.read(Midnight(BASE.midnight, account).balance(market.loan_token))
        found = {
            "credit": held.credit,
            "pendingFee": held.pending_fee,
            "debt": held.debt,
            "cash": cash,
        }
        return {name: str(value) for name, value in found.items()}

    for number, step in enumerate(run["steps"]):
        if gap := int(step["now"]) - node.head.timestamp - 1:
            node.mine(gap)
        if step["op"] == "take":
            item = Item(offer_of(step["offer"], run["markets"]), from_hex(step["ratifierData"]))
            sender = from_hex(step["taker"])
            call = take(item, int(step["units"]), sender)
        else:
            (to, signature), sender = targets[step["op"]], maker
            call = Contract(to).call(signature, *map(argument, step["args"]))
        if "error" in step:
            with pytest.raises(Reverted) as reverted:
                node.transact(sender, call)
            assert reverted.value.data == selector(f"{step['error']}()"), step["name"]
            continue
        result = node.transact(sender, call).result
        if step["op"] == "take":
            assert call.parse(result.output) == (
                int(step["buyerAssets"]),
                int(step["sellerAssets"]),
            )
            consumed = node.read(Midnight(BASE.midnight, maker).consumed(item.offer.group))
            assert str(consumed) == step["consumed"]
            assert (holdings(maker), holdings(taker)) == (step["makerAfter"], step["takerAfter"])
        if number == run["sampleLog"]["step"]:
            _, topics, data = result.logs[-1]
            assert [to_hex(topic) for topic in topics] == run["sampleLog"]["topics"]
            assert to_hex(data) == run["sampleLog"]["data"]
