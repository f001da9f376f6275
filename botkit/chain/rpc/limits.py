"""A provider's limits: those stated beforehand, and those learned from its refusals. No I/O."""

from math import inf

from attrs import evolve, field, frozen, validators

_FIRST_PATIENCE_SECONDS = 2
_LONGEST_PATIENCE_SECONDS = 120
_DOUBLING_SECONDS = 2
_SOON_SECONDS = 30


@frozen(kw_only=True)
class RpcLimits:
    """The most that an `Rpc` asks of each endpoint. Lower limits are learned, and need no stating.

    Every call in a batch counts towards `calls_per_second`. `batch_calls` is the most in one
    request, and `log_blocks` the widest range of one `eth_getLogs`.
    """

    calls_per_second: float = field(default=inf, validator=validators.ge(1))
    batch_calls: int = field(default=500, validator=validators.ge(1))
    log_blocks: int = field(default=10_000, validator=validators.ge(1))


@frozen
class Limit:
    """A limit that a refusal lowers, and that grows back to `most`.

    It stays at what was `learned` for `patience_seconds`, and then doubles every two seconds. If
    that soon meets another refusal, the limit is real, and the patience doubles. So a blip is
    forgotten in seconds, and a real limit is tested only every two minutes.
    """

    most: float
    learned: float = inf
    learned_at: float = -inf
    patience_seconds: float = _FIRST_PATIENCE_SECONDS

    def at(self, now: float) -> float:
        """The limit at this time."""
        growing_for = now - self.learned_at - self.patience_seconds
        if growing_for > 30 * _DOUBLING_SECONDS:
            return self.most
        doublings = 0 if growing_for < 0 else 1 + growing_for // _DOUBLING_SECONDS
        return float(min(self.most, self.learned * 2**doublings))

    def is_forgotten(self, now: float) -> bool:
        """Whether a refusal now would be news."""
        return now - self.learned_at > self.patience_seconds + _SOON_SECONDS

    def lowered(self, to: float, now: float) -> "Limit":
        """After a refusal from which `to` seems the most that is served. It is never below one."""
        patience = self.patience_seconds
        if self.is_forgotten(now):
            patience = _FIRST_PATIENCE_SECONDS
        elif now - self.learned_at >= patience:
            patience = min(2 * patience, _LONGEST_PATIENCE_SECONDS)
        learned = max(1, min(to, self.at(now)))
        return evolve(self, learned=learned, learned_at=now, patience_seconds=patience)
