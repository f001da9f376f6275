"""The Unix sockets in a state folder: a way to a running bot that needs no room on the disk.

Each process has one. A connection carries one line of JSON each way: an order or `null`, and then
the bot's status; or a request of the bot's own, and then its answer. The folder's permissions
decide who may connect.
"""

import json
import os
import secrets
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import trio
from attrs import asdict

from botkit.ops.orders import OperatorOrder, Status

_PATTERN = "control-*.sock"
_LONGEST_ADDRESS = 100  # the kernel's limit is 104 or 108 bytes
_MOST_BYTES = 2**20
_PATIENCE_SECONDS = 2


@contextmanager
def listening(folder: Path) -> Iterator[socket.socket]:
    """This process's socket, which is removed after the block. Raises `OSError`."""
    path = folder / _PATTERN.replace("*", secrets.token_hex(4))
    with socket.socket(socket.AF_UNIX) as listener:
        with _short_address(path) as address:
            listener.bind(address)
        try:
            path.chmod(0o600)
            listener.listen()
            listener.setblocking(False)
            yield listener
        finally:
            with suppress(OSError):
                path.unlink()


def remove_sockets(folder: Path) -> None:
    """Remove the sockets that killed processes left. Call it only with the exclusive lock."""
    with suppress(OSError):
        for path in folder.glob(_PATTERN):
            path.unlink()


async def serve_callers(
    listener: socket.socket,
    obey: Callable[[OperatorOrder | None], Status],
    serve: Callable[[Any], Awaitable[object]],
) -> None:
    """Answer callers for ever. Each has a task, so that no slow request can hold up an order."""

    async def attend(stream: trio.SocketStream) -> None:
        async with stream:
            with suppress(trio.BrokenResourceError, trio.TooSlowError, ValueError, RecursionError):
                with trio.fail_after(_PATIENCE_SECONDS):
                    message = await _receive(stream)
                if isinstance(message, dict) and "request" in message:
                    reply = await serve(message["request"])
                else:
                    reply = asdict(obey(OperatorOrder.parse(message)))
                with trio.fail_after(_PATIENCE_SECONDS):
                    await stream.send_all(_line(reply))

    async with trio.open_nursery() as nursery:
        while True:  # only the folder's owner can connect, so that bounds the tasks
            await trio.lowlevel.wait_readable(listener)
            try:
                connection = trio.socket.from_stdlib_socket(listener.accept()[0])
            except OSError:  # out of descriptors, most likely; the caller waits in the backlog
                await trio.sleep(0.1)
            else:
                nursery.start_soon(attend, trio.SocketStream(connection))


async def ask_any(folder: Path, value: object) -> Any:
    """The reply of a process that listens here, or None if none gives one. It has no deadline."""
    for path in await trio.Path(folder).glob(_PATTERN):
        with suppress(OSError, trio.BrokenResourceError, ValueError):
            with _short_address(Path(path)) as address:
                stream = await trio.open_unix_socket(address)
            async with stream:
                await stream.send_all(_line({"request": value}))
                return await _receive(stream)
    return None


def ask_all(folder: Path, order: OperatorOrder | None) -> list[Status | None]:
    """The status of each process that listens, once it has obeyed; None for one that is silent."""
    answers: list[Status | None] = []
    with suppress(OSError):
        for path in folder.glob(_PATTERN):
            try:
                answers.append(_ask(path, order))
            except (ConnectionRefusedError, FileNotFoundError):
                continue  # its process is dead
            except (OSError, ValueError):
                answers.append(None)
    return answers


def _ask(path: Path, order: OperatorOrder | None) -> Status | None:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_PATIENCE_SECONDS)
        with _short_address(path) as address:
            connection.connect(address)
        connection.sendall(_line(asdict(order) if order else None))
        with connection.makefile("rb") as reader:
            return Status.parse(json.loads(reader.readline(_MOST_BYTES)))


async def _receive(stream: trio.SocketStream) -> Any:
    line = b""
    async for chunk in stream:
        line += chunk
        if line.endswith(b"\n") or len(line) > _MOST_BYTES:
            break
    return json.loads(line)


def _line(message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"


@contextmanager
def _short_address(path: Path) -> Iterator[str]:
    """A name for `path` that fits in a socket address, however deep its folder is."""
    with ExitStack() as stack:
        if len(bytes(path)) <= _LONGEST_ADDRESS:
            folder = path.parent
        elif Path("/proc/self/fd").is_dir():
            descriptor = os.open(path.parent, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            folder = Path(f"/proc/self/fd/{descriptor}")
        else:
            folder = Path(stack.enter_context(TemporaryDirectory()), "s")
            folder.symlink_to(path.parent.absolute())
        yield str(folder / path.name)
