"""Stopping a tree: its order, its deadline, and the actors that a clean-up needs."""

import os
import signal

import pytest
import trio

from botkit import Supervisor
from botkit.actors import CleanupUnconfirmed, stop_on_signals
from botkit.testing import capture_events, simulated, supervised
from tests.support.supervising import Does, raising, times, tree


@simulated
async def test_children_stop_in_reverse_and_clean_up_runs_between_writers_and_helpers():
    log = []

    async def cleanup():
        log.append("cleanup")

    root = Supervisor("root", permanent=True)
    inner = Supervisor("inner", cleanup=cleanup)
    for supervisor, name in ((root, "a"), (root, "b"), (inner, "c"), (inner, "d")):
        supervisor.add(Does, name, log)
    root.nest(inner)
    async with supervised(root):
        log.clear()
    assert log == ["end d", "end c", "cleanup", "end b", "end a"]


def with_helper():
    async def cleanup():
        await helper.ask(lambda reply: answer(reply))

    def answer(reply):
        async def action():
            attempts.append(trio.current_time())
            if len(attempts) < 3:
                raise ValueError("crashed while cleaning")
            reply.send(None)

        return action

    root, attempts = Supervisor("root", permanent=True), []
    helper = root.add(Does)
    root.nest(Supervisor("inner", cleanup=cleanup))
    return root, helper, attempts


@simulated
async def test_an_actor_that_clean_up_needs_is_started_and_restarted_during_a_stop():
    root, _, attempts = with_helper()
    root.stop()
    await root.run()
    assert len(attempts) == 3


@simulated
async def test_a_permanent_actor_has_no_restart_limit_and_its_crashes_halt_the_branch():
    root, helper, _ = with_helper()
    async with supervised(root):
        for _ in range(20):
            await helper.send(raising(ValueError))
        await trio.sleep(100)
        top, inner = root.statistics()
        assert (top.actors[0].running, inner.latched) == (True, True)


@simulated
async def test_a_stop_past_its_deadline_names_what_may_be_live():
    root, _ = tree(cleanup=trio.sleep_forever, leftovers=lambda: ["tree 1"])
    root.stop()
    with pytest.raises(CleanupUnconfirmed, match="tree 1"):
        await root.run()
    assert trio.current_time() == 20


@simulated
async def test_cancelling_run_still_cleans_up():
    root, _ = tree(cleanup=lambda: trio.sleep(3))
    with trio.move_on_after(1), capture_events() as events:
        await root.run()
    assert times(events, "cleanup.confirmed") == [4]


async def test_a_second_signal_neither_cuts_clean_up_short_nor_is_raised_again():
    async def cleanup():
        os.kill(os.getpid(), signal.SIGINT)
        await trio.sleep(0.01)

    root, _ = tree(cleanup=cleanup)
    before = {
        number: signal.getsignal(number)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    }
    try:
        with stop_on_signals(root.stop), capture_events() as events:
            os.kill(os.getpid(), signal.SIGTERM)
            await root.run()
        os.kill(os.getpid(), signal.SIGTERM)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    assert events[-1].message == "root stopped cleanly"
