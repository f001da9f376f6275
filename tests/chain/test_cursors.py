"""Followers that keep their cursors in a journal."""

import trio

from botkit import Supervisor
from botkit.chain import LogFilter, Rewind
from botkit.reads import Refresh
from botkit.testing import simulated, supervised
from tests.support.following import LOGGER, Chain, Collector, until

OTHER = bytes([0x11] * 20)


def add(root, chain, seen, **options):
    options |= {"filters": [LogFilter([LOGGER])], "journal": chain.journal}
    return root.add(Collector, rpc=chain.rpc, seen=seen, steps=[], **options)


@simulated
async def test_a_second_follower_on_one_journal_skips_nothing_and_neither_repeats(journal):
    chain, seen = Chain(journal), ([], [])
    for followers in (1, 2, 2):
        chain.log(followers, gap=5)
        root = Supervisor("root")
        for logs in seen[:followers]:
            add(root, chain, logs)
        async with supervised(root):
            await trio.sleep(10)
    assert [[int.from_bytes(log.data) for log in logs] for logs in seen] == [[1, 2, 2]] * 2


@simulated
async def test_changed_filters_rewind_to_the_start_and_reordered_ones_do_not(journal):
    chain, restarts = Chain(journal), []
    chain.log(1, gap=5)
    for addresses in ([OTHER], [OTHER, LOGGER], [LOGGER, OTHER]):
        async with chain.following(filters=[LogFilter(addresses)]) as events:
            await until(events, "sync.done")
        restarts.append(len(events.named("sync.restarted")))
    assert (restarts, chain.numbers()) == ([0, 1, 0], [1])
    assert [step.trail.tip for step in chain.steps if isinstance(step, Rewind)] == [None]


@simulated
async def test_a_probe_starts_from_the_cursor_and_not_from_logs_that_were_pruned(journal):
    chain = Chain(journal)
    chain.log(1, gap=500)
    async with chain.following() as events:
        await until(events, "sync.done")
        chain.provider.prune(chain.node.head.number - 200, headers=True)
        chain.provider.fail(503, seconds=30)
        await events.next("bot.resumed", within=200)


@simulated
async def test_a_refresh_has_it_poll_at_once():
    chain, root, seen = Chain(), Supervisor("root"), []
    follower = add(root, chain, seen, poll_seconds=3600)
    async with supervised(root) as events:
        await until(events, "sync.done")
        chain.log(1)
        await follower.send(Refresh())
        await trio.sleep(1)
    assert len(seen) == 1


@simulated
async def test_a_named_follower_keeps_its_cursor_as_others_of_its_class_come_and_go(journal):
    chain, seen = Chain(journal), {"usdc": [], "weth": []}
    for number, names in enumerate((["usdc"], ["weth", "usdc"], ["usdc", "weth"])):
        chain.log(number, gap=5)
        root = Supervisor("root")
        for name in names:
            add(root, chain, seen[name], name=name)
        async with supervised(root):
            await trio.sleep(10)
    assert [[int.from_bytes(log.data) for log in logs] for logs in seen.values()] == [[0, 1, 2]] * 2


@simulated
async def test_two_of_one_class_that_are_given_the_same_name_halt(journal):
    chain, root = Chain(journal), Supervisor("root")
    for _ in range(2):
        add(root, chain, [], name="usdc")
    async with supervised(root) as events:
        assert "a name of its own" in (await until(events, "bot.halted")).message


@simulated
async def test_an_earlier_start_block_rewinds_to_it_and_a_later_one_does_not(journal):
    chain, restarts = Chain(journal), []
    chain.log(1, gap=50)
    late = chain.node.head.number - 10
    for start_block in (late, late + 5, late, 0, 0):
        async with chain.following(start_block=start_block) as events:
            await until(events, "sync.done")
            await trio.sleep(10)
        restarts.append(len(events.named("sync.restarted")))
    assert (restarts, chain.numbers()) == ([0, 0, 0, 1, 0], [1])
