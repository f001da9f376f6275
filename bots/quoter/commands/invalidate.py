"""`invalidate`: cancel the maker's offers, whoever made them."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from botkit import NoReply, Outage, emit, now
from botkit.abi import short
from botkit.ops import CommandFailed, Invocation
from bots.quoter.actors import Cancel
from bots.quoter.clients.connections import Clients, open_clients
from bots.quoter.clients.discovery import Discovery, IncompleteScan
from bots.quoter.config import Config
from bots.quoter.ledger import Ledger, open_ledger
from bots.quoter.midnight.market import MAX_CAP
from bots.quoter.midnight.ticks import MAX_TICK
from bots.quoter.policies import Group, Publication
from bots.quoter.tree import running_keepers

_CancelAll = Callable[[Sequence[bytes]], Awaitable[None]]


async def invalidate(call: Invocation[Config]) -> int:
    if call.folder.running() is not None:
        raise CommandFailed("the quoter is running, and owns the key's nonce; stop it first")
    config, group, incomplete = call.config, call.args.group, None
    with call.folder.lock(), open_ledger(config, call.folder.path) as ledger:
        async with open_clients(config) as clients, _cancelling(config, clients, ledger) as cancel:
            if group:
                await cancel([_one_group(ledger, group)])
            else:
                incomplete = await _cancel_everything(config, clients, ledger, cancel)
    if incomplete:
        done = "listed" if config.identity.readonly else "dead on chain"
        message = f"the offers that were found are {done}, but more may be live: it {incomplete}"
        emit("invalidate.partial", message, "error")
        return 1
    if not config.identity.readonly:
        what = f"group {short(group)}" if group else "every offer of the maker's that was found"
        emit("invalidate.confirmed", f"{what} is dead on chain")
    return 0


@asynccontextmanager
async def _cancelling(
    config: Config, clients: Clients, ledger: Ledger
) -> AsyncIterator[_CancelAll]:
    """Yields a way to cancel publications or, in a read-only run, to name them at the end."""
    named = dict[bytes, None]()

    async def name(keys: Sequence[bytes]) -> None:
        named.update(dict.fromkeys(keys))

    if config.identity.readonly:
        yield name
        message = f"would cancel whatever is live of: {', '.join(map(short, named)) or 'nothing'}"
        emit("readonly.cancel", message, roots=list(named))
        return
    async with running_keepers(config, clients.rpc, ledger) as kept:
        timeout = config.setup.receipt_timeout_seconds
        yield lambda keys: kept.canceller.ask(Cancel, keys, "the operator asked", timeout=timeout)


async def _cancel_everything(
    config: Config, clients: Clients, ledger: Ledger, cancel: _CancelAll
) -> IncompleteScan | None:
    """Cancel what the journal, the Mempool's logs and the API know of. Returns any gap in logs."""
    incomplete = None
    # The search may take minutes behind a narrow log range, and what is known need not wait for it.
    if known := [publication.key for publication in ledger.open()]:
        with suppress(Outage, NoReply):  # it is asked for again below
            await cancel(known)
    try:
        await Discovery(config, clients.rpc, ledger).scan()
    except IncompleteScan as error:
        incomplete = error
    try:
        group_ids = ledger.group_ids()
        for listed in await clients.api.offer_groups():
            if listed.group.id not in group_ids:
                ledger.note(listed.publication)
    except Outage:
        message = "no API: offers that outlive setup.offerLifetimeSeconds may be missed"
        emit("invalidate.partial", message, "warning")
    await cancel([publication.key for publication in ledger.watched(now())])
    return incomplete


def _one_group(ledger: Ledger, group_id: bytes) -> bytes:
    """A record of its own, so that the rest of its tree stays live."""
    group = Group(group_id, False, (MAX_TICK,), MAX_CAP)
    holders = (known for known in ledger.all() if group_id in (g.id for g in known.groups))
    expiry = max([int(now()) + 3600, *(holder.expiry for holder in holders)])
    key = b"\0" + group_id
    ledger.note(Publication(key=key, kind="unknown", markets=(), groups=(group,), expiry=expiry))
    return key
