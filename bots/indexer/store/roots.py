"""Merkle roots. Each ends its owner's last one, and the generators that were under that."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from attrs import evolve, frozen

from botkit.abi import to_hex
from bots.indexer.cow.merkle import NO_ROOT
from bots.indexer.facts import Root
from bots.indexer.policies import Creation, Moment
from bots.indexer.policies.creations import root_replaced
from bots.indexer.store import creations, tables
from bots.indexer.store.changes import Changes
from bots.indexer.store.generators import event_ids
from bots.indexer.store.rows import BLOCK, select
from bots.indexer.store.tables import merkle_roots


@frozen
class StoredRoot:
    """A row of `tables.merkle_roots`, whose columns are described there."""

    event_id: str
    owner: str
    resolved_owner: str
    root: str
    status: str
    location: str
    proofs: str
    order_count: int
    tx_hash: str
    block_number: int
    block_timestamp: int
    replaced_at_block: int | None = None


_REPLACED_AFTER = select(StoredRoot, merkle_roots).where(merkle_roots.c.replaced_at_block > BLOCK)


def add(changes: Changes, logged: Sequence[Root]) -> None:
    """Take in roots, in order. One that is stored already changes nothing."""
    rows, chain_id = changes.rows, changes.rows.chain.id
    ids = list(event_ids(chain_id, [(root.log, root.time) for root in logged]))
    new = [_stored(id_, root) for id_, root in zip(ids, logged, strict=True)]
    changes.has_new_traders |= rows.present(merkle_roots.c.event_id, ids) != set(ids)
    rows.insert(merkle_roots, new)
    leaves = [(leaf, own) for root, own in zip(logged, new, strict=True) for leaf in root.leaves]
    leaf_ids = event_ids(chain_id, [(leaf.log, leaf.time) for leaf, _ in leaves], leaves=True)
    by_id = dict(zip(leaf_ids, leaves, strict=True))
    creations.add(
        changes,
        {id_: leaf for id_, (leaf, _) in by_id.items()},
        {id_: (root.event_id, root.root) for id_, (_, root) in by_id.items()},
    )
    by_owner = defaultdict[str, list[StoredRoot]](list)
    for root in rows.among(StoredRoot, merkle_roots.c.owner, [root.owner for root in new]):
        by_owner[root.owner].append(root)
    for history in by_owner.values():
        for old, successor in pairwise(sorted(history, key=lambda root: root.event_id)):
            if old.replaced_at_block != successor.block_number:
                _replace(changes, old, Moment(successor.block_number, successor.block_timestamp))


def rewind(changes: Changes) -> None:
    """Delete the roots after the head, and put those that they replaced back in force."""
    rows, block = changes.rows, changes.head.block
    rows.delete(merkle_roots, merkle_roots.c.block_number > block)
    rows.update(
        merkle_roots,
        [
            evolve(root, status=_status_in_force(root.root), replaced_at_block=None)
            for root in rows.fetch(StoredRoot, _REPLACED_AFTER, block=block)
        ],
    )


def _replace(changes: Changes, root: StoredRoot, at: Moment) -> None:
    rows = changes.rows
    rows.update(merkle_roots, [evolve(root, status="Replaced", replaced_at_block=at.block)])
    under = rows.among(Creation, tables.creations.c.root_id, [root.event_id])
    after = [(creation, root_replaced(creation, at)) for creation in under]
    creations.save(changes, [new for old, new in after if new != old])


def _status_in_force(root: str) -> str:
    return "Empty" if root == to_hex(NO_ROOT) else "Active"


def _stored(id_: str, root: Root) -> StoredRoot:
    owner, hash_ = to_hex(root.owner), to_hex(root.set.root)
    unproven = "invalid" if root.set.location == "emitted" else "elsewhere"
    return StoredRoot(
        event_id=id_,
        owner=owner,
        resolved_owner=owner,
        root=hash_,
        status=_status_in_force(hash_),
        location=root.set.location,
        proofs="emitted" if root.leaves else unproven,
        order_count=len(root.leaves),
        tx_hash=to_hex(root.log.transaction_hash),
        block_number=root.log.block_number,
        block_timestamp=root.time,
    )
