"""`invalidate`: cancel the maker's offers, whoever made them."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

from botkit import NoReply, Outage, Supervisor, emit, now
from botkit.abi import short
from botkit.chain import Rpc
from botkit.ops import CommandFailed, Invocation, supervise
from bots.quoter.actors import Cancel
from bots.quoter.clients.connections import open_api, open_node
from bots.quoter.clients.discovery import Discovery, IncompleteScan
from bots.quoter.config import Essentials
from bots.quoter.ledger import Ledger, open_ledger
from bots.quoter.midnight.contracts import Ratifier
from bots.quoter.midnight.market import MAX_CAP
from bots.quoter.policies import Group, Publication
from bots.quoter.tree.supervisors import add_transaction_actors

_GROUPS_KEY = b"\0"  # starts the key of a record that is there only to have its groups spent
_CancelAll = Callable[[Sequence[bytes]], Awaitable[None]]
_Work = Callable[[_CancelAll], Awaitable[IncompleteScan | None]]


async def invalidate(call: Invocation[Essentials]) -> int:
    """Cancel one group, or all that can be found. Returns 1 if some logs could not be searched."""
    if call.folder.running() is not None:
        raise CommandFailed("the quoter is running, and owns the key's nonce; stop it first")
    config, group = call.config, call.args.group
    with call.folder.lock(), open_ledger(config, call.folder.path, emergency=True) as ledger:
        async with open_node(config) as rpc:
            work: _Work = (
                partial(_cancel_group, ledger, group)
                if group
                else partial(_cancel_everything, config, rpc, ledger)
            )
            if config.identity.readonly:
                incomplete = await _dry_run(work)
            else:
                incomplete = await _carry_out(work, call, rpc, ledger)
    if incomplete:
        done = "listed" if config.identity.readonly else "dead on chain"
        message = f"the offers that were found are {done}, but more may be live: it {incomplete}"
        emit("invalidate.partial", message, "error")
        return 1
    if not config.identity.readonly:
        what = f"group {short(group)}" if group else "every offer of the maker's that was found"
        emit("invalidate.confirmed", f"{what} is dead on chain")
    return 0


async def _dry_run(work: _Work) -> IncompleteScan | None:
    """Name what `work` would cancel."""
    named = dict[bytes, None]()

    async def name(keys: Sequence[bytes]) -> None:
        named.update(dict.fromkeys(keys))

    incomplete = await work(name)
    message = f"would cancel whatever is live of: {', '.join(map(short, named)) or 'nothing'}"
    emit("readonly.cancel", message, roots=list(named))
    return incomplete


async def _carry_out(
    work: _Work, call: Invocation[Essentials], rpc: Rpc, ledger: Ledger
) -> IncompleteScan | None:
    root = Supervisor("quoter", permanent=True)
    canceller = (await add_transaction_actors(root, call.config, rpc, ledger)).canceller

    async def cancel(keys: Sequence[bytes]) -> None:
        timeout = call.config.setup.receipt_timeout_seconds
        try:
            await canceller.ask(Cancel, keys, "the operator asked", timeout=timeout)
        except NoReply as error:
            raise Outage(f"the cancel is not confirmed: {error}") from None

    return await supervise(call, root, partial(work, cancel))


async def _cancel_everything(
    config: Essentials, rpc: Rpc, ledger: Ledger, cancel: _CancelAll
) -> IncompleteScan | None:
    """Cancel what the journal, the Mempool's logs and the API know of. Returns any gap in logs."""
    incomplete = None
    # The search may take minutes behind a narrow log range, and what is known need not wait for it.
    if known := [publication.key for publication in ledger.open()]:
        with suppress(Outage):  # it is asked for again below
            await cancel(known)
    try:
        await Discovery(config, rpc, ledger, every_token=True).scan()
    except IncompleteScan as error:
        incomplete = error
    try:
        await _note_listed(config, ledger)
    except Outage:
        message = "no API: offers that outlive setup.offerLifetimeSeconds may be missed"
        emit("invalidate.partial", message, "warning")
    await cancel([publication.key for publication in ledger.watched(now())])
    if revivable := _note_revivable_groups(config, ledger):
        await cancel(revivable)
    return incomplete


def _note_revivable_groups(config: Essentials, ledger: Ledger) -> list[bytes]:
    """Give their own records to the groups of others' trees whose roots can be ratified again.

    Whoever made such a tree may hold a signature that revives it; only spending its groups is
    final. This bot signs nothing of the kind, so withdrawing a root is enough for its own.
    """
    keys = []
    for tree in ledger.all():
        by_call = (
            tree.ratifier and not Ratifier(tree.ratifier, config.maker.address).needs_signature
        )
        if tree.kind == "unknown" and by_call and now() <= tree.expiry:
            keys.append(key := _GROUPS_KEY + tree.key)
            # With no market, it neither keeps one unquoted nor doubles the tree's exposure there.
            groups = tuple(Group.to_cancel(group.id, group.cap) for group in tree.groups)
            ledger.note(
                Publication(key=key, kind="unknown", markets=(), groups=groups, expiry=tree.expiry)
            )
    return keys


async def _note_listed(config: Essentials, ledger: Ledger) -> None:
    if not config.apis:
        raise Outage("the API's settings are at fault")
    group_ids = ledger.group_ids()
    async with open_api(config, config.apis) as api:
        for listed in await api.offer_groups():
            if listed.group.id not in group_ids:
                ledger.note(listed.publication)


async def _cancel_group(ledger: Ledger, group_id: bytes, cancel: _CancelAll) -> None:
    """Cancel one group. It gets a record of its own, so that the rest of its tree stays live."""
    group = Group.to_cancel(group_id, MAX_CAP)
    holders = (tree for tree in ledger.all() if any(held.id == group_id for held in tree.groups))
    expiry = max([int(now()) + 3600, *(holder.expiry for holder in holders)])
    key = _GROUPS_KEY + group_id
    ledger.note(Publication(key=key, kind="unknown", markets=(), groups=(group,), expiry=expiry))
    await cancel([key])
