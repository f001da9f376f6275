"""Keeping to a provider's request rate."""

import pytest
import trio

from botkit.testing import Provider, simulated
from tests.support.http import client, value


@simulated
async def test_pacing_spaces_out_concurrent_requests():
    http = client(Provider.scripted({"value": 1}), requests_per_second=5)
    async with trio.open_nursery() as nursery:
        for _ in range(11):
            nursery.start_soon(http.read, "/", value)
    assert trio.current_time() == pytest.approx(2)


@simulated
async def test_a_burst_goes_at_once_and_the_rest_is_paced():
    http = client(Provider.scripted({"value": 1}), requests_per_second=2, burst=10)
    for sent in range(10):
        assert http.spare_requests == 10 - sent
        await http.read("/", value)
    assert trio.current_time() == 0
    for _ in range(10):
        await http.read("/", value)
    assert trio.current_time() == 5
