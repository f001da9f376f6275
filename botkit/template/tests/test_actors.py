"""Actors in virtual time: an hour of waiting takes no time at all."""

from random import Random

import trio
from mybot.actors import Planner
from mybot.bot import bot
from mybot.config import Pricing
from mybot.policy import Reading
from mybot.sandbox import BOARD, World

from botkit import Supervisor
from botkit.testing import Probe, running, simulated, supervised


@simulated
async def test_the_planner_asks_the_sender_to_post():
    root, sender = Supervisor("test"), Probe()
    planner = root.add(Planner, Pricing(markup_bps=100), BOARD, sender.address)
    async with supervised(root):
        await planner.send(Reading(price=10_000, offer=0))
        assert (await sender.next()).call == BOARD.post(10_100)


@simulated
async def test_a_blip_costs_nothing_and_an_outage_withdraws_until_it_ends():
    world = World(Random(0))
    async with running(bot, world) as process:
        await process.events.next("offer.posted")
        world.providers["feed"].fail_next(503)
        await trio.sleep(60)
        assert len(process.events.named("tx.sent")) == 1

        world.providers["feed"].fail(503, seconds=600)
        await process.events.next("offer.withdrawn")
        assert world.offer() == 0
        await process.events.next("offer.posted")
        assert world.offer() > world.price


@simulated
async def test_an_offer_that_comes_back_during_a_halt_is_withdrawn_again():
    world = World(Random(0))
    async with running(bot, world) as process:
        await process.events.next("offer.posted")
        process.halt("a test")
        await process.events.next("cleanup.confirmed")
        world.node.transact(world.maker, BOARD.post(1))
        await process.events.next("offer.withdrawn")
        assert world.offer() == 0
