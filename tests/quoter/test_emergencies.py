"""`halt`, `invalidate` and `status` work when settings, state files or the disk are broken."""

import os
import resource
from functools import partial

import httpx
import pytest
import trio
import yaml

from botkit import Outage
from botkit.abi import checksummed
from botkit.config import ConfigError
from botkit.ops import CommandFailed, StateFolder, run_command
from botkit.ops.orders import OperatorOrder, file_order
from botkit.testing import capture_events, network, running, simulated
from bots.quoter import config
from bots.quoter.cli import bot
from bots.quoter.ledger import adoption
from tests.support.processes import botkit, events_of, served
from tests.support.quoter import command, invocation, quoting, reading_book_of, sandbox, sent


def edit(path, change):
    settings = yaml.safe_load(path.read_text())
    change(settings)
    path.write_text(yaml.safe_dump(settings))


def typo(settings):
    settings["ladder"][0]["spreadBps"] = "6O"


def only_essentials(settings):
    for section in ("apis", "markets", "setup", "ladder"):
        del settings[section]


@pytest.fixture
def settings_file(tmp_path):
    path = tmp_path / "settings.yaml"
    path.write_text(sandbox(setup={"maximumFeePerGasWei": 7}).settings("http://127.0.0.1"))
    return path


@pytest.mark.parametrize(
    "spoil",
    [
        typo,
        lambda settings: settings.update(laddre=settings.pop("ladder")),
        lambda settings: settings["setup"].update(staleAfterSeconds=-1),
        lambda settings: settings["markets"].update(allowlist="none"),
        lambda settings: settings["apis"].update(morphoBaseUrl="nowhere"),
    ],
)
def test_a_fault_in_one_setting_keeps_the_sound_fee_ceiling(spoil, settings_file):
    edit(settings_file, spoil)
    with pytest.raises(ConfigError):
        config.load(settings_file, {})
    assert config.load_essentials(settings_file, {}).fees.ceiling_wei == 7


@pytest.mark.parametrize("key", ["maximumFeePerGasWei", "requestTimeoutMs"])
@pytest.mark.parametrize("value", ["1O", 0])
def test_a_fault_beside_it_does_not_shorten_the_offer_lifetime(key, value, settings_file):
    edit(settings_file, lambda settings: settings["setup"].update({key: value}))
    edit(settings_file, lambda settings: settings["setup"].update(offerLifetimeSeconds=7200))
    found = config.load_essentials(settings_file, {"TRANSACTION_RECEIPT_TIMEOUT_MS": "9000"})
    assert found.setup == config.EssentialSetup(
        offer_lifetime_seconds=7200,
        transaction_receipt_timeout_ms=9000,
        maximum_fee_per_gas_wei=7 if key == "requestTimeoutMs" else 100 * 10**9,
    )


def test_a_fault_in_an_essential_setting_is_named(settings_file):
    edit(settings_file, lambda settings: settings["contracts"].update(midnightAddress="0x1"))
    with pytest.raises(ConfigError, match=r"contracts\.midnightAddress"):
        config.load_essentials(settings_file, {})


def test_each_emergency_command_goes_on_past_what_is_broken(tmp_path, capsys):
    def quoter(*arguments):
        code = run_command(bot, [*arguments, "--json"])
        return code, {event["event"]: event for event in events_of(capsys.readouterr().out)}

    with served("quoter", tmp_path) as serving:
        sound = serving.settings.read_text()
        loaded = config.load(serving.settings, {})
        folder = StateFolder(bot.identity(loaded), os.environ).path

        def publish():
            serving.settings.write_text(sound)
            assert (quoter("resume")[0], quoter("ladder")[0], takeable()) == (0, 0, 10)

        def takeable():
            return serving.state()["takeable_offers"]

        publish()
        edit(serving.settings, typo)
        (folder / "status.json").write_text("")
        assert (quoter("ladder")[0], quoter("halt")[0], takeable()) == (2, 0, 0)

        publish()
        edit(serving.settings, only_essentials)
        code, events = quoter("status")
        assert (code, len(events["status"]["markets"][0]["trees"])) == (0, 1)
        full_disk = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (0, 0))
        done = botkit("quoter", "invalidate", preexec_fn=full_disk)
        assert (done.returncode, takeable()) == (0, 0)

        publish()
        (folder / "journal.db").write_bytes(b"\xff" * 4096)
        code, events = quoter("status")
        assert (code, "journal_damage" in events["status"]) == (1, True)
        assert (quoter("halt")[0], takeable()) == (1, 10)  # it knows of nothing that it owns
        assert (quoter("invalidate")[0], takeable()) == (0, 0)


@simulated
async def test_an_unreadable_state_file_of_the_references_does_not_defeat_invalidate():
    async with quoting(world := sandbox(), wait=5) as process:
        await process.kill()
        (folder := process.folder.path.parent.parent / adoption.FOLDER).mkdir()
        strategy = {"strategy": "ladder", "maker": checksummed(world.maker)}
        adoption._path(folder, strategy).write_text("{")
        code, events = await command("invalidate", process, world)
        assert (code, len(events.named("journal.damaged")), world.takeable()) == (0, 1, [])


@pytest.mark.parametrize("trouble", ["a halt", "an outage"])
@simulated
async def test_one_cycle_that_is_cut_short_cancels_what_it_has_published(trouble):
    async with running(bot, world := sandbox(markets=2)) as process:
        await process.kill()

        async def cut_short(request, inner):
            while reading_book_of(world.markets[1])(request) and not sent(world):
                await trio.sleep(0.1)
            if world.takeable() and trouble == "a halt":
                file_order(process.folder.path, OperatorOrder("halt", "the operator's"))
                await trio.sleep_forever()
            return httpx.Response(503) if world.takeable() else await inner(request)

        world.providers["api"].intercept(cut_short)
        with pytest.raises((CommandFailed, Outage)):
            await command("ladder", process, world)
        assert (sent(world), world.takeable()) == (["publish", "cancel"], [])
        assert bool(process.folder.halt_reason()) == (trouble == "a halt")


@simulated
async def test_halt_is_not_confirmed_by_a_journal_that_lacks_the_newest_tree():
    async with quoting(world := sandbox(), wait=5) as process:
        assert await process.stop()
        journal = process.folder.path / "journal.db"
        backup = journal.read_bytes()
        await process.start()
        await process.events.next("ladder.published")
        await process.kill()
        journal.write_bytes(backup)
        with network(world), pytest.raises(CommandFailed, match="live offers"):
            await bot.confirm_halt(invocation(process))


@simulated
async def test_halt_with_a_journal_only_warns_if_the_node_has_no_logs():
    async with quoting(world := sandbox(), wait=5) as process:
        assert await process.stop()
        world.providers["rpc"].lack("eth_getLogs")
        with network(world), capture_events() as events:
            await bot.confirm_halt(invocation(process))
        assert events.named("halt.unsearched")
