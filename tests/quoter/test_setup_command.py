"""`setup-check`: what it finds lacking in each provider, and what it says a day will cost."""

import pytest
import trio

from botkit.testing import running, simulated
from bots.quoter.cli import bot
from bots.quoter.midnight.deployments import BASE
from bots.quoter.sandbox.setting import ONE
from tests.support.meddling import per_call
from tests.support.quoter import command, quoting, sandbox, sent


async def setup_check(world):
    """Its exit code, and the details of the checks that did not pass, by name."""
    async with running(bot, world) as process:
        await process.kill()
        code, events = await command("setup-check", process, world)
    checks = events[-1].fields["checks"]
    return code, {check["name"]: check["detail"] for check in checks if check["remedy"]}


def three_providers():
    return sandbox(fallback_rpc=True, variable_rate=True, ratifier=BASE.setter)


@simulated
async def test_it_passes_and_sends_no_transaction():
    assert await setup_check(world := three_providers()) == (0, {})
    assert (sent(world), world.node.pool) == ([], {})


@simulated
async def test_it_names_each_method_that_a_running_quoter_uses_and_a_fallback_lacks():
    async with quoting(used := three_providers()) as process:
        assert await process.stop()
    methods = set(used.providers["rpc"].calls)
    assert len(methods) >= 9
    for method in sorted(methods):
        world = three_providers()
        world.providers["fallback"].lack(method)
        code, failures = await setup_check(world)
        assert (code, list(failures)) == (1, ["rpc-2"]), method
        assert failures["rpc-2"].startswith(method)


@pytest.mark.parametrize(
    ("provider", "check", "lacking"),
    [
        ("rpc", "rpc", "eth_getLogs"),
        ("fallback", "rpc-2", "eth_getLogs"),
        ("archive", "archive-rpc", "6 hours"),
    ],
)
@simulated
async def test_it_names_a_pruned_endpoint(provider, check, lacking):
    world = three_providers()
    world.providers[provider].prune(world.node.sync().number - 1000)
    code, failures = await setup_check(world)
    assert code == 1
    assert lacking in failures[check]
    assert "pruned" in failures[check]


@simulated
async def test_it_names_a_fallback_on_another_chain():
    world = three_providers()
    per_call(
        world.providers["fallback"],
        lambda call: {"result": "0x1"} if call["method"] == "eth_chainId" else None,
    )
    code, failures = await setup_check(world)
    assert code == 1
    assert "wrong chain" in failures["rpc-2"]


@simulated
async def test_it_fails_on_a_market_that_is_not_listed():
    world = sandbox()
    world.delist(world.markets[0])
    code, failures = await setup_check(world)
    assert (code, list(failures)) == (1, ["books"])


@pytest.mark.parametrize(
    "setting",
    [
        {"ladder": {"loopIntervalSeconds": 10}},
        {"markets": 2, "variable_rate": True, "ratifier": BASE.setter},
        {"markets": 4, "ratifier": BASE.ecrecover, "cash": 10**12, "credit": 0},
    ],
    ids=["one market", "variable rate", "four markets"],
)
@simulated
async def test_its_calls_a_day_are_what_a_simulation_counts(setting):
    ladder = {"loopIntervalSeconds": 60, "maximumTotalExposureAssets": 10**12}
    world = sandbox(**{"ladder": ladder, "setup": {"fillPollSeconds": 20}, **setting})
    names = {"rpc": "node_calls", "archive": "archive_calls", "api": "api_requests"}

    def counts():
        return {
            names[name]: provider.calls.total() or provider.requests
            for name, provider in world.providers.items()
        }

    async with quoting(world, wait=300) as process:
        before = counts()
        await trio.sleep(3600)
        counted = {name: 24 * (count - before[name]) for name, count in counts().items()}
        await process.kill()
        _, events = await command("setup-check", process, world)
    estimated = events[-1].fields["per_day"]
    assert estimated == pytest.approx({"archive_calls": 0, **counted}, rel=0.15)
    assert f"{estimated['node_calls']:,} calls to the node" in events[-1].message


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"ladder": {"groupMode": "per-book"}}, "group_consistency"),
        ({"ladder": {"minimumOfferAssets": ONE, "lowerRateBudgetAssets": 550 * ONE}}, "floor"),
        ({"ladder": {"minimumOfferAssets": ONE, "higherRateBudgetAssets": 50 * ONE}}, "floor"),
        ({"ladder": {"targetMarketExposureAssets": 100 * ONE}}, "no room"),
        ({"setup": {"maxPublicationDataBytes": 500}}, "maxPublicationDataBytes"),
        ({"bootstrap": True, "bootstrap_entry": {"offerSize": 99 * ONE}}, "floor"),
        ({"variable_rate": True, "ladder": {"minimumRateBps": 540}}, "outside the rate bounds"),
    ],
)
@simulated
async def test_it_fails_a_config_that_could_not_be_quoted_whatever_the_maker_holds(setting, words):
    code, failures = await setup_check(sandbox(credit=0, **setting))
    assert (code, list(failures)) == (1, ["quotes"])
    assert words in failures["quotes"]


@simulated
async def test_it_names_what_differs_from_morphos_quoter_and_what_has_no_effect():
    setup = {"maxFeeGwei": "0.5", "kernelEnrollment": "enrolled", "maxCancellationGas": 1}
    async with running(bot, world := sandbox(variable_rate=True, setup=setup)) as process:
        await process.kill()
        code, events = await command("setup-check", process, world)
    named = ["BudgetAssets", "referenceLookbackSeconds", "maxFeeGwei", *setup]
    assert (code, [name for name in named if name not in events[-1].message]) == (0, [])
