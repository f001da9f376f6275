"""GraphQL and REST, on both databases."""

import json

import graphql
import jsonschema_rs
import pytest
import sqlalchemy as sa
import trio
from attrs import evolve

from botkit.abi import checksummed, to_hex
from botkit.testing import simulated
from bots.indexer.api import lanes
from bots.indexer.api.schema import schema
from bots.indexer.sandbox import stand_ins
from bots.indexer.sandbox.world import SAFE, USER
from tests.support.cow import PAGE, PARTS, TWAPS, indexing, sandbox

AMOUNTS = [1, 2, 255, 256, 2**53 + 1, 2**63, 2**64 + 1, 2**255, 2**256 - 2, 2**256 - 1]


@simulated
async def test_the_sdks_two_queries(database_url):
    async with indexing(sandbox(database_url, history=True)) as client:
        found = (await client.query(TWAPS, resolvedOwner=checksummed(SAFE), **PAGE))["twapOrders"]
        assert [twap["status"] for twap in found["items"]] == ["Completed", "Cancelled", "Active"]
        assert [twap["partOrders"]["totalCount"] for twap in found["items"]] == [3, 3, 1]
        first = found["items"][0]
        assert first["additionalData"]["executedFee"] == str(3 * 10**16)
        assert (
            first["schedule"]["t0"]
            == first["transaction"]["blockTimestamp"]
            == first["eventId"][:10]
        )
        assert (len(first["eventId"]), first["updatedAtBlock"].isdigit()) == (75, True)
        later = await client.query(
            TWAPS, resolvedOwner=to_hex(SAFE), **{**PAGE, "offset": 2, "direction": "desc"}
        )
        assert later["twapOrders"] == {"totalCount": 3, "items": [first]}

        parts = (await client.query(PARTS, parentEventId=first["eventId"], **PAGE))["partOrders"]
        assert [part["validTo"] - int(part["createdAt"]) for part in parts["items"]] == [
            299,
            599,
            899,
        ]
        assert {part["executedSellAmount"] for part in parts["items"]} == {str(10**18)}
        assert (await client.query(TWAPS, resolvedOwner=to_hex(USER), **PAGE))["twapOrders"][
            "totalCount"
        ] == 1


@simulated
async def test_amounts_sort_and_filter_exactly(database_url):
    world = sandbox(database_url)
    for amount in reversed(AMOUNTS):
        world.new_twap(SAFE, amount=amount, n=2, t=10**6)
    async with indexing(world) as client:
        found = await client.all("discreteOrders", "sellAmount", 'orderBy: "sellAmount"')
        assert [int(order["sellAmount"]) for order in found] == AMOUNTS
        for where, expected in {
            f'sellAmount: "{2**256 - 2}"': [2**256 - 2],
            f'sellAmount_gt: "{2**256 - 2}"': [2**256 - 1],
            f'sellAmount_gte: 256, sellAmount_lt: "{2**63}"': [256, 2**53 + 1],
            f'sellAmount_in: ["{2**53}", "{2**64 + 1}"]': [2**64 + 1],
            'OR: [{sellAmount_lte: "1"}, {sellAmount_lt: 256, sellAmount_not_in: [1, 2]}]': [
                1,
                255,
            ],
        }.items():
            found = await client.all(
                "discreteOrders", "sellAmount", f'orderBy: "sellAmount" where: {{{where}}}'
            )
            assert [int(order["sellAmount"]) for order in found] == expected


@pytest.mark.parametrize("direction", ["asc", "desc"])
@pytest.mark.parametrize("by", ["executedSellAmount", "status", "orderUid"])
@simulated
async def test_cursors_walk_every_row_once_in_both_directions(database_url, by, direction):
    query = f"""query($after: String, $before: String) {{
      page: discreteOrders(limit: 3 orderBy: "{by}" orderDirection: "{direction}"
        after: $after before: $before) {{ items {{ orderUid }}
        pageInfo {{ hasNextPage hasPreviousPage startCursor endCursor }} }} }}"""
    async with indexing(sandbox(database_url, history=True)) as client:
        whole = await client.all(
            "discreteOrders", "orderUid", f'orderBy: "{by}" orderDirection: "{direction}"'
        )
        pages = [(await client.query(query))["page"]]
        while (info := pages[-1]["pageInfo"])["hasNextPage"]:
            pages.append((await client.query(query, after=info["endCursor"]))["page"])
        assert [row for page in pages for row in page["items"]] == whole
        backwards = [pages[-1]]
        while (info := backwards[0]["pageInfo"])["hasPreviousPage"]:
            backwards.insert(0, (await client.query(query, before=info["startCursor"]))["page"])
        assert backwards == pages
        assert len(pages) > 3


