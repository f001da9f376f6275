"""The columns of a generator that follow from its creations and its orders."""

from collections import defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from bots.indexer.policies import generator_status
from bots.indexer.store.creations import is_polled
from bots.indexer.store.rows import Row, Rows, chunks
from bots.indexer.store.tables import creations, generators, orders, yields

_TOTALS = {
    "executedSellAmount": orders.c.executed_sell_amount,
    "executedBuyAmount": orders.c.executed_buy_amount,
    "executedFee": orders.c.executed_fee,
}


def summarise(rows: Rows, generator_ids: Collection[str]) -> None:
    for some in chunks(generator_ids):
        history = defaultdict[str, list[Row]](list)
        for creation in sorted(rows.among(creations.c.generator_id, some), key=_age):
            history[creation["generator_id"]].append(creation)
        undecided = _undecided(rows, [each["id"] for all_ in history.values() for each in all_])
        totals = _totals(rows, some)
        stored = rows.among(generators.c.event_id, some)
        rows.update(
            generators,
            [_summary(rows, g, history[g["event_id"]], undecided, totals) for g in stored],
        )


def _age(creation: Row) -> tuple[int, bool, str]:
    from_a_poll = "@" in creation["id"]  # which follows that block's logs
    return creation["block_number"], from_a_poll, creation["id"]


def _summary(
    rows: Rows, generator: Row, history: list[Row], undecided: set[str], totals: Row
) -> Row:
    newest, twap = history[-1], generator["order_type"] == "TWAP"
    all_known = not is_polled(generator) and all(each["more_at"] is None for each in history)
    settled = all_known and not any(each["id"] in undecided for each in history)
    decoded = generator["decoded_params"]
    return {
        "event_id": generator["event_id"],
        "creation_id": newest["id"],
        "status": generator_status(
            removed=newest["ended_block"] is not None,
            verified=newest["verified_block"] is not None,
            exhausted=settled or newest["finished_block"] is not None,
        ),
        "all_candidates_known": all_known,
        "decoded_params": {**decoded, "t0": str(newest["start"])} if twap and decoded else decoded,
        "additional_data": {k: str(v) for k, v in totals[generator["event_id"]].items()}
        if twap
        else None,
        "updated_at_block": rows.stamp,
    }


def _undecided(rows: Rows, creation_ids: list[str]) -> set[str]:
    same = sa.and_(orders.c.chain_id == yields.c.chain_id, orders.c.order_uid == yields.c.order_uid)
    waiting = sa.exists().where(same, sa.func.coalesce(orders.c.status, "open") == "open")
    query = sa.select(yields.c.creation_id).distinct().where(rows.within(yields), waiting)
    return {
        row["creation_id"]
        for some in chunks(creation_ids)
        for row in rows.fetch(query.where(yields.c.creation_id.in_(some)))
    }


def _totals(rows: Rows, generator_ids: list[str]) -> Row:
    """An order that two generators share counts for the first alone."""
    totals = {each: dict.fromkeys(_TOTALS, 0) for each in generator_ids}
    parent = orders.c.conditional_order_generator_id
    query = sa.select(parent, *_TOTALS.values()).where(
        parent.in_(generator_ids), orders.c.executed_sell_amount > 0
    )
    for generator_id, *amounts in rows.connection.execute(query).all():
        for name, amount in zip(_TOTALS, amounts, strict=True):
            totals[generator_id][name] += amount
    return totals
