"""Generators, each time that they are created, and the orders that follow from that alone."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from attrs import define

from botkit.abi import from_hex, to_hex
from botkit.chain import Mark
from bots.indexer.cow.handlers import PRECOMPUTED, decode_input
from bots.indexer.cow.orders import Order
from bots.indexer.cow.params import Params
from bots.indexer.cow.twap import Twap
from bots.indexer.facts import Created
from bots.indexer.policies import Schedule
from bots.indexer.policies.generators import EAGER_PARTS, sole_order
from bots.indexer.store.orders import NewOrder, Orders
from bots.indexer.store.rows import Row, Rows
from bots.indexer.store.tables import creations, generators, orders, yields

_PARTS_AT_CREATION = 16
_PARTS_PER_TICK = 250
_CREATIONS_PER_TICK = 20
_BEYOND_ANY_INDEX = 10**10
_NO_END = dict.fromkeys(("ended_block", "ended_time", "ended_hash", "ended_by"))


def event_ids(chain_id: int, logged: Sequence[Created]) -> Iterator[str]:
    """The reference indexer's, which sort by time. `logged` holds whole blocks.

    Some nodes give several logs one index. Each repeat is counted in digits that no index reaches.
    """
    repeats = Counter[str]()
    for created in logged:
        log, time = created.log, created.block.timestamp
        place = f"{time:010}{chain_id:016}{log.block_number:016}{log.transaction_index:016}5"
        first_id = f"{place}{log.index:016}"
        yield f"{place}{repeats[first_id] * _BEYOND_ANY_INDEX + log.index:016}"
        repeats[first_id] += 1


def params_of(generator: Row) -> Params:
    return Params(*(from_hex(generator[name]) for name in ("handler", "salt", "static_input")))


def is_polled(generator: Row) -> bool:
    return generator["order_type"] not in PRECOMPUTED and not generator["decode_error"]


def new_order(
    creation: Row, uid: bytes, order: Order, opens_at: int, at: tuple[int, int]
) -> NewOrder:
    """`at` is the time and block that it follows from."""
    return NewOrder(
        creation, uid, (order.sell_amount, order.buy_amount, order.fee_amount), opens_at, *at
    )


@define
class Creations:
    rows: Rows
    orders: Orders

    def add(self, logged: Sequence[Created]) -> None:
        stored = self.rows.among(generators.c.hash, {to_hex(each.params.hash) for each in logged})
        known = {(row["owner"], row["hash"]): row["event_id"] for row in stored}
        fresh, again = [], []
        for each, id_ in zip(logged, event_ids(self.rows.chain.id, logged), strict=True):
            key = (to_hex(each.owner), to_hex(each.params.hash))
            twap = each.decoded.fields if each.decoded.order_type == "TWAP" else None
            # Nearly every TWAP that starts "now" takes its block's time. The Poller checks that.
            start = (twap["t0"] or each.block.timestamp) if twap else 0
            place = each.block.number, each.block.timestamp
            creation = _creation(id_, known.setdefault(key, id_), *place, start)
            if known[key] == id_:
                fresh.append((self._generator(each, id_), creation, each))
            else:
                again.append(
                    (creation, Mark(each.block.number, each.block.hash, each.block.timestamp))
                )
        new = [
            order
            for generator, creation, each in fresh
            for order in self._parts(generator, creation, _PARTS_AT_CREATION, each.decoded.fields)
        ]
        self.rows.insert(generators, [generator for generator, _, _ in fresh])
        self.rows.insert(creations, [creation for _, creation, _ in fresh])
        self.orders.add(new)
        self.orders.touched.update(generator["event_id"] for generator, _, _ in fresh)
        for creation, at in again:
            self._succeed(creation, at, "recreation")

    def restart(self, old: Row, start: int, at: Mark) -> None:
        """The cabinet gives another start: either the guess was wrong, or it was set unlogged."""
        creation = _creation(
            f"{old['id'][:75]}@{at.number}", old["generator_id"], at.number, old["time"], start
        )
        guessed = old["verified_block"] is None
        self._succeed(
            {**creation, "verified_block": at.number}, at, "correction" if guessed else "recreation"
        )
        if guessed:
            self.rows.update(creations, [{"id": old["id"], "more_at": None}])
            uids = self.orders.of_creations([old["id"]])
            unreal = self.rows.among(orders.c.order_uid, uids, orders.c.book_status.is_(None))
            for row in unreal:
                self.rows.delete(
                    yields,
                    yields.c.order_uid == row["order_uid"],
                    yields.c.creation_id == old["id"],
                )
            self.orders.relink(uids)

    def end(self, ending: Sequence[Row], at: Mark, by: str) -> None:
        how = {
            "ended_block": at.number,
            "ended_time": at.timestamp,
            "ended_hash": to_hex(at.hash),
            "ended_by": by,
        }
        self.rows.update(creations, [{"id": each["id"], **how} for each in ending])
        self.orders.relink(self.orders.of_creations([each["id"] for each in ending]))
        self.orders.touched.update(each["generator_id"] for each in ending)

    def extend(self) -> None:
        """Write more parts of long TWAPs. None gets so many waiting that it holds up others."""
        due = creations.select().where(
            self.rows.within(creations), creations.c.more_at <= self.rows.head.time
        )
        for creation in self.rows.fetch(
            due.order_by(creations.c.more_at).limit(_CREATIONS_PER_TICK)
        ):
            (generator,) = self.rows.among(generators.c.event_id, [creation["generator_id"]])
            waiting = sa.select(sa.func.count()).where(
                orders.c.conditional_order_generator_id == generator["event_id"],
                orders.c.status.is_(None),
            )
            crowded = (
                creation["next_part"] >= EAGER_PARTS <= (self.rows.connection.scalar(waiting) or 0)
            )
            if crowded:
                creation["more_at"] = self.rows.head.time + 1
            else:
                self.orders.add(self._parts(generator, creation, _PARTS_PER_TICK))
            self.rows.update(
                creations, [{name: creation[name] for name in ("id", "next_part", "more_at")}]
            )
            self.orders.touched.add(generator["event_id"])

    def rewind(self, block: int) -> None:
        """Undo every creation, removal and poll after `block`."""
        rows, c = self.rows, creations.c
        uids = {row["order_uid"] for row in rows.select(yields, yields.c.block_number > block)}
        rows.delete(yields, yields.c.block_number > block)
        for column, undone in (
            (c.block_number, None),
            (c.ended_block, {**_NO_END, "next_part": 0, "more_at": 0}),
            (c.renewed_block, {"renewed_block": block}),
            (c.verified_block, {"verified_block": None}),
            (c.finished_block, {"finished_block": None}),
        ):
            affected = rows.select(creations, column > block)
            self.orders.touched.update(each["generator_id"] for each in affected)
            if undone is None:
                rows.delete(creations, column > block)
            else:
                rows.update(creations, [{"id": each["id"], **undone} for each in affected])
            if column is c.ended_block:
                uids |= self.orders.of_creations([each["id"] for each in affected])
        rows.delete(generators, generators.c.block_number > block)
        polled = rows.select(
            generators, generators.c.status == "Active", generators.c.last_check_block > block
        )
        self._poll_afresh([each["event_id"] for each in polled])
        self.reread_history([each["event_id"] for each in polled])
        self.orders.relink(uids)

    def reread_history(self, generator_ids: Sequence[str]) -> None:
        """For polled types that may have yielded an order while nobody was polling."""
        polled = filter(is_polled, self.rows.among(generators.c.event_id, generator_ids))
        again = {"history_backfilled": False, "history_offset": 0}
        self.rows.update(generators, [{"event_id": each["event_id"], **again} for each in polled])

    def _succeed(self, creation: Row, at: Mark, by: str) -> None:
        """Make `creation` its generator's newest. With the same start it yields the same orders."""
        (generator,) = self.rows.among(generators.c.event_id, [creation["generator_id"]])
        (old,) = self.rows.among(creations.c.id, [generator["creation_id"]])
        new = []
        if (
            old["start"] == creation["start"]
            and old["ended_block"] is old["finished_block"] is None
        ):
            # Nothing changes, except that what was polled before this block is out of date.
            self.rows.update(creations, [{"id": old["id"], "renewed_block": at.number}])
            return
        if old["start"] == creation["start"]:
            # A removal may have stopped its parts short.
            creation["next_part"], creation["more_at"] = old["next_part"], 0
            links = self.rows.among(yields.c.creation_id, [old["id"]])
            self.rows.insert(
                yields,
                [{**e, "creation_id": creation["id"], "block_number": at.number} for e in links],
            )
        else:
            new = self._parts(generator, creation, _PARTS_AT_CREATION)
        self.rows.insert(creations, [creation])
        self.rows.update(
            generators, [{"event_id": generator["event_id"], "creation_id": creation["id"]}]
        )
        self._poll_afresh([generator["event_id"]])
        self.orders.add(new)
        if old["ended_block"] is None:
            self.end([old], at, by)
        else:
            self.orders.relink(self.orders.of_creations([old["id"]]))
        self.orders.touched.add(generator["event_id"])

    def _poll_afresh(self, generator_ids: Sequence[str]) -> None:
        at_once = {
            "next_check_block": None,
            "next_check_timestamp": None,
            "consecutive_try_next_block": 0,
        }
        self.rows.update(generators, [{"event_id": each, **at_once} for each in generator_ids])

    def _parts(
        self, generator: Row, creation: Row, most: int, fields: Any = None
    ) -> list[NewOrder]:
        """The creation's next orders. It notes in `creation` how far it has come."""
        chain_id = self.rows.chain.id
        owner = from_hex(generator["owner"])
        kind = generator["order_type"]
        at, first = (creation["time"], creation["block_number"]), fields is not None
        creation["more_at"] = None
        if kind not in PRECOMPUTED or generator["decode_error"]:
            return []
        if kind != "TWAP":
            sole = [sole_order(kind, fields, owner)] if first else []
            return [
                new_order(creation, o.uid(chain_id, owner), o, creation["time"], at) for o in sole
            ]
        twap = Twap.of(
            fields or decode_input(chain_id, params_of(generator)).fields or {}, creation["start"]
        )
        schedule = Schedule(twap, creation["time"], creation["next_part"])
        parts, schedule = schedule.more(self.rows.head.time, creation["ended_time"], most)
        creation["next_part"] = schedule.next_index
        creation["more_at"] = schedule.due_at(creation["ended_time"])
        if first and twap.invalid:
            generator["last_poll_result"] = f"OrderNotValid: {twap.invalid}"
        return [
            new_order(creation, p.order.uid(chain_id, owner), p.order, p.opens_at, at)
            for p in parts
        ]

    def _generator(self, created: Created, id_: str) -> Row:
        params, decoded = created.params, created.decoded
        return {
            "event_id": id_,
            "creation_id": id_,
            "owner": to_hex(created.owner),
            "resolved_owner": to_hex(created.owner),
            "handler": to_hex(params.handler),
            "salt": to_hex(params.salt),
            "static_input": to_hex(params.static_input),
            "hash": to_hex(params.hash),
            "order_type": decoded.order_type,
            "status": "Active",
            "decoded_params": decoded.to_json(),
            "decode_error": "invalid_static_input" if decoded.invalid else None,
            "tx_hash": to_hex(created.log.transaction_hash),
            "all_candidates_known": False,
            "last_poll_result": None,
            "consecutive_try_next_block": 0,
            "history_backfilled": decoded.invalid or decoded.order_type in PRECOMPUTED,
            "history_offset": 0,
            "updated_at_block": self.rows.stamp,
            "block_number": created.block.number,
        }


def _creation(id_: str, generator_id: str, block: int, time: int, start: int) -> Row:
    unknown = {"more_at": None, "verified_block": None, "finished_block": None, **_NO_END}
    known = {"id": id_, "generator_id": generator_id, "block_number": block, "time": time}
    return {**known, "start": start, "next_part": 0, "renewed_block": block, **unknown}
