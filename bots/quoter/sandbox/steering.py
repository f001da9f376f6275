"""Faults that try the risk controls, and the operator's orders to a running quoter."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from math import inf

import trio
from attrs import evolve

from botkit import NoReply, Outage, now
from botkit.abi import short, to_hex
from botkit.config import ConfigError
from botkit.testing import KINDS, Stage
from bots.quoter.actors import MarketSwitch, Reload, Reloader, SwitchMarket
from bots.quoter.config import Config
from bots.quoter.midnight.market import Market
from bots.quoter.policies import LadderSettings
from bots.quoter.sandbox.aiming import provoke_a_replacement, repeat_until_final, scene_of, until

Edit = Callable[[Config], Config]

_ANSWER_SECONDS = 300
_ATTEMPTS = 10
_MOST_BITES = 12
_RETRY_SECONDS = 20


async def _reload(stage: Stage, edit: Edit, *, is_bad: bool = False) -> bool:
    """Whether the running bot took the edit. If so, it is also what a restart will load."""
    world, process = scene_of(stage), stage.process
    async with world.editing:
        if not (process.root and process.alive):
            return False
        edited = edit(process.config)
        world.auditor.weather.note_change()
        try:
            await process.root.address(Reloader).ask(Reload, edited, timeout=_ANSWER_SECONDS)
        except (ConfigError, Outage, NoReply):
            return False
        if is_bad:
            world.auditor.objections.append("it took an edit that it should have refused")
        else:
            process.config = edited
        return True


async def _reload_or_restart(stage: Stage, edit: Edit) -> None:
    """Apply an edit by `reload` or, if ten of those fail, by restarting the bot."""
    world, process = scene_of(stage), stage.process
    for _ in range(_ATTEMPTS):
        if await _reload(stage, edit):
            return
        await trio.sleep(_RETRY_SECONDS)
    async with world.editing:
        while not process.alive:  # the fault that ended it will start it again
            await trio.sleep(_RETRY_SECONDS)
        with stage.sandbox.faults.during("stop"):
            await process.stop()
            process.config = edit(process.config)
            await process.start()


async def _await_a_replacement(stage: Stage) -> Market:
    """Provoke a replacement, and wait for a random point of it. Returns its market."""
    market = provoke_a_replacement(stage)
    await until(stage, stage.rng.choice(["offer.filled", "tx.sent", "offers.cancelled"]))
    await trio.sleep(stage.rng.choice([0, 0.05, 0.3]))
    return market


async def loss(stage: Stage) -> None:
    """A market writes off some of its loans. Later the operator accepts that, by `reload`."""
    world = scene_of(stage)
    aimed = stage.rng.random() < 0.5
    market = await _await_a_replacement(stage) if aimed else stage.rng.choice(world.markets)
    world.inflict_loss(market, stage.rng.choice([1, 100, 1000]))
    await trio.sleep(stage.seconds)
    await repeat_until_final(stage, lambda: None)  # a reorg could yet undo the loss

    def accept(config: Config) -> Config:
        world.node.sync()
        factor = world.auditor.evidence.loss_factor(market)
        accepted = {**config.markets.accepted_loss_factor, market.id: factor}
        return evolve(config, markets=evolve(config.markets, accepted_loss_factor=accepted))

    await _reload_or_restart(stage, accept)


async def spent_gas_budget(stage: Stage) -> None:
    """The operator lowers the budget to what is spent already, and may then halt the bot."""
    usual_wei = scene_of(stage).auditor.case.first_config.setup.daily_gas_budget_wei

    def budget(wei: int | None) -> Edit:
        return lambda config: evolve(config, setup=evolve(config.setup, daily_gas_budget_wei=wei))

    if await _reload(stage, budget(1)):
        await trio.sleep(5)
        provoke_a_replacement(stage)
        await trio.sleep(stage.seconds / 2)
        if stage.rng.random() < 0.5:
            await stage.inflict("operator's halt", KINDS["operator's halt"], stage.seconds / 2)
        await _reload_or_restart(stage, budget(usual_wei))


async def good_edit(stage: Stage) -> None:
    """For a time, one ladder has a single rung and half the budget, or is taken out."""
    usual = scene_of(stage).auditor.case.first_config
    market = await _await_a_replacement(stage)
    others = tuple(entry for entry in usual.ladder if entry.market_id != market.id)
    without = evolve(usual, ladder=others)
    # The deadlines are drawn up once, for the cycle and the kinds of target that it began with.
    can_go = others and without.cycle_seconds() == usual.cycle_seconds()
    if can_go and not usual.variable_rate_markets and stage.rng.random() < 0.4:
        stage.tell(f"the operator takes out the ladder of {short(market.id)}")
        ladder = others
    else:
        stage.tell(f"the operator shrinks the ladder of {short(market.id)}")
        ladder = tuple(entry if entry in others else _shrunk(entry) for entry in usual.ladder)
    if await _reload(stage, lambda config: evolve(config, ladder=ladder)):
        await trio.sleep(stage.seconds)
        await _reload_or_restart(stage, lambda config: evolve(config, ladder=usual.ladder))


def _shrunk(ladder: LadderSettings) -> LadderSettings:
    budget = max(ladder.higher_rate_budget_assets // 2, ladder.minimum_offer_assets)
    return evolve(ladder, rung_count=1, higher_rate_budget_assets=budget)


async def bad_edit(stage: Stage) -> None:
    """The operator reloads an invalid config.

    It also has a wider spread, which would show in the offers if any part of it were applied.
    """

    def spoil(config: Config) -> Config:
        ladder = tuple(evolve(entry, spread_bps=entry.spread_bps + 100) for entry in config.ladder)
        config, markets = evolve(config, ladder=ladder), config.markets
        return stage.rng.choice(
            [
                evolve(config, setup=evolve(config.setup, offer_lifetime_seconds=10**6 + 1)),
                evolve(config, markets=evolve(markets, allowlist=(*markets.allowlist, bytes(32)))),
                evolve(config, ladder=(), bootstrap=()),
            ]
        )

    await _await_a_replacement(stage)
    await _reload(stage, spoil, is_bad=True)


async def market_halt(stage: Stage) -> None:
    """`halt --market` in the midst of a replacement there, and later `resume --market`."""
    market = await _await_a_replacement(stage)
    case = scene_of(stage).auditor.case
    if case.market_resumed_at.get(market.id) == inf:
        return
    case.market_resumed_at[market.id] = inf
    folders_lost = stage.process.folders_lost
    if await _switch(stage, market, "a drill") and stage.process.folders_lost == folders_lost:
        case.market_halted_at[market.id] = now()
    await trio.sleep(stage.seconds)
    case.market_halted_at.pop(market.id, None)
    while not await _switch(stage, market, None):  # for as long as another fault keeps it away
        await trio.sleep(_RETRY_SECONDS)
    case.market_resumed_at[market.id] = now()


async def _switch(stage: Stage, market: Market, reason: str | None) -> bool:
    """Whether the running bot took the order."""
    scene_of(stage).auditor.weather.note_change()
    if (root := stage.process.root) and stage.process.alive:
        with suppress(NoReply, ConfigError, Outage):
            await root.address(MarketSwitch).ask(SwitchMarket, to_hex(market.id), reason)
            return True
    return False


async def draining_taker(stage: Stage) -> None:
    """A taker takes a little of one side's best offer each time that it is put back."""
    world, buy = scene_of(stage), stage.rng.random() < 0.75
    ladder = world.auditor.case.ladder(market := stage.rng.choice(world.markets))
    if not ladder:
        return
    for _ in range(min(ladder.refill_burst + 3, _MOST_BITES)):
        world.node.sync()
        if not world.fill(market, buy=buy, most_units=ladder.dust_assets * 3 // 2):
            return
        await until(stage, "ladder.published")
        await trio.sleep(world.node.block_seconds)


STEERING_KINDS: Mapping[str, Callable[[Stage], Awaitable[None]]] = {
    "loss": loss,
    "spent gas budget": spent_gas_budget,
    "good edit": good_edit,
    "bad edit": bad_edit,
    "market halt": market_halt,
    "draining taker": draining_taker,
}
