"""Merkle roots and adapters, and the layouts of logs and calls against CoW's own packages."""

import json
import re

import eth_abi
import pytest
from hypothesis import given
from hypothesis import strategies as st

from botkit.abi import from_hex, keccak, to_hex, words
from bots.indexer.cow import adapters, contracts, merkle
from bots.indexer.cow.merkle import Leaf, RootSet
from bots.indexer.cow.params import Params
from tests.support import vectors
from tests.support.npm import npm_file

COMPOSABLE = "@cowprotocol/sdk-composable@0.1.31"
FLASH_LOANS = "@cowprotocol/sdk-flash-loans@3.3.4"
SETTLEMENT = "@cowprotocol/contracts@1.8.0"
ENTRY = ["bytes32[]", "(address,bytes32,bytes)"]
FIRST, SECOND, OTHER = (Params(bytes([n] * 20), words(n), bytes([n] * 33 * n)) for n in (1, 2, 3))
LEAVES = Leaf(FIRST, (merkle.leaf_hash(SECOND),)), Leaf(SECOND, (merkle.leaf_hash(FIRST),))
ROOT = merkle.parent_hash(merkle.leaf_hash(FIRST), merkle.leaf_hash(SECOND))


def array_in(package, name):
    """An array literal of a package's JavaScript."""
    source = re.sub(r"(?m)^\s*//.*\n", "", npm_file(package, "dist/index.js"))
    literal = re.search(rf"(?ms)^var {name} = (\[.*?^\]);", source)[1]
    return json.loads(re.sub(r"(\w+): ", r'"\1": ', literal))


def type_of(parameter):
    inner = ",".join(map(type_of, parameter.get("components", ())))
    return parameter["type"].replace("tuple", f"({inner})")


def entry_of(abi, name):
    """The hash of its signature, and the names and types of what is not indexed."""
    (inputs,) = (entry["inputs"] for entry in abi if entry.get("name") == name)
    signature = f"{name}({','.join(map(type_of, inputs))})"
    unindexed = {field["name"]: type_of(field) for field in inputs if not field.get("indexed")}
    return keccak(signature.encode()), unindexed


def plain(leaf):
    return leaf.proof, (leaf.params.handler, leaf.params.salt, leaf.params.static_input)


def as_the_sdk_writes(leaves):
    return eth_abi.encode([f"({','.join(ENTRY)})[]"], [[plain(leaf) for leaf in leaves]])


def as_the_watch_tower_reads(leaves):
    return eth_abi.encode(["bytes[]"], [[eth_abi.encode(ENTRY, plain(leaf)) for leaf in leaves]])


def root_set(published, location=1, root=ROOT):
    data = eth_abi.encode(["bytes32", "(uint256,bytes)"], [root, (location, published)])
    return RootSet.from_log(data)


def test_a_trade_is_laid_out_as_the_deployed_settlement_contract_has_it():
    abi = json.loads(npm_file(SETTLEMENT, "deployments/mainnet/GPv2Settlement.json"))["abi"]
    topic, fields = entry_of(abi, "Trade")
    values = {"sellToken": bytes([1] * 20), "buyToken": bytes([2] * 20), "orderUid": bytes(56)}
    values |= {"sellAmount": 3, "buyAmount": 4, "feeAmount": 5}
    data = eth_abi.encode(list(fields.values()), [values[name] for name in fields])
    assert topic == contracts.TRADE
    assert contracts.Trade.from_log(data) == contracts.Trade(
        bytes([1] * 20), bytes([2] * 20), 3, 4, 5, bytes(56)
    )


def test_roots_and_their_proofs_are_laid_out_as_cows_sdk_has_them():
    topic, fields = entry_of(array_in(COMPOSABLE, "ComposableCowFactoryAbi"), "MerkleRootSet")
    (payload,) = array_in(COMPOSABLE, "PAYLOAD_EMITTED_ABI")
    published = eth_abi.encode([type_of(payload)], [[plain(leaf) for leaf in LEAVES]])
    data = eth_abi.encode(list(fields.values()), [ROOT, (1, published)])
    assert (topic, RootSet.from_log(data)) == (contracts.ROOT_SET, RootSet(ROOT, "emitted", LEAVES))
    numbered = re.findall(
        r'ProofLocation2\["(\w+)"\] = (\d)', npm_file(COMPOSABLE, "dist/index.js")
    )
    assert {int(number): name.lower() for name, number in numbered} == dict(
        enumerate(merkle.LOCATIONS)
    )


