"""One client's socket, which speaks HTTP/1.1 and may not keep the server waiting."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import inf

import h11
import trio

STRIDE_BYTES = 256 * 1024
_LINGER_SECONDS = 1


class Client:
    """One client's connection. One task may read from it while another writes.

    The client has `patience_seconds` for each request's head, and for each 256 KiB of a body in
    either direction. Past that, `scope` is cancelled.
    """

    def __init__(self, stream: trio.SocketStream, patience_seconds: float) -> None:
        self.stream = stream
        self.http = h11.Connection(h11.SERVER)
        self.scope = trio.CancelScope()
        self.gone = False
        """It has hung up, or a write to it was cut short. Nothing more can be sent."""
        self._patience_seconds = patience_seconds
        self._waits: list[float] = []
        self._stride_bytes, self._stride_seconds = 0, 0.0

    @property
    def waiting_since(self) -> float:
        """When the wait for the client began; infinite while it is the app's turn."""
        return min(self._waits, default=inf)

    async def read(self) -> object:
        """The next h11 event. Raises `h11.RemoteProtocolError` or `trio.BrokenResourceError`."""
        while (event := self.http.next_event()) is h11.NEED_DATA:
            began = trio.current_time()
            with self._clients_turn(began - self._stride_seconds):
                data = await self.stream.receive_some()
            self.http.receive_data(bytes(data))
            self._stride_bytes += len(data)
            self._stride_seconds += trio.current_time() - began
            if self._stride_bytes >= STRIDE_BYTES:
                self._stride_bytes, self._stride_seconds = 0, 0
        if not isinstance(event, h11.Data):
            self._stride_bytes, self._stride_seconds = 0, 0
        return event

    async def watch(self) -> None:
        """Return when the client hangs up. What it sends meanwhile is kept for later requests."""
        while len(self.http.trailing_data[0]) < STRIDE_BYTES:
            # Frameworks poll for a disconnect from a scope that is already cancelled.
            with trio.CancelScope(shield=self.stream.socket.is_readable()):
                data = b""
                with suppress(trio.BrokenResourceError):
                    data = bytes(await self.stream.receive_some())
                if not data:
                    self.gone = True
                    return
                self.http.receive_data(data)
        await trio.sleep_forever()  # the next write will find out

    async def write(self, *events: h11.Event) -> None:
        """Send these events. Raises `BrokenPipeError` if the client is gone."""
        if not self.gone:
            data = b"".join(self.http.send(event) or b"" for event in events)
            try:
                with self._clients_turn(trio.current_time()):
                    return await self.stream.send_all(data)
            except trio.BrokenResourceError:
                self.gone = True
            except trio.Cancelled:
                self.gone = True
                raise
        raise BrokenPipeError("the client has gone")

    async def linger(self) -> None:
        """Drain the socket before closing it. Unread bytes would reset it, and lose our answer."""
        with trio.move_on_after(_LINGER_SECONDS), self._clients_turn(trio.current_time()):
            await self.stream.send_eof()
            while await self.stream.receive_some():
                pass

    @contextmanager
    def _clients_turn(self, began: float) -> Iterator[None]:
        self._waits.append(began)
        self.scope.deadline = self.waiting_since + self._patience_seconds
        try:
            yield
        finally:
            self._waits.remove(began)
            self.scope.deadline = self.waiting_since + self._patience_seconds
