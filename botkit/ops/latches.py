"""Latched halts, stored so that they outlive the process."""

from collections.abc import Iterator, Mapping, MutableMapping
from pathlib import Path

from botkit.events import emit
from botkit.ops.files import Damaged, read_json, record_halt

WHOLE_BOT = "*"


class Latches(MutableMapping[str, str]):
    """Halts that last until `resume`, kept in a JSON file: a mapping from a name to the reason.

    Pass it to `Supervisor.run`, where the names are those of supervisors. The file at `path` is
    read once, so only the process that holds the state folder's lock should change it.

    The name `"*"` halts everything: it answers to any name, and is deleted along with any. A
    damaged file reads as that latch. A change that cannot be stored logs `latch.unwritable` and
    holds in memory, and `save` tries it again.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._unsaved = False
        try:
            stored = read_json(path, missing={})
        except Damaged:
            stored = None
        if not isinstance(stored, dict) or not all(isinstance(why, str) for why in stored.values()):
            stored = {WHOLE_BOT: f"{path} is damaged or unreadable, and may hold a halt"}
        self._reasons: dict[str, str] = stored

    def __getitem__(self, name: str) -> str:
        return self._reasons[self._key(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._reasons)

    def __len__(self) -> int:
        return len(self._reasons)

    def __setitem__(self, name: str, reason: str) -> None:
        self.replace({**self._reasons, name: reason})

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        self.replace({key: self[key] for key in self if key not in (name, WHOLE_BOT)})

    def clear(self) -> None:
        """End every halt. It deletes the file, which works on a full disk."""
        self.replace({})

    def save(self) -> None:
        """Store any change that is not stored yet, or raise `OSError`."""
        if self._unsaved and self._reasons:
            record_halt(self._path, self._reasons)
        elif self._unsaved:
            self._path.unlink(missing_ok=True)  # which a full disk allows
        self._unsaved = False

    def replace(self, reasons: Mapping[str, str]) -> None:
        """Hold these latches and no others, with one write. If that fails it only logs an error."""
        self._reasons, self._unsaved = dict(reasons), True
        try:
            self.save()
        except OSError as error:  # the halt itself must go ahead
            emit("latch.unwritable", f"a restart may forget this: {error.strerror}", "error")

    def _key(self, name: str) -> str:
        return WHOLE_BOT if name not in self._reasons and WHOLE_BOT in self._reasons else name
