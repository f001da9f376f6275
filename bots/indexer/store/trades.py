"""Known owners' Trade logs, and the orders that the orderbook leads back to their generators.

A stray is a trade whose UID no stored generator is known to yield.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import sqlalchemy as sa
from attrs import frozen

from botkit import now
from botkit.abi import to_hex
from botkit.reads import Absent, Found, Lookup, Unavailable
from bots.indexer.cow.orders import owner_of, valid_to_of
from bots.indexer.cow.params import signed_params
from bots.indexer.facts import Fill
from bots.indexer.policies import BookOrder, Creation, Moment
from bots.indexer.policies.creations import source_of
from bots.indexer.policies.lifecycle import may_be_forgotten
from bots.indexer.policies.listings import next_lookup_of_unknown
from bots.indexer.store import orders, requests, tables
from bots.indexer.store.changes import Changes
from bots.indexer.store.generators import GeneratorIdentity
from bots.indexer.store.order_records import NewOrder
from bots.indexer.store.rows import BLOCK, CHAIN, KEYS
from bots.indexer.store.tables import creations, generators, merkle_roots, trades


@frozen
class _NewTrade:
    order_uid: str
    tx_hash: str
    ordinal: int
    owner: str
    block_number: int
    log_index: int
    sell_token: str
    buy_token: str
    sell_amount: int
    buy_amount: int
    fee_amount: int
    retry_at: int
    attempts: int = 0


@frozen
class _Stray:
    order_uid: str
    block_number: int
    attempts: int


_KNOWN_OWNERS = sa.select(
    sa.union(
        *(
            sa.select(table.c.owner).where(table.c.chain_id == CHAIN, table.c.owner.in_(KEYS))
            for table in (generators, merkle_roots)
        )
    ).subquery()
)
_TRADED_AFTER = sa.select(trades.c.order_uid).where(
    trades.c.chain_id == CHAIN, trades.c.block_number > BLOCK
)


def add(changes: Changes, fills: Sequence[Fill], owed_at: int) -> None:
    """Keep those of known owners, out of whole blocks' fills. A stray is due from `owed_at`."""
    rows, owners = changes.rows, [to_hex(owner_of(fill.trade.uid)) for fill in fills]
    known, earlier, new = rows.values_for(_KNOWN_OWNERS, owners), Counter[tuple[str, str]](), []
    for fill, owner in zip(fills, owners, strict=True):
        if owner in known:
            trade, log = fill.trade, fill.log
            uid, tx_hash = to_hex(trade.uid), to_hex(log.transaction_hash)
            new.append(
                _NewTrade(
                    order_uid=uid,
                    tx_hash=tx_hash,
                    ordinal=earlier[uid, tx_hash],
                    owner=owner,
                    block_number=log.block_number,
                    log_index=log.index,
                    sell_token=to_hex(trade.sell_token),
                    buy_token=to_hex(trade.buy_token),
                    sell_amount=trade.sell_amount,
                    buy_amount=trade.buy_amount,
                    fee_amount=trade.fee_amount,
                    retry_at=min(owed_at, int(now())),
                )
            )
            earlier[uid, tx_hash] += 1
    rows.insert(trades, new)
    orders.count_trades(changes, {trade.order_uid for trade in new})


def answer(changes: Changes, lookups: Mapping[bytes, Lookup[BookOrder]], asked: Moment) -> None:
    """Take in the lookups of strays. One that is no generator's stays, and is left alone."""
    rows, time = changes.rows, int(now())
    found = [lookup.value for lookup in lookups.values() if isinstance(lookup, Found)]
    for order in found:  # its generator may yet be logged, and it is then looked up again
        if params := signed_params(order.signature):
            rows.set(trades.c.order_uid, [to_hex(order.uid)], signed_hash=to_hex(params.hash))
    recover(changes, found)
    orders.settle(changes, {to_hex(o.uid): Found(o) for o in found}, asked)
    rows.set(trades.c.order_uid, [to_hex(order.uid) for order in found], retry_at=None)
    deferred = [to_hex(uid) for uid, lookup in lookups.items() if isinstance(lookup, Unavailable)]
    rows.set(trades.c.order_uid, deferred, retry_at=time + orders.RETRY_SECONDS)
    absent = {to_hex(uid): uid for uid, lookup in lookups.items() if isinstance(lookup, Absent)}
    strays = {s.order_uid: s for s in rows.among(_Stray, trades.c.order_uid, absent)}
    forgotten, by_retry = [], defaultdict[tuple[int, int | None], list[str]](list)
    for uid, stray in strays.items():
        attempts, valid_to = stray.attempts + 1, valid_to_of(absent[uid])
        if is_old := may_be_forgotten(valid_to, asked, rows.chain.window_seconds):
            forgotten.append(requests.ListingRequest(to_hex(owner_of(absent[uid])), valid_to))
        by_retry[attempts, None if is_old else next_lookup_of_unknown(attempts, time)].append(uid)
    for (attempts, retry_at), uids in by_retry.items():
        rows.set(trades.c.order_uid, uids, attempts=attempts, retry_at=retry_at)
    requests.for_listings(rows, forgotten)


def recover(changes: Changes, shown: Iterable[BookOrder]) -> None:
    """Store those orders that are not stored yet, and whose signatures lead to a generator."""
    rows, signed = changes.rows, {to_hex(order.uid): order for order in shown if order.signature}
    keys = {
        uid: (to_hex(owner_of(signed[uid].uid)), to_hex(params.hash))
        for uid in sorted(signed.keys() - rows.present(tables.orders.c.order_uid, signed))
        if (params := signed_params(signed[uid].signature))
    }
    hashes = [hash_ for _, hash_ in keys.values()]
    parents = rows.among(GeneratorIdentity, generators.c.hash, hashes)
    key_of = {parent.event_id: (parent.owner, parent.hash) for parent in parents}
    histories = defaultdict[tuple[str, str], list[Creation]](list)
    for creation in rows.among(Creation, creations.c.generator_id, key_of):
        histories[key_of[creation.generator_id]].append(creation)
    ours = [uid for uid, key in keys.items() if key in histories]
    traded_in = {s.order_uid: s.block_number for s in rows.among(_Stray, trades.c.order_uid, ours)}
    new = []
    for uid in ours:
        order = signed[uid]
        source = source_of(
            histories[keys[uid]],
            valid_to_of(order.uid),
            logged=uid in traded_in,
            filled=order.executed.sell > 0,
        )
        if source:
            # A computed type's order that was not computed stands on its Trade log alone.
            block = 0 if source.is_polled else traded_in[uid]
            new.append(NewOrder.recovered(source, order, max(block, source.block_number)))
    orders.add(changes, new)
    orders.relink(changes, [order.uid for order in new if not order.creation.is_polled])
    changes.touched.update(order.creation.generator_id for order in new)


def rewind(changes: Changes, noticed_at: int) -> None:
    """Delete the trades after the head, and recount their orders' fills."""
    rows, block = changes.rows, changes.head.block
    uids = rows.values(_TRADED_AFTER, block=block)
    rows.delete(trades, trades.c.block_number > block)
    orders.count_trades(changes, uids, undone_at=noticed_at)