@simulated
async def test_nested_relations_take_one_statement_a_level(database_url):
    async with indexing(sandbox(database_url, history=True)) as client:
        statements = []
        await client.generators()
        await client.process.stop()
        sa.event.listen(
            client.api.database._engine, "before_cursor_execute", lambda *a: statements.append(a[2])
        )
        nested = 'eventId discreteOrders(limit: 2 orderBy: "validTo") { totalCount items {'
        nested += " conditionalOrderGenerator { eventId transaction { blockNumber } } } }"
        found = await client.all("conditionalOrderGenerators", nested)
        assert len([sql for sql in statements if sql.startswith("SELECT")]) == 5
        assert [len(twap["discreteOrders"]["items"]) for twap in found] == [2, 2, 2, 2, 1]
        for twap in found:
            parents = {
                part["conditionalOrderGenerator"]["eventId"]
                for part in twap["discreteOrders"]["items"]
            }
            assert parents == {twap["eventId"]}


@simulated
async def test_single_rows_meta_and_introspection(database_url):
    async with indexing(sandbox(database_url, history=True)) as client:
        (loan,) = await client.all(
            "flashLoanOrders", "adapter ownerMapping { owner resolutionDepth }"
        )
        assert loan["ownerMapping"] == {"owner": to_hex(USER), "resolutionDepth": 1}
        query = "query($a: String!, $c: Float!) { ownerMapping(address: $a chainId: $c)"
        query += " { addressType } _meta { status } }"
        found = await client.query(query, a=loan["adapter"].upper(), c=1)
        assert found["ownerMapping"] == {"addressType": "flash_loan_helper"}
        assert found["_meta"]["status"] == (await client.get("/status")).json()
        assert (await client.query(query, a=loan["adapter"], c=100))["ownerMapping"] is None
        served = graphql.build_client_schema(await client.query(graphql.get_introspection_query()))
        assert not graphql.validate(served, graphql.parse(TWAPS))


@simulated
async def test_text_stays_text(database_url):
    query = "query($t: String) { transactions(where: {hash_contains: $t}) { totalCount } }"
    async with indexing(sandbox(database_url, history=True)) as client:
        for text in ("%", "_", "' OR 1=1 --", "\\", "\x1b[2J"):
            assert (await client.query(query, t=text))["transactions"]["totalCount"] == 0
        assert (await client.query(query, t="0X"))["transactions"]["totalCount"] > 0
        for text in ("\0", "\ud800"):
            assert (await client.post(query, t=text)).status_code == 400


DEEP = (
    "{ discreteOrders { items { "
    + "conditionalOrderGenerator { discreteOrders { items { " * 4
    + "orderUid"
    + " }" * 15
)
BOMB = "{ ...f0 }" + "".join(
    f"fragment f{n} on Query {{ ...f{n + 1} ...f{n + 1} }}" for n in range(40)
)


@simulated
async def test_abusive_and_mistaken_queries_are_refused_clearly(database_url, monkeypatch):
    async with indexing(sandbox(database_url, history=True)) as client:
        for query, words in {
            DEEP: "10 fields deep",
            BOMB: "300 fields",
            "{ ...a } fragment a on Query { ...a }": "300 fields",
            "{" + "__typename " * 3000 + "}": "tokens",
            "{" * 1900: "",
            "{"
            + " ".join(f"a{n}: transactions {{ totalCount }}" for n in range(60))
            + "}": "50 selections",
            "{ transactions(limit: 1001) { totalCount } }": "limit must be",
            "{ transactions(offset: -1) { totalCount } }": "offset must",
            '{ transactions(orderBy: "hash; DROP") { totalCount } }': "orderBy must be",
            '{ transactions(after: "e30=") { items { hash } } }': "after is not a cursor",
            '{ transactions(where: {blockNumber: "'
            + "9" * 30
            + '"}) { totalCount } }': "blockNumber is out",
            '{ transactions(where: {hash: {eq: "0x"}}) { totalCount } }': "String",
            "{ transactions(where: "
            + "{AND: " * 20
            + "{}"
            + "}" * 20
            + ") { totalCount } }": "where may have",
            "{" + "transactions { totalCount } " * 31 + "}": "repeat a selection 30 times",
            "mutation { x }": "",
        }.items():
            reply = await client.post(query)
            assert (reply.status_code, words in reply.json()["errors"][0]["message"]) == (
                400,
                True,
            ), reply.text
            assert "SELECT" not in reply.text
        assert (await client.post("{ __typename }", padding="x" * 300_000)).status_code == 413
        for body in (b"", b"[]", b'{"query": 1}', b"[" * 100_000):
            assert (await client.request("POST", "/", content=body)).status_code == 400
        for name in ("LIGHT", "HEAVY"):
            monkeypatch.setattr(lanes, name, evolve(getattr(lanes, name), rows=10))
        assert "10 rows" in (await client.post("{ discreteOrders { items { orderUid } } }")).text


