"""What the embedded node does that anvil cannot be asked to: its clock, bystander and shortcuts."""

from random import Random

import httpx
import pytest
import rlp
import trio

from botkit import now
from botkit.abi import Call, keccak, to_hex, words
from botkit.abi.primitives import CURVE_ORDER
from botkit.chain.transactions.fees import Fees
from botkit.chain.transactions.signing import Transaction
from botkit.testing import Node, Reverted, RpcServer, Sandbox, decode_transaction, simulated
from botkit.testing.simulation import EPOCH

CONTRACT, OTHER = bytes([0x10] * 20), bytes([0x11] * 20)
CALL = Call(CONTRACT, b"", "call", int.from_bytes)


async def ask(handler, method, *params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    reply = (await handler(httpx.Request("POST", "http://node.invalid", json=body))).json()
    return reply.get("error") or reply["result"]


@simulated
async def test_fast_blocks_share_timestamps_and_keep_up_with_the_clock():
    node, heads = Node(1, block_seconds=0.2, age_seconds=0), []
    for _ in range(11):
        await trio.sleep(0.2)
        heads.append(node.sync())
    assert [head.number for head in heads] == list(range(1, 12))
    assert [head.timestamp - EPOCH for head in heads] == [0] * 4 + [1] * 5 + [2] * 2
    assert heads == [node.block(number) for number in range(1, 12)]
    header = await ask(RpcServer(node), "eth_getBlockByNumber", "latest", False)
    assert int(header["timestampMs"], 16) == EPOCH * 1000 + 2200


@simulated
async def test_history_keeps_the_block_time_that_it_had():
    node = Node(1, age_seconds=100)
    node.mine(40)
    node.block_seconds = 0.2
    assert (node.sync().number, node.head.timestamp) == (140, EPOCH)
    ages = [EPOCH - node.block(number).timestamp for number in (0, 39, 40, 44, 45)]
    assert ages == [100, 22, 20, 20, 19]
    found = [node.block_at(now() - age).number for age in (500, 21, 20, 19.9, 19.8, 0, -5)]
    assert found == [0, 39, 40, 40, 41, 140, 140]
    node.block_seconds = 12
    await trio.sleep(25)
    assert (node.sync().number, node.block_at(EPOCH + 11).number) == (142, 140)


def test_a_block_must_take_some_time():
    with pytest.raises(ValueError, match="block_seconds"):
        Node(1, block_seconds=0)


@simulated
async def test_a_remembered_result_lasts_only_while_what_it_read_stays():
    node = Node(1, block_seconds=0.2, age_seconds=0)
    node.edit(CONTRACT, code=bytes.fromhex("42 5f54 01 5f52 6020 5f f3"))  # time + slot 0
    seen = []
    for _ in range(5):
        node.mine()
        seen.append(node.read(CALL) - EPOCH)
    node.edit(CONTRACT, storage={0: 10})
    assert [*seen, node.read(CALL) - EPOCH] == [0, 0, 0, 0, 1, 11]


@pytest.mark.parametrize(
    "loop",
    [
        "5f 5b 6001 01 80 6103e8 11 6001 57",  # counts to 1,000 on the stack
        "5f 5b 5f51 6001 01 80 5f52 6103e8 11 6001 57",  # in memory
        "5f 5b 5f54 6001 01 80 5f55 6103e8 11 6001 57",  # in storage
        "5f 5b 5f5c 6001 01 80 5f5d 6103e8 11 6001 57",  # in transient storage
        "5f 5b 5a 6302fa0000 10 6001 57",  # watches its gas
    ],
)
def test_a_long_loop_that_ends_is_not_taken_for_an_endless_one(node, loop):
    node.edit(CONTRACT, code=bytes.fromhex(loop + "6007 5f52 6020 5f f3"))
    assert node.read(CALL) == 7


def test_a_failed_inner_call_undoes_only_its_own_writes(node):
    node.edit(OTHER, code=bytes.fromhex("6002 5f55 6003 5f55 6004 6001 55 5f5ffd"))
    delegate = f"5f5f5f5f 73{OTHER.hex()} 5a f4"
    node.edit(CONTRACT, code=bytes.fromhex(f"6001 5f55 {delegate}"))
    node.transact(bytes([1] * 20), CALL)
    assert [node.head.state.get(CONTRACT, slot) for slot in (0, 1)] == [1, 0]


def test_a_transaction_that_loops_for_ever_fails(node):
    node.edit(CONTRACT, code=bytes.fromhex("5b5f56"))
    with pytest.raises(Reverted):
        node.transact(OTHER, CALL)
    assert node.head.transactions[0].result.gas_used == node.head.transactions[0].tx.gas


@simulated
async def test_only_a_sandboxs_blocks_have_a_bystanders_log(node):
    everything = {"fromBlock": "0x0", "toBlock": "0x3"}
    assert await ask(RpcServer(node), "eth_getLogs", everything) == []
    sandbox = Sandbox(Random(0), node=node)
    logs = await ask(sandbox, "eth_getLogs", everything)
    assert [log["blockNumber"] for log in logs] == ["0x1", "0x2", "0x3"]
    header = await ask(sandbox, "eth_getBlockByNumber", "0x2", False)
    assert int(header["logsBloom"], 16).bit_count() == 6
    assert await ask(sandbox, "eth_getLogs", {"blockHash": header["hash"]}) == [logs[1]]
    receipt = await ask(sandbox, "eth_getTransactionReceipt", *header["transactions"])
    assert receipt["logs"] == [logs[1]]
    assert await ask(sandbox, "eth_getTransactionReceipt", to_hex(words(2))) is None


@simulated
async def test_a_wide_query_is_refused_unless_it_filters_out_the_bystander():
    sandbox = Sandbox(Random(0), node=Node(1, block_seconds=0.2, age_seconds=10**7))
    sandbox.node.edit(CONTRACT, code=bytes.fromhex("5f5fa0"))
    sandbox.node.transact(OTHER, CALL)
    error = await ask(sandbox, "eth_getLogs", {"fromBlock": "0x1", "toBlock": hex(10_001)})
    assert error == {"code": -32005, "message": "query returned more than 10000 results"}
    (own,) = await ask(sandbox, "eth_getLogs", {"fromBlock": "0x0", "address": to_hex(CONTRACT)})
    first, second = await ask(sandbox, "eth_getLogs", {"blockHash": own["blockHash"]})
    assert (first, second["logIndex"], second["transactionIndex"]) == (own, "0x1", "0x1")


@pytest.mark.parametrize(("size", "gas"), [(0, 30), (1, 39), (32, 39), (33, 48)])
def test_keccak_hashes_memory_and_is_charged_by_the_word(size, gas):
    node = Node(1)
    # GAS, KECCAK256(0, size), GAS; then it returns the hash and the difference.
    node.edit(CONTRACT, code=bytes.fromhex(f"5a60{size:02x}5f205a905f52900360205260405ff3"))
    output = node.read(Call(CONTRACT, b"", "call", bytes))
    assert output == keccak(bytes(size)) + words(gas + 7)


@simulated
async def test_a_signatures_mirror_image_is_refused(signer):
    raw = await signer.sign_transaction(Transaction(1, 0, CONTRACT, b"", 0, 21_000, Fees(2, 1)))
    *fields, parity, r, s = rlp.decode(raw[1:])
    mirrored = [*fields, 1 - int.from_bytes(parity), r, CURVE_ORDER - int.from_bytes(s)]
    assert decode_transaction(raw).sender == signer.address
    with pytest.raises(ValueError, match="invalid transaction"):
        decode_transaction(raw[:1] + rlp.encode(mirrored))
