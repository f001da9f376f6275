"""The indexer's sandbox: that its contracts answer as the real ones did, and its market trades."""

import pytest
from attrs import evolve

from botkit.abi import from_hex, to_hex, words
from botkit.testing import Node, Reverted, simulated
from bots.indexer.cow import adapters, contracts
from bots.indexer.cow.handlers import decode_input
from bots.indexer.cow.merkle import RootSet
from bots.indexer.cow.orders import owner_of
from bots.indexer.cow.params import Params, signed_params
from bots.indexer.sandbox import stand_ins
from bots.indexer.sandbox.fills import Executed
from bots.indexer.sandbox.world import SAFE, USER
from tests.support import vectors
from tests.support.cow import sandbox


def answer_to(node, call):
    try:
        return node.read(call)
    except Reverted as refusal:
        return refusal.data


@pytest.mark.vectors
@pytest.mark.parametrize(
    ("name", "balance"),
    [
        *((f"TWAP, {owner}", 0) for owner in ("Safe-style owner", "zero receiver, CoWShed owner")),
        *((f"TWAP {when}", 0) for when in ("before start", "after end", "between spans")),
        ("TWAP validTo beyond uint32", 0),
        ("StopLoss sell", 0),
        ("StopLoss buy, partial, zero receiver", 0),
        ("StopLoss expired", 0),
        ("GoodAfterTime early", 2**200),
        ("GoodAfterTime without offchainInput", 2**200),
        ("GoodAfterTime with offchainInput", 2**200),
        ("GoodAfterTime unfunded", 0),
        ("TradeAboveThreshold below", 0),
        ("PerpetualSwap unfunded", 0),
        ("bad proof", 0),
    ],
)
def test_the_stand_ins_answer_a_poll_as_the_real_contracts_did(name, balance):
    polls = vectors("cow/polls")
    (case,) = (case for case in polls["cases"] if case["name"] == name)
    node = Node(polls["chainId"], block_seconds=1, genesis_time=case["timestamp"] - 1)
    for address, code in stand_ins.runtime_code().items():
        node.edit(address, code=code)
    # The stand-in chooses a signature's format by its owner's last bit.
    owner = from_hex(case["owner"])[:-1] + bytes([case.get("signatureFormat") == "forwarder"])
    params = Params(*map(from_hex, case["params"].values()))
    node.queue(owner, stand_ins.hold(balance))
    log = node.transact(owner, stand_ins.create(params)).result.logs[0]
    assert log[1:] == ((contracts.ORDER_CREATED, words(owner)), words(32) + params.encoded)
    proof = [*map(from_hex, case["proof"])]
    answer = answer_to(node, stand_ins.poll(owner, params, from_hex(case["offchainInput"]), proof))
    assert to_hex(answer) == (case.get("returnData") or case["revertData"])


def executed(world, uid):
    world.node.mine()
    return Executed.of(world.orderbook.fills.of(uid))


@simulated
async def test_every_type_trades_on_chain_and_its_signature_leads_back_to_it():
    world = sandbox()
    market, end = world.market, world.node.head.timestamp + 3600
    for params in (
        stand_ins.twap(1),
        stand_ins.stop_loss(2, valid_to=end),
        stand_ins.stop_loss(3, valid_to=end, sells=False),
        stand_ins.good_after_time(4, end=end),
        stand_ins.perpetual_swap(5, bucket_seconds=10**9),
        stand_ins.trade_above_threshold(6, bucket_seconds=10**9),
    ):
        assert decode_input(1, params).fields
        generator = market.create(SAFE, params)
        world.node.mine()
        posted = world.orderbook.posted[uid := market.fill(generator, 40)]
        assert 0 < executed(world, uid).sold < posted.order.sell_amount
        assert executed(world, market.fill(generator)).left_of(posted.order) == 0
        assert signed_params(posted.signature) == params


@simulated
async def test_a_fill_goes_with_a_reorg_and_does_not_follow_a_removal():
    world = sandbox()
    twap = world.new_twap(SAFE)
    world.node.mine()
    assert executed(world, uid := world.market.fill(twap)).sold
    world.node.reorg(1, requeue=True)
    assert world.orderbook.shows(uid) == Executed()
    world.market.remove(twap)
    assert executed(world, uid) == Executed()


@simulated
async def test_an_order_may_trade_that_no_poll_ever_shows():
    world = sandbox()
    polled = world.market.create(SAFE, stand_ins.trade_above_threshold(1, bucket_seconds=10**9))
    world.node.mine()
    before = world.node.read(contracts.poll(SAFE, polled.params))
    assert executed(world, world.market.fill_in_passing(polled, 77)).sold == 77
    assert world.node.read(contracts.poll(SAFE, polled.params)) == before


@pytest.mark.parametrize("count", [1, 2, 5])
@simulated
async def test_a_roots_orders_trade_until_it_is_replaced(count):
    world, tree = sandbox(), [stand_ins.twap(salt) for salt in range(count)]
    generators = world.market.set_root(SAFE, tree)
    (log,) = world.node.mine().transactions[0].result.logs
    assert log.topics == (contracts.ROOT_SET, words(SAFE))
    assert [leaf.params for leaf in RootSet.from_log(log.data).leaves] == tree
    assert executed(world, world.market.fill(generators[-1], 40)).sold
    world.market.set_root(SAFE, [evolve(tree[0], salt=words(99))], "ipfs")
    (log,) = world.node.mine().transactions[0].result.logs
    assert (RootSet.from_log(log.data).leaves, world.market.fill(generators[-1])) == ((), None)


@pytest.mark.parametrize(
    "factory", [*contracts.ADAPTER_FACTORIES, stand_ins.IMPOSTOR_ADAPTER_FACTORY]
)
@simulated
async def test_only_the_factory_that_made_an_adapter_vouches_for_it(factory):
    world = sandbox()
    uid, node = world.market.solver.flash_loan(USER, factory=factory), world.node
    assert executed(world, uid).sold
    implementation = adapters.implementation_of(node.head.state.get(owner_of(uid), "code"))
    claimed = node.read(adapters.terms(owner_of(uid)))
    assert (claimed.user, claimed.receiver) == (USER, owner_of(uid))
    for known in contracts.ADAPTER_FACTORIES:
        vouched = node.read(adapters.address_for(known, implementation, claimed)) == owner_of(uid)
        assert vouched == (known == factory)
