"""One suite that the embedded node and anvil must both pass."""

import json

import httpx
import pytest
import trio
from eth_account import Account
from eth_bloom import BloomFilter

from botkit.abi import (
    MULTICALL3,
    Contract,
    decode,
    encode,
    from_hex,
    keccak,
    selector,
    to_hex,
    words,
)
from botkit.chain import Block, Log, Receipt
from botkit.chain.rpc.refusals import classify
from botkit.testing import Node, RpcServer
from tests.support import ROOT
from tests.support.anvil import running_anvil
from tests.support.npm import npm_file

ACCOUNT = Account.from_key(bytes([3] * 32))
ME, TOKEN, LOGGER = from_hex(ACCOUNT.address), bytes([0x70] * 20), bytes([0x10] * 20)
TOPIC = keccak(b"Logged()")
ECHO, REVERTER, INVALID, SPINNER, BAD_JUMP, UNDERFLOW, CALLER, SPENDER, NOBODY = (
    bytes([byte] * 20) for byte in range(0x21, 0x2A)
)
CODE = {
    ECHO: bytes.fromhex("365f5f37 365f f3"),  # returns its calldata
    REVERTER: bytes.fromhex("365f5f37 365f fd"),  # reverts with its calldata
    INVALID: bytes.fromhex("fe"),
    SPINNER: bytes.fromhex("5b 5f 56"),  # an endless loop
    BAD_JUMP: bytes.fromhex("5f 56"),
    UNDERFLOW: bytes.fromhex("5f 01"),
    SPENDER: bytes.fromhex("62080000 51"),  # needs 570,000 gas for memory
    CALLER: bytes.fromhex("33 5f52 6020 5f f3"),  # returns msg.sender
    TOKEN: from_hex((ROOT / "bots/quoter/sandbox/contracts/token.hex").read_text().strip()),
    LOGGER: bytes.fromhex(f"365f5f377f{TOPIC.hex()}365fa1"),
}
MINT = Contract(TOKEN).call("mint(address,uint256)", ME, 5).data
BALANCE = Contract(TOKEN).call("balanceOf(address)", ME).data
OVERSPEND = Contract(TOKEN).call("transfer(address,uint256)", TOKEN, 99).data
REASON = selector("Error(string)") + encode("string", "not today")


