"""The indexer's API over HTTP: requests per second of CPU, and each query as the data grows."""

import json
import os
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import sqlalchemy as sa

from benchmarks.timing import seconds
from botkit.config import Secret
from bots.indexer.store.database import Database
from bots.indexer.store.tables import cursors, generators, orders, transactions
from tests.support.cow import PAGE, PARTS, TWAPS, fill_database
from tests.support.processes import started

_CLIENTS = 50
_OWNERS = 20
_TWAPS = 10 * _OWNERS  # of five parts each, so a thousand orders
_IDS = {"event_id", "conditional_order_generator_id"}
_HASHES = {"owner", "resolved_owner", "order_uid", "hash", "tx_hash"}
_GROWING = {"creation_date", "valid_to", "updated_at_block", "block_number"}
_ORDER = "orderUid status sellAmount validTo executedSellAmount updatedAtBlock"


def store_orders(url, thousands):
    """The indexer stores a thousand, and SQL copies them to other owners and earlier times."""

    def copied(column, copy):
        if column.name in _IDS:
            return sa.literal(f"{10**6 - copy:07}").concat(sa.func.substr(column, 8))
        if column.name in _HASHES:
            return sa.literal(f"0x{copy * 40_503 % 2**24:06x}").concat(sa.func.substr(column, 9))
        return column - 3000 * copy if column.name in _GROWING else column

    def multiply(connection):
        for table in (transactions, generators, orders):
            originals = table.select().into("originals", temporary=True)
            connection.execute(originals)
            for copy in range(1, thousands):
                rows = sa.select(*(copied(column, copy) for column in originals.table.c))
                connection.execute(table.insert().from_select(list(table.c), rows))
            originals.table.drop(connection)
        connection.execute(cursors.update().values(backfilled=True))

    with closing(Database(Secret(url), Path())) as database:
        fill_database(database, _TWAPS, _OWNERS)
        database.write(leader := database.lead(1), multiply)
        database.resign(leader)


@contextmanager
def api_of(thousands):
    """`start --api-only` on so many thousand orders. Yields its process id and its port."""
    with tempfile.TemporaryDirectory() as home:
        store_orders(url := f"sqlite:///{home}/indexer.db", thousands)
        environ = {"PATH": os.environ["PATH"], "XDG_STATE_HOME": home, "DATABASE_URL": url}
        with started("indexer", "start", "--api-only", "--port", 0, env=environ) as bot:
            yield bot.process.pid, bot.until("http.serving")["port"]


class Client(HTTPConnection):
    """It costs far less CPU than httpx, which leaves the cores to the server."""

    def __init__(self, port):
        super().__init__("127.0.0.1", port)

    def fetch(self, path, body=None):
        self.request("POST" if body else "GET", path, body)
        reply = self.getresponse()
        text = reply.read()
        assert reply.status == 200, text
        return text

    def query(self, query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        return json.loads(self.fetch("/graphql", body))["data"]


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def owner(number):
    return f"0x{number % _OWNERS + 1:040x}"


def requests_per_cpu_second(pid, port, rounds):
    """Each client asks for an owner's ten TWAPs, and then for the five parts of one."""

    def browse(number, rounds):
        with closing(Client(port)) as client:
            for turn in range(rounds):
                found = client.query(TWAPS, resolvedOwner=owner(number + turn), **PAGE)
                event_id = found["twapOrders"]["items"][turn % 10]["eventId"]
                parts = client.query(PARTS, parentEventId=event_id, **PAGE)
                assert len(parts["partOrders"]["items"]) == 5

    browse(0, rounds=1)  # the first request builds the schema
    before = cpu_seconds(pid)
    with ThreadPoolExecutor(_CLIENTS) as clients:
        list(clients.map(browse, range(_CLIENTS), [rounds] * _CLIENTS))
    return round(2 * _CLIENTS * rounds / (cpu_seconds(pid) - before))


def typical_requests(client):
    def orders_page(arguments, more=""):
        query = f"{{ page: discreteOrders({arguments}) {{ items {{ {_ORDER} }} {more} }} }}"
        return lambda: client.query(query)["page"]

    def get(path):
        return lambda: client.fetch(path)

    twap = client.query(TWAPS, resolvedOwner=owner(0), **PAGE)["twapOrders"]["items"][0]
    newest = 'orderBy: "creationDate" orderDirection: "desc"'
    middle = orders_page(f"{newest} offset: 500", "pageInfo { endCursor }")()
    uid, cursor = middle["items"][0]["orderUid"], middle["pageInfo"]["endCursor"]
    changed = f'where: {{ updatedAtBlock_gte: "{twap["updatedAtBlock"]}" }}'
    nested = f"items {{ eventId discreteOrders {{ totalCount items {{ {_ORDER} }} }} }}"
    return {
        "by_owner": get(f"/api/orders/by-owner/{owner(0)}"),
        "by_owner_filtered": get(f"/api/orders/by-owner/{owner(0)}?chainId=1&status=fulfilled"),
        "execution_summary": get(f"/api/generator/{twap['eventId']}/execution-summary?chainId=1"),
        "sync_progress": get("/api/sync-progress"),
        "status": get("/status"),
        "ready": get("/ready"),
        "sdk_twaps": lambda: client.query(TWAPS, resolvedOwner=owner(0), **PAGE),
        "sdk_parts": lambda: client.query(PARTS, parentEventId=twap["eventId"], **PAGE),
        "order_by_uid": orders_page(f'where: {{ orderUid: "{uid}" }}'),
        "order_by_prefix": orders_page(f'where: {{ orderUid_starts_with: "{uid[:14]}" }}'),
        "first_orders": orders_page("limit: 50"),
        "newest_orders": orders_page(newest),
        "after_a_cursor": orders_page(f'{newest} after: "{cursor}"'),
        "changed_orders": orders_page(changed, "totalCount"),
        "changed_generators": lambda: client.query(
            f"{{ conditionalOrderGenerators({changed}) {{ {nested} }} }}"
        ),
        "open_orders": orders_page("where: { status: open }", "totalCount"),
        "candidates": lambda: client.query("{ candidateDiscreteOrders { items { orderUid } } }"),
        "count_orders": lambda: client.query("{ discreteOrders { totalCount } }"),
    }


def milliseconds(thousands):
    with api_of(thousands) as (_, port), closing(Client(port)) as client:
        return {
            name: round(1000 * statistics.median(seconds(request) for _ in range(5)), 1)
            for name, request in typical_requests(client).items()
        }


def measure(tiny):
    with api_of(1 if tiny else 10) as (pid, port):
        return {"api_requests_per_cpu_s": requests_per_cpu_second(pid, port, 1 if tiny else 40)}


def measure_long(tiny):
    small, large = milliseconds(1), milliseconds(2 if tiny else 1000)
    return {f"api_{name}_ms_at_1k_and_1m": [small[name], large[name]] for name in small}
