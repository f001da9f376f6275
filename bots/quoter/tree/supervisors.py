"""The quoter's two supervisors, with all that a clean-up needs: the Sender and the Canceller."""

from collections.abc import Callable
from contextlib import suppress
from math import inf

import trio
from attrs import frozen

from botkit import Address, Outage, Supervisor, now
from botkit.abi import to_hex
from botkit.chain import (
    FeePolicy,
    Permit,
    Rpc,
    Send,
    Sender,
    Settle,
    Signer,
    pending_transactions,
)
from bots.quoter.actors import (
    Cancel,
    Canceller,
    Recheck,
)
from bots.quoter.actors.plan_queue import MOST_TREES_AT_ONCE
from bots.quoter.clients.discovery import Discovery
from bots.quoter.clients.signers import load_signer
from bots.quoter.config import Essentials
from bots.quoter.ledger import Ledger
from bots.quoter.midnight.contracts import signable
from bots.quoter.policies import Publication

_RECHECK_SECONDS = 10
_DISCOVERY_SECONDS = 5


@frozen
class TransactionActors:
    """The signer, and the actors that send and cancel with it. They outlive every halt."""

    signer: Signer
    sender: Address[Send | Settle]
    canceller: Address[Cancel | Recheck]
    change_fees: Callable[[FeePolicy], None]


@frozen
class Supervisors:
    """The root and `quoting`, which has no actors yet. A read-only run has no `transactions`."""

    root: Supervisor
    quoting: Supervisor
    transactions: TransactionActors | None


async def build_supervisors(
    config: Essentials,
    rpc: Rpc,
    ledger: Ledger,
    *,
    discovery: Discovery | None = None,
) -> Supervisors:
    """The root, and `quoting` with its clean-up.

    With a `discovery`, a stop is not clean while offers that the bot did not make are live.
    """
    root = Supervisor("quoter", permanent=True)
    if config.identity.readonly:
        return Supervisors(root, root.nest(Supervisor("quoting")), None)
    transactions = await add_transaction_actors(root, config, rpc, ledger)

    async def search_for_lost_offers() -> None:
        """Search for offers from a lost journal, in case the reader ended before it could."""
        if discovery and not ledger.has_published:
            with trio.move_on_after(_DISCOVERY_SECONDS), suppress(Outage):
                await discovery.catch_up()
                await transactions.canceller.ask(Recheck)

    async def cleanup() -> None:
        # No deadline: a halt's cancel is wanted for as long as the process lives.
        await transactions.canceller.ask(Cancel, None, "quoting has stopped", timeout=inf)
        await search_for_lost_offers()

    async def still_clean() -> bool:
        if discovery and discovery.may_have_missed_offers:
            await search_for_lost_offers()
        return await transactions.canceller.ask(Recheck, timeout=inf)

    def foreign_offers() -> list[str]:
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
        foreign=foreign_offers,
    )
    return Supervisors(root, root.nest(quoting), transactions)


async def add_transaction_actors(
    root: Supervisor, config: Essentials, rpc: Rpc, ledger: Ledger
) -> TransactionActors:
    """Load the signer, and add the Sender and the Canceller, whose calls go ahead of any read."""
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

    def change_fees(fees: FeePolicy) -> None:
        """The new Sender takes over from the journal, as it does after a crash."""
        root.replace(
            Sender, urgent, signer, ledger.journal, permits, fees, in_flight=MOST_TREES_AT_ONCE
        )

    return TransactionActors(signer, sender, canceller, change_fees)


def _leftovers(ledger: Ledger) -> list[str]:
    """What a stop names if its clean-up is not confirmed."""
    pending = pending_transactions(ledger.journal).items()
    cancelled = (known for known in ledger.watched(now()) if known.ended)
    return [
        *map(_name, ledger.open()),
        *(f"{name} with nonce {nonce}" for nonce, name in pending),
    ] or [f"{_name(publication)}, if a reorg has undone its cancel" for publication in cancelled]


def _name(publication: Publication) -> str:
    if publication.kind != "unknown":
        return f"{publication.kind} tree {to_hex(publication.key)}"
    return f"{'tree' if publication.ratifier else 'group'} {to_hex(publication.key)}"
