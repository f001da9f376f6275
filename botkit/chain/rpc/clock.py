"""A chain's blocks against time: which heads are plausible, and where to look for a moment."""

from attrs import frozen

from botkit.chain.values import Block

CLOCK_SKEW_SECONDS = 60
_JUMP_SECONDS = 15
_DOUBT_SECONDS = 10
_SPARE_BLOCKS = 16
_FASTEST_BLOCK_SECONDS = 0.1
_PACE_SECONDS = 600  # how far back the pace is measured from


@frozen
class Sighting:
    """The newest head that was believed, when it was seen, and an earlier one for its pace."""

    head: Block
    seen_at: float
    earlier: Block

    @property
    def block_seconds(self) -> float | None:
        """The mean time between blocks, or None until the two heads are ten seconds apart."""
        return pace(self.earlier, self.head)

    def followed_by(self, head: Block, now: float) -> "Sighting":
        """The sighting once `head` is believed. It is this very one if the head is no newer."""
        if is_surprising(self, head, now):
            return Sighting(head, now, head)
        if head.number <= self.head.number:
            return self
        too_old = self.head.timestamp - self.earlier.timestamp > _PACE_SECONDS
        return Sighting(head, now, self.head if too_old else self.earlier)


@frozen
class Doubt:
    """A surprising head that one of several endpoints has given, and no other has contradicted."""

    endpoint: str
    sighting: Sighting

    def is_borne_out_by(self, endpoint: str, head: Block, now: float) -> bool:
        """Whether `head` confirms it. The same endpoint can do so only after ten seconds."""
        independent = endpoint != self.endpoint or now - self.sighting.seen_at >= _DOUBT_SECONDS
        return independent and not is_surprising(self.sighting, head, now)


def pace(earlier: Block, later: Block) -> float | None:
    """The mean seconds a block between two headers, if they are at least ten seconds apart."""
    seconds, blocks = later.timestamp - earlier.timestamp, later.number - earlier.number
    return seconds / blocks if seconds >= 10 and blocks > 0 else None


def is_surprising(last: Sighting | None, head: Block, now: float) -> bool:
    """Whether a head is ahead of the clock, or its number does not fit its timestamp."""
    if last is None:
        return head.timestamp > now + CLOCK_SKEW_SECONDS
    # The last head may have shown that this machine's clock is slow.
    if head.timestamp > max(now, last.head.timestamp + now - last.seen_at) + _JUMP_SECONDS:
        return True
    blocks, seconds = head.number - last.head.number, head.timestamp - last.head.timestamp
    if blocks * seconds < 0:  # a reorg may cause a little of that
        return abs(blocks) > _SPARE_BLOCKS
    block_seconds = last.block_seconds or _FASTEST_BLOCK_SECONDS
    return abs(blocks) > _SPARE_BLOCKS + 2 * (abs(seconds) + 1) / block_seconds


def next_guess(
    timestamp: int, before: Block | None, after: Block, near: Block, block_seconds: float
) -> int:
    """The block to look at next for `timestamp`, which lies between `before` and `after`.

    It steps from `near` at `block_seconds`.
    """
    guess = near.number + round((timestamp - near.timestamp) / block_seconds)
    return max(before.number + 1 if before else 0, min(guess, after.number - 1))
