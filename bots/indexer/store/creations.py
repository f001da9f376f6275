"""Stores what `policies.creations` makes of each log and check."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa
from attrs import evolve

from botkit import now
from botkit.abi import to_hex
from bots.indexer.cow.handlers import PRECOMPUTED
from bots.indexer.cow.twap import Twap
from bots.indexer.facts import Created
from bots.indexer.policies import Creation, Executed, Moment
from bots.indexer.policies import creations as rules
from bots.indexer.store import orders, requests, tables
from bots.indexer.store.changes import Changes
from bots.indexer.store.generators import (
    Generator,
    GeneratorIdentity,
    NewGenerator,
    with_more_parts,
)
from bots.indexer.store.order_records import NewOrder
from bots.indexer.store.rows import CHAIN, KEYS, Rows, chunks, on
from bots.indexer.store.summaries import totals_json
from bots.indexer.store.tables import creations, generators, yields

_PARTS_AT_CREATION = 16

_C, _G, _O = creations.c, generators.c, tables.orders.c
_POLLED_OWNERS = (
    sa.select(_G.owner)
    .distinct()
    .join_from(creations, generators, on(_G.event_id, _C.generator_id))
    .where(_C.chain_id == CHAIN, _C.id.in_(KEYS), _C.runs_until.is_(None))
)
_NEVER_POSTED = sa.select(_O.order_uid).where(
    _O.chain_id == CHAIN,
    _O.order_uid.in_(KEYS),
    _O.book_status.is_(None),
    _O.traded_sell_amount.is_(None),
)
_ROOT_HASH = sa.select(tables.merkle_roots.c.root).where(
    tables.merkle_roots.c.chain_id == CHAIN, tables.merkle_roots.c.event_id.in_(KEYS)
)


def add(
    changes: Changes, logged: Mapping[str, Created], roots: Mapping[str, tuple[str, str]]
) -> None:
    """Take in creations, by their ids, in order. One that is stored already changes nothing.

    For each that is under a root, `roots` has that root's id and its hash.
    """
    rows = changes.rows
    seen = rows.present(_C.id, logged)
    unseen = {id_: created for id_, created in logged.items() if id_ not in seen}
    hashes = [to_hex(created.params.hash) for created in unseen.values()]
    alike = rows.among(GeneratorIdentity, _G.hash, hashes)
    known = {stored.key: stored.event_id for stored in alike}
    new_generators, first_creations, again = list[NewGenerator](), list[Creation](), []
    new_orders = list[NewOrder]()
    for (id_, created), hash_ in zip(unseen.items(), hashes, strict=True):
        root_id, root = roots.get(id_, (None, None))
        generator_id = known.setdefault((to_hex(created.owner), hash_, root is not None), id_)
        creation = _creation(id_, generator_id, created, root_id)
        if generator_id != id_:
            again.append(creation)
            continue
        generator = _generator(created, creation, root, changes.stamp)
        if not creation.is_polled:
            fields = created.decoded.fields or {}
            creation, parts = with_more_parts(
                changes, generator, fields, creation, _PARTS_AT_CREATION
            )
            new_orders += parts
        if creation.more_at is not None or creation.verified_block is not None:
            changes.touched.add(id_)
        new_generators.append(generator)
        first_creations.append(creation)
    rows.insert(generators, new_generators)
    rows.insert(creations, first_creations)
    changes.has_new_traders |= bool(first_creations)
    rows.set(tables.trades.c.signed_hash, [g.hash for g in new_generators], retry_at=int(now()))
    orders.add(changes, new_orders)
    for creation in again:
        _add_again(changes, creation)
    requests.for_listings(
        rows,
        [
            requests.ListingRequest(generator.owner, owed_at=creation.time, back_to=creation.time)
            for generator, creation in zip(new_generators, first_creations, strict=True)
            if creation.is_polled
        ],
    )


def restart(changes: Changes, old: Creation, start: int, at: Moment) -> None:
    """The cabinet gives another start: either the guess was wrong, or it was set unlogged."""
    rows, (successor, ending) = changes.rows, rules.restarted(old, start, at)
    unreal = set[str]()
    if ending == "correction":
        old = evolve(old, more_at=None)
        unreal = rows.values_for(_NEVER_POSTED, orders.yielded_by(rows, [old.id]))
        for some in chunks(unreal):
            rows.delete(yields, yields.c.creation_id == old.id, yields.c.order_uid.in_(some))
    _succeed(changes, old, successor, newest=True)
    save(changes, [rules.ended(old, at, ending)])
    orders.relink(changes, unreal)


def save(changes: Changes, changed: Sequence[Creation]) -> None:
    """Store creations that have ended or begun again, and bring their orders into line."""
    rows, ids = changes.rows, [creation.id for creation in changed]
    rows.update(creations, changed)
    orders.relink(changes, orders.yielded_by(rows, ids))
    changes.touched.update(creation.generator_id for creation in changed)
    ask_for_unpolled_orders(changes, [c.id for c in changed if c.is_polled])


def ask_for_unpolled_orders(changes: Changes, creation_ids: Sequence[str]) -> None:
    """Those of a polled type may have yielded orders that no poll saw. Listings have them."""
    owners = sorted(changes.rows.values_for(_POLLED_OWNERS, creation_ids))
    wanted = [requests.ListingRequest(owner, changes.head.time) for owner in owners]
    requests.for_listings(changes.rows, wanted)


def _add_again(changes: Changes, new: Creation) -> None:
    """A scan can find a creation that is older than some that are stored."""
    rows = changes.rows
    history = sorted(rows.among(Creation, _C.generator_id, [new.generator_id]), key=lambda c: c.age)
    before = next((creation for creation in reversed(history) if creation.age < new.age), None)
    after = next((creation for creation in history if creation.age > new.age), None)
    if before and rules.renews(before, new):
        rows.update(creations, [rules.renewed(before, new.block_number)])
        return
    if after:
        new = rules.ended(new, after.moment, "recreation")
    _succeed(changes, before, new, newest=after is None)
    if before:
        before = rules.handed_over(before) if before.start == new.start else before
        save(changes, [rules.ended(before, new.moment, "recreation")])


def _succeed(changes: Changes, old: Creation | None, new: Creation, *, newest: bool) -> None:
    """Store a generator's further creation. With the same start, it takes over the orders."""
    rows, parts, taken = changes.rows, list[NewOrder](), set[str]()
    if old and old.start == new.start:
        if not new.is_polled:  # an end may have cut the old one's parts short
            new = evolve(new, next_part=old.next_part, more_at=new.time, runs_until=old.runs_until)
        # Were they copied, each further creation would cost more than the last.
        taken = orders.yielded_by(rows, [old.id])
        orders.hand_over(rows, old, new)
    elif not new.is_polled:
        (generator,) = rows.among(Generator, _G.event_id, [new.generator_id])
        fields = generator.fields(rows.chain.id)
        new, parts = with_more_parts(changes, generator, fields, new, _PARTS_AT_CREATION)
    rows.insert(creations, [new])
    changes.has_new_traders = True
    if newest:
        make_newest(rows, new)
    orders.relink(changes, taken)
    orders.add(changes, parts)
    changes.touched.add(new.generator_id)


