"""The small JSON files of a state folder, on a disk that may be full and may have damaged them."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any


class Damaged(OSError):
    """A file is there, or may be, but what it holds cannot be read."""


def read_json(path: Path, missing: object = None) -> Any:
    """The JSON in a file, or `missing` if there is no such file. Raises `Damaged`."""

    def without_waiting(name: str, flags: int) -> int:
        return os.open(name, flags | os.O_NONBLOCK)  # a pipe in the file's place would block

    try:
        with open(path, "rb", opener=without_waiting) as file:
            return json.loads(file.read() or b"")
    except FileNotFoundError:
        return missing
    except (OSError, ValueError, RecursionError):
        raise Damaged(f"{path} is damaged or unreadable") from None


def write_json(path: Path, value: object) -> None:
    """Replace a file whole, so that neither a reader nor a crash sees half of it."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("w") as file:
            json.dump(value, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def record_halt(path: Path, value: object) -> None:
    """Replace a file that holds a halt. If that raises, the file is left empty where possible.

    A full disk usually has room for an empty file, which is a damaged one, and so counts as a halt.
    """
    try:
        write_json(path, value)
    except OSError:
        with suppress(OSError):
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NONBLOCK, 0o600))
        raise
