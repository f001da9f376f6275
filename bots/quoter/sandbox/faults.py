"""The quoter's own faults, most of them aimed at a moment that chance would seldom hit."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from math import inf

import httpx
import trio
from attrs import evolve

from botkit import now
from botkit.abi import Call
from botkit.testing import KINDS, Fault, Handler, Stage
from bots.quoter.midnight.contracts import Ratifier
from bots.quoter.midnight.market import Market
from bots.quoter.sandbox.aiming import (
    WAIT_SECONDS,
    provoke_a_replacement,
    repeat_until_final,
    scene_of,
    until,
)
from bots.quoter.sandbox.audit.prices import LONGEST_API_LAG_SECONDS


async def api_blip(stage: Stage) -> None:
    faults: list[Fault] = [429, 500, 502, 503, "reset", "hang"]
    stage.sandbox.providers["api"].fail_next(stage.rng.choice(faults))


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


async def fill_before_the_cancel(stage: Stage) -> None:
    """A taker who watches the pool empties one side of a ladder, just ahead of its cancel."""
    market = provoke_a_replacement(stage)
    await until(stage, "tx.sent")
    buy, spared = stage.rng.random() < 0.75, stage.rng.choice([0, 1])
    stage.tell(f"a taker sweeps the {'buys' if buy else 'sells'}")
    scene_of(stage).sweep(market, buy=buy, spared=spared)
    if stage.rng.random() < 0.3:  # and some reads then reach a node that has not seen it
        with stage.sandbox.faults.during("lagging backend"):
            await KINDS["lagging backend"](evolve(stage, seconds=10))


async def crossing_stranger(stage: Stage) -> None:
    """Between a plan and its cancel, a stranger's offer lands where the new ladder would be."""
    market, buy = provoke_a_replacement(stage), stage.rng.random() < 0.5
    await until(stage, "tx.sent")
    scene_of(stage).cross(market, buy=buy, rungs=1.6)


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


async def second_halt(stage: Stage) -> None:
    """The operator halts it, resumes it, and halts it again as it publishes."""
    await KINDS["operator's halt"](stage)
    await until(stage, stage.rng.choice(["tx.sent", "ladder.published"]))
    await trio.sleep(stage.rng.choice([0, 0.05]))
    await KINDS["operator's halt"](stage)


async def undone_cancel(stage: Stage) -> None:
    """A reorg loses a confirmed cancel, in a halt or not. A stranger may then spend its nonce.

    Half the time the cancel is someone else's, so that the Sender knows nothing of it.
    """
    world, process, rng = scene_of(stage), stage.process, stage.rng
    halts = rng.random() < 0.5 and process.alive and not process.ordered_to_halt
    if rng.random() < 0.5:
        before_the_cancel = world.node.head.number
        stage.tell("someone else cancels its offers")
        for tree in world.auditor.live():
            revoke = Ratifier(tree.first.ratifier, world.maker).revoke(tree.root)
            world.node.queue(world.maker, revoke)
        await trio.sleep(world.node.block_seconds)
        if halts and process.alive:
            process.halt("a drill")
        with trio.move_on_after(45):  # within the reach of a reorg
            await until(stage, "cleanup.confirmed" if halts else "ladder.published")
    else:
        if halts:
            process.halt("a drill")
        else:
            provoke_a_replacement(stage)
        await until(stage, "offers.cancelled")
        before_the_cancel = world.node.block_at(now() - max(4, 2 * world.node.block_seconds)).number
    await trio.sleep(rng.uniform(0, 20))
    stage.tell("a reorg loses the cancel")
    world.node.reorg(world.node.sync().number - before_the_cancel, requeue=False)
    if rng.random() < 0.6:
        stage.tell("someone else spends its nonce")
        world.node.queue(world.maker, Call(world.maker, b"", "a stranger's", bytes))
    if halts:
        await trio.sleep(max(stage.seconds, 90))
        process.resume()


async def stop_during_a_fault(stage: Stage) -> None:
    kind = stage.rng.choice(["outage", "stuck transactions", "dropped transactions", "fee spike"])
    stage.tell(f"the fault is: {kind}")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(KINDS[kind], stage)
        provoke_a_replacement(stage)
        with trio.move_on_after(stage.seconds * 0.9):
            await until(stage, "tx.sent")
        await KINDS["stop"](stage)


async def stuck_publish(stage: Stage) -> None:
    """A new tree's transaction waits in the pool, and the operator halts the bot."""
    provoke_a_replacement(stage)
    await until(stage, "offers.cancelled")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(KINDS["stuck transactions"], stage)
        await until(stage, "tx.sent")
        await trio.sleep(1)
        await KINDS["operator's halt"](stage)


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
    "lagging api": lagging_api,
    "stale cdn": stale_cdn,
    "fill before the cancel": fill_before_the_cancel,
    "crossing stranger": crossing_stranger,
    "rate jump": rate_jump,
    "delisting": delisting,
    "failing contract read": failing_contract_read,
    "revoked authorisation": revoked_authorisation,
    "low ether": low_ether,
    "second halt": second_halt,
    "undone cancel": undone_cancel,
    "stop during a fault": stop_during_a_fault,
    "stuck publish": stuck_publish,
    "amnesia": amnesia,
    "wrong no": wrong_no,
}
