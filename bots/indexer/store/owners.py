"""Proxies, and the users behind them."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa
from attrs import frozen

from botkit.abi import to_hex
from bots.indexer.facts import Proxy
from bots.indexer.store.changes import Changes
from bots.indexer.store.rows import BLOCK, CHAIN, KEYS
from bots.indexer.store.tables import flash_loan_orders, generators, merkle_roots, owner_mappings

_MOST_HOPS = 4


@frozen
class _Mapping:
    address: str
    user: str
    address_type: str
    tx_hash: str
    block_number: int
    owner: str
    resolution_depth: int = 0


@frozen
class _Resolution:
    address: str
    owner: str
    resolution_depth: int


@frozen
class _GeneratorOwner:
    event_id: str
    owner: str
    resolved_owner: str | None
    owner_address_type: str | None
    updated_at_block: int


@frozen
class _RootOwner:
    event_id: str
    owner: str
    resolved_owner: str


@frozen
class _LoanOwner:
    order_uid: str
    adapter: str
    owner: str | None


_M = owner_mappings.c
_PROXIES = sa.select(_M.address).where(_M.chain_id == CHAIN)
_PROXIES_OF = _PROXIES.where(_M.user.in_(KEYS))
_PROXIES_AFTER = _PROXIES.where(_M.block_number > BLOCK)


def owned_by(address: str, table: sa.Table = generators) -> sa.ColumnElement[bool]:
    """Picks the generators, or the Merkle roots, of an address and of its proxies."""
    return sa.or_(table.c.owner == address, table.c.resolved_owner == address)


def add(changes: Changes, proxies: Sequence[Proxy], new_owners: Collection[str]) -> None:
    """Take in proxies, and put the right user on their rows and on those of `new_owners`."""
    mappings = [
        _Mapping(
            address=to_hex(proxy.address),
            user=to_hex(proxy.user),
            address_type=proxy.kind,
            tx_hash=to_hex(proxy.log.transaction_hash),
            block_number=proxy.log.block_number,
            owner=to_hex(proxy.user),
        )
        for proxy in proxies
    ]
    changes.rows.insert(owner_mappings, mappings)
    proxied = changes.rows.present(_M.address, new_owners)
    resolve(changes, proxied | {mapping.address for mapping in mappings})


def disown(changes: Changes, forgeries: Sequence[bytes]) -> None:
    """Forget that these were taken for adapters, as the first release took any that said so."""
    rows = changes.rows
    stored = rows.among(_Mapping, _M.address, map(to_hex, forgeries))
    forged = [proxy.address for proxy in stored if proxy.address_type == "flash_loan_helper"]
    rows.delete_among(_M.address, forged)
    rows.delete_among(flash_loan_orders.c.adapter, forged)
    resolve(changes, forged)


def resolve(changes: Changes, addresses: Collection[str]) -> None:
    """Put the right user on every row of these addresses, and of proxies that lead through them."""
    rows, affected, mappings = changes.rows, set(addresses), dict[str, _Mapping]()
    further = set(addresses)
    for _ in range(_MOST_HOPS):
        further = rows.values_for(_PROXIES_OF, further) - affected
        affected |= further
    further = affected
    for _ in range(_MOST_HOPS):
        found = rows.among(_Mapping, _M.address, further)
        mappings |= {mapping.address: mapping for mapping in found}
        further = {mapping.user for mapping in found} - mappings.keys()

    def user_of(address: str) -> tuple[str, int]:
        hops = 0
        while address in mappings and hops < _MOST_HOPS:
            address, hops = mappings[address].user, hops + 1
        return address, hops

    kinds = {address: mapping.address_type for address, mapping in mappings.items()}
    resolutions = []
    for address in sorted(affected & mappings.keys()):
        user, hops = user_of(address)
        depth = hops - (kinds[address] == "cowshed_proxy")  # the reference counts a shed as none
        resolutions.append(_Resolution(address, user, depth))
    rows.update(owner_mappings, resolutions)
    moved = []
    for stored in rows.among(_GeneratorOwner, generators.c.owner, affected):
        user, kind = user_of(stored.owner)[0], kinds.get(stored.owner)
        if (user, kind) != (stored.resolved_owner, stored.owner_address_type):
            moved.append(_GeneratorOwner(stored.event_id, stored.owner, user, kind, changes.stamp))
    rows.update(generators, moved)
    roots = rows.among(_RootOwner, merkle_roots.c.owner, affected)
    rows.update(merkle_roots, [_RootOwner(r.event_id, r.owner, user_of(r.owner)[0]) for r in roots])
    loans = rows.among(_LoanOwner, flash_loan_orders.c.adapter, affected)
    rows.update(
        flash_loan_orders,
        [_LoanOwner(loan.order_uid, loan.adapter, user_of(loan.adapter)[0]) for loan in loans],
    )


def rewind(changes: Changes) -> None:
    """Forget the proxies that were logged after the head."""
    gone = changes.rows.values(_PROXIES_AFTER, block=changes.head.block)
    changes.rows.delete_among(_M.address, gone)
    resolve(changes, gone)
