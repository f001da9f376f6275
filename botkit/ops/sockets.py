"""The Unix sockets in a state folder: a way to a running bot that needs no room on the disk.

Each process has one. A connection carries one line of JSON each way: an order or `null`, and then
the bot's status. The folder's permissions decide who may connect.
"""

import json
import os
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

import trio
from attrs import asdict

from botkit.ops.orders import Order, Status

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
    """Remove what killed processes left. Only for one that is alone in the folder."""
    with suppress(OSError):
        for path in folder.glob(_PATTERN):
            path.unlink()


async def answer(listener: socket.socket, respond: Callable[[Order | None], Status]) -> NoReturn:
    """Answer one caller at a time, for ever."""
    while True:
        await trio.lowlevel.wait_readable(listener)
        try:
            stream = trio.SocketStream(trio.socket.from_stdlib_socket(listener.accept()[0]))
        except OSError:  # out of descriptors, most likely; the caller waits in the backlog
            await trio.sleep(0.1)
            continue
        async with stream:
            with (
                trio.move_on_after(_PATIENCE_SECONDS / 2),
                suppress(trio.BrokenResourceError, ValueError, RecursionError),
            ):
                line = b""
                async for chunk in stream:
                    line += chunk
                    if line.endswith(b"\n") or len(line) > _MOST_BYTES:
                        break
                await stream.send_all(_line(respond(Order.parse(json.loads(line)))))


def ask_all(folder: Path, order: Order | None) -> list[Status | None]:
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


def _ask(path: Path, order: Order | None) -> Status | None:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_PATIENCE_SECONDS)
        with _short_address(path) as address:
            connection.connect(address)
        connection.sendall(_line(order))
        with connection.makefile("rb") as reader:
            return Status.parse(json.loads(reader.readline(_MOST_BYTES)))


def _line(message: Order | Status | None) -> bytes:
    return json.dumps(asdict(message) if message else None).encode() + b"\n"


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
