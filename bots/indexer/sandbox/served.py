"""Judges what the API serves, by what is stored."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from botkit.abi import short, to_hex
from botkit.testing import Process
from bots.indexer.api.rest import orders_by_owner
from bots.indexer.sandbox.stored import Snapshot
from bots.indexer.tree import open_database


def misserved(process: Process, stored: Snapshot) -> Iterator[str]:
    """Each owner, and each user behind one, is shown its orders and no others."""
    expected = defaultdict[bytes, list[tuple[str, str, int]]](list)
    for uid, order in stored.orders.items():
        generator = stored.generators[order.generator_id]
        for address in dict.fromkeys((generator.owner, generator.user)):
            expected[address] += [(to_hex(uid), order.status, order.sold)] if order.status else []
    no_filters: Any = dict.fromkeys(("chain_id", "status", "address_type", "limit", "offset"))
    with open_database(process.config, process.folder.path) as database:
        for address, orders in expected.items():
            query = partial(
                orders_by_owner, _config=process.config, owner=to_hex(address), **no_filters
            )
            served = [
                (order["orderUid"], order["status"], int(order["executedSellAmount"] or 0))
                for order in database.read_now(query)["orders"]
            ]
            if sorted(served) != sorted(orders):
                yield f"{short(address)} is not served the orders that are stored for it"
