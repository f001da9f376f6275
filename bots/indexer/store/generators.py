"""Rows of `tables.generators`, and the orders that follow from their parameters alone."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from attrs import evolve, frozen

from botkit.abi import from_hex
from botkit.chain import Log
from bots.indexer.cow.handlers import decode_input
from bots.indexer.cow.params import Params
from bots.indexer.cow.twap import Twap
from bots.indexer.policies import Creation, Schedule
from bots.indexer.policies.generators import last_valid_to, sole_order
from bots.indexer.store.changes import Changes
from bots.indexer.store.order_records import NewOrder

_BEYOND_ANY_INDEX = 10**10
_FIRST_LEAF = 500_000


@frozen
class GeneratorIdentity:
    """Which generator it is, and its newest creation. Unlike a `Generator`, it is always small."""

    event_id: str
    creation_id: str
    owner: str
    hash: str
    merkle_root: str | None

    @property
    def key(self) -> tuple[str, str, bool]:
        """The same parameters can be a single order and under a root, and each ends on its own."""
        return self.owner, self.hash, self.merkle_root is not None


@frozen
class Generator(GeneratorIdentity):
    """A generator with its parameters. Its input may be megabytes, so fetch one at a time."""

    handler: str
    salt: str
    static_input: str
    order_type: str
    decoded_params: Mapping[str, Any] | None
    decode_error: str | None

    def fields(self, chain_id: int) -> Mapping[str, Any]:
        """Its decoded input, with what was read from its handler."""
        params = Params(from_hex(self.handler), from_hex(self.salt), from_hex(self.static_input))
        fields = dict(decode_input(chain_id, params).fields or {})
        if self.order_type == "CirclesBackingOrder" and self.decoded_params:
            fields["sellToken"] = from_hex(self.decoded_params["sellToken"])
            fields["sellAmount"] = int(self.decoded_params["sellAmount"])
        return fields


@frozen
class NewGenerator(Generator):
    """The rest of the row, as it is first stored."""

    resolved_owner: str
    tx_hash: str
    block_number: int
    updated_at_block: int
    all_candidates_known: bool
    history_backfilled: bool
    last_poll_result: str | None
    additional_data: Mapping[str, str] | None
    status: str = "Active"
    consecutive_try_next_block: int = 0


def event_ids(
    chain_id: int, logs: Iterable[tuple[Log, int]], *, leaves: bool = False
) -> Iterator[str]:
    """The reference indexer's ids, which sort by time, for whole blocks' logs with their times.

    Some nodes give several logs one index, and the `leaves` of a root share its log. Each repeat is
    counted in digits that no index reaches.
    """
    repeats = Counter[str]()
    for log, time in logs:
        place = f"{time:010}{chain_id:016}{log.block_number:016}{log.transaction_index:016}5"
        first_id = f"{place}{log.index:016}"
        repeat = repeats[first_id] + (_FIRST_LEAF if leaves else 0)
        yield f"{place}{repeat * _BEYOND_ANY_INDEX + log.index:016}"
        repeats[first_id] += 1


def with_more_parts(
    changes: Changes, generator: Generator, fields: Mapping[str, Any], creation: Creation, most: int
) -> tuple[Creation, list[NewOrder]]:
    """A computed type's next orders, and the creation once it has come that far."""
    chain_id, owner, since = changes.rows.chain.id, from_hex(generator.owner), creation.moment
    if not fields:
        return evolve(creation, more_at=None, runs_until=0), []
    if generator.order_type != "TWAP":
        sole = sole_order(generator.order_type, fields, owner)
        new = NewOrder.yielded(creation, sole.uid(chain_id, owner), sole, creation.time, since)
        return evolve(creation, more_at=None, runs_until=sole.valid_to), [new]
    twap = Twap.of(fields, creation.start)
    schedule = Schedule(twap, creation.time, creation.next_part)
    parts, schedule = schedule.more(changes.head.time, creation.ended_time, most)
    due_at = schedule.due_at(creation.ended_time)
    creation = evolve(
        creation,
        next_part=schedule.next_index,
        more_at=None if due_at is None else max(due_at, creation.more_at or creation.time),
        runs_until=last_valid_to(twap),
    )
    return creation, [
        NewOrder.yielded(
            creation, part.order.uid(chain_id, owner), part.order, part.opens_at, since
        )
        for part in parts
    ]
