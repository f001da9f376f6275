"""`invalidate`: cancel the maker's offers, whoever made them."""

from botkit import Outage, emit, now
from botkit.abi import short
from botkit.ops import CommandFailed, Invocation
from bots.quoter.actors import Cancel
from bots.quoter.commands.cycle import running_keepers
from bots.quoter.config import Config
from bots.quoter.desk import Desk, open_desk
from bots.quoter.discovery import as_publication
from bots.quoter.midnight.market import MAX_CAP
from bots.quoter.midnight.ticks import MAX_TICK
from bots.quoter.policies import Group, Publication


async def invalidate(call: Invocation[Config]) -> int:
    if call.folder.running() is not None:
        raise CommandFailed("the quoter is running, and owns the key's nonce; stop it first")
    with call.folder.lock():
        async with open_desk(call.config, call.folder.path) as desk:
            group = call.args.group
            keys = [_one_group(desk, group)] if group else await _everything(desk)
            if call.config.identity.readonly:
                message = (
                    f"would cancel whatever is live of: {', '.join(map(short, keys)) or 'nothing'}"
                )
                emit("readonly.cancel", message, roots=keys)
                return 0
            async with running_keepers(desk) as kept:
                timeout = call.config.setup.transaction_receipt_timeout_ms / 1000
                await kept.canceller.ask(Cancel, keys, "the operator asked", timeout=timeout)
    what = f"group {short(group)} is" if group else "every offer of the maker's that was found is"
    emit("invalidate.confirmed", f"{what} dead on chain")
    return 0


def _one_group(desk: Desk, group_id: bytes) -> bytes:
    """A record of its own, so that the rest of its tree stays live."""
    group = Group(group_id, False, (MAX_TICK,), MAX_CAP)
    known = (each.expiry for each in desk.ledger.all() if group_id in (g.id for g in each.groups))
    expiry = max([int(now()) + 3600, *known])
    key = b"\0" + group_id
    desk.ledger.note(
        Publication(key=key, kind="unknown", markets=(), groups=(group,), expiry=expiry)
    )
    return key


async def _everything(desk: Desk) -> list[bytes]:
    """What the journal knows of and, as far as they answer, the Mempool's logs and the API."""
    ledger, observer = desk.ledger, desk.observer
    try:
        await observer.discovery.scan(await observer.rpc.head())
    except Outage:
        emit("invalidate.partial", "no logs: another bot's newest offers may be missed", "warning")
    try:
        known = ledger.group_ids()
        for each in await observer.api.offer_groups():
            if each.group.id not in known:
                ledger.note(as_publication(each))
    except Outage:
        emit("invalidate.partial", "no API: another bot's older offers may be missed", "warning")
    return [each.key for each in ledger.watched(now())]
