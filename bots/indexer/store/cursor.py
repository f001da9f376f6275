"""How far one chain is indexed, and how each step moves that."""

from typing import Any, Self

from attrs import Factory, evolve, frozen

from botkit.chain import Advance, Mark, Trail
from bots.indexer.policies import Moment
from bots.indexer.policies.scans import Sources
from bots.indexer.store.rows import Rows, select
from bots.indexer.store.tables import cursors

GRACE_SECONDS = 120
"""How far behind the chain a piece of work may be, while the indexer keeps up with the head."""


@frozen
class Cursor:
    """A row of `tables.cursors`, whose columns are described there."""

    start_block: int
    sources: Sources | None
    trail: list[Any] = Factory(list)
    overlap: dict[str, Any] | None = None
    block: int | None = None
    time: int | None = None
    head_block: int = 0
    head_time: int = 0
    highest_block: int = 0
    rewinds: int = 0
    backfilled: bool = False
    caught_up_at: int | None = None
    swept_at: int | None = None

    @property
    def head(self) -> Moment:
        return Moment(self.head_block, self.head_time)

    @property
    def tip(self) -> Mark:
        """As `to_trail().tip`, without parsing the rest. There must be one."""
        return Trail.from_json({"marks": self.trail[-1:], "overlap": None}).marks[0]

    @property
    def is_at_head(self) -> bool:
        return self.block == self.head_block

    @property
    def first_unsettled_block(self) -> int:
        """From here on, a log may be missing: its block is unread, or is to be read again."""
        if self.overlap:
            return int(self.overlap["first"])
        return self.start_block if self.block is None else self.block + 1

    def to_trail(self) -> Trail:
        return Trail.from_json({"marks": self.trail, "overlap": self.overlap})

    def advanced(self, step: Advance) -> Self:
        head, moved = step.head, self._at(step.trail)
        assert moved.block is not None
        far_behind = not self.backfilled or (
            head.timestamp - (self.time or 0) > GRACE_SECONDS
            and head.number - (self.block or 0) > 1  # else the chain had only paused
        )
        return evolve(
            moved,
            head_block=head.number,
            head_time=head.timestamp,
            highest_block=max(self.highest_block, moved.block),
            backfilled=self.backfilled or moved.block == head.number,
            caught_up_at=head.timestamp if far_behind else self.caught_up_at,
        )

    def rewound(self, trail: Trail) -> Self:
        block, time = (trail.tip.number, trail.tip.timestamp) if trail.tip else (-1, 0)
        return evolve(
            self._at(trail),
            head_block=block,
            head_time=time,
            rewinds=self.rewinds + 1,
            backfilled=self.backfilled and trail.tip is not None,
            caught_up_at=self.caught_up_at and min(self.caught_up_at, time),
            swept_at=self.swept_at and min(self.swept_at, time),
        )

    def _at(self, trail: Trail) -> Self:
        json, tip = trail.to_json(), trail.tip
        return evolve(
            self,
            trail=json["marks"],
            overlap=json["overlap"],
            block=tip.number if tip else None,
            time=tip.timestamp if tip else None,
        )


_CURSOR = select(Cursor, cursors)


def read_cursor(rows: Rows) -> Cursor | None:
    """None until the chain's first step is stored."""
    return next(iter(rows.fetch(Cursor, _CURSOR)), None)
