"""The quoter's supervision tree.

quoter                  outlives every halt
├─ Sender               owns the key and the nonce
├─ Canceller
└─ quoting              halts and resumes; on a halt, asks the Canceller
   ├─ Publisher
   ├─ Planner
   ├─ BootstrapPlanner
   └─ MarketReader
"""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from math import inf
from pathlib import Path

from attrs import frozen

from botkit import Address, Supervisor, emit
from botkit.abi import selector, to_hex
from botkit.chain import FeePolicy, Permit, Send, Sender, Settle, Signer, pending_transactions
from botkit.config import ConfigError
from botkit.ops import Heartbeat
from botkit.reads import Refresh, RetryPolicy
from bots.quoter.actors import (
    BootstrapPlanner,
    Cancel,
    Canceller,
    MarketReader,
    Planner,
    Publisher,
    Rehearser,
)
from bots.quoter.config import Config
from bots.quoter.desk import Desk, open_desk
from bots.quoter.midnight.contracts import MULTICALL, SIGNABLE
from bots.quoter.policies import Plan, Snapshot
from bots.quoter.signers import load_signer

_BOOTSTRAP_SECONDS = 60


@frozen
class Keepers:
    """The part of the tree that holds the key."""

    root: Supervisor
    signer: Signer
    sender: Address[Send | Settle]
    canceller: Address[Cancel]


async def keepers(desk: Desk) -> Keepers:
    config = desk.config
    signer = await load_signer(config.identity)
    permits = [Permit(*each) for each in (*SIGNABLE, (desk.midnight.address, selector(MULTICALL)))]
    fees = FeePolicy(
        ceiling_wei=config.setup.maximum_fee_per_gas_wei,
        reserve_wei=config.setup.native_reserve_wei,
        reserve_cancels=len(config.entries),
    )
    root = Supervisor("quoter", permanent=True)
    sender = root.add(Sender, desk.urgent_rpc, signer, desk.journal, permits, fees)
    return Keepers(root, signer, sender, root.add(Canceller, desk, sender))


@asynccontextmanager
async def build(
    config: Config,
    folder: Path,
    *,
    planner: type[Planner] = Planner,
    strategies: Collection[str] = ("ladder", "bootstrap"),
    retry: RetryPolicy | None = None,
) -> AsyncIterator[Supervisor]:
    """The quoter, ready to `run`. `folder` is its state folder."""
    if config.ignored:
        message = f"these settings have no effect here: {', '.join(config.ignored)}"
        emit("config.ignored", message, "warning", settings=config.ignored)
    async with open_desk(config, folder, retry=retry) as desk:

        async def refresh() -> None:
            await reader.send(Refresh())

        publisher: Address[Plan]
        if config.identity.readonly:
            root, quoting = Supervisor("quoter", permanent=True), Supervisor("quoting")
            publisher = quoting.add(Rehearser, desk)
        else:
            kept = await keepers(desk)
            root, quoting = kept.root, _quoting(desk, kept.canceller)
            publisher = quoting.add(
                Publisher, desk, kept.signer, kept.sender, kept.canceller, refresh
            )
        first: Address[Snapshot] | None = None
        intervals = []
        if config.ladder and "ladder" in strategies:
            first = quoting.add(planner, desk, publisher)
            intervals += [entry.loop_interval_seconds for entry in config.ladder]
        if config.bootstrap and "bootstrap" in strategies:
            first = quoting.add(BootstrapPlanner, desk, publisher, first)
            intervals.append(_BOOTSTRAP_SECONDS)
        if not first:
            raise ConfigError(f"{' or '.join(strategies)}: must have an entry for some market")
        reader = quoting.add(
            MarketReader,
            observer=desk.observer,
            subscriber=first,
            interval_seconds=min(intervals),
            stale_after_seconds=config.setup.stale_after_seconds,
        )
        monitoring = config.monitoring
        url = monitoring.heartbeat_url or monitoring.betterstack_heartbeat_url
        if url and not config.identity.readonly:
            root.add(Heartbeat, url, root)
        root.nest(quoting)
        yield root


def _quoting(desk: Desk, canceller: Address[Cancel]) -> Supervisor:
    async def cleanup() -> None:
        # No deadline: a halt's cancel is wanted for as long as the process lives.
        await canceller.ask(Cancel, None, "quoting has stopped", timeout=inf)

    def leftovers() -> list[str]:
        pending = pending_transactions(desk.journal).items()
        return [
            *(f"{each.kind} tree {to_hex(each.key)}" for each in desk.ledger.open()),
            *(f"{name} with nonce {nonce}" for nonce, name in pending),
        ]

    return Supervisor("quoting", cleanup=cleanup, leftovers=leftovers)
