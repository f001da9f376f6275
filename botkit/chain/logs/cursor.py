"""Where in a journal each Follower keeps its trail."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from attrs import frozen

from botkit.abi import keccak
from botkit.actors import Halt
from botkit.actors.mailbox import current_outbox
from botkit.chain.filters import LogFilter
from botkit.chain.journal import Journal
from botkit.chain.logs.trail import Trail

DEFAULT_NAME = "chain"
_held = WeakKeyDictionary[Journal, set[str]]()  # the keys of the Followers that are running


@frozen
class _Stored:
    """A trail, a hash of the `filters` that made it, and where it began, if that is known.

    These names are a stored format.
    """

    filters: bytes
    trail: Trail
    start_block: int | None = None


class Cursor:
    """The calling Follower's own part of a journal, known by its place in the supervision tree."""

    def __init__(
        self,
        journal: Journal,
        name: str,
        chain_id: int,
        filters: Sequence[LogFilter],
        start_block: int,
    ) -> None:
        self._stored = journal.section("cursors", _Stored)
        self._by_name_alone = journal.section("trails", Trail)  # as format 1 kept them
        self._name = name
        self._start_block = start_block
        self._held = _held.setdefault(journal, set())
        supervisor, actor = current_outbox.get().owner
        if name != DEFAULT_NAME:  # the 2 of `Transfers-2` changes as others of its class come or go
            actor = re.sub(r"-\d+$", "", actor)
        self._key = "/".join([supervisor, actor, name, str(chain_id)])
        self._filters = keccak(" ".join(sorted(map(_described, filters))).encode())

    @property
    def is_for_other_logs(self) -> bool:
        """Whether its trail was made with other filters, or began after `start_block`."""
        if not (stored := self._stored.get(self._key)):
            return False
        return stored.filters != self._filters or self._start_block < (stored.start_block or 0)

    def load(self) -> Trail:
        """The saved trail, or an empty one if there is none for these filters."""
        if self._key not in self._stored:
            return self._by_name_alone.get(self._name, Trail())
        return Trail() if self.is_for_other_logs else self._stored[self._key].trail

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the cursor for this block, or raise `Halt` if another Follower holds it.

        A trail that journal format 1 kept under this Follower's name is moved to its cursor.
        """
        if self._key in self._held:
            raise Halt(f"two Followers share the cursor {self._key}; give each a name of its own")
        if self._name in self._by_name_alone and self._key not in self._stored:
            self.save(self.load())
            self._by_name_alone.forget(self._name)
        self._held.add(self._key)
        try:
            yield
        finally:
            self._held.remove(self._key)

    def save(self, trail: Trail) -> None:
        """Keep the trail, on disk if possible."""
        stored, start_block = self._stored.get(self._key), self._start_block
        if trail.tip and stored and stored.trail.tip and stored.start_block is not None:
            start_block = min(start_block, stored.start_block)
        self._stored.note(self._key, _Stored(self._filters, trail, start_block))


def _described(wanted: LogFilter) -> str:
    """The same in whichever order its addresses and alternatives are listed."""
    query = wanted.to_json()
    topics = [sorted(topic) if isinstance(topic, list) else topic for topic in query["topics"]]
    return json.dumps([sorted(query.get("address") or ()), topics])
