"""The one error that a provider's failure becomes. It is built from nothing the provider wrote."""

from collections.abc import Mapping
from typing import Any, Literal

from botkit.abi import Revert
from botkit.actors import Outage

Kind = Literal[
    "timeout",  # no whole answer before the deadline
    "network",  # refused, reset or cut
    "status",  # an HTTP status other than 2xx
    "malformed",  # a body that does not parse, or has the wrong shape
    "too_large",  # a body past the size limit
    "stale",  # a cache has kept the reply for too long
    "cooldown",  # not asked, because of an earlier Retry-After
    "rate_limit",  # the rest are JSON-RPC's: too many requests
    "quota",  # the plan is used up
    "lagging",  # the node lacks the block, or its newest is old
    "pruned",  # the node no longer has that state
    "log_range",  # too many blocks or logs in one request
    "batch_size",  # too many requests in one batch
    "implausible",  # a head that fits neither the clock nor the heads before it
    "reverted",  # the contract's doing: a call that had to succeed failed, or returned odd bytes
    "underpriced",  # a transaction bids too little for the node's pool
    "nonce_used",  # the node says that a transaction's nonce is spent
    "empty",  # no data from a function that has returned some before
    "unsupported",  # the node lacks the method
    "rejected",  # a request the node will never take
    "wrong_chain",  # the node serves another chain
    "internal",  # the node says that the trouble is its own
    "rpc",  # any other error
]
_TRANSIENT = {
    *("timeout", "network", "malformed", "stale"),
    *("rate_limit", "lagging", "implausible", "empty", "internal", "rpc"),
}

WRONG_SHAPE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
"""What a parser raises when it trips over a reply."""


class ProviderError(Outage):
    """A provider gave no usable answer. That says nothing about the thing that was asked for.

    It is an `Outage`, so left uncaught it halts the supervisor until the provider is back. Neither
    it nor its cause or context holds a URL, header or body.

    Attributes:
        provider: The client's name, with `-2` and so on for its later URLs.
        kind: What went wrong, such as "timeout", "status", "malformed", "rate_limit" or "pruned".
        status: The HTTP status, if there was a reply.
        code: The JSON-RPC error code, if there was one.
        retry_after: The seconds for which the provider asked to be left alone, if it did.
        revert: The contract's reason, if the kind is "reverted" and it gave one.
    """

    revert: Revert | None = None

    def __init__(
        self,
        provider: str,
        kind: Kind,
        status: int | None = None,
        code: int | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(provider, kind, status, code, retry_after)
        self.provider = provider
        self.kind = kind
        self.status = status
        self.code = code
        self.retry_after = retry_after

    @property
    def transient(self) -> bool:
        """Whether asking again at once may help."""
        if self.kind == "status":
            return self.status in (408, 429) or (self.status or 0) >= 500
        return self.kind in _TRANSIENT

    @property
    def fields(self) -> Mapping[str, Any]:
        """`provider`, `kind`, `status` and `code`, for events."""
        return {name: getattr(self, name) for name in ("provider", "kind", "status", "code")}

    def __str__(self) -> str:
        details = [] if self.kind == "status" else [self.kind.replace("_", " ")]
        details += [f"HTTP status {self.status}"] if self.status is not None else []
        details += [f"code {self.code}"] if self.code is not None else []
        return f"{self.provider} failed ({', '.join(details)})"