def test_adapters_and_their_factory_are_as_cows_sdk_has_them():
    source = npm_file(FLASH_LOANS, "dist/index.js")
    named = dict(re.findall(r'var AAVE_(\w+) = \(0, \S+\(\s+"(0x\w+)"', source))
    assert {name: from_hex(address) for name, address in named.items()} == {
        "ADAPTER_FACTORY": contracts.ADAPTER_FACTORIES[1],
        "COLLATERAL_SWAP_ADAPTER_HOOK": contracts.ADAPTER_TYPES["CollateralSwap"][1],
        "DEBT_SWAP_ADAPTER_HOOK": contracts.ADAPTER_TYPES["DebtSwap"][1],
        "REPAY_COLLATERAL_ADAPTER_HOOK": contracts.ADAPTER_TYPES["RepayWithCollateral"][1],
    }
    abi = array_in(FLASH_LOANS, "aaveAdapterFactoryAbi")
    hashed, _ = entry_of(abi, "getInstanceDeterministicAddress")
    claimed = adapters.terms(bytes(20)).parse(words(*range(1, 13)))
    call = adapters.address_for(bytes(20), bytes([9] * 20), claimed)
    assert call.data == hashed[:4] + words(bytes([9] * 20), 1, 0, *range(3, 13))


def test_only_a_whole_clone_has_an_implementation():
    code = adapters.clone_code(implementation := bytes([7] * 20))
    assert adapters.implementation_of(code) == implementation
    for other in (b"", code[:10], code[:30], code[:30] + b"\0" * 15, b"\0" + code):
        assert adapters.implementation_of(other) is None


@pytest.mark.vectors
def test_the_proof_that_the_real_contract_took_leads_to_the_root_that_it_logged():
    (event,) = (
        event
        for event in vectors("cow/events-and-calls")["events"]
        if event["event"] == "MerkleRootSet"
    )
    (poll,) = (case for case in vectors("cow/polls")["cases"] if case["proof"] and "uid" in case)
    logged = RootSet.from_log(from_hex(event["log"]["data"]))
    params = Params(*map(from_hex, poll["params"].values()))
    leaf = Leaf(params, tuple(map(from_hex, poll["proof"])))
    assert logged == RootSet(from_hex(event["args"]["root"]), "private")
    assert leaf.is_under(logged.root)
    assert (
        to_hex(contracts.poll(from_hex(poll["owner"]), params, leaf.proof).data) == poll["calldata"]
    )


@pytest.mark.parametrize("encode", [as_the_sdk_writes, as_the_watch_tower_reads])
def test_a_root_yields_what_it_proves_and_each_once(encode):
    unproven = [Leaf(OTHER, LEAVES[0].proof), Leaf(FIRST, ())]
    assert root_set(encode([*unproven, *LEAVES, *LEAVES])).leaves == LEAVES
    assert root_set(encode([Leaf(FIRST, ())]), root=merkle.leaf_hash(FIRST)).leaves == ()
    assert root_set(encode(LEAVES), location=5) == RootSet(ROOT, "ipfs")
    assert root_set(encode(LEAVES), location=2**255) == RootSet(ROOT, "unknown")


@given(st.integers(0, 30), st.sampled_from([0, 1, 32, 64, 2**32, 2**256 - 1]), st.integers(0, 1200))
def test_damaged_proofs_yield_nothing_false(word, value, length):
    published = as_the_sdk_writes(LEAVES)
    damaged = published[: 32 * word] + words(value) + published[32 * (word + 1) :]
    assert set(root_set(damaged[:length]).leaves) <= set(LEAVES)


def test_entries_that_share_one_long_value_are_not_all_read(monkeypatch):
    count, hashed = 20_000, []
    entry = as_the_sdk_writes([Leaf(Params(bytes(20), bytes(32), bytes(500_000)), (ROOT,))])[96:]
    monkeypatch.setattr(merkle, "leaf_hash", lambda params: hashed.append(params) or ROOT)
    assert root_set(words(32, count, *[32 * count] * count) + entry).leaves == ()
    assert 1 <= len(hashed) <= 4
