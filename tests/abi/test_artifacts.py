"""Loading what each compiler writes, and deploying it."""

import json

import pytest
from vyper.cli.vyper_json import compile_json

from botkit.abi import Abi, Contract, from_hex, words
from tests.support.till import BOB, CODE, ENTRIES, SOURCE, VYPER

SOLC = {"abi": ENTRIES, "evm": {"bytecode": {"object": CODE[2:]}}}
ARTIFACTS = {
    "hardhat": {"_format": "hh-sol-artifact-1", "abi": ENTRIES, "bytecode": CODE},
    "foundry": {"abi": ENTRIES, "bytecode": {"object": CODE, "linkReferences": {}}},
    "solc standard": {"contracts": {"a.sol": {"Till": SOLC}}, "sources": {}},
    "solc combined": {"contracts": {"a.sol:Till": {"abi": json.dumps(ENTRIES), "bin": CODE[2:]}}},
    "vyper combined": {"Till.vy": VYPER, "version": "0.4.3"},
    "vyper standard": compile_json(
        {
            "language": "Vyper",
            "sources": {"Till.vy": {"content": SOURCE}},
            "settings": {"outputSelection": {"*": ["abi", "evm.bytecode.object"]}},
        }
    ),
}


@pytest.mark.parametrize("name", ARTIFACTS)
def test_an_artifact_loads_from_a_file_from_text_and_from_json(node, tmp_path, name):
    text = json.dumps(ARTIFACTS[name])
    (path := tmp_path / "Till.json").write_text(text)
    for source in (path, str(path), text, ARTIFACTS[name]):
        abi = Abi.load(source)
        till = Contract(node.deploy(abi.creation_code(BOB)), abi)
        assert node.read(till.call("owner")) == BOB


def test_one_of_several_contracts_is_chosen_by_name():
    output = {"contracts": {"a.sol": {"Till": SOLC, "Other": {"abi": []}}}}
    assert Abi.load(output, "Till").creation_code(BOB) == from_hex(CODE) + words(BOB)
    for wanted in (None, "Nothing"):
        with pytest.raises(ValueError, match=r"one of a\.sol:Till, a\.sol:Other"):
            Abi.load(output, wanted)


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ({"name": "a package"}, "neither an ABI nor an artifact"),
        ([{"type": "function"}], "entry 0 of the ABI is malformed"),
        ([{"name": "f", "inputs": [{"type": "uint7"}]}], "entry 0 of the ABI: 'uint7' is not"),
        ([{"type": "error", "name": "\x1b[2J"}], r"'\\x1b\[2J' is not a name"),
        (ENTRIES, "came without creation code"),
        ({"abi": [], "bytecode": "0x"}, "came without creation code"),
        ({"abi": [], "bytecode": "0x73__$ab$__"}, "needs libraries"),
    ],
)
def test_what_cannot_be_loaded_or_deployed_says_why(source, problem):
    with pytest.raises(ValueError, match=problem):
        Abi.load(source).creation_code()
