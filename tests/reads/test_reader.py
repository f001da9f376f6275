"""The actor that polls."""

import trio
from attrs import define

from botkit import Outage, Supervisor
from botkit.ops import problems
from botkit.reads import Reader, Refresh
from botkit.testing import Probe, simulated, supervised


@define(kw_only=True)
class Clock(Reader):
    down: range = range(0)
    hangs_after: float = 10**9

    async def read(self):
        if int(trio.current_time()) in self.down:
            raise Outage("down")
        if trio.current_time() > self.hangs_after:
            await trio.sleep_forever()
        return trio.current_time()


def tree(**options):
    root, probe = Supervisor("root"), Probe()
    return root, probe, root.add(Clock, subscriber=probe.address, interval_seconds=10, **options)


@simulated
async def test_it_reads_on_its_interval_and_when_asked():
    root, probe, reader = tree()
    async with supervised(root):
        await trio.sleep(25)
        await reader.send(Refresh())
        await trio.sleep(11)
    assert probe.messages == [0, 10, 20, 25, 35]


@simulated
async def test_a_failed_read_halts_and_good_probes_resume():
    root, probe, _ = tree(down=range(5, 20))
    async with supervised(root) as events:
        await events.next("bot.resumed")
        await trio.sleep(1)
    assert probe.messages == [0, 30]


@simulated
async def test_failures_are_borne_until_the_last_reading_is_stale():
    root, _, _ = tree(down=range(5, 1000), stale_after_seconds=45)
    async with supervised(root) as events:
        await events.next("bot.halted")
        assert trio.current_time() == 45


@simulated
async def test_readiness_follows_the_age_of_the_data():
    root, _, _ = tree(hangs_after=5)
    async with supervised(root):
        assert problems(root) == []
        await trio.sleep(100)
        assert problems(root) == ["root: Clock has had no reading for 100 s"]
