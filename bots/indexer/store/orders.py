"""Orders: adding them, and storing what `transition` makes of each fact."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import sqlalchemy as sa
from attrs import define, field, frozen

from botkit import now
from botkit.abi import from_hex, to_hex
from botkit.reads import Lookup, Unavailable
from bots.indexer.cow.orders import valid_to_of
from bots.indexer.policies import (
    Answered,
    BookOrder,
    Executed,
    Moment,
    Rewound,
    Tracked,
    Withdrawal,
    transition,
)
from bots.indexer.store.rows import Row, Rows, chunks
from bots.indexer.store.tables import creations, orders, yields

RETRY_SECONDS = 7
_C, _Y = creations.c, yields.c
_SOURCES = (
    sa.select(_Y.order_uid, _C.generator_id, _C.ended_block, _C.ended_time)
    .join_from(yields, creations, sa.and_(_C.chain_id == _Y.chain_id, _C.id == _Y.creation_id))
    .where(_Y.chain_id == sa.bindparam("chain"))
    .where(_Y.order_uid.in_(sa.bindparam("uids", expanding=True)))
)


@frozen
class NewOrder:
    """`block` is that of the fact which it follows from, and with which it is rolled back."""

    creation: Row
    uid: bytes
    amounts: tuple[int, int, int]  # sell, buy, fee
    opens_at: int
    created_at: int
    block: int


@define
class Orders:
    """`touched` gathers the generators whose orders changed, and `changes` the new statuses."""

    rows: Rows
    touched: set[str] = field(factory=set)
    changes: Counter[str] = field(factory=Counter)

    def add(self, new: Sequence[NewOrder]) -> None:
        by_uid = {to_hex(each.uid): each for each in reversed(new)}
        known = [row["order_uid"] for row in self.rows.among(orders.c.order_uid, by_uid)]
        fresh = by_uid.keys() - known
        self.rows.insert(orders, [self._candidate(uid, by_uid[uid]) for uid in sorted(fresh)])
        links = [
            {"creation_id": e.creation["id"], "order_uid": to_hex(e.uid), "block_number": e.block}
            for e in new
        ]
        self.rows.insert(yields, links)
        ended = {to_hex(each.uid) for each in new if each.creation["ended_block"] is not None}
        self.relink({*known, *ended})

    def of_creations(self, creation_ids: Collection[str]) -> set[str]:
        return {row["order_uid"] for row in self.rows.among(yields.c.creation_id, creation_ids)}

    def relink(self, uids: Collection[str]) -> None:
        """Bring orders into line with the creations that yield them. One with none goes."""
        sources = self._sources(uids)
        stored = self.rows.among(orders.c.order_uid, uids)
        self.rows.delete_among(orders.c.order_uid, set(uids) - sources.keys())
        moved = []
        for row in stored:
            parent = row["conditional_order_generator_id"]
            first = min(
                (each["generator_id"] for each in sources.get(row["order_uid"], ())), default=None
            )
            if first != parent:
                self.touched.update(filter(None, (first, parent)))
                moved += (
                    [{"order_uid": row["order_uid"], "conditional_order_generator_id": first}]
                    if first
                    else []
                )
        self.rows.update(orders, moved)

        def withdrawal(row: Row) -> Withdrawal:
            ends = [(each["ended_block"], each["ended_time"]) for each in sources[row["order_uid"]]]
            seen = Moment(*max(ends)) if all(block is not None for block, _ in ends) else None
            return Withdrawal(seen, self.rows.head)

        self._apply([row for row in stored if row["order_uid"] in sources], withdrawal)

    def answer(self, lookups: Mapping[bytes, Lookup[BookOrder]], asked: Moment) -> None:
        deferred = [uid for uid, lookup in lookups.items() if isinstance(lookup, Unavailable)]
        retry_at = int(now()) + RETRY_SECONDS
        self.rows.update(
            orders, [{"order_uid": to_hex(uid), "retry_at": retry_at} for uid in deferred]
        )
        stored = self.rows.among(orders.c.order_uid, [to_hex(uid) for uid in lookups])
        self._apply(stored, lambda row: Answered(lookups[from_hex(row["order_uid"])], asked))

    def rewind(self, to: Moment) -> None:
        self._apply(
            self.rows.select(orders, orders.c.answered_block > to.block), lambda _: Rewound(to)
        )

    def _apply(
        self, stored: Iterable[Row], fact: Callable[[Row], Answered | Withdrawal | Rewound]
    ) -> None:
        updates, changed = [], []
        for row in stored:
            before = _tracked(row)
            after = transition(before, fact(row), self.rows.chain.window_seconds)
            if after == before:
                continue
            updates.append(update := _columns(row, after))
            if (after.status, after.executed) != (before.status, before.executed):
                update["updated_at_block"] = self.rows.stamp
                update["promoted_at"] = after.status and (row["promoted_at"] or self.rows.head.time)
                changed.append(row["order_uid"])
                self.changes[after.status or "candidate"] += 1
        self.rows.update(orders, updates)
        self.touched.update(
            row["generator_id"] for each in self._sources(changed).values() for row in each
        )

    def _sources(self, uids: Collection[str]) -> dict[str, list[Row]]:
        found = defaultdict[str, list[Row]](list)
        for some in chunks(uids):
            for row in self.rows.fetch(_SOURCES, chain=self.rows.chain.id, uids=some):
                found[row["order_uid"]].append(row)
        return found

    def _candidate(self, uid: str, new: NewOrder) -> Row:
        self.touched.add(new.creation["generator_id"])
        return {
            "order_uid": uid,
            "conditional_order_generator_id": new.creation["generator_id"],
            **dict(zip(("sell_amount", "buy_amount", "fee_amount"), new.amounts, strict=True)),
            "valid_to": valid_to_of(new.uid),
            "creation_date": new.created_at,
            "possible_valid_after_timestamp": new.opens_at,
            "updated_at_block": self.rows.stamp,
            "due_at": new.opens_at,
            "retry_at": 0,
        }


def _moment(row: Row, name: str) -> Moment | None:
    block = row[f"{name}_block"]
    return None if block is None else Moment(block, row[f"{name}_time"])


def _tracked(row: Row) -> Tracked:
    amounts = row["executed_sell_amount"], row["executed_buy_amount"], row["executed_fee"]
    return Tracked(
        valid_to=row["valid_to"],
        opens_at=row["possible_valid_after_timestamp"],
        due_at=row["due_at"],
        status=row["status"],
        book_status=row["book_status"],
        executed=None if amounts[0] is None else Executed(*amounts),
        answered=_moment(row, "answered"),
        withdrawn=_moment(row, "withdrawn"),
        changed_at=row["changed_at"],
    )


def _columns(row: Row, order: Tracked) -> Row:
    executed, answered, withdrawn = order.executed, order.answered, order.withdrawn
    return {
        **{name: row[name] for name in ("order_uid", "updated_at_block", "promoted_at")},
        "due_at": order.due_at,
        "status": order.status,
        "book_status": order.book_status,
        "executed_sell_amount": executed and executed.sell,
        "executed_buy_amount": executed and executed.buy,
        "executed_fee": executed and executed.fee,
        "answered_block": answered and answered.block,
        "answered_time": answered and answered.time,
        "withdrawn_block": withdrawn and withdrawn.block,
        "withdrawn_time": withdrawn and withdrawn.time,
        "changed_at": order.changed_at,
    }
