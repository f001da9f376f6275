"""The quoter through blips and outages of its providers."""

import httpx
import pytest
import trio

from botkit.ops import problems
from botkit.testing import rate_limited, simulated
from bots.quoter.midnight.deployments import BASE
from tests.support.meddling import per_call, rewrite
from tests.support.quoter import failing, quoting, sandbox, sent
from tests.support.quotes import NO_POLLING


@pytest.mark.parametrize("provider", ["api", "rpc"])
@simulated
async def test_a_blip_costs_nothing(provider):
    async with quoting(world := sandbox(setup=NO_POLLING)) as process:
        world.providers[provider].fail_next(503, "reset")
        await trio.sleep(60)
        assert (sent(world), len(world.takeable())) == (["publish"], 10)
        assert len(process.events.named("read.retry")) == 2


@pytest.mark.parametrize("ratifier", [BASE.ecrecover, BASE.setter], ids=["ecrecover", "setter"])
@pytest.mark.parametrize("fault", [503, 403, "hang", "html", rate_limited(600)])
@simulated
async def test_an_api_outage_costs_one_cancel_and_it_quotes_again(ratifier, fault):
    async with quoting(world := sandbox(ratifier=ratifier)) as process:
        before = len(sent(world))
        world.providers["api"].fail(fault, seconds=300)
        await trio.sleep(290)
        assert (sent(world)[before:], world.takeable()) == (["cancel"], [])
        await process.events.next("ladder.published")
        assert len(world.takeable()) == 10


@pytest.mark.parametrize("seconds", [10, 30, 3000])
@pytest.mark.parametrize("fault", [503, "hang", rate_limited(600)])
@simulated
async def test_after_an_rpc_outage_of_any_length_the_cancel_lands(seconds, fault):
    async with quoting(world := sandbox(setup=NO_POLLING)) as process:
        world.providers["rpc"].fail(fault, seconds=seconds + 30 * (fault == "hang"))
        await process.events.next("cleanup.confirmed", within=seconds + 60)
        assert (sent(world), world.takeable()) == (["publish", "cancel"], [])


@simulated
async def test_a_second_node_keeps_it_quoting_through_the_loss_of_the_first():
    async with quoting(world := sandbox(fallback_rpc=True)) as process:
        world.providers["rpc"].fail("reset")
        await trio.sleep(600)
        assert (len(world.takeable()), process.events.named("bot.halted")) == (10, [])
        assert await process.stop()
        assert not world.takeable()


@simulated
async def test_stale_after_seconds_keeps_offers_up_through_a_short_outage():
    async with quoting(world := sandbox(setup={"staleAfterSeconds": 60})) as process:
        world.providers["api"].fail(503, seconds=45)
        await trio.sleep(100)
        assert sent(world) == ["publish"]
        world.providers["api"].fail(503)
        await process.events.next("cleanup.confirmed", within=70)


@simulated
async def test_a_listing_that_fails_on_its_second_page_is_no_listing():
    async with quoting(world := sandbox()) as process:
        first_page = httpx.Response(200, json={"cursor": "next", "data": []})
        failing(world, "api", lambda request: "offer-groups" in request.url.path, first_page)
        failing(world, "api", lambda request: "cursor" in request.url.params, 500)
        assert (await process.events.next("bot.halted", within=10)).fields["status"] == 500


@simulated
async def test_an_unknown_or_stale_reference_rate_withdraws_until_it_is_back():
    async with quoting(world := sandbox(variable_rate=True)) as process:
        world.providers["archive"]._handler.frozen_at = world.node.sync().number
        await process.events.next("cleanup.confirmed", within=400)
        assert "stale" in process.events.named("bot.halted")[0].message
        world.providers["archive"]._handler.frozen_at = None
        await process.events.next("ladder.published", within=120)


@simulated
async def test_the_heartbeat_beats_only_while_quoting_is_healthy():
    world, beats = sandbox(), []

    async def listen(request):
        beats.append(trio.current_time())
        return httpx.Response(200, text="OK")

    world.add_provider("heartbeat", "/beat", listen)
    text = world.settings
    world.settings = lambda origin: text(origin) + f"monitoring:\n  heartbeatUrl: {origin}/beat\n"
    async with quoting(world, wait=150):
        world.providers["api"].fail(503, seconds=300)
        await trio.sleep(500)
    assert len([at for at in beats if at < 150]) == 3
    assert not [at for at in beats if 160 < at < 450]
    assert beats[-1] > 450


def answer(method, result):
    return lambda call: {"result": result} if call["method"] == method else None


USELESS = {
    "413": lambda world: world.providers["rpc"].fail(413),
    "403": lambda world: world.providers["rpc"].fail(403),
    "html": lambda world: world.providers["rpc"].fail("html"),
    "hang": lambda world: world.providers["rpc"].fail("hang"),
    "lag": lambda world: setattr(world.rpc, "lag_blocks", 120),
    "null receipts": lambda world: per_call(
        world.providers["rpc"], answer("eth_getTransactionReceipt", None)
    ),
    "0x": lambda world: per_call(world.providers["rpc"], answer("eth_call", "0x")),
}


@pytest.mark.parametrize("trouble", USELESS)
@simulated
async def test_a_useless_first_endpoint_costs_no_halt_and_no_gas(trouble):
    async with quoting(world := sandbox(fallback_rpc=True)) as process:
        USELESS[trouble](world)
        world.fill(world.markets[0], buy=True)
        await trio.sleep(200)
        assert sent(world) == ["publish", "cancel", "publish"]
        assert not process.events.named("bot.halted")
        assert (await process.stop(), world.takeable()) == (True, [])


@pytest.mark.parametrize(("field", "ahead"), [("number", 10**6), ("timestamp", 4000)])
@simulated
async def test_one_head_from_the_future_poisons_nothing(field, ahead):
    skewed = []

    def skew_once(call, reply):
        if call["params"][:1] == ["latest"] and not skewed:
            skewed.append(call)
            reply["result"][field] = hex(int(reply["result"][field], 16) + ahead)

    async with quoting(world := sandbox()) as process:
        rewrite(world.providers["rpc"], skew_once)
        await trio.sleep(120)
        assert skewed
        assert (sent(world), problems(process.root)) == (["publish"], [])
        assert (await process.stop(), world.takeable()) == (True, [])


@simulated
async def test_a_cached_listing_is_an_outage_and_not_a_fresh_answer():
    cached = httpx.Response(200, json={"cursor": None, "data": []}, headers={"age": "300"})
    async with quoting(world := sandbox()) as process:
        world.providers["api"].fail(cached, seconds=60)
        halted = await process.events.next("bot.halted", within=10)
        assert (halted.fields["kind"], halted.fields["latched"]) == ("stale", False)
        await process.events.next("ladder.published", within=120)
