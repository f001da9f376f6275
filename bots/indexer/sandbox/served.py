"""Judges what the API serves, by what is stored."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from botkit.abi import short, to_hex
from botkit.testing import Process
from bots.indexer.api.queries import OwnerQuery, orders_by_owner
from bots.indexer.sandbox.stored import Snapshot
from bots.indexer.tree import open_database


def misserved(process: Process, stored: Snapshot) -> Iterator[str]:
    """Complaints unless the API shows each owner, and each user behind one, just its orders."""
    expected = defaultdict[bytes, list[tuple[str, str, int]]](list)
    for uid, order in stored.orders.items():
        generator = stored.generators[order.generator_id]
        for address in dict.fromkeys((generator.owner, generator.user)):
            expected[address] += [(to_hex(uid), order.status, order.sold)] if order.status else []
    with open_database(process.config, process.folder.path) as database:
        for address, orders in expected.items():
            query = partial(orders_by_owner, asked=OwnerQuery(to_hex(address)))
            served = [
                (order.order_uid, order.status, int(order.executed_sell_amount or 0))
                for order in database.read_now(query).orders
            ]
            if sorted(served) != sorted(orders):
                yield f"{short(address)} is not served the orders that are stored for it"
