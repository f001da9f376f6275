"""All that one address has, itself and through its proxies, on every chain."""

from collections import defaultdict
from collections.abc import Sequence

import sqlalchemy as sa
from attrs import frozen

from bots.indexer.store.owners import owned_by
from bots.indexer.store.rows import on, on_any_chain
from bots.indexer.store.tables import flash_loan_orders, generators, merkle_roots, orders


@frozen
class HeldOrder:
    """One order of a `HeldGenerator`. A candidate has no status."""

    conditional_order_generator_id: str
    order_uid: str
    status: str | None
    valid_to: int
    executed_sell_amount: int | None
    executed_buy_amount: int | None
    current_run: bool


@frozen
class HeldGenerator:
    """A generator with its orders. `parts` is a TWAP's `n`, in decimal."""

    event_id: str
    chain_id: int
    owner: str
    order_type: str
    status: str
    parts: str | None
    orders: Sequence[HeldOrder]


@frozen
class HeldLoan:
    """A flash loan's order."""

    order_uid: str
    chain_id: int
    block_timestamp: int
    type: str | None


@frozen
class HeldRoot:
    """A Merkle root that is in force."""

    chain_id: int
    owner: str
    root: str
    proofs: str


@frozen
class Holdings:
    """All that an address has, oldest first."""

    generators: Sequence[HeldGenerator]
    flash_loans: Sequence[HeldLoan]
    roots: Sequence[HeldRoot]


def holdings(connection: sa.Connection, address: str) -> Holdings:
    """What an address and its proxies have, on every chain."""
    its_orders = (
        on_any_chain(HeldOrder, orders)
        .join(generators, on(generators.c.event_id, orders.c.conditional_order_generator_id))
        .where(owned_by(address))
        .order_by(orders.c.valid_to)
    )
    by_generator = defaultdict[str, list[HeldOrder]](list)
    for order in (HeldOrder(*row) for row in connection.execute(its_orders)):
        by_generator[order.conditional_order_generator_id].append(order)
    # Not the whole row, whose input may be megabytes.
    shown = generators.c["event_id", "chain_id", "owner", "order_type", "status", "decoded_params"]
    its_generators = sa.select(*shown).where(owned_by(address)).order_by(generators.c.event_id)
    its_loans = on_any_chain(HeldLoan, flash_loan_orders).where(
        flash_loan_orders.c.owner == address
    )
    its_roots = on_any_chain(HeldRoot, merkle_roots).where(
        owned_by(address, merkle_roots), merkle_roots.c.status == "Active"
    )
    return Holdings(
        [
            HeldGenerator(
                event_id=row.event_id,
                chain_id=row.chain_id,
                owner=row.owner,
                order_type=row.order_type,
                status=row.status,
                parts=(row.decoded_params or {}).get("n") if row.order_type == "TWAP" else None,
                orders=by_generator[row.event_id],
            )
            for row in connection.execute(its_generators)
        ],
        [HeldLoan(*row) for row in connection.execute(its_loans.order_by("block_timestamp"))],
        [HeldRoot(*row) for row in connection.execute(its_roots.order_by(merkle_roots.c.event_id))],
    )