def make_newest(rows: Rows, creation: Creation) -> None:
    """Have a generator name this creation, and show its root and its start."""
    (generator,) = rows.among(Generator, _G.event_id, [creation.generator_id])
    shown = generator.decoded_params
    if generator.order_type == "TWAP" and shown:
        shown = {**shown, "t0": str(creation.start)}
    under = rows.values_for(_ROOT_HASH, [creation.root_id] if creation.root_id else [])
    rows.set(
        _G.event_id,
        [creation.generator_id],
        creation_id=creation.id,
        merkle_root=next(iter(under), None),
        decoded_params=shown,
        consecutive_try_next_block=0,
    )


def _creation(id_: str, generator_id: str, created: Created, root_id: str | None) -> Creation:
    decoded, block = created.decoded, created.log.block_number
    twap = decoded.fields if decoded.order_type == "TWAP" else None
    is_polled = decoded.order_type not in PRECOMPUTED and not decoded.invalid
    creation = Creation(
        id=id_,
        generator_id=generator_id,
        block_number=block,
        time=created.time,
        # Nearly every TWAP that starts "now" takes its block's time. The Poller checks that.
        start=(twap["t0"] or created.time) if twap else 0,
        renewed_block=block,
        by_cabinet=twap is not None and twap["t0"] == 0,
        runs_until=None if is_polled else 0,  # until its orders are computed
        root_id=root_id,
        proof=[to_hex(node) for node in created.proof] or None,
    )
    return rules.begun(creation)


def _generator(created: Created, creation: Creation, root: str | None, stamp: int) -> NewGenerator:
    params, decoded, owner = created.params, created.decoded, to_hex(created.owner)
    shown, refusal = decoded.to_json(), None
    if decoded.order_type == "TWAP" and decoded.fields and shown:
        shown["t0"], refusal = str(creation.start), Twap.of(decoded.fields, creation.start).invalid
    return NewGenerator(
        event_id=creation.id,
        creation_id=creation.id,
        owner=owner,
        resolved_owner=owner,
        handler=to_hex(params.handler),
        salt=to_hex(params.salt),
        static_input=to_hex(params.static_input),
        hash=to_hex(params.hash),
        merkle_root=root,
        order_type=decoded.order_type,
        decoded_params=shown,
        decode_error="invalid_static_input" if decoded.invalid else None,
        tx_hash=to_hex(created.log.transaction_hash),
        block_number=creation.block_number,
        updated_at_block=stamp,
        all_candidates_known=not creation.is_polled,
        history_backfilled=not creation.is_polled,
        last_poll_result=refusal and f"OrderNotValid: {refusal}",
        additional_data=totals_json(Executed()) if decoded.order_type == "TWAP" else None,
    )
