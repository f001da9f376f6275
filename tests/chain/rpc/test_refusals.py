"""What each provider's wording of a JSON-RPC error is taken to mean."""

import pytest

from botkit.chain.rpc.refusals import classify


@pytest.mark.parametrize(
    ("kind", "code", "message"),
    [
        ("rate_limit", -32007, "100/second request limit reached"),
        ("rate_limit", -32012, "credits limited to 6000/sec"),
        ("rate_limit", -32016, "over rate limit"),
        ("rate_limit", -32005, "daily request count exceeded, request rate limited"),
        ("rate_limit", 429, "Your app has exceeded its compute units per second capacity"),
        ("quota", 429, "Monthly capacity limit exceeded"),
        ("lagging", -32000, "header not found"),
        ("lagging", -32000, "unknown block"),
        ("lagging", -32001, "block not found: 0x64"),
        ("lagging", -32602, "block range extends beyond current head block"),
        ("lagging", -32001, "100 could not be found"),
        ("lagging", -32602, "BlockOutOfRangeError: block height is 9"),
        ("pruned", -32000, "missing trie node abc"),
        ("pruned", -32000, "state at block #5 is pruned"),
        *(
            ("log_range", -32005, message)
            for message in (
                "query returned more than 10000 results. Try with this block range [0x1, 0x2].",
                "range 1000000 exceeds limit of 10000",
                "Log response size exceeded. this block range should work: [0x0, 0xd043b8]",
                "eth_getLogs is limited to a 10,000 range",
                "block range is too wide",
                "query exceeds max results 20000",
                "exceed maximum block range: 50000",
                "Max range: 800",
                "Block range limit exceeded.",
                "ranges over 10000 blocks are not supported on freetier",
                "logs matched by query exceeds limit of 10000",
                "backend response too large",
                "Too many logs requested",
                "query returns too many logs",
            )
        ),
        ("rpc", -32099, "something that nobody listed"),
    ],
)
def test_each_providers_wording(kind, code, message):
    assert classify({"code": code, "message": message}, "eth_getLogs").kind == kind


@pytest.mark.parametrize(
    "error",
    [
        {"code": 3, "message": "execution reverted: rate limit of this vault reached"},
        {"code": -32000, "message": "invalid opcode: INVALID"},
        {"code": -32000, "message": "invalid jump destination"},
        {"code": -32000, "message": "stack underflow (0 <=> 1)"},
        {"code": -32003, "message": "EVM error: InvalidFEOpcode"},
        {"code": -32603, "message": "EVM error OutOfGas"},
        {"code": -32015, "message": "VM execution error.", "data": "Bad instruction fe"},
        {"code": -32603, "message": "Internal error", "data": "revert"},
        "execution reverted",
    ],
)
def test_each_clients_wording_of_a_contracts_failure(error):
    assert classify(error, "eth_call").kind == "reverted"


@pytest.mark.parametrize("data", ["0xabcd", "Reverted 0xabcd", {"data": "0xabcd"}])
def test_revert_data_is_found_where_each_client_puts_it(data):
    error = {"code": -32015, "message": "execution reverted", "data": data}
    assert classify(error, "eth_call").revert_data == b"\xab\xcd"


@pytest.mark.parametrize(
    ("message", "blocks"),
    [
        ("up to a 10 block range. This block range should work: [0x64, 0x6d]", 10),
        ("query exceeds max results 20000, retry with the range 100-149", 50),
        ("range 9000 exceeds limit of 500", 500),
        ("eth_getLogs is limited to a 10,000 range", 10_000),
        ("query returned more than 10000 results", None),
    ],
)
def test_a_suggested_range_is_read(message, blocks):
    assert classify({"message": message}, "eth_getLogs").suggested_blocks == blocks
