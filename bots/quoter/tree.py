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

import trio
from attrs import frozen

from botkit import Address, Supervisor, emit
from botkit.abi import selector, to_hex
from botkit.chain import FeePolicy, Permit, Rpc, Send, Sender, Settle, Signer, pending_transactions
from botkit.config import ConfigError
from botkit.ops import Heartbeat
from botkit.reads import Refresh, RetryPolicy
from bots.quoter.actors import (
    BootstrapPlanner,
    Cancel,
    Canceller,
    DryRunPublisher,
    MarketReader,
    Planner,
    Publisher,
)
from bots.quoter.actors.snapshots import SnapshotSource
from bots.quoter.clients.chain import ChainReader
from bots.quoter.clients.connections import Clients, open_clients
from bots.quoter.clients.signers import load_signer
from bots.quoter.config import STRATEGIES, Config
from bots.quoter.ledger import Ledger, open_ledger
from bots.quoter.midnight.contracts import MULTICALL, SIGNABLE
from bots.quoter.policies import Plan, Snapshot


@frozen
class Keepers:
    """The part of the tree that holds the key."""

    root: Supervisor
    signer: Signer
    sender: Address[Send | Settle]
    canceller: Address[Cancel]


async def keepers(config: Config, rpc: Rpc, ledger: Ledger) -> Keepers:
    """Both have first claim on the budget that they share with the reads of `rpc`."""
    signer, midnight, urgent = await load_signer(config.identity), config.midnight, rpc.urgent()
    signable = *SIGNABLE, (midnight.address, selector(MULTICALL))
    permits = [Permit(contract, function) for contract, function in signable]
    fees = FeePolicy(
        ceiling_wei=config.setup.maximum_fee_per_gas_wei,
        reserve_wei=config.setup.native_reserve_wei,
        reserve_cancels=len(config.entries),
    )
    root = Supervisor("quoter", permanent=True)
    sender = root.add(Sender, urgent, signer, ledger.journal, permits, fees)
    canceller = root.add(
        Canceller,
        rpc=urgent,
        ledger=ledger,
        midnight=midnight,
        market_ids=config.quoted_markets,
        sender=sender,
    )
    return Keepers(root, signer, sender, canceller)


@asynccontextmanager
async def running_keepers(config: Config, rpc: Rpc, ledger: Ledger) -> AsyncIterator[Keepers]:
    """The Sender and the Canceller, for a command that is over when its own work is."""
    kept = await keepers(config, rpc, ledger)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(kept.root.run)
        try:
            yield kept
        finally:
            kept.root.stop()


@asynccontextmanager
async def build(
    config: Config,
    folder: Path,
    *,
    planner: type[Planner] = Planner,
    strategies: Collection[str] = STRATEGIES,
    retry: RetryPolicy | None = None,
) -> AsyncIterator[Supervisor]:
    """The quoter, ready to `run`. `folder` is its state folder."""
    if config.ignored:
        message = f"these settings have no effect here: {', '.join(config.ignored)}"
        emit("config.ignored", message, "warning", settings=config.ignored)
    with open_ledger(config, folder) as ledger:
        async with open_clients(config, retry) as clients:
            yield await _tree(config, clients, ledger, planner, strategies)


async def _tree(
    config: Config,
    clients: Clients,
    ledger: Ledger,
    planner: type[Planner],
    strategies: Collection[str],
) -> Supervisor:
    async def tell_reader(message: Refresh) -> None:
        await reader.send(message)

    publisher: Address[Plan]
    if config.identity.readonly:
        root, quoting = Supervisor("quoter", permanent=True), Supervisor("quoting")
        publisher = quoting.add(
            DryRunPublisher, api=clients.api, ledger=ledger, tell_reader=tell_reader
        )
    else:
        kept = await keepers(config, clients.rpc, ledger)
        root, quoting = kept.root, _quoting(ledger, kept.canceller)
        publisher = quoting.add(
            Publisher,
            chain=ChainReader(config, clients.rpc, ledger),
            api=clients.api,
            ledger=ledger,
            signer=kept.signer,
            sender=kept.sender,
            canceller=kept.canceller,
            tell_reader=tell_reader,
            patience_seconds=config.setup.receipt_timeout_seconds,
        )
    first: Address[Snapshot] | None = None
    if config.ladder and "ladder" in strategies:
        first = quoting.add(
            planner,
            entries=config.ladder,
            maker=config.maker,
            configured=config.slots,
            publisher=publisher,
        )
    if config.bootstrap and "bootstrap" in strategies:
        first = quoting.add(
            BootstrapPlanner,
            entries=config.bootstrap,
            maker=config.maker,
            configured=config.slots,
            ledger=ledger,
            publisher=publisher,
            following=first,
        )
    if not first:
        raise ConfigError(f"{' or '.join(strategies)}: must have an entry for some market")
    reader = quoting.add(
        MarketReader,
        source=SnapshotSource.of(config, clients, ledger),
        subscriber=first,
        interval_seconds=config.cycle_seconds(strategies),
        stale_after_seconds=config.setup.stale_after_seconds,
    )
    url = config.monitoring.heartbeat_url or config.monitoring.betterstack_heartbeat_url
    if url and not config.identity.readonly:
        root.add(Heartbeat, url, root)
    root.nest(quoting)
    return root


def _quoting(ledger: Ledger, canceller: Address[Cancel]) -> Supervisor:
    async def cleanup() -> None:
        # No deadline: a halt's cancel is wanted for as long as the process lives.
        await canceller.ask(Cancel, None, "quoting has stopped", timeout=inf)

    def leftovers() -> list[str]:
        pending = pending_transactions(ledger.journal).items()
        return [
            *(f"{tree.kind} tree {to_hex(tree.key)}" for tree in ledger.open()),
            *(f"{name} with nonce {nonce}" for nonce, name in pending),
        ]

    return Supervisor("quoting", cleanup=cleanup, leftovers=leftovers)
