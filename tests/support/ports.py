"""A bot's `--port`, in this process."""

from contextlib import asynccontextmanager, suppress

import httpx
import trio

from tests.ops.toy import in_process


@asynccontextmanager
async def with_a_port(bot):
    async with in_process(bot, port=0) as events:
        port = events.named("http.serving")[0].fields["port"]
        async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", verify=False) as client:
            yield events, port, client


async def everything_from(stream):
    received = b""
    with suppress(trio.BrokenResourceError):
        async for chunk in stream:
            received += chunk
    return received
