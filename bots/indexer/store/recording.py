"""Each fact as one transaction's worth of changes."""

from collections import Counter

from attrs import define, field

from botkit.abi import from_hex, to_hex
from botkit.chain import Mark, Rewind, Trail
from botkit.reads import Found
from bots.indexer.cow.orders import owner_of
from bots.indexer.cow.params import signed_params
from bots.indexer.facts import Answers, Fact, History, Logged, Polled, Tick
from bots.indexer.policies import Moment
from bots.indexer.store import owners
from bots.indexer.store.creations import Creations, new_order
from bots.indexer.store.orders import NewOrder, Orders
from bots.indexer.store.rows import Row, Rows, trail_columns
from bots.indexer.store.summaries import summarise
from bots.indexer.store.tables import creations, cursors, generators, transactions

_GAP_SECONDS = 60


@define
class Recording:
    rows: Rows
    start_block: int
    _orders: Orders = field(init=False)
    _creations: Creations = field(init=False)

    def __attrs_post_init__(self) -> None:
        self._orders = Orders(self.rows)
        self._creations = Creations(self.rows, self._orders)

    def record(self, fact: Fact | Rewind) -> Counter[str]:
        """Returns how many orders came to each status."""
        # Clients sync by `updatedAtBlock`, and may have seen the newest block's changes already.
        self.rows.stamp = self.rows.cursor.get("highest_block", 0) + 1
        match fact:
            case Logged():
                self._logged(fact)
            case Rewind(trail):
                self._rewind(trail)
            case Polled() if fact.rewinds == self.rows.cursor["rewinds"]:
                self._checked(fact)
                self._polled(fact)
            case Answers(asked) if asked.rewinds == self.rows.cursor["rewinds"]:
                self._orders.answer(fact.orders, asked.head)
                owners.enrich(self.rows, fact.flash_loans)
            case History(asked) if asked.rewinds == self.rows.cursor["rewinds"]:
                self._history(fact)
            case Tick():
                self._creations.extend()
        summarise(self.rows, self._orders.touched)
        return self._orders.changes

    def _logged(self, logged: Logged) -> None:
        rows, head, tip = self.rows, logged.step.head, logged.step.trail.tip
        assert tip
        if not rows.cursor:
            first = {
                "start_block": self.start_block,
                "highest_block": 0,
                "rewinds": 0,
                "backfilled": False,
            }
            rows.cursor.update(first, trail=[], head_block=0, head_time=0)
            rows.insert(cursors, [rows.cursor])
        self._move(
            logged.step.trail,
            head_block=head.number,
            head_time=head.timestamp,
            highest_block=max(rows.cursor["highest_block"], tip.number),
            backfilled=rows.cursor["backfilled"] or tip.number == head.number,
        )
        rows.stamp = max(rows.stamp, tip.number)
        logs = [each.log for each in logged.created] + [each.log for each in logged.proxies]
        times = {number: block.timestamp for number, block in logged.step.blocks.items()}
        rows.insert(
            transactions,
            [
                {
                    "hash": to_hex(log.transaction_hash),
                    "block_number": log.block_number,
                    "block_timestamp": times[log.block_number],
                }
                for log in logs
            ],
        )
        self._creations.add(logged.created)
        owners.add_proxies(rows, logged.proxies)
        owners.add_flash_loans(rows, logged.flash_loans)
        proxied = owners.mapped(rows, {to_hex(each.owner) for each in logged.created})
        owners.resolve(rows, proxied | {to_hex(each.address) for each in logged.proxies})

    def _rewind(self, trail: Trail) -> None:
        to = Moment(trail.tip.number, trail.tip.timestamp) if trail.tip else Moment(-1, 0)
        backfilled = self.rows.cursor["backfilled"] and trail.tip is not None
        rewinds = self.rows.cursor["rewinds"] + 1
        self._move(
            trail, head_block=to.block, head_time=to.time, rewinds=rewinds, backfilled=backfilled
        )
        self._creations.rewind(to.block)
        self._orders.rewind(to)
        owners.rewind(self.rows, to.block)
        self.rows.delete(transactions, transactions.c.block_number > to.block)

    def _move(self, trail: Trail, **columns: object) -> None:
        tip = trail.tip
        columns |= {
            **trail_columns(trail),
            "block": tip and tip.number,
            "time": tip and tip.timestamp,
        }
        self.rows.cursor.update(columns)
        self.rows.update(cursors, [columns])

    def _open_creations(self, ids: list[str], at: Mark) -> dict[str, Row]:
        return {
            row["id"]: row
            for row in self.rows.among(creations.c.id, ids)
            if row["ended_block"] is None and row["renewed_block"] <= at.number
        }

    def _checked(self, polled: Polled) -> None:
        stored = self._open_creations([check.creation_id for check in polled.checks], polled.at)
        removed, verified = [], []
        for check in (check for check in polled.checks if check.creation_id in stored):
            creation = stored[check.creation_id]
            if not check.authorised:
                removed.append(creation)
            elif check.cabinet not in (None, creation["start"]):
                self._creations.restart(creation, check.cabinet or 0, polled.at)
            elif creation["verified_block"] is None:
                verified.append({"id": creation["id"], "verified_block": polled.at.number})
                self._orders.touched.add(creation["generator_id"])
        self.rows.update(creations, verified)
        self._creations.end(removed, polled.at, "removal")
        self._creations.reread_history([each["generator_id"] for each in removed])

    def _polled(self, polled: Polled) -> None:
        rows, at, verdicts = self.rows, polled.at, polled.verdicts or {}
        for id_, creation in self._open_creations(list(verdicts), at).items():
            verdict, generator_id = verdicts[id_], creation["generator_id"]
            columns = {
                "event_id": generator_id,
                "last_check_block": at.number,
                "last_poll_result": verdict.result,
                "consecutive_try_next_block": verdict.misses,
                "next_check_block": verdict.next_block,
                "next_check_timestamp": verdict.next_time,
            }
            (generator,) = rows.among(generators.c.event_id, [generator_id])
            if _overdue(generator, at, polled.block_seconds):
                self._creations.reread_history([generator_id])
            rows.update(generators, [columns])
            if verdict.finished:
                rows.update(creations, [{"id": id_, "finished_block": at.number}])
                self._orders.touched.add(generator_id)
            if verdict.order:
                uid = verdict.order.uid(rows.chain.id, from_hex(generator["owner"]))
                self._orders.add(
                    [
                        new_order(
                            creation, uid, verdict.order, at.timestamp, (at.timestamp, at.number)
                        )
                    ]
                )

    def _history(self, history: History) -> None:
        rows = self.rows
        waiting = rows.among(generators.c.event_id, history.generator_ids)
        newest = {
            row["id"]: row
            for row in rows.among(creations.c.id, [g["creation_id"] for g in waiting])
        }
        by_key = {
            (from_hex(g["owner"]), from_hex(g["hash"])): newest[g["creation_id"]] for g in waiting
        }
        found = [
            (order, by_key[key])
            for order in history.orders
            if (params := signed_params(order.signature))
            and (key := (owner_of(order.uid), params.hash)) in by_key
        ]
        self._orders.add(
            [
                NewOrder(
                    c,
                    o.uid,
                    (o.sell_amount, o.buy_amount, o.fee_amount),
                    o.created_at,
                    o.created_at,
                    c["block_number"],
                )
                for o, c in found
            ]
        )
        self._orders.answer({order.uid: Found(order) for order, _ in found}, history.asked.head)
        progress = {
            "history_offset": history.next_offset or 0,
            "history_backfilled": history.next_offset is None,
        }
        rows.update(generators, [{"event_id": each["event_id"], **progress} for each in waiting])


def _overdue(generator: Row, at: Mark, block_seconds: float) -> bool:
    """Whether it went unpolled for long enough to have yielded an order that nobody saw."""
    if generator["last_check_block"] is None:
        return False
    if (due_at := generator["next_check_timestamp"]) is not None:
        return bool(at.timestamp - due_at > _GAP_SECONDS)
    return (at.number - (generator["next_check_block"] or 0)) * block_seconds > _GAP_SECONDS
