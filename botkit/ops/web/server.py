"""Accepting connections, never more than the process can spare descriptors for."""

import resource
import socket
from typing import Never

import trio
from attrs import define

from botkit.actors import Actor
from botkit.ops.web.asgi import App
from botkit.ops.web.client import Client
from botkit.ops.web.connection import serve_client

MOST_CONNECTIONS = 128
_BACKLOG = 1024  # those that wait here cost the process no descriptor


def bind(host: str, port: int) -> socket.socket:
    """A listening socket. It outlives each `HttpServer`, so a restart keeps the port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, backlog=_BACKLOG)


@define
class HttpServer(Actor[Never]):
    """Serves an ASGI app on `most_connections`, or on a quarter of the descriptor limit if less.

    At that cap, a new client displaces the one that has kept the server waiting longest.
    """

    listener: socket.socket
    app: App
    most_connections: int = MOST_CONNECTIONS
    patience_seconds: float = 10

    async def run(self) -> None:
        descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        cap = self.most_connections
        if descriptors != resource.RLIM_INFINITY:
            cap = min(cap, descriptors // 4)
        room = trio.Semaphore(cap)
        clients: list[Client] = []

        async def serve(client: Client) -> None:
            try:
                await serve_client(client, self.app)
            finally:
                clients.remove(client)
                room.release()

        listener = trio.SocketListener(trio.socket.from_stdlib_socket(self.listener.dup()))
        async with listener, trio.open_nursery() as nursery:
            while True:
                await trio.lowlevel.wait_readable(listener.socket)
                if room.value == 0:
                    min(clients, key=lambda client: client.waiting_since).scope.cancel()
                await room.acquire()
                clients.append(Client(await listener.accept(), self.patience_seconds))
                nursery.start_soon(serve, clients[-1])