@simulated
async def test_rest_routes_and_their_openapi_document(database_url):
    async with indexing(sandbox(database_url, history=True)) as client:
        by_owner = f"/api/orders/by-owner/{checksummed(USER)}"
        everything = (await client.get(by_owner)).json()
        event_id = everything["orders"][0]["generatorId"]
        document = (await client.get("/openapi.json")).json()
        replies = {
            route: methods["get"]["responses"]["200"].get("content", {}).get("application/json")
            for route, methods in document["paths"].items()
        }
        described = {route: reply["schema"] for route, reply in replies.items() if reply}
        assert len(described) == 4
        for route, shape in described.items():
            reply = await client.get(
                route.format(owner=to_hex(USER), eventId=event_id) + "?chainId=1"
            )
            validator = jsonschema_rs.validator_for(shape | {"components": document["components"]})
            assert validator.is_valid(reply.json()), route
            assert not validator.is_valid({"orders": 1})
            assert reply.headers["access-control-allow-origin"] == "*"
            assert route in (await client.get("/docs")).text

        summary = (
            await client.get(f"/api/generator/{event_id}/execution-summary?chainId=1")
        ).json()
        assert (summary["totalParts"], summary["filledParts"], summary["expiredParts"]) == (3, 1, 2)
        assert (await client.get(f"{by_owner}?limit=2&offset=1")).json()["orders"] == everything[
            "orders"
        ][1:3]
        expired = (await client.get(f"{by_owner}?status=expired")).json()
        assert (len(expired["orders"]), expired["flashLoanOrders"]) == (2, [])
        assert (await client.get(f"{by_owner}?chainId=100")).json() == {
            "orders": [],
            "flashLoanOrders": [],
        }
        assert [
            (await client.get(path)).status_code for path in ("/ready", "/health", "/sql/db")
        ] == [200, 200, 404]

        bad = await client.get("/api/orders/by-owner/0x12?status=lost&limit=-1")
        assert (bad.status_code, bad.json()["error"]["name"]) == (400, "ZodError")
        assert [issue["path"] for issue in bad.json()["error"]["issues"]] == [
            ["owner"],
            ["status"],
            ["limit"],
        ]


@simulated
async def test_graphql_answers_a_get_as_it_does_a_post():
    async with indexing(sandbox(history=True)) as client:
        variables = {"resolvedOwner": to_hex(SAFE), **PAGE}
        asked = {"query": TWAPS, "variables": json.dumps(variables), "operationName": "TwapOrders"}
        found = await client.query(TWAPS, **variables)
        assert found["twapOrders"]["items"]
        for path in ("/graphql", "/"):
            assert (await client.request("GET", path, params=asked)).json() == {"data": found}
            assert "<h1>" in (await client.get(path)).text
        for change in ({"variables": "{"}, {"variables": "[]"}, {"operationName": "Other"}):
            reply = await client.request("GET", "/graphql", params=asked | change)
            assert (reply.status_code, list(reply.json())) == (400, ["errors"])


@simulated
async def test_fragments_directives_and_repeated_fields_follow_the_specification():
    query = """query($no: Boolean!) {
      ...first
      transactions(limit: 1) { __typename items { hash @skip(if: true) } }
      _meta @include(if: $no) { status }
    } fragment first on Query {
      transactions(limit: 1) { ... on transactionPage { ids: items { chainId } } }
      __type(name: "Meta") { name }
    }"""
    async with indexing(sandbox(history=True)) as client:
        assert (await client.post(query, no=False)).text == (
            '{"data":{"transactions":{"ids":[{"chainId":1}],"__typename":"transactionPage",'
            '"items":[{}]},"__type":{"name":"Meta"}}}'
        )


@simulated
async def test_text_filters_agree_with_python(database_url):
    checks = {
        "contains": str.__contains__,
        "starts_with": str.startswith,
        "ends_with": str.endswith,
    }
    async with indexing(sandbox(database_url, history=True)) as client:
        hashes = [row["hash"] for row in await client.all("transactions", "hash")]
        one = hashes[0]
        for text in ("", "0x", "%", "0_", one[:4], one[-2:], one[9:14], one, "0" + one, one + "0"):
            for suffix, check in checks.items():
                for prefix, wanted in (("hash", True), ("hash_not", False)):
                    where = f'where: {{{prefix}_{suffix}: "{text}"}}'
                    found = [row["hash"] for row in await client.all("transactions", "hash", where)]
                    assert found == [hash_ for hash_ in hashes if check(hash_, text) == wanted], (
                        where
                    )


