"""Setup checks while the quoter runs: it stands down on one look, and latches on two."""

import pytest
import trio
from attrs import evolve

from botkit.abi import MULTICALL3, Contract, selector, to_hex, words
from botkit.testing import running, simulated
from bots.quoter.cli import bot
from bots.quoter.midnight import blue
from bots.quoter.midnight.deployments import BASE
from bots.quoter.policies.checks import Check, Objection, confirms
from bots.quoter.sandbox.setting import ONE
from tests.support.meddling import per_call, rewrite
from tests.support.quoter import answering, quoting, sandbox, sent


@pytest.mark.parametrize(
    ("check", "spoil"),
    [
        ("native-balance", lambda w: w.node.edit(w.maker, balance=10**15)),
        (
            "loan-allowance",
            lambda w: w.node.queue(
                w.maker, Contract(BASE.usdc).call("approve(address,uint256)", BASE.midnight, 5)
            ),
        ),
        (
            "ratifier",
            lambda w: w.node.queue(
                w.maker,
                Contract(BASE.midnight).call(
                    "setIsAuthorized(address,bool,address)", BASE.ecrecover, False, w.maker
                ),
            ),
        ),
    ],
)
@simulated
async def test_a_setup_check_that_fails_while_running_latches_and_cancels(check, spoil):
    async with quoting(world := sandbox()) as process:
        spoil(world)
        await trio.sleep(2000)
        assert f"`{check}`" in process.folder.latches()["quoting"]
        assert sent(world) == ["publish", "cancel"]


@simulated
async def test_fills_that_use_up_an_exact_allowance_do_not_latch():
    world = sandbox()
    world.node.transact(
        world.maker,
        Contract(BASE.usdc).call("approve(address,uint256)", BASE.midnight, 10_000 * ONE),
    )
    async with quoting(world) as process:
        world.fill(world.markets[0], buy=True)
        await trio.sleep(30)
        assert (len(world.takeable()), process.events.named("bot.halted")) == (10, [])


IS_AUTHORIZED = selector("isAuthorized(address,address)")


def deny_authorisation(world, provider="rpc"):
    return answering(world, lambda data: data.startswith(IS_AUTHORIZED), words(0), provider)


def once(selected):
    left = [True]
    return lambda data: selected(data) and left and left.pop()


def latches(process):
    return [event.fields["latched"] for event in process.events.named("bot.halted")]


def fail_the_ether_balance(world):
    timeout = {"error": {"code": -32000, "message": "execution aborted (timeout = 5s)"}}
    return per_call(
        world.providers["rpc"], lambda call: timeout if call["method"] == "eth_getBalance" else None
    )


OTHER_TROUBLES = {
    "api hangs": lambda world: world.providers["api"].fail("hang"),
    "api is down": lambda world: world.providers["api"].fail(503),
    "archive hangs": lambda world: world.providers["archive"].fail("hang"),
    "same batch": fail_the_ether_balance,
}


@pytest.mark.parametrize("head_start", [0, 68])
@pytest.mark.parametrize("trouble", OTHER_TROUBLES)
@simulated
async def test_a_definite_no_stands_it_down_at_once_whatever_else_fails(trouble, head_start):
    world = sandbox(variable_rate=True, setup={"staleAfterSeconds": 600})
    async with quoting(world) as process:
        OTHER_TROUBLES[trouble](world)
        await trio.sleep(head_start)
        deny_authorisation(world)
        # A batch is judged once its retries are over, and then there is a cycle to wait for.
        halted = await process.events.next(
            "bot.halted", within=15 if trouble == "same batch" else 7
        )
        assert "`ratifier`" in halted.message
        await trio.sleep(20)
        assert (latches(process)[-1], world.takeable()) == (True, [])


@simulated
async def test_a_no_that_a_second_look_does_not_confirm_costs_one_cancel():
    async with quoting(world := sandbox()) as process:
        for _ in range(2):  # the first is forgotten, and does not confirm the second
            answering(world, once(lambda data: data.startswith(IS_AUTHORIZED)), words(0))
            await process.events.next("offers.cancelled", within=10)
            await process.events.next("ladder.published", within=30)
        assert (latches(process), len(world.takeable())) == ([False, False], 10)


