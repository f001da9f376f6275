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
from contextlib import asynccontextmanager, suppress
from math import inf
from pathlib import Path

import trio
from attrs import frozen

from botkit import Address, Outage, Supervisor, emit, now
from botkit.abi import to_hex
from botkit.chain import Permit, Rpc, Send, Sender, Settle, Signer, Waker, pending_transactions
from botkit.config import ConfigError
from botkit.ops import Heartbeat
from botkit.reads import Refresh, RetryPolicy
from bots.quoter.actors import (
    BootstrapPlanner,
    Cancel,
    Canceller,
    CarryOut,
    DryRunPublisher,
    MarketReader,
    Planner,
    Publisher,
    Recheck,
)
from bots.quoter.actors.bookkeeper import position_filter
from bots.quoter.actors.fills import add_fill_follower
from bots.quoter.actors.plan_queue import MOST_TREES_AT_ONCE
from bots.quoter.actors.snapshots import SnapshotSource
from bots.quoter.clients.chain import ChainReader
from bots.quoter.clients.connections import Clients, open_clients, open_node
from bots.quoter.clients.discovery import Discovery
from bots.quoter.clients.signers import load_signer
from bots.quoter.config import STRATEGIES, Config, Essentials
from bots.quoter.ledger import Ledger, open_ledger
from bots.quoter.midnight.contracts import signable
from bots.quoter.policies import Plan, Publication, Snapshot

_RECHECK_SECONDS = 10
_DISCOVERY_SECONDS = 5


@frozen
class Keepers:
    """The actors that hold the key."""

    signer: Signer
    sender: Address[Send | Settle]
    canceller: Address[Cancel | Recheck]


@frozen
class Trunk:
    """The two supervisors, before `quoting` has any actors. A read-only run has no `keepers`."""

    root: Supervisor
    quoting: Supervisor
    keepers: Keepers | None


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
            source = SnapshotSource.of(config, clients, ledger)
            trunk = await build_trunk(config, clients.rpc, ledger, discovery=source.discovery)
            reader = trunk.quoting.reserve(MarketReader)
            publisher = add_publisher(trunk, config, clients, ledger, reader)
            trunk.quoting.add(
                MarketReader,
                source=source,
                subscriber=_add_planners(
                    trunk.quoting, config, ledger, publisher, planner, strategies
                ),
                interval_seconds=config.cycle_seconds(strategies),
                stale_after_seconds=config.setup.stale_after_seconds,
            )
            if trunk.keepers:
                fills = add_fill_follower(trunk.root, config, clients.rpc, ledger, reader)
                if config.chain.ws_url:
                    logs = [position_filter(config.midnight)]
                    trunk.root.add(Waker, config.chain.ws_url, [fills], logs=logs)
            url = config.monitoring.heartbeat_url or config.monitoring.betterstack_heartbeat_url
            if url and trunk.keepers:
                trunk.root.add(Heartbeat, url, trunk.root)
            yield trunk.root


@asynccontextmanager
async def build_cleanup(config: Essentials, folder: Path) -> AsyncIterator[Supervisor]:
    """Only what `halt` needs when no quoter is running."""
    with open_ledger(config, folder, emergency=True) as ledger:
        async with open_node(config) as rpc:
            yield (await build_trunk(config, rpc, ledger)).root


async def build_trunk(
    config: Essentials,
    rpc: Rpc,
    ledger: Ledger,
    *,
    discovery: Discovery | None = None,
) -> Trunk:
    """With a `discovery`, a stop is not clean while offers that the bot did not make are live."""
    root = Supervisor("quoter", permanent=True)
    if config.identity.readonly:
        return Trunk(root, root.nest(Supervisor("quoting")), None)
    keepers = await add_keepers(root, config, rpc, ledger)

    async def search_for_lost_offers() -> None:
        """A journal may be lost, and the reader, which has ended, may not have got to look."""
        if discovery and not ledger.has_published:
            with trio.move_on_after(_DISCOVERY_SECONDS), suppress(Outage):
                await discovery.catch_up()
                await keepers.canceller.ask(Recheck)

    async def cleanup() -> None:
        # No deadline: a halt's cancel is wanted for as long as the process lives.
        await keepers.canceller.ask(Cancel, None, "quoting has stopped", timeout=inf)
        await search_for_lost_offers()

    async def still_clean() -> bool:
        if discovery and discovery.may_have_missed_offers:
            await search_for_lost_offers()
        return await keepers.canceller.ask(Recheck, timeout=inf)

    def foreign() -> list[str]:
        found = ledger.foreign(now()) if discovery else []
        names = [f"{_name(offers)}, which this bot did not make" for offers in found]
        if discovery and discovery.may_have_missed_offers:
            names.append("any offers from before this journal, as the logs could not be searched")
        return names

    quoting = Supervisor(
        "quoting",
        cleanup=cleanup,
        leftovers=lambda: _leftovers(ledger),
        still_clean=still_clean,
        recheck_seconds=_RECHECK_SECONDS,
        foreign=foreign,
    )
    return Trunk(root, root.nest(quoting), keepers)


async def add_keepers(root: Supervisor, config: Essentials, rpc: Rpc, ledger: Ledger) -> Keepers:
    """Both have first claim on the budget that they share with the reads of `rpc`."""
    signer, midnight, urgent = await load_signer(config.identity), config.midnight, rpc.urgent()
    permits = [
        Permit(contract, function) for contract, function in signable(config.chain.deployment)
    ]
    sender = root.add(
        Sender, urgent, signer, ledger.journal, permits, config.fees, in_flight=MOST_TREES_AT_ONCE
    )
    canceller = root.add(
        Canceller,
        rpc=urgent,
        ledger=ledger,
        midnight=midnight,
        market_ids=config.quoted_markets,
        sender=sender,
    )
    return Keepers(signer, sender, canceller)


def add_publisher(
    trunk: Trunk, config: Config, clients: Clients, ledger: Ledger, reader: Address[Refresh] | None
) -> Address[Plan | CarryOut]:
    if not trunk.keepers:
        return trunk.quoting.add(DryRunPublisher, api=clients.api, ledger=ledger, reader=reader)
    return trunk.quoting.add(
        Publisher,
        chain=ChainReader(config, clients.rpc, ledger),
        api=clients.api,
        ledger=ledger,
        signer=trunk.keepers.signer,
        sender=trunk.keepers.sender,
        canceller=trunk.keepers.canceller,
        reader=reader,
        patience_seconds=config.setup.receipt_timeout_seconds,
    )


def _add_planners(
    quoting: Supervisor,
    config: Config,
    ledger: Ledger,
    publisher: Address[Plan],
    planner: type[Planner],
    strategies: Collection[str],
) -> Address[Snapshot]:
    """Returns the first to get each snapshot."""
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
    return first


def _leftovers(ledger: Ledger) -> list[str]:
    pending = pending_transactions(ledger.journal).items()
    cancelled = (known for known in ledger.watched(now()) if known.ended)
    return [
        *map(_name, ledger.open()),
        *(f"{name} with nonce {nonce}" for nonce, name in pending),
    ] or [f"{_name(tree)}, if a reorg has undone its cancel" for tree in cancelled]


def _name(publication: Publication) -> str:
    if publication.kind != "unknown":
        return f"{publication.kind} tree {to_hex(publication.key)}"
    return f"{'tree' if publication.ratifier else 'group'} {to_hex(publication.key)}"
