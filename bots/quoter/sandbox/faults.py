"""Faults of the quoter's API, its markets and its maker's account."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from math import inf

import httpx
import trio

from botkit import now
from botkit.testing import KINDS, Fault, Handler, Stage
from bots.quoter.midnight.market import Market
from bots.quoter.sandbox.aiming import (
    WAIT_SECONDS,
    provoke_a_replacement,
    repeat_until_final,
    scene_of,
)
from bots.quoter.sandbox.audit.prices import LONGEST_API_LAG_SECONDS

_TRANSIENT: list[Fault] = [429, 500, 502, 503, "reset", "hang"]
_LONG_OUTAGE_SECONDS = 200  # on top of the fault's own duration


async def api_blip(stage: Stage) -> None:
    stage.sandbox.providers["api"].fail_next(stage.rng.choice(_TRANSIENT))


async def long_outage(stage: Stage) -> None:
    """The API or every node is down for long enough that each backoff reaches its limit."""
    world, fault = scene_of(stage), stage.rng.choice(_TRANSIENT)
    seconds = _LONG_OUTAGE_SECONDS + stage.seconds
    for provider in stage.rng.choice([[world.providers["api"]], world.auditor.weather.nodes]):
        provider.fail(fault, seconds=seconds)
    await trio.sleep(seconds)


async def lagging_api(stage: Stage) -> None:
    await stage.hold(scene_of(stage).api_chain, "lag_seconds", 2 * stage.rng.randint(5, 60), 0)


async def stale_cdn(stage: Stage) -> None:
    """The API's replies come from a cache that says how old they are, and hide a new offer."""
    world, age_seconds = scene_of(stage), stage.rng.choice([20, 300])

    async def from_cache(request: httpx.Request, inner: Handler) -> httpx.Response:
        if request.method != "GET":
            return await inner(request)
        lag_seconds, world.api_chain.lag_seconds = world.api_chain.lag_seconds, age_seconds
        try:
            response = await inner(request)
        finally:
            world.api_chain.lag_seconds = lag_seconds
        # Behind another cache, it must own up to that one's age too.
        response.headers["age"] = str(max(age_seconds, int(response.headers.get("age", 0))))
        return response

    async with trio.open_nursery() as nursery:
        nursery.start_soon(stage.intercept, world.providers["api"], from_cache)
        market = stage.rng.choice(world.markets)
        world.cross(market, buy=False, rungs=1.6)
        await trio.sleep(min(stage.seconds, 40))
        world.fill(market, buy=True)