@pytest.mark.parametrize(("liars", "latched"), [(["rpc"], False), (["rpc", "fallback"], True)])
@simulated
async def test_the_second_look_is_on_another_endpoint(liars, latched):
    async with quoting(world := sandbox(fallback_rpc=True)) as process:
        for provider in liars:
            deny_authorisation(world, provider)
        await trio.sleep(300)
        assert latches(process) == [latched]
        assert len(world.takeable()) == (0 if latched else 10)


@simulated
async def test_a_slow_second_look_does_not_hold_up_the_cancel():
    async with quoting(world := sandbox(fallback_rpc=True)) as process:
        world.providers["fallback"].latency_seconds = 3
        for provider in ("rpc", "fallback"):
            deny_authorisation(world, provider)
        await process.events.next("bot.halted", within=6)
        await trio.sleep(90)
        assert (latches(process), world.takeable()) == ([False, True], [])


@simulated
async def test_an_endpoint_cannot_confirm_its_own_no_while_the_other_is_down():
    async with quoting(world := sandbox(fallback_rpc=True)) as process:
        world.providers["fallback"].fail(503, seconds=200)
        deny_authorisation(world)
        await process.events.next("ladder.published", within=300)
        assert latches(process) == [False]


@pytest.mark.parametrize(
    ("endpoint", "block", "endpoints", "confirmed"),
    [
        ("a", 8, 1, True),
        ("a", 7, 1, False),
        ("a", 8, 2, False),
        ("b", 8, 2, True),
        ("b", 6, 2, False),
    ],
)
def test_a_second_look_must_be_later_and_elsewhere(endpoint, block, endpoints, confirmed):
    first = Objection(Check("ratifier", "failed", ""), "a", 7)
    second = Objection(first.check, endpoint, block)
    assert confirms(first, second, endpoints) == confirmed
    assert not confirms(first, evolve(second, check=Check("chain", "failed", "")), endpoints)


@pytest.mark.parametrize("api_fault", ["hang", 403])
@pytest.mark.parametrize("lasting", [False, True])
@simulated
async def test_a_wrong_reference_stands_it_down_and_latches_if_it_lasts(lasting, api_fault):
    world = sandbox(variable_rate=True, setup={"staleAfterSeconds": 600})
    async with quoting(world) as process:
        world.providers["archive"].latency_seconds = 0.1
        world.providers["api"].fail(api_fault, seconds=75)
        totals = blue.totals(BASE.blue, process.config.markets.reference_market_id).data
        undo = answering(world, lambda data: data == totals, words(*[0] * 6), "archive")
        assert "`reference`" in (await process.events.next("bot.halted", within=75)).message
        if not lasting:
            undo()
        await trio.sleep(200)
        assert latches(process) == [False, True][: 1 + lasting]
        assert len(world.takeable()) == (0 if lasting else 10)


@pytest.mark.parametrize("provider", ["rpc", "archive"])
@pytest.mark.parametrize("lasting", [False, True])
@simulated
async def test_a_wrong_chain_stands_it_down_and_latches_if_it_lasts(lasting, provider):
    world = sandbox(variable_rate=True)
    undo = per_call(
        world.providers[provider],
        lambda call: {"result": "0x1"} if call["method"] == "eth_chainId" else None,
    )
    async with running(bot, world) as process:
        while not world.providers[provider].calls["eth_chainId"]:
            await trio.sleep(0.1)
        if not lasting:
            undo()
        await trio.sleep(120)
        assert "`chain`" in process.events.named("bot.halted")[0].message
        assert latches(process)[-1] == lasting
        assert len(world.takeable()) == (0 if lasting else 10)


@pytest.mark.parametrize("function", [None, "balanceOf(address)", "allowance(address,address)"])
@simulated
async def test_one_empty_answer_costs_nothing(function):
    """With no function the whole multicall is answered `0x`; else there is no Multicall3."""
    world, emptied = sandbox(), []
    if function:
        world.node.edit(MULTICALL3, code=b"")

    def empty_once(call, reply):
        prefix = to_hex(selector(function)) if function else "0x"
        if call["method"] == "eth_call" and call["params"][0]["data"].startswith(prefix):
            if not emptied:
                reply["result"] = "0x"
            emptied.append(call)

    async with quoting(world) as process:
        rewrite(world.providers["rpc"], empty_once)
        await trio.sleep(60)
        assert emptied
        assert (sent(world), latches(process)) == (["publish"], [])
