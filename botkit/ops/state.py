"""A bot's state folder: its lock, its latches, and the orders that `halt` and `resume` leave."""

import fcntl
import json
import os
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from botkit.events import emit
from botkit.ops.errors import AlreadyRunning


class StateFolder:
    """`$XDG_STATE_HOME/botkit/NAME`, readable by its owner alone."""

    def __init__(self, name: str, environ: Mapping[str, str]) -> None:
        home = Path(environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        self.path = home / "botkit" / name
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)

    @contextmanager
    def lock(self, *, shared: bool = False) -> Iterator[None]:
        """Be the only process that acts for this bot. The kernel lets go if the process dies."""
        with (self.path / "lock").open("a") as file:
            try:
                fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            except BlockingIOError:
                message = f"another copy is running: it holds {file.name}, so this one does nothing"
                raise AlreadyRunning(message) from None
            yield

    def running(self) -> list[dict[str, Any]] | None:
        """Each supervisor's phase and why, as the running bot last wrote; None if none runs."""
        try:
            with self.lock():
                return None
        except AlreadyRunning:
            return list((self.read("status.json") or {}).get("supervisors", []))

    def halt_reason(self) -> str | None:
        """Why the bot waits for `resume`, if it does, or will as soon as it next runs."""
        order, status = self.read("order.json"), self.read("status.json") or {}
        if order and order["id"] != status.get("order"):
            return str(order["reason"]) if order["order"] == "halt" else None
        return next(iter(self.latches().values()), None)

    def latches(self) -> "Latches":
        """The reason for each latched halt, by supervisor."""
        return Latches(self)

    def read(self, name: str) -> Any:
        """The JSON in a file, or None if there is no such file."""
        try:
            return json.loads((self.path / name).read_bytes())
        except FileNotFoundError:
            return None
        except ValueError:
            raise OSError(f"{self.path / name} is damaged; delete it") from None

    def write(self, name: str, value: object) -> None:
        """Replace a file whole, so that neither a reader nor a crash sees half of it."""
        draft = self.path / f".{name}.{os.getpid()}"
        with draft.open("w") as file:
            json.dump(value, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path / name)


class Latches(MutableMapping[str, str]):
    """The reason for each latched halt, by supervisor, kept in `latches.json`."""

    def __init__(self, folder: StateFolder) -> None:
        self._folder = folder
        self._reasons: dict[str, str] = folder.read("latches.json") or {}

    def __getitem__(self, name: str) -> str:
        return self._reasons[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._reasons)

    def __len__(self) -> int:
        return len(self._reasons)

    def __setitem__(self, name: str, reason: str) -> None:
        self._reasons[name] = reason
        self._save()

    def __delitem__(self, name: str) -> None:
        del self._reasons[name]
        self._save()

    def _save(self) -> None:
        try:
            self._folder.write("latches.json", self._reasons)
        except OSError as error:  # the halt itself must go ahead
            emit("latch.unwritable", f"a restart would forget this: {error.strerror}", "error")
