"""A provider's limits: those stated beforehand, and those learned from its refusals. No I/O."""

from math import inf

from attrs import evolve, field, frozen, validators

_LONGEST_PATIENCE_STEPS = 60
_SOON_STEPS = 15


@frozen(kw_only=True)
class RpcLimits:
    """The most that an `Rpc` asks of each endpoint. Lower limits are learned, and need no stating.

    Args:
        calls_per_second: Every call in a batch counts. A fifth is kept for the cancel path.
        batch_calls: The most calls in one request.
        log_blocks: The widest range of one `eth_getLogs`.

    Raises:
        ValueError: If any is below 1.
    """

    calls_per_second: float = field(default=inf, validator=validators.ge(1))
    batch_calls: int = field(default=500, validator=validators.ge(1))
    log_blocks: int = field(default=10_000, validator=validators.ge(1))


@frozen
class Limit:
    """A limit that a refusal lowers, and that grows back to `most`.

    It stays at what was `learned` for `patience_steps`, and then doubles at every step. If that
    soon meets another refusal, the limit is real, and the patience doubles. With steps of two
    seconds, a blip is forgotten in seconds, and a real limit is tested only every two minutes.
    """

    most: float
    step_seconds: float = 2
    learned: float = inf
    learned_at: float = -inf
    patience_steps: int = 1

    def at(self, now: float) -> float:
        """The limit at this time."""
        steps = self._steps_of_growth(now)
        if steps > 30:
            return self.most
        return float(min(self.most, self.learned * 2 ** (0 if steps < 0 else 1 + int(steps))))

    def lowered(self, to: float, now: float) -> "Limit":
        """This limit, lowered to `to` after a refusal. It never goes below one."""
        steps, patience = self._steps_of_growth(now), self.patience_steps
        if steps > _SOON_STEPS:
            patience = 1
        elif steps >= 0:
            patience = min(2 * patience, _LONGEST_PATIENCE_STEPS)
        learned = max(1, min(to, self.at(now)))
        return evolve(self, learned=learned, learned_at=now, patience_steps=patience)

    def _steps_of_growth(self, now: float) -> float:
        return (now - self.learned_at) / self.step_seconds - self.patience_steps
