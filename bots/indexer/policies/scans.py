"""Ranges of blocks behind the cursor whose logs are still to be read."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from attrs import evolve, frozen

Subject = Literal["creations", "roots", "proxies", "flash_loans", "trades"]
Sources = Mapping[Subject, Sequence[str]]
"""For each subject, the configurable contracts that its logs are read or judged by."""

SUBJECTS: tuple[Subject, ...] = ("creations", "roots", "proxies", "flash_loans", "trades")
OWED = ""
"""The id of the scan without which the database is incomplete."""


@frozen
class Scan:
    """A range of old blocks whose logs are to be read. Its fields are `tables.scans`' columns."""

    id: str
    subjects: list[Subject]
    next_block: int
    last_block: int
    owners: list[str] | None = None

    @property
    def blocks(self) -> range:
        """The blocks that are still to be read."""
        return range(self.next_block, self.last_block + 1)


def unread(read: Sources | None, wanted: Sources) -> list[Subject]:
    """The subjects that were never read, or not with every contract that is wanted now."""
    read = read or {"creations": []}  # as the first release left it
    return [
        subject
        for subject, contracts in wanted.items()
        if subject not in read or set(contracts) - set(read[subject])
    ]


def widened(owed: Scan | None, subjects: Collection[Subject], blocks: range) -> Scan:
    """The owed scan, once it also covers these subjects in these blocks."""
    if owed is None:
        return Scan(OWED, sorted(subjects), blocks.start, blocks.stop - 1)
    return Scan(
        OWED,
        sorted({*owed.subjects, *subjects}),
        min(owed.next_block, blocks.start),
        max(owed.last_block, blocks.stop - 1),
    )


def advanced(scan: Scan, began_as: Scan, through: int) -> Scan:
    """The scan once it is read `through` a block, or unchanged if it was widened meanwhile."""
    if (scan.next_block, scan.subjects) != (began_as.next_block, began_as.subjects):
        return scan
    return evolve(scan, next_block=through + 1)
