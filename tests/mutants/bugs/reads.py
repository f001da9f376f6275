"""Bugs in the RPC and read layers."""

from tests.mutants.mutant import BOTH, INDEXER, QUOTER, Mutant

MUTANTS = [
    Mutant(
        name="pruned-logs-are-believed",
        file="botkit/chain/rpc/history.py",
        old="canary = None if recent else await self._canary_for(first, last, priority)",
        new="canary, recent = None, True",
        bots=BOTH,
        consequence=(
            "A node that has pruned its logs answers `[]`, so the indexer is ready with orders "
            "missing, and a quoter with no journal misses its old ladder."
        ),
    ),
    Mutant(
        name="frozen-head-passes-for-fresh",
        file="botkit/chain/rpc/client.py",
        old="if now() - head.timestamp > max_age_seconds or (",
        new="if head.timestamp - now() > max_age_seconds or (",
        bots=QUOTER,
        consequence=(
            "On a node that has stopped, the quoter sees no fills or changes, stays ready and "
            "leaves its offers up."
        ),
    ),
    Mutant(
        name="rate-limit-is-never-learned",
        file="botkit/chain/rpc/endpoint.py",
        old="waited < _RATE_PATIENCE_SECONDS and await",
        new="waited > _RATE_PATIENCE_SECONDS and await",
        bots=BOTH,
        consequence=(
            "A metered provider's refusals become outages, so a bot halts where it should only "
            "slow down."
        ),
    ),
    Mutant(
        name="batch-replies-are-matched-by-position",
        file="botkit/chain/rpc/queries.py",
        old='{str(reply.get("id")): reply for reply in replies}',
        new="{str(place): reply for place, reply in enumerate(replies, 1)}",
        bots=BOTH,
        consequence=(
            "When a provider reorders a batch's replies, calls get each other's answers: wrong "
            "data, or a needless halt."
        ),
    ),
    Mutant(
        name="blip-is-not-retried",
        file="botkit/reads/failover.py",
        old="return failure is not None and failure[0].transient",
        new="return failure is not None and failure[0].retry_after is not None",
        bots=QUOTER,
        consequence=(
            "One dropped connection or 502 is an outage, which costs a cancel and a new ladder."
        ),
    ),
    Mutant(
        name="request-has-no-timeout",
        file="botkit/reads/endpoint.py",
        old="with trio.move_on_after(self.timeout_seconds):",
        new="with trio.move_on_at(inf):",
        bots=BOTH,
        consequence=(
            "A silent provider is waited for, so there is no failover and no halt, and offers "
            "stay live unwatched."
        ),
    ),
    Mutant(
        name="head-behind-what-was-seen-is-taken",
        file="botkit/chain/rpc/client.py",
        old="behind = head.number < at_least",
        new="behind = head.timestamp < at_least",
        bots=QUOTER,
        consequence=(
            "`at_least` never binds, so a backend a few blocks behind is believed. The reading "
            "after a cancel can predate the last fill, and the new ladder breaches a cap or the "
            "cash. The Canceller can see a mined cancel as missing and pay for it again, or see a "
            "just ratified tree as dead and end it uncancelled."
        ),
    ),
    Mutant(
        name="narrowed-range-passes-for-the-whole",
        file="botkit/chain/rpc/history.py",
        old="return first + blocks - 1, [log for logs in lists for log in logs]",
        new="return last, [log for logs in lists for log in logs]",
        bots=INDEXER,
        consequence=(
            "When a provider caps or refuses a range of logs, only its first part is read, but the "
            "whole is reported as read. A backfill, or the catch-up after downtime, settles those "
            "blocks at once and never reads them again, so their generators and trades are missing "
            "for good while the indexer is ready."
        ),
    ),
]
