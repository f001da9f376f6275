"""The orderbook's client: retries, pacing, and the difference between absent and unavailable."""

import json
from email.utils import formatdate

import httpx
import pytest
import trio

from botkit import now
from botkit.abi import to_hex
from botkit.config import Secret
from botkit.reads import Absent, Found, Unavailable
from botkit.testing import Provider, capture_events, network, rate_limited, simulated
from bots.indexer.clients.orderbook import Orderbook, orderbook_client

A, B = bytes([1] * 56), bytes([2] * 56)


def order(uid=A, **changes):
    amounts = ("sellAmount", "buyAmount", "feeAmount", "executedSellAmount", "executedBuyAmount")
    usual = {
        "uid": to_hex(uid),
        "status": "open",
        "kind": "sell",
        "creationDate": "2026-01-01T00:00:00Z",
    }
    return {**usual, **dict.fromkeys(amounts, "1"), **changes}


def connect(provider):
    with network(provider):
        return Orderbook(orderbook_client("mainnet", Secret("http://book.invalid/mainnet"), 5))


async def kinds(provider):
    return [type(lookup) for lookup in (await connect(provider).by_uids([A, B])).values()]


@pytest.mark.parametrize(
    ("header", "waited"),
    [
        (lambda: 1, 1),
        (lambda: formatdate(now() + 2, usegmt=True), 2),
        (lambda: 600, 2),
        (lambda: "junk", 0.25),
    ],
    ids=["seconds", "date", "capped", "junk"],
)
@simulated
async def test_a_429_then_a_success(header, waited):
    provider = Provider.scripted([{"order": order()}])
    provider.fail_next(rate_limited(header()))
    with capture_events() as events:
        assert await kinds(provider) == [Found, Absent]
    assert trio.current_time() == waited
    ((name, level, fields),) = [(event.name, event.level, event.fields) for event in events]
    assert name == "ob:retry"
    assert level == "warning"
    assert fields["endpoint"] == "by_uids"
    assert fields["status"] == 429


@simulated
async def test_no_wait_starts_that_would_end_past_the_budget():
    provider = Provider.scripted([])
    provider.latency_seconds = 0.5
    provider.fail(rate_limited(2))
    assert await kinds(provider) == [Unavailable] * 2
    assert (provider.requests, trio.current_time()) == (2, 3)


@pytest.mark.parametrize(
    ("fault", "requests"), [(429, 3), (500, 3), (503, 3), (403, 1), (404, 1), (413, 1)]
)
@simulated
async def test_a_lasting_failure_is_unavailable_and_never_absent(fault, requests):
    provider = Provider.scripted([])
    provider.fail(fault)
    with capture_events() as events:
        assert await kinds(provider) == [Unavailable] * 2
    assert provider.requests == requests
    assert events[-1].name == "ob:unavailable"
    assert events[-1].level == "error"
    assert events[-1].fields["status"] == fault


@simulated
async def test_the_cooldown_is_kept():
    provider = Provider.scripted([])
    provider.fail(rate_limited(60), seconds=5)
    book = connect(provider)
    for _ in range(6):
        assert isinstance((await book.by_uids([A]))[A], Unavailable)
        await trio.sleep(10)
    assert (await book.by_uids([A]), provider.requests) == ({A: Absent()}, 4)


@simulated
async def test_an_empty_200_is_plain_absence():
    with capture_events() as events:
        assert await kinds(Provider.scripted([])) == [Absent, Absent]
    assert not events


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ([{"error": {"uid": to_hex(A), "description": "oops"}}], [Unavailable, Absent]),
        ([{"order": order(status="quantum")}], [Unavailable, Absent]),
        ([{"order": order(executedSellAmount="1e9")}], [Unavailable, Absent]),
        ([order()], [Unavailable, Absent]),
        ([{"order": order()}, None], [Found, Unavailable]),
    ],
    ids=["error item", "new status", "bad amount", "unwrapped", "null item"],
)
@simulated
async def test_what_does_not_parse_is_unknown_and_counted(reply, expected):
    with capture_events() as events:
        assert await kinds(Provider.scripted(reply)) == expected
    assert [(event.name, event.fields["items"]) for event in events] == [("ob:unreadable", 1)]


@simulated
async def test_many_uids_go_128_at_a_time_and_at_most_five_requests_a_second():
    sent = []

    async def note(request):
        sent.append((trio.current_time(), len(json.loads(request.content)), len(request.content)))
        return httpx.Response(200, json=[])

    assert len(await connect(note).by_uids([n.to_bytes(56) for n in range(3277)])) == 3277
    times, counts, sizes = zip(*sent, strict=True)
    assert max(counts) == 128
    assert sum(counts) == 3277
    assert max(sizes) <= 16 * 1024
    assert all(later - earlier > 1 for earlier, later in zip(times, times[5:], strict=False))


def test_a_lookup_has_no_truth_value():
    with pytest.raises(TypeError, match="three cases"):
        bool(Unavailable("down"))
