"""The state files of Morpho's own quoter, in each of their generations."""

import json
from pathlib import Path

import pytest
import trio
from attrs import evolve

from botkit.abi import checksummed, keccak, selector, to_hex
from botkit.ops import CommandFailed
from botkit.testing import running, simulated
from bots.quoter.cli import bot
from bots.quoter.ledger.adoption import FOLDER, bootstrap_groups, ladder_groups
from bots.quoter.midnight import contracts
from bots.quoter.midnight.contracts import Midnight
from bots.quoter.midnight.deployments import BASE
from bots.quoter.midnight.ticks import units_bought
from bots.quoter.sandbox.setting import ONE
from bots.quoter.sandbox.stand_ins import TAKER, take
from tests.support.quoter import (
    sandbox,
    sent,
)

MAKER, MARKET = bytes([0xAB] * 20), bytes([0x22] * 32)
OLD, NEW = bytes([1] * 32), bytes([2] * 32)
WHOSE = f'"maker":"{checksummed(MAKER)}"'
MARKETS = f'"marketIds":["{to_hex(MARKET)}"]'


def write(folder, name, state):
    (folder / f"{to_hex(keccak(name.encode()))}.json").write_text(json.dumps(state))


def ladder(group, version, size):
    groups = [{"groupId": to_hex(group), "side": "higher", "rungIndexes": [0]}]
    quote = {"higher": [{"index": 0, size: "20"}]}
    return {"version": version, "publications": [{"quote": quote, "groups": groups}]}


def bootstrap(group, version, size):
    ids = {"confirmedGroupIds": [to_hex(group)], "reservedGroupIds": []}
    return {"version": version, **ids, "offers": [{"groupId": to_hex(group), size: "20"}]}


@pytest.mark.parametrize(("chain_id", "adopted"), [(8453, [OLD, NEW]), (1, [NEW])])
@pytest.mark.parametrize(("versions", "size"), [((1, 5), "assets"), ((7, 7), "units")])
def test_names_without_a_chain_are_adopted_on_base_only(
    tmp_path, chain_id, adopted, versions, size
):
    write(tmp_path, f'{{"strategy":"ladder",{WHOSE}}}', ladder(OLD, 1, "assets"))
    write(tmp_path, f"{{{WHOSE},{MARKETS}}}", bootstrap(OLD, 5, "assets"))
    for chain, group in ((chain_id, NEW), (8454 - chain_id, bytes(32))):
        name = f'{{"strategy":"ladder","chainId":{chain},{WHOSE}}}'
        write(tmp_path, name, ladder(group, versions[0], size))
        name = f'{{"chainId":{chain},{WHOSE},{MARKETS}}}'
        write(tmp_path, name, bootstrap(group, versions[1], size))
    for read in (ladder_groups, bootstrap_groups):
        assert read(tmp_path, chain_id, MAKER, [MARKET]) == dict.fromkeys(adopted, 20)


def test_a_file_of_a_later_version_is_refused(tmp_path):
    write(tmp_path, f'{{"strategy":"ladder","chainId":1,{WHOSE}}}', ladder(NEW, 8, "units"))
    with pytest.raises(CommandFailed, match="not a state file that can be read"):
        ladder_groups(tmp_path, 1, MAKER, [MARKET])


@simulated
async def test_a_kernel_ledger_of_this_chain_is_reported_and_never_read():
    async with running(bot, world := sandbox()) as process:
        await process.kill()
        (folder := process.folder.path.parents[1] / FOLDER).mkdir()
        for chain_id in (1, 8453):
            (folder / f"kernel-{chain_id}-{to_hex(MAKER)}.json").write_text("not even JSON")
        await process.start()
        await trio.sleep(30)
        named = {Path(e.fields["path"]).name for e in process.events.named("adoption.skipped")}
        assert named == {f"kernel-8453-{to_hex(MAKER)}.json"}
        assert sent(world) == ["publish"]


@simulated
async def test_the_references_groups_are_adopted_and_cancelled_in_one_multicall():
    world = sandbox()
    old = [
        world.sign(world.key, world.markets[0], buy=True, rate_bps=500, assets=n * ONE)
        for n in (1, 2, 3)
    ]
    for item in old:
        world.node.transact(TAKER, contracts.publish([item]))
    world.node.transact(
        world.maker, Midnight(BASE.midnight, world.maker).cancel_group(old[2].offer.group)
    )
    async with running(bot, world) as process:
        await process.kill()
        ids = tuple(item.offer.group for item in old)
        process.config = evolve(
            process.config, markets=evolve(process.config.markets, v0_offer_group_ids=ids)
        )
        await process.start()
        await trio.sleep(60)
        assert sent(world) == ["multicall", "publish"]
        assert world.transactions()[0].data.count(selector(contracts.SET_CONSUMED)) == 2
        assert not any(map(world.stand_ins.takeable, old))
        await process.kill()
        await process.start()
        await trio.sleep(60)
        assert len(sent(world)) == 2


@simulated
async def test_the_references_state_file_is_adopted_checked_on_chain_and_left_unchanged():
    world = sandbox()
    live, filled = (
        world.sign(world.key, world.markets[0], buy=True, rate_bps=500, assets=n * ONE)
        for n in (1, 2)
    )
    world.node.transact(TAKER, take(filled, units_bought(2 * ONE, filled.offer.tick)))
    rungs = [
        {"index": n, "assets": str(item.offer.max_assets)} for n, item in enumerate((live, filled))
    ]
    groups = [
        {"groupId": to_hex(item.offer.group), "side": "higher", "rungIndexes": [n]}
        for n, item in enumerate((live, filled))
    ]
    text = json.dumps(
        {"version": 1, "publications": [{"quote": {"higher": rungs}, "groups": groups}]}
    )
    name = keccak(f'{{"strategy":"ladder","maker":"{checksummed(world.maker)}"}}'.encode())
    async with running(bot, world) as process:
        await process.kill()
        path = process.folder.path.parents[1] / "morpho-quoter-bot" / f"{to_hex(name)}.json"
        path.parent.mkdir()
        path.write_text(text)
        await process.start()
        await trio.sleep(30)
        assert (sent(world), path.read_text()) == (["multicall", "publish"], text)
        assert [item.offer.group in world.transactions()[0].data for item in (live, filled)] == [
            True,
            False,
        ]
