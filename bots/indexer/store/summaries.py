"""The columns of a generator that follow from its creations and its orders."""

from collections import defaultdict
from collections.abc import Collection, Mapping

import sqlalchemy as sa
from attrs import frozen

from bots.indexer.policies import Executed, generator_status
from bots.indexer.store.changes import Changes
from bots.indexer.store.rows import CHAIN, KEYS, on
from bots.indexer.store.tables import creations, generators, orders, yields


@frozen
class _Summary:
    event_id: str
    status: str
    all_candidates_known: bool
    additional_data: Mapping[str, str] | None
    updated_at_block: int


@frozen
class _Standing:
    """A generator, its newest creation, and whether any of its creations has work left."""

    event_id: str
    is_twap: bool
    is_polled: bool
    is_removed: bool
    is_verified: bool
    is_finished: bool
    has_more_parts: bool
    has_undecided_orders: bool


@frozen
class _Fill:
    generator_id: str
    sell: int
    buy: int
    fee: int


_G, _C, _O = generators.c, creations.c, orders.c
_any = creations.alias("any_creation")
_OF_GENERATOR = _any.c.generator_id == _G.event_id, _any.c.chain_id == _G.chain_id
_IS_UNDECIDED = sa.exists().where(
    on(_O.order_uid, yields.c.order_uid), sa.func.coalesce(_O.status, "open") == "open"
)
_HAS_UNDECIDED = sa.exists().where(
    yields.c.creation_id == _any.c.id, yields.c.chain_id == _any.c.chain_id, _IS_UNDECIDED
)
_STANDINGS = (
    sa.select(
        _G.event_id,
        _G.order_type == "TWAP",
        _C.runs_until.is_(None),
        _C.ended_block.is_not(None),
        _C.verified_block.is_not(None),
        _C.finished_block.is_not(None),
        sa.exists().where(*_OF_GENERATOR, _any.c.more_at.is_not(None)),
        # A polled type is never exhausted this way, and may have a great many orders.
        sa.case(
            (_C.runs_until.is_(None), sa.true()),
            else_=sa.exists().where(*_OF_GENERATOR, _HAS_UNDECIDED),
        ),
    )
    .join_from(generators, creations, on(_C.id, _G.creation_id))
    .where(_G.chain_id == CHAIN, _G.event_id.in_(KEYS))
)
# An order that two generators share counts for the first alone.
_FILLS = sa.select(
    _O.conditional_order_generator_id,
    *_O["executed_sell_amount", "executed_buy_amount", "executed_fee"],
).where(_O.conditional_order_generator_id.in_(KEYS), _O.current_run, _O.executed_sell_amount > 0)


def totals_json(totals: Executed) -> dict[str, str]:
    """A TWAP's `additional_data`."""
    return {
        "executedSellAmount": str(totals.sell),
        "executedBuyAmount": str(totals.buy),
        "executedFee": str(totals.fee),
    }


def summarise(changes: Changes, generator_ids: Collection[str]) -> None:
    """Work out these generators' statuses and totals again."""
    rows, totals = changes.rows, defaultdict[str, Executed](Executed)
    standings = rows.fetch_for(_Standing, _STANDINGS, generator_ids)
    for fill in rows.fetch_for(_Fill, _FILLS, [s.event_id for s in standings if s.is_twap]):
        so_far = totals[fill.generator_id]
        totals[fill.generator_id] = Executed(
            so_far.sell + fill.sell, so_far.buy + fill.buy, so_far.fee + fill.fee
        )
    summaries = []
    for standing in standings:
        all_known = not (standing.is_polled or standing.has_more_parts)
        status = generator_status(
            removed=standing.is_removed,
            verified=standing.is_verified,
            exhausted=standing.is_finished or (all_known and not standing.has_undecided_orders),
        )
        shown = totals_json(totals[standing.event_id]) if standing.is_twap else None
        summaries.append(_Summary(standing.event_id, status, all_known, shown, changes.stamp))
    rows.update(generators, summaries)