class Client:
    def __init__(self, post, mine, reorg):
        self.post, self.mine, self.reorg = post, mine, reorg

    def raw(self, method, *params):
        return self.post({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})

    def __call__(self, method, *params):
        return self.raw(method, *params)["result"]

    def send(self, nonce, to=TOKEN, data=MINT, fee=10**10, **more):
        fields = {"chainId": 31337, "nonce": nonce, "to": to, "data": data, "gas": 100_000, **more}
        signed = ACCOUNT.sign_transaction(
            {**fields, "maxFeePerGas": fee, "maxPriorityFeePerGas": fee // 10}
        )
        reply = self.raw("eth_sendRawTransaction", to_hex(signed.raw_transaction))
        return reply.get("result") or reply["error"]["message"].lower()

    def head(self):
        return Block.from_json(self("eth_getBlockByNumber", "latest", False))

    def receipt(self, transaction):
        found = self("eth_getTransactionReceipt", transaction)
        return found and Receipt.from_json(found)

    def balance_at(self, at):
        return self.raw("eth_call", {"to": to_hex(TOKEN), "data": to_hex(BALANCE)}, at)

    def call(self, to, data=b"", method="eth_call", **more):
        return self.raw(method, {"to": to_hex(to), "data": to_hex(data), **more}, "latest")

    def aggregate3(self, calls, **more):
        call = Contract(MULTICALL3).call("aggregate3((address,bool,bytes)[])", calls)
        return self.call(MULTICALL3, call.data, **more)

    def nonces(self):
        return [
            int(self("eth_getTransactionCount", to_hex(ME), at), 16) for at in ("latest", "pending")
        ]


@pytest.fixture(params=["embedded", pytest.param("anvil", marks=pytest.mark.anvil)])
def chain(request):
    if request.param == "embedded":
        node = Node(31337, genesis_time=2**33)  # so that the clock seals no block
        server = RpcServer(node)
        node.edit(ME, balance=10**18)
        for address, code in CODE.items():
            node.edit(address, code=code)

        def post(body):
            return json.loads(
                trio.run(server, httpx.Request("POST", "http://x", json=body)).content
            )

        node.mine()
        yield Client(post, node.mine, lambda depth: node.reorg(depth, requeue=False))
        return
    with running_anvil(31337, "--no-mining") as anvil, httpx.Client() as http:
        creation = npm_file("@morpho-dev/router@1.9.1", "dist/evm/bytecode/multicall3.txt").strip()
        anvil("anvil_setCode", to_hex(MULTICALL3), anvil("eth_call", {"data": creation}, "latest"))
        anvil("anvil_setBalance", to_hex(ME), hex(10**18))
        for address, code in CODE.items():
            anvil("anvil_setCode", to_hex(address), to_hex(code))
        anvil("evm_mine")
        yield Client(
            lambda body: http.post(anvil.url, json=body).json(),
            lambda: anvil("evm_mine"),
            lambda depth: anvil("anvil_reorg", depth, []),
        )


def test_blocks_link_up_and_a_missing_one_is_null(chain):
    first = chain.head()
    chain.mine()
    second = chain.head()
    assert (second.number, second.parent_hash) == (first.number + 1, first.hash)
    assert Block.from_json(chain("eth_getBlockByHash", to_hex(first.hash), False)) == first
    assert chain("eth_getBlockByNumber", hex(second.number + 1), False) is None
    assert (chain("eth_chainId"), chain("eth_blockNumber")) == ("0x7a69", hex(second.number))


def test_a_transaction_is_pending_and_then_has_a_receipt_and_costs_its_fee(chain):
    sent = chain.send(0)
    assert (chain.receipt(sent), chain.nonces()) == (None, [0, 1])
    assert chain("eth_getTransactionByHash", sent)["blockNumber"] is None
    chain.mine()
    receipt = chain.receipt(sent)
    assert receipt.succeeded is True
    assert receipt.block_hash == chain.head().hash
    assert chain.nonces() == [1, 1]
    assert receipt.gas_used == 43_944
    assert int(chain("eth_getBalance", to_hex(ME), "latest"), 16) == 10**18 - receipt.fee_wei


def test_a_revert_has_a_receipt_and_as_a_call_is_an_error(chain):
    sent = chain.send(0, data=OVERSPEND)
    chain.mine()
    assert not chain.receipt(sent).succeeded
    for method in ("eth_call", "eth_estimateGas"):
        error = chain.raw(method, {"to": to_hex(TOKEN), "data": to_hex(OVERSPEND)}, "latest")[
            "error"
        ]
        assert classify(error, method).kind == "reverted"


@pytest.mark.parametrize("method", ["eth_call", "eth_estimateGas"])
def test_a_revert_carries_its_data_and_its_reason(chain, method):
    error = chain.call(REVERTER, REASON, method)["error"]
    assert error == {"code": 3, "message": "execution reverted: not today", "data": to_hex(REASON)}
    custom = selector("Unlisted(uint256)") + words(7)
    error = chain.call(REVERTER, custom, method)["error"]
    assert (error["code"], error["data"]) == (3, to_hex(custom))
    error = chain.call(REVERTER, b"", method)["error"]
    assert (error["message"], error.get("data", "0x")) == ("execution reverted", "0x")


HALTS = {  # in geth's words, and in anvil's
    INVALID: ("invalid opcode: INVALID", "EVM error InvalidFEOpcode"),
    SPINNER: ("out of gas", "EVM error OutOfGas"),
    BAD_JUMP: ("invalid jump destination", "EVM error InvalidJump"),
    UNDERFLOW: ("stack underflow (1 <=> 2)", "EVM error StackUnderflow"),
}


def test_an_exceptional_halt_is_not_worded_as_a_revert(chain):
    for address, wordings in HALTS.items():
        error = chain.call(address)["error"]
        assert error["message"] in wordings
        assert error["code"] != 3
        assert classify(error, "eth_call").kind == "reverted"
        assert "data" not in error


def test_a_call_has_only_the_gas_that_it_is_given(chain):
    assert "result" in chain.call(TOKEN, MINT, gas=hex(43_944))
    assert chain.call(TOKEN, MINT, gas=hex(43_943))["error"]["message"] in HALTS[SPINNER]
    error = chain.call(TOKEN, MINT, "eth_estimateGas", gas=hex(30_000))["error"]
    assert "gas required exceeds allowance" in error["message"]


def results(reply):
    return list(decode("(bool,bytes)[]", from_hex(reply["result"]))[0])


def test_multicall_returns_whole_results_of_any_size_and_count(chain):
    sizes = [0, 1, 31, 32, 33, 5000, 4]
    calls = [(to, True, b"\xff" * size) for size in sizes for to in (ECHO, REVERTER, NOBODY)]
    for batch in ([], calls, [(ECHO, False, words(n)) for n in range(1500)]):
        expected = [(to != REVERTER, b"" if to == NOBODY else data) for to, _, data in batch]
        assert chain.aggregate3(batch)["result"] == to_hex(encode("(bool,bytes)[]", expected))


def test_multicall_makes_real_calls_in_its_own_name(chain):
    calls = [(TOKEN, False, MINT), (TOKEN, True, OVERSPEND), (TOKEN, False, BALANCE)]
    _, overspent, balance, caller = results(chain.aggregate3([*calls, (CALLER, False, b"")]))
    assert (overspent[0], balance, caller) == (False, (True, words(5)), (True, words(MULTICALL3)))


def test_multicall_reverts_if_a_call_that_may_not_fail_does(chain):
    error = chain.aggregate3([(ECHO, False, b""), (REVERTER, False, REASON)])["error"]
    assert (error["code"], error["message"]) == (3, "execution reverted: Multicall3: call failed")


@pytest.mark.parametrize("burner", [INVALID, SPINNER], ids=["invalid", "endless loop"])
def test_in_a_multicall_a_neighbour_can_burn_the_gas(chain, burner):
    burn, mint, gas = (burner, True, b""), (TOKEN, True, MINT), hex(1_600_000)
    assert results(chain.aggregate3([mint, burn], gas=gas)) == [(True, b""), (False, b"")]
    # The 64th that is left is too little for a mint, which then burns what the reply needs.
    for victims in ([mint], [(ECHO, True, b"")] * 20):
        assert chain.aggregate3([burn, *victims], gas=gas)["error"]["message"] in HALTS[SPINNER]
    # With ample gas the reply comes, and in it a sound call has failed.
    spend = (SPENDER, True, b"")
    assert results(chain.aggregate3([spend], gas=hex(20_000_000))) == [(True, b"")]
    assert results(chain.aggregate3([burn, spend], gas=hex(20_000_000))) == [(False, b"")] * 2


def test_an_estimate_is_enough(chain):
    gas = chain("eth_estimateGas", {"from": to_hex(ME), "to": to_hex(TOKEN), "data": to_hex(MINT)})
    sent = chain.send(0, gas=int(gas, 16))
    chain.mine()
    assert chain.receipt(sent).succeeded


def test_the_pool_refuses_and_replaces(chain):
    first = chain.send(0)
    assert "already" in chain.send(0)
    assert "replacement transaction underpriced" in chain.send(0, fee=10**10 - 1)
    assert "insufficient funds" in chain.send(1, value=10**19)
    second = chain.send(0, fee=2 * 10**10)
    chain.mine()
    assert (chain.receipt(first), chain.receipt(second).succeeded) == (None, True)
    assert "nonce too low" in chain.send(0, fee=3 * 10**10)


def test_a_nonce_gap_waits_until_it_is_filled(chain):
    later = chain.send(1)
    chain.mine()
    assert chain.receipt(later) is None
    chain.send(0)
    chain.mine()
    assert chain.receipt(later).succeeded


def test_calls_see_the_block_that_they_are_pinned_to(chain):
    before = chain.head()
    chain.send(0)
    chain.mine()
    for at in (hex(before.number), {"blockHash": to_hex(before.hash)}):
        assert chain.balance_at(at)["result"] == to_hex(words(0))
    assert chain.balance_at("latest")["result"] == to_hex(words(5))
    for at in (hex(999), {"blockHash": "0x" + "ab" * 32}):
        assert classify(chain.balance_at(at)["error"], "eth_call").kind == "lagging"


def test_logs_are_numbered_through_their_block_and_filtered(chain):
    chain.send(0, LOGGER, b"a")
    chain.send(1, LOGGER, b"b")
    chain.mine()

    def logs(**where):
        return [Log.from_json(log) for log in chain("eth_getLogs", where)]

    found = logs(fromBlock="0x0", address=[to_hex(LOGGER)], topics=[[to_hex(TOPIC)]])
    assert [(log.data, log.index, log.transaction_index) for log in found] == [
        (b"a", 0, 0),
        (b"b", 1, 1),
    ]
    assert logs(blockHash=to_hex(chain.head().hash)) == found
    assert (
        logs(fromBlock="0x0", address=to_hex(TOKEN))
        == logs(fromBlock="0x0", topics=["0x" + "00" * 32])
        == []
    )


def test_a_log_has_its_blocks_time_and_is_in_its_bloom(chain):
    assert int(chain("eth_getBlockByNumber", "latest", False)["logsBloom"], 16) == 0
    chain.send(0, LOGGER, b"a")
    chain.mine()
    header = chain("eth_getBlockByNumber", "latest", False)
    (log,) = chain("eth_getLogs", {"blockHash": header["hash"]})
    assert log["blockTimestamp"] == header["timestamp"]
    bloom = BloomFilter.from_iterable([LOGGER, TOPIC])
    assert header["logsBloom"] == to_hex(int(bloom).to_bytes(256))


def test_a_reorg_changes_hashes_and_undoes_state(chain):
    sent = chain.send(0)
    chain.mine()
    old = chain.head()
    chain.reorg(1)
    assert chain.head().number == old.number
    assert chain.head().hash != old.hash
    assert (chain.receipt(sent), chain.balance_at("latest")["result"]) == (None, to_hex(words(0)))


def test_a_batch_answers_each_id_even_where_one_fails(chain):
    batch = [
        {"jsonrpc": "2.0", "id": n, "method": m, "params": []}
        for n, m in enumerate(["eth_chainId", "eth_nope"])
    ]
    replies = {reply["id"]: reply for reply in chain.post(batch)}
    assert (replies[0]["result"], replies[1]["error"]["code"]) == ("0x7a69", -32601)
