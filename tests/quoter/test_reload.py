"""`reload`, which applies an edited strategy to the running quoter."""

from pathlib import Path

import pytest
import trio
import yaml

from botkit import Outage
from botkit.abi import to_hex
from botkit.config import ConfigError
from botkit.ops import run_command
from botkit.testing import simulated
from bots.quoter.actors import Reload, Reloader
from bots.quoter.cli import bot
from bots.quoter.sandbox.setting import ONE
from tests.support.accounts import entries
from tests.support.processes import served, started
from tests.support.quoter import failing, markets_quoted, quoting, sandbox, sent

TWO_MARKETS = {"markets": 2, "ladder": {"loopIntervalSeconds": 600}}


async def reload(process, world, edit):
    settings = yaml.safe_load(world.settings("http://sandbox.invalid"))
    edit(settings)
    Path("edited.yaml").write_text(yaml.safe_dump(settings))
    config = bot.load(Path("edited.yaml"), {})
    return await process.root.address(Reloader).ask(Reload, config, timeout=600)


def offers_in(world, market):
    return [item for item in world.takeable() if item.offer.market == market]


@simulated
async def test_a_reload_replaces_only_the_ladder_that_was_edited():
    async with quoting(world := sandbox(**TWO_MARKETS)) as process:
        untouched = offers_in(world, world.markets[1])
        edited = await reload(process, world, lambda s: s["ladder"][0].update(rungCount=2))
        await trio.sleep(3)
        assert (edited, len(offers_in(world, world.markets[0]))) == (["ladder"], 4)
        assert offers_in(world, world.markets[1]) == untouched
        assert sent(world)[2:] == ["cancel", "publish"]
        assert process.ready
        assert not process.events.named("bot.halted")


@simulated
async def test_a_reload_can_take_a_market_away_and_give_it_back():
    async with quoting(world := sandbox(**TWO_MARKETS)) as process:
        await reload(process, world, lambda settings: settings["ladder"].pop())
        await trio.sleep(3)
        assert markets_quoted(world) == {world.markets[0]}
        await reload(process, world, lambda settings: None)
        await trio.sleep(3)
        assert markets_quoted(world) == set(world.markets)
        assert await process.stop()


@simulated
async def test_a_reload_accepts_a_loss():
    async with quoting(world := sandbox(), wait=5) as process:
        world.inflict_loss(market := world.markets[0])
        await trio.sleep(70)
        assert not any(item.offer.buy for item in world.takeable())
        factor = world.api_chain.read(process.config.midnight.state(market.id)).loss_factor
        accepted = {to_hex(market.id): str(factor)}
        await reload(process, world, lambda s: s["markets"].update(acceptedLossFactor=accepted))
        await trio.sleep(3)
        assert any(item.offer.buy for item in world.takeable())


def unknown_market(settings):
    settings["markets"]["allowlist"].append(to_hex(bytes([7] * 32)))


BAD_EDITS = {
    "only a restart": lambda s: s["chain"].update(rpcUrl="http://elsewhere.invalid/secret-key"),
    "is not on chain": unknown_market,
    "size floor": lambda s: s["ladder"][0].update(
        minimumOfferAssets=ONE, lowerRateBudgetAssets=ONE, higherRateBudgetAssets=ONE
    ),
    "must have an entry": lambda settings: settings.update(ladder=[]),
}


@pytest.mark.parametrize("says", BAD_EDITS)
@simulated
async def test_a_bad_edit_changes_nothing(says):
    async with quoting(world := sandbox(), wait=5) as process:
        with pytest.raises(ConfigError, match=says) as raised:
            await reload(process, world, BAD_EDITS[says])
        assert "secret-key" not in str(raised.value)
        await trio.sleep(70)
        assert (sent(world), process.ready) == (["publish"], True)
        assert await reload(process, world, lambda settings: None) == []


@simulated
async def test_an_edit_that_cannot_be_checked_changes_nothing():
    async with quoting(world := sandbox(**TWO_MARKETS)) as process:
        recover = failing(world, "api", lambda request: True)
        with pytest.raises(Outage):
            await reload(process, world, lambda s: s["ladder"][0].update(rungCount=2))
        recover()
        assert await reload(process, world, lambda settings: None) == []


@simulated
async def test_a_reload_during_a_halt_publishes_nothing_until_resume():
    async with quoting(world := sandbox(), wait=5) as process:
        process.halt("operator")
        await reload(process, world, lambda s: s["ladder"][0].update(rungCount=2))
        await trio.sleep(30)
        assert world.takeable() == []
        process.resume()
        await trio.sleep(5)
        assert len(world.takeable()) == 4


@simulated
async def test_credit_in_a_market_that_a_reload_allows_opens_its_accounts():
    world = sandbox(**TWO_MARKETS)
    both = world.settings("http://sandbox.invalid")
    added = world.markets.pop()
    async with quoting(world, wait=5) as process:
        world.markets.append(added)
        await reload(process, world, lambda settings: settings.update(yaml.safe_load(both)))
        await trio.sleep(5)
        world.fill(added, buy=False)
        await trio.sleep(70)
        kinds = [entry.kind for entry in entries(process) if entry.market_id == added.id]
        assert kinds == ["opening", "fill"]


def test_the_commands_reach_a_running_quoter(tmp_path, capsys):
    def quoter(*arguments):
        return run_command(bot, list(arguments)), serving.state()["takeable_offers"]

    with served("quoter", tmp_path) as serving:
        sound = serving.settings.read_text()
        market = yaml.safe_load(sound)["ladder"][0]["marketId"]
        assert quoter("reload") == (1, 0)
        with started("quoter", "start") as running:
            running.until("ladder.published")
            serving.settings.write_text(sound.replace("rungCount: 5", "rungCount: five"))
            assert quoter("reload") == (2, 10)
            assert "rungCount" in capsys.readouterr().err
            serving.settings.write_text(sound.replace("rungCount: 5", "rungCount: 2"))
            assert quoter("reload")[0] == 0
            assert len(running.until("ladder.published")["offers"]) == 4
            assert quoter("halt", "--market", market[:10]) == (0, 0)
            assert quoter("resume") == (0, 0)
            assert "stays halted" in capsys.readouterr().out
            assert quoter("resume", "--market", market)[0] == 0
            running.until("ladder.published")
            assert running.stop() == 0
