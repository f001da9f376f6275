"""What the world has done to the bot, and so what may excuse it."""

from collections import deque
from math import inf

from attrs import define, field

from botkit import now
from botkit.testing import Provider, Sandbox

NODES = ("rpc", "fallback")
MARKET_FAULTS = ("delisting", "failing contract read")
TRADING_FAULTS = ("fill before the cancel", "crossing stranger", "rate jump", "draining taker")
STEERING_FAULTS = ("loss", "spent gas budget", "good edit", "bad edit", "market halt")
LIMITS = ("metered provider", "batch cap", "range cap", "shuffled replies")
# These excuse nothing by themselves. They count by the requests that they fail, if any.
_JUDGED_BY_EFFECT = ("blip", "outage", *LIMITS)
_NO_EXCUSE = {
    *_JUDGED_BY_EFFECT,
    *MARKET_FAULTS,
    *TRADING_FAULTS,
    *STEERING_FAULTS,
    "impatient operator",
}

# After these a bot may not know its next nonce, until it can read the chain.
_NONCE_FAULTS = (
    "stranger with the key",
    "nonce reorg",
    "reorg",
    "outside cancel",
    "undone cancel",
    "death without state",
    "revoked authorisation",
)
_NONCE_SECONDS = 100  # beyond the lifetime: any tree that is still live was published since then

_BLIP_FAILURES = 2  # a read has three attempts
_BLIP_SECONDS = 60
_SURMOUNTABLE_TIP_WEI = 2 * 10**6  # twice the usual, which takes eight bumps


@define
class Weather:
    """Remembers when the bot last met anything worse than a blip.

    A blip is up to two failed requests to one provider within a minute, or any number to one node
    while another is well.
    """

    sandbox: Sandbox
    blips_excuse: bool = False
    changed_at: float = field(default=-inf, init=False)
    """When anything last happened that calls for other offers, such as a fill or an expiry."""
    changes: deque[float] = field(factory=lambda: deque(maxlen=1000), init=False)
    market_troubled_until: dict[bytes, float] = field(factory=dict, init=False)
    _troubled_at: float = field(default=-inf, init=False)
    _refused_at: float = field(default=-inf, init=False)
    _unreachable_at: float = field(default=-inf, init=False)
    _failed_at: dict[str, deque[float]] = field(factory=dict, init=False)
    _failures: dict[str, int] = field(factory=dict, init=False)
    _refusals: int = field(default=0, init=False)

    def observe(self) -> None:
        providers = self.sandbox.providers
        for name, provider in providers.items():
            if new_failures := provider.failures - self._failures.get(name, 0):
                self._failures[name] = provider.failures
                self._note_failures(name, new_failures)
        if (
            refusals := sum(provider.refusals for provider in providers.values())
        ) != self._refusals:
            self._refusals, self._refused_at = refusals, now()
        if not self.sandbox.chain_is_reachable():
            self._unreachable_at = now()

    def note_trouble(self) -> None:
        self._troubled_at = now()

    def note_change(self) -> None:
        self.changed_at = now()
        self.changes.append(now())

    @property
    def calm_seconds(self) -> float:
        """The time since anything worse than a blip. Trouble in a single market does not count."""
        return min(now() - self._refused_at, self.calm_seconds_but_for_limits)

    @property
    def calm_seconds_but_for_limits(self) -> float:
        """As `calm_seconds`, though a provider's limits may have refused calls meanwhile."""
        return min(now() - self._troubled_at, self.sandbox.faults.seconds_since(but=_NO_EXCUSE))

    def fair_seconds(self, *allowed: str) -> float:
        """The time since any request failed, and since any fault but trading and the `allowed`."""
        failed_at = max((times[-1] for times in self._failed_at.values()), default=-inf)
        since_fault = self.sandbox.faults.seconds_since(but=(*TRADING_FAULTS, *allowed))
        return min(since_fault, now() - max(failed_at, self._troubled_at, self._refused_at))

    def is_clear(self, *allowed: str) -> bool:
        """Whether no fault is going on but a provider's limits, trading and the `allowed`."""
        going_on = not self.sandbox.faults.seconds_since(but=(*LIMITS, *TRADING_FAULTS, *allowed))
        return not going_on and all(
            provider.is_well for provider in self.sandbox.providers.values()
        )

    @property
    def reachable_seconds(self) -> float:
        """For how long `Sandbox.chain_is_reachable` has been true."""
        return now() - self._unreachable_at

    @property
    def seconds_since_reorg(self) -> float:
        return now() - self.sandbox.node.reorged_at

    @property
    def nodes(self) -> list[Provider]:
        return [provider for name, provider in self.sandbox.providers.items() if name in NODES]

    def market_calm_seconds(self, market_id: bytes) -> float:
        """The time since a market was last delisted or unreadable."""
        return max(0, now() - self.market_troubled_until.get(market_id, -inf))

    def can_be_outbid(self, ceiling_wei: int) -> bool:
        """Whether some node is well, and a few bumps within the ceiling would get a place."""
        node, server, providers = self.sandbox.node, self.sandbox.rpc, self.sandbox.providers
        if node.least_tip_wei > _SURMOUNTABLE_TIP_WEI or node.base_fee_wei > ceiling_wei * 0.6:
            return False
        first_works = providers["rpc"].is_well and not (server.drop_sends or server.frozen_at)
        return first_works or ("fallback" in providers and providers["fallback"].is_well)

    def takes_a_blind_cancel(self, lifetime_seconds: int) -> bool:
        """Whether a cancel would be mined if it were signed with the last known nonce and fees."""
        node, server, first = self.sandbox.node, self.sandbox.rpc, self.sandbox.providers["rpc"]
        usual_fees = not node.least_tip_wei and node.base_fee_wei == node.usual_base_fee_wei
        refused = first.down_seconds or first.failing_methods["eth_sendRawTransaction"]
        nonce_is_known = (
            self.sandbox.faults.seconds_since(*_NONCE_FAULTS) > lifetime_seconds + _NONCE_SECONDS
        )
        return usual_fees and nonce_is_known and not (refused or server.drop_sends)

    def _note_failures(self, name: str, count: int) -> None:
        times = self._failed_at.setdefault(name, deque(maxlen=_BLIP_FAILURES + 1))
        times.extend([now()] * count)
        peers = [peer for peer in NODES if peer in self.sandbox.providers]
        recent = [
            sum(now() - time < _BLIP_SECONDS for time in self._failed_at.get(peer, ()))
            for peer in (peers if name in NODES else [name])
        ]
        if self.blips_excuse or (all(recent) and sum(recent) > _BLIP_FAILURES):
            self.note_trouble()
