"""`halt` and `resume` as an operator gives them to a toy bot."""

from botkit.ops import halting
from tests.ops.toy import in_process, invocation


async def halt(bot, **options):
    return await halting.halt(invocation(bot, emergency=True, **options))


async def resume(bot):
    return await halting.resume(invocation(bot, emergency=True))


async def starts_halted(bot):
    async with in_process(bot) as events:
        return bool(events.named("bot.halted")) and not events.named("offer.posted")
