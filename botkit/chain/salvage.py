"""Judging a journal's file, and reading what is left of one without writing a byte anywhere.

SQLite cannot read a write-ahead log on a full or read-only disk, since it must first write an index
of it. So the log is replayed here, in memory. Its format: https://sqlite.org/fileformat2.html.
"""

import sqlite3
import struct
from contextlib import closing, suppress
from pathlib import Path

from attrs import frozen

_LOG_HEADER = struct.Struct(">8xI4x8s8x")  # page size, salt
_FRAME_HEADER = struct.Struct(">II8s8x")  # page number, pages in the file if it commits, salt
_MOST_BYTES = 2**30
_MOST_UNREADABLE_ROWS = 100_000
_NEXT_ROW = "SELECT rowid, section, key, value FROM records WHERE rowid >= ? ORDER BY rowid LIMIT 1"


@frozen
class Salvage:
    """The rows that could be read, and whether those are all that there were."""

    rows: list[tuple[str, str, str]]
    version: int
    whole: bool


def wal_path(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")


def file_size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def version_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def is_sound(db: sqlite3.Connection) -> bool:
    """Whether every page is in order and every record is JSON. May raise `sqlite3.Error`."""
    if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        return False
    query = "SELECT 1 FROM records WHERE NOT json_valid(value)"
    return version_of(db) == 0 or not db.execute(query).fetchone()


def salvage(path: Path) -> Salvage:
    """Read a journal that cannot be opened in the usual way."""
    rows, version, whole = [], 0, False
    with closing(sqlite3.connect(":memory:")) as db, suppress(OSError, sqlite3.Error, ValueError):
        image = _replay(_content(wal_path(path)), onto=bytearray(_content(path)))
        if not image:
            return Salvage([], 0, whole=not file_size(wal_path(path)))
        image[18:20] = b"\1\1"  # marks it as having no log, which a database in memory cannot have
        db.deserialize(image)
        db.execute("PRAGMA writable_schema = ON")  # or SQLite refuses all of a truncated file
        version = version_of(db)
        rows = _readable_rows(db) if version else []
        whole = is_sound(db)
    return Salvage(rows, version, whole)


def _content(path: Path) -> bytes:
    return path.read_bytes() if file_size(path) else b""


def _replay(log: bytes, onto: bytearray) -> bytearray:
    if len(log) < _LOG_HEADER.size:
        return onto
    page_size, salt = _LOG_HEADER.unpack_from(log)
    frame_size = _FRAME_HEADER.size + page_size
    uncommitted = {}
    for start in range(_LOG_HEADER.size, len(log) - frame_size + 1, frame_size):
        page, pages_in_file, frame_salt = _FRAME_HEADER.unpack_from(log, start)
        if frame_salt != salt or not 0 < page * page_size <= _MOST_BYTES:
            break  # left from before the log was last restarted
        uncommitted[(page - 1) * page_size] = log[start + _FRAME_HEADER.size : start + frame_size]
        while pages_in_file and uncommitted:
            offset, content = uncommitted.popitem()
            onto.extend(bytes(max(0, offset - len(onto))))
            onto[offset : offset + page_size] = content
    return onto


def _readable_rows(db: sqlite3.Connection) -> list[tuple[str, str, str]]:
    """One row at a time, so that a bad page costs only the rows on it."""
    rows, rowid, failures = [], 0, 0
    while failures < _MOST_UNREADABLE_ROWS:
        try:
            found = db.execute(_NEXT_ROW, [rowid]).fetchone()
        except sqlite3.Error:
            rowid, failures = rowid + 1, failures + 1
            continue
        if not found:
            break
        rowid = max(rowid, found[0]) + 1
        if all(isinstance(column, str) for column in found[1:]):
            rows.append(found[1:])
    return rows
