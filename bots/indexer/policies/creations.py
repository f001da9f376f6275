"""Each time that a generator is created: how that begins, ends and is rolled back.

what happens                            the newest creation              a new one
it is logged again with the same start  is renewed                       no
the same after it ended or finished     stays ended                      with the same orders
it is logged again with another start   ends by "recreation"             with other orders
it is logged under another root         ends by "recreation"             as its start says
the contract no longer has it           ends by "removal"                no
its root is replaced                    ends by "replacement"            no
the cabinet belies its guessed start    ends by "correction"             with other orders
the cabinet changes with no log         ends by "recreation"             with other orders
"""

from collections.abc import Sequence
from typing import Literal

from attrs import evolve, frozen

from bots.indexer.policies.generators import EAGER_PARTS
from bots.indexer.policies.lifecycle import Moment

Ending = Literal["removal", "replacement", "recreation", "correction"]


@frozen
class Creation:
    """One time that a generator was created. Its fields are the columns of `tables.creations`."""

    id: str
    generator_id: str
    block_number: int
    time: int
    start: int
    renewed_block: int
    by_cabinet: bool = False
    runs_until: int | None = None
    root_id: str | None = None
    proof: Sequence[str] | None = None
    next_part: int = 0
    more_at: int | None = None
    check_at: int | None = None
    poll_at: int | None = None
    verified_block: int | None = None
    finished_block: int | None = None
    ended_block: int | None = None
    ended_time: int | None = None
    ended_by: Ending | None = None

    @property
    def is_polled(self) -> bool:
        """Whether its orders come from polling its handler, and cannot be computed."""
        return self.runs_until is None

    @property
    def is_open(self) -> bool:
        """Whether it has not been removed, replaced or created again."""
        return self.ended_block is None

    @property
    def moment(self) -> Moment:
        """Its block and time."""
        return Moment(self.block_number, self.time)

    @property
    def age(self) -> tuple[int, bool, str]:
        """Sorts a generator's creations. One that a check revealed follows its block's logs."""
        return self.block_number, "@" in self.id, self.id


def begun(creation: Creation) -> Creation:
    """A creation whose log has just been read, with its first check and poll due."""
    # The log of a root says all that the contract could, unless the cabinet has a part.
    is_proven = creation.root_id is not None and not creation.by_cabinet
    return evolve(
        creation,
        check_at=None if is_proven else creation.time,
        verified_block=creation.block_number if is_proven else None,
        poll_at=0 if creation.is_polled else None,
    )


def renews(old: Creation, new: Creation) -> bool:
    """Whether `new` changes nothing, since `old` was in force at its block, with the same terms."""
    last_blocks = [block for block in (old.ended_block, old.finished_block) if block is not None]
    in_force = all(block >= new.block_number for block in last_blocks)
    return in_force and (old.start, old.root_id) == (new.start, new.root_id)


def handed_over(creation: Creation) -> Creation:
    """After a successor with the same start has taken its orders.

    That one writes the rest of the first thousand parts. Later parts depend on when a creation was
    in force, so each creation writes its own.
    """
    return evolve(creation, next_part=max(creation.next_part, EAGER_PARTS))


def renewed(creation: Creation, block: int) -> Creation:
    """After it is logged again at `block`, which outdates what was read of it before."""
    return evolve(creation, renewed_block=max(creation.renewed_block, block))


def ended(creation: Creation, at: Moment, by: Ending) -> Creation:
    """After it ends `at` a block. The earliest end stands, in whichever order they are learned."""
    if creation.ended_block is not None and creation.ended_block <= at.block:
        return evolve(creation, check_at=None)
    return evolve(
        creation,
        ended_block=at.block,
        ended_time=at.time,
        ended_by=by,
        check_at=None,
        poll_at=None,
    )


def root_replaced(creation: Creation, at: Moment) -> Creation:
    """After its root is replaced. One that had run its course is not cancelled."""
    if creation.runs_until is not None and creation.runs_until < at.time:
        return verified(creation, at.block)
    if creation.finished_block is not None and creation.finished_block < at.block:
        return creation
    return ended(creation, at, "replacement")


def verified(creation: Creation, block: int) -> Creation:
    """After the contract confirms it at `block`."""
    first = block if creation.verified_block is None else creation.verified_block
    return evolve(creation, verified_block=first, check_at=None)


def restarted(creation: Creation, start: int, at: Moment) -> tuple[Creation, Ending]:
    """Its successor, now that the cabinet gives another start, and what that ends it by."""
    successor = Creation(
        id=f"{creation.id.partition('@')[0]}@{at.block}",
        generator_id=creation.generator_id,
        block_number=at.block,
        time=creation.time,
        start=start,
        renewed_block=at.block,
        by_cabinet=True,
        runs_until=creation.runs_until,
        root_id=creation.root_id,
        proof=creation.proof,
        verified_block=at.block,
    )
    return successor, "correction" if creation.verified_block is None else "recreation"


def reopened(creation: Creation, time: int) -> Creation:
    """After its end is undone. That may have cut its parts short, so they are written again."""
    endless = evolve(creation, ended_block=None, ended_time=None, ended_by=None)
    return scheduled_afresh(endless, time)


def scheduled_afresh(creation: Creation, time: int) -> Creation:
    """With all its parts due to be written at `time`, or a poll due if it can still yield."""
    if not creation.is_polled:
        return evolve(creation, next_part=0, more_at=time)
    can_yield = creation.is_open and creation.finished_block is None
    return evolve(creation, poll_at=0 if can_yield else None)


def rechecked(creation: Creation, time: int) -> Creation:
    """A generator's newest creation, to be held against the contract again at `time`."""
    if creation.root_id is None:
        creation = evolve(creation, finished_block=None, check_at=time)
    elif creation.is_open and (creation.runs_until or 0) >= time:  # its root is the present one
        creation = evolve(creation, check_at=time)
    return scheduled_afresh(creation, time)


def rewound(creation: Creation, to: Moment) -> Creation | None:
    """As it was at that block, or None if it came later."""

    def is_undone(fact_block: int | None) -> bool:
        return fact_block is not None and fact_block > to.block

    if is_undone(creation.block_number):
        return None
    creation = evolve(creation, renewed_block=min(creation.renewed_block, to.block))
    if is_undone(creation.verified_block):
        creation = evolve(creation, verified_block=None)
    if is_undone(creation.finished_block):
        creation = scheduled_afresh(evolve(creation, finished_block=None), to.time)
    if is_undone(creation.ended_block):
        creation = reopened(creation, to.time)
    if creation.is_open and creation.verified_block is None:
        creation = evolve(creation, check_at=to.time)
    return creation


def source_of(
    history: Sequence[Creation], valid_to: int, *, logged: bool, filled: bool
) -> Creation | None:
    """Which creation yielded an order that the orderbook shows with their parameters, if any did.

    The orderbook keeps orders from branches that were lost. So a computed type gains one only if it
    is `logged` as traded, and a polled type only if it was `filled`, or valid after a creation.
    """
    earlier = [creation for creation in history if creation.time < valid_to]
    if history[0].is_polled:
        is_theirs = logged or filled or bool(earlier)
    else:  # one of the parts that are still to be written will find its log then
        is_theirs = logged and all(creation.more_at is None for creation in history)
    if not is_theirs:
        return None
    if not earlier:
        return min(history, key=lambda creation: creation.age)
    return max(earlier, key=lambda creation: (creation.is_open, creation.age))
