"""The `start` command."""

import gc
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import trio

from botkit.actors import CleanupUnconfirmed, Supervisor
from botkit.events import emit, listen
from botkit.ops.bot import Invocation
from botkit.ops.supervising import supervise

_LAST_REQUESTS_SECONDS = 0.5


async def start(call: Invocation[Any]) -> int:
    """The `start` command: build the bot, and run it until SIGTERM, SIGINT or SIGHUP.

    Returns 0 if the clean-up was confirmed, and otherwise 1. Raises `AlreadyRunning` if another
    copy holds the state folder, and `ConfigError` for bad settings. A command of your own that
    calls it must have the options of `add_start_options`.
    """
    bot, config, folder = call.bot, call.config, call.folder
    async with AsyncExitStack() as stack:
        stack.enter_context(call.printer.detached())
        stack.enter_context(folder.lock(shared=bot.shared(config)))
        root = await stack.enter_async_context(bot.build(config, folder.path))
        if call.args.port is not None:
            await stack.enter_async_context(serving(call, root))
        gc.freeze()  # a full collection of all that was imported would hold the loop for 50 ms
        try:
            await supervise(call, root, stop_seconds=call.args.stop_timeout)
        except CleanupUnconfirmed:  # `bot.stopped` has named what may be live
            return 1
    return 0


@asynccontextmanager
async def serving(call: Invocation[Any], root: Supervisor) -> AsyncIterator[None]:
    """Serve `--port` under a supervisor of its own, so that its failures leave the bot alone."""
    # Imported late, so that `--help` stays quick.
    from botkit.ops.monitor import Monitor
    from botkit.ops.web import HttpServer, bind, opened

    async def run(server: Supervisor) -> None:
        # Shielded, so that it answers during the clean-up even when that is due to a cancellation.
        # A request that will not end leaves nothing live.
        with trio.CancelScope(shield=True), suppress(CleanupUnconfirmed):
            await server.run(quiet=True)

    async with AsyncExitStack() as stack:
        api = None
        if call.bot.api is not None:
            api = await stack.enter_async_context(
                opened(call.bot.api, call.config, call.folder.path)
            )
        monitor = Monitor(root, api)
        stack.enter_context(listen(monitor.count))
        listener = stack.enter_context(bind(call.args.host, call.args.port))
        server = Supervisor("http", permanent=True)
        server.add(HttpServer, listener, monitor)
        nursery = await stack.enter_async_context(trio.open_nursery())
        nursery.start_soon(run, server)
        stack.callback(server.stop, _LAST_REQUESTS_SECONDS)
        port = listener.getsockname()[1]
        emit("http.serving", f"serving on {call.args.host} port {port}", port=port)
        yield