async def rate_jump(stage: Stage) -> None:
    """The reference market's rate leaps, which moves its average by about 10 bps a minute."""
    world = scene_of(stage)
    usual_bps = world.setting.reference_rate_bps
    if world.setting.variable_rate and world.stand_ins.average_rate_bps(now()) < usual_bps + 120:
        world.stand_ins.set_blue_rate(usual_bps + 10 * world.setting.lookback_seconds // 60)
        await trio.sleep(300)  # by when a ladder that has not followed is plainly off
        await repeat_until_final(stage, lambda: world.stand_ins.set_blue_rate(usual_bps))


@contextmanager
def _one_market(stage: Stage) -> Iterator[Market | None]:
    """A market that is in trouble during the block, or None if all of them are already."""
    world = scene_of(stage)
    troubled_until = world.auditor.weather.market_troubled_until
    if not (well := [market for market in world.markets if troubled_until.get(market.id) != inf]):
        yield None
        return
    market = stage.rng.choice(well)
    troubled_until[market.id] = inf
    try:
        yield market
    finally:
        troubled_until[market.id] = now()


async def delisting(stage: Stage) -> None:
    with _one_market(stage) as market:
        if market:
            scene_of(stage).delist(market)
            await trio.sleep(WAIT_SECONDS + stage.seconds)  # a listing is reused for a minute
            scene_of(stage).relist(market)


async def failing_contract_read(stage: Stage) -> None:
    """One of the calls that read one market reverts, alone or inside a multicall."""
    world = scene_of(stage)
    with _one_market(stage) as market:
        if market:
            read = stage.rng.choice([world.midnight.state, world.midnight.position])
            calldata = read(market.id).data.hex().encode()
            no_such_function = b"f" * 8 + calldata[8:]

            async def spoil(request: httpx.Request, inner: Handler) -> httpx.Response:
                content = request.content.replace(calldata, no_such_function)
                return await inner(httpx.Request(request.method, request.url, content=content))

            undos = [node.intercept(spoil) for node in world.auditor.weather.nodes]
            await trio.sleep(2 * stage.seconds)
            for undo in reversed(undos):
                undo()


async def _mend_and_resume(stage: Stage, mend: Callable[[], None]) -> None:
    """The operator removes the cause of a latch, and resumes the bot if it needs that."""
    await repeat_until_final(stage, mend)
    statistics = stage.process.root.statistics() if stage.process.root else []
    running = statistics and not any(supervisor.latched for supervisor in statistics)
    if not (running or stage.process.ordered_to_halt):
        stage.process.resume()


async def revoked_authorisation(stage: Stage) -> None:
    world = scene_of(stage)
    world.stand_ins.authorise(world.maker, world.setting.ratifier, allowed=False)
    await trio.sleep(stage.seconds)
    await _mend_and_resume(
        stage, lambda: world.stand_ins.authorise(world.maker, world.setting.ratifier, allowed=True)
    )


async def low_ether(stage: Stage) -> None:
    """The maker is left with its reserve, and too little more for a cancel and a publish."""
    world = scene_of(stage)
    reserve_wei = stage.process.config.setup.native_reserve_wei
    world.node.edit(world.maker, balance=reserve_wei + 5 * 10**11)
    await trio.sleep(15)
    provoke_a_replacement(stage)
    await trio.sleep(stage.seconds)
    await _mend_and_resume(
        stage, lambda: world.node.edit(world.maker, balance=world.setting.ether_wei)
    )


async def amnesia(stage: Stage) -> None:
    """It loses its journal while its ladder is old, and the API or the node's logs cannot help."""
    async with trio.open_nursery() as nursery:
        nursery.start_soon(stage.inflict, "lagging api", _forgetful_api, 120)
        if stage.rng.random() < 0.4:
            nursery.start_soon(stage.inflict, "pruned node", KINDS["pruned node"], 120)
        await stage.inflict("death without state", KINDS["death without state"], 1)
        await trio.sleep(40)
        if stage.rng.random() < 0.5:
            await stage.inflict("stop", KINDS["stop"], 1)


async def _forgetful_api(stage: Stage) -> None:
    await stage.hold(scene_of(stage).api_chain, "lag_seconds", LONGEST_API_LAG_SECONDS, 0)


async def wrong_no(stage: Stage) -> None:
    """A node says once that the ratifier is not authorised, though it is."""
    world = scene_of(stage)
    if now() < world.wrong_no_at + 3 * WAIT_SECONDS:
        return  # two would rightly latch it
    world.wrong_no_at, authorised = now(), world.midnight.is_authorized
    real_call, refused_call = (
        authorised(who).data.hex().encode() for who in (world.setting.ratifier, bytes(20))
    )
    answered = trio.Event()

    async def mislead(request: httpx.Request, inner: Handler) -> httpx.Response:
        if real_call in request.content and not answered.is_set():
            answered.set()
            content = request.content.replace(real_call, refused_call)
            request = httpx.Request(request.method, request.url, content=content)
        return await inner(request)

    undo = world.providers["rpc"].intercept(mislead)
    with trio.move_on_after(WAIT_SECONDS):
        await answered.wait()
    undo()


QUOTER_KINDS: Mapping[str, Callable[[Stage], Awaitable[None]]] = {
    "long outage": long_outage,
    "lagging api": lagging_api,
    "stale cdn": stale_cdn,
    "rate jump": rate_jump,
    "delisting": delisting,
    "failing contract read": failing_contract_read,
    "revoked authorisation": revoked_authorisation,
    "low ether": low_ether,
    "amnesia": amnesia,
    "wrong no": wrong_no,
}