def test_every_field_and_argument_has_a_description():
    fields = [
        (f"{type_name}.{name}", field)
        for type_name, type_ in schema().type_map.items()
        if not type_name.startswith("__")
        for name, field in getattr(type_, "fields", {}).items()
    ]
    assert len(fields) > 500
    for name, field in fields:
        arguments = getattr(field, "args", {}).values()
        assert all(part.description for part in (field, *arguments)), name


@simulated
async def test_odd_requests_get_errors_in_the_documented_shapes():
    by_owner = f"/api/orders/by-owner/{to_hex(USER)}"
    async with indexing(sandbox(), wait=0) as client:
        for path, name, expects in (
            (f"{by_owner}%0A", "owner", "an address"),
            (f"{by_owner}?chainId=null", "chainId", "a whole number"),
            (f"{by_owner}?limit=x&limit=1", "limit", "a whole number"),
            (f"{by_owner}?offset={10**15}", "offset", "a whole number"),
            ("/api/generator/1/execution-summary", "chainId", "a whole number"),
            ("/api/generator/%00/execution-summary?chainId=1", "eventId", "an event id"),
        ):
            reply = await client.request("GET", path, headers={"host": "no:port"})
            issue = {"code": "custom", "path": [name], "message": f"{name} must be {expects}"}
            assert reply.json() == {
                "success": False,
                "error": {"issues": [issue], "name": "ZodError"},
            }
        for method, path, status in (
            ("GET", "/nowhere", 404),
            ("POST", "/status", 405),
            ("GET", by_owner + "?" + "a&" * 100, 400),
        ):
            reply = await client.request(method, path)
            assert (reply.status_code, list(reply.json()["errors"][0])) == (status, ["message"])
            assert reply.headers["access-control-allow-origin"] == "*"
        assert (await client.request("HEAD", "/status")).status_code == 200
        preflight = await client.request("OPTIONS", "/graphql")
        assert preflight.status_code == 204
        assert "POST" in preflight.headers["access-control-allow-methods"]


@simulated
async def test_an_orders_trades_add_up_to_what_it_has_sold(database_url):
    fields = "orderUid executedSellAmount trades { items { sellAmount txHash ordinal } }"
    async with indexing(sandbox(database_url, history=True)) as client:
        filled = await client.all("discreteOrders", fields, "where: {status: fulfilled}")
        assert len(filled) > 4
        for order in filled:
            sold = sum(int(trade["sellAmount"]) for trade in order["trades"]["items"])
            assert sold == int(order["executedSellAmount"])
        query = """query($uid: String!, $txHash: String!, $ordinal: Int!) {
          trade(orderUid: $uid txHash: $txHash ordinal: $ordinal chainId: 1) {
            discreteOrder { orderUid } } }"""
        found = await client.query(query, uid=order["orderUid"], **order["trades"]["items"][0])
        assert found["trade"] == {"discreteOrder": {"orderUid": order["orderUid"]}}


@simulated
async def test_an_owner_whose_orders_are_kept_elsewhere_is_shown_its_root(database_url):
    world, by_owner = sandbox(database_url), f"/api/orders/by-owner/{to_hex(SAFE)}"
    world.market.set_root(SAFE, [stand_ins.twap(1)], "ipfs")
    async with indexing(world) as client:
        shown = (await client.get(by_owner)).json()
        (root,) = shown["merkleRoots"]
        assert (shown["orders"], root["location"], root["proofs"]) == ([], "ipfs", "elsewhere")
        assert "merkleRoots" not in (await client.get(f"{by_owner}?chainId=100")).json()
        world.market.set_root(SAFE, [])
        await trio.sleep(60)
        assert "merkleRoots" not in (await client.get(by_owner)).json()
        roots = await client.all("merkleRoots", "status txHash transaction { hash }")
        assert [root["status"] for root in roots] == ["Replaced", "Empty"]
        assert all(root["transaction"] == {"hash": root["txHash"]} for root in roots)


@simulated
async def test_the_summary_of_a_twap_that_was_created_again_covers_its_current_run():
    world, params = sandbox(), stand_ins.twap(1, n=3, t=60)
    async with indexing(world) as client:
        for _ in range(2):
            world.market.create(SAFE, params)
            await trio.sleep(1200)
        (generator,) = await client.all(
            "conditionalOrderGenerators", "eventId discreteOrders { totalCount }"
        )
        path = f"/api/generator/{generator['eventId']}/execution-summary?chainId=1"
        summary = (await client.get(path)).json()
        assert (generator["discreteOrders"]["totalCount"], summary["totalParts"]) == (6, 3)
