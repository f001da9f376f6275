"""CoW's formats, against outputs recorded from its SDK, its contracts and its live services."""

import pytest

from botkit.abi import decode, from_hex, keccak, to_hex
from bots.indexer.clients.orderbook import _order
from bots.indexer.cow import contracts
from bots.indexer.cow.contracts import Trade
from bots.indexer.cow.handlers import decode_input
from bots.indexer.cow.orders import Order, domain_separator
from bots.indexer.cow.params import Params, signed_params
from bots.indexer.cow.polls import read_poll
from bots.indexer.cow.twap import Twap
from bots.indexer.policies.generators import sole_order
from tests.support import shared, vectors

pytestmark = pytest.mark.vectors


def params_of(json):
    return Params(*(from_hex(json[name]) for name in ("handler", "salt", "staticInput")))


def order_of(json):
    addresses = (
        from_hex(json[key] or "0x" + "00" * 20) for key in ("sellToken", "buyToken", "receiver")
    )
    kind, sell, buy = (
        keccak(json[key].encode()) for key in ("kind", "sellTokenBalance", "buyTokenBalance")
    )
    amounts = (int(json[key]) for key in ("sellAmount", "buyAmount", "validTo"))
    rest = (
        from_hex(json["appData"]),
        int(json["feeAmount"]),
        kind,
        json["partiallyFillable"],
        sell,
        buy,
    )
    return Order(*addresses, *amounts, *rest)


def twap_of(decoded, start):
    return Twap.of(
        {
            key: from_hex(value) if value[:2] == "0x" else int(value)
            for key, value in decoded.items()
        },
        start,
    )


def test_created_logs():
    for case in vectors("cow/created-logs")["cases"]:
        params = Params.at(from_hex(case["log"]["data"]))
        assert from_hex(case["log"]["topics"][0]) == contracts.ORDER_CREATED
        assert (params, to_hex(params.hash)) == (params_of(case["params"]), case["hash"])
        decoded = decode_input(case["chainId"], params)
        found = decoded.order_type, decoded.to_json(), decoded.invalid
        assert found == (case["orderType"], case["decoded"], bool(case["decodeError"])), case[
            "name"
        ]


def test_order_uids():
    for case in vectors("cow/order-uids")["cases"]:
        assert to_hex(domain_separator(case["chainId"])) == case["domainSeparator"]
        assert (
            to_hex(order_of(case["order"]).uid(case["chainId"], from_hex(case["owner"])))
            == case["uid"]
        )


def test_twap_parts():
    for case in vectors("cow/twap-parts")["cases"]:
        fields = decode_input(case["chainId"], params_of(case["params"])).fields
        twap = Twap.of(fields, int(case["cabinet"]))
        assert twap.invalid == case["invalid"]
        if "largest n" in case["name"]:
            assert twap.count == case["parts"][-1]["index"] + 1
        elif "no context" not in case["name"]:
            assert twap.count == len(case["parts"])
        for part in case["parts"]:
            order = twap.part(part["index"])
            uid = to_hex(order.uid(case["chainId"], from_hex(case["owner"])))
            assert twap.opens(part["index"]) == part["start"]
            assert order.valid_to == part["validTo"]
            assert uid == part["uid"]


def test_polls():
    polls = vectors("cow/polls")
    for case in polls["cases"]:
        owner, params = from_hex(case["owner"]), params_of(case["params"])
        if "revertData" in case:
            refusal = read_poll(succeeded=False, returned=from_hex(case["revertData"]))
            args = [str(value) for value in (refusal.number, refusal.reason) if value is not None]
            assert (refusal.name, args) == (case["error"], list(case["args"].values())), case[
                "name"
            ]
            continue
        order = read_poll(succeeded=True, returned=from_hex(case["returnData"]))
        assert order == order_of(case["order"])
        assert to_hex(order.uid(polls["chainId"], owner)) == case["uid"]
        assert signed_params(from_hex(case["signature"])) == params
        if case["offchainInput"] == "0x" and not case["proof"]:
            assert to_hex(contracts.poll(owner, params).data) == case["calldata"]
        if (decoded := decode_input(polls["chainId"], params)).order_type == "StopLoss":
            assert sole_order("StopLoss", decoded.fields, owner) == order


def test_events_and_calls():
    recorded = vectors("cow/events-and-calls")
    topics = {
        "COWShedBuilt": contracts.SHED_BUILT,
        "Trade": contracts.TRADE,
        "Settlement": contracts.SETTLED,
    }
    for event in (found for found in recorded["events"] if found["event"] in topics):
        data, args = from_hex(event["log"]["data"]), event["args"]
        assert from_hex(event["log"]["topics"][0]) == topics[event["event"]]
        if event["event"] == "Trade":
            trade = Trade.from_log(data)
            assert to_hex(trade.uid) == args["orderUid"]
            assert str(trade.buy_amount) == args["buyAmount"]
        elif event["event"] == "COWShedBuilt":
            assert [*map(to_hex, decode("address,address", data))] == [args["user"], args["shed"]]
    for read in recorded["calls"]:
        build = contracts.is_authorised if read["function"] == "singleOrders" else contracts.cabinet
        call = build(from_hex(read["owner"]), from_hex(read["hash"]))
        assert to_hex(call.data) == read["calldata"]
        assert call.parse(from_hex(read["returnData"])) == int(read["value"])


def test_real_orders_and_uids():
    real = shared("cow/vectors/real-world.json")
    for row in real["logs"]:
        params = Params.at(from_hex(row["log"]["data"]))
        assert to_hex(params.hash) == row["hash"]
        assert decode_input(row["chainId"], params).to_json() == row["decoded"]
    for row in real["twaps"]:
        twap, owner = twap_of(row["decoded"], row["start"]), from_hex(row["owner"])
        uids = [to_hex(twap.part(index).uid(row["chainId"], owner)) for index in range(twap.count)]
        assert set(row["uids"]) <= set(uids)
    for row in real["orders"]:
        json, parsed = row["order"], _order(row["order"])
        order, signed = order_of(json), signed_params(parsed.signature)
        assert order.uid(row["chainId"], from_hex(json["owner"])) == parsed.uid
        assert (signed and to_hex(signed.hash)) == (
            row["signedParams"] and row["signedParams"]["hash"]
        )
        assert parsed.executed.fee == int(json["executedSurplusFee"] or 0)
