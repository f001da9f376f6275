"""A client with several URLs."""

import httpx
import pytest
import trio

from botkit.config import Secret
from botkit.reads import ProviderError
from botkit.testing import Provider, rate_limited, simulated
from tests.support.http import client, value


def two_hosts():
    hosts = {
        "a.invalid": Provider.scripted({"value": 1}),
        "b.invalid": Provider.scripted({"value": 2}),
    }
    urls = (Secret(f"http://{host}") for host in hosts)
    return client(lambda request: hosts[request.url.host](request), *urls), *hosts.values()


@pytest.mark.parametrize("fault", [403, 503, "reset", rate_limited(500)])
@simulated
async def test_any_failure_fails_over_at_once_and_stays_there(fault):
    http, first, _ = two_hosts()
    first.fail(fault)
    assert [await http.read("/", value), await http.read("/", value)] == [2, 2]
    assert (first.requests, trio.current_time()) == (1, 0)


@simulated
async def test_failover_shares_the_attempts_of_the_one_retry_layer():
    http, first, second = two_hosts()
    first.fail(503)
    second.fail(503)
    with pytest.raises(ProviderError):
        await http.read("/", value)
    assert first.requests + second.requests == 3


async def with_the_first_silent():
    http, first, second = two_hosts()
    first.fail("hang", seconds=1000)
    assert await http.read("/", value) == 2
    return http, first, second


@simulated
async def test_a_blip_sends_no_read_back_to_a_url_that_timed_out():
    http, first, second = await with_the_first_silent()
    second.fail_next(503, "reset")
    assert [await http.read("/", value), await http.read("/", value)] == [2, 2]
    assert first.requests == 1


@pytest.mark.parametrize("fault", [403, 503, "hang", rate_limited(500)])
@simulated
async def test_a_url_that_timed_out_is_still_tried_before_a_read_gives_up(fault):
    http, first, second = await with_the_first_silent()
    first.recover()
    second.fail(fault)
    assert [await http.read("/", value), await http.read("/", value)] == [1, 1]
    assert second.requests == 1 + (1 if fault in (403, "hang") else 3)


@simulated
async def test_a_blip_at_the_last_attempt_does_not_hide_that_a_node_only_lags():
    def parse(reply):
        raise ProviderError("api", "lagging")

    http = client(provider := Provider.scripted({"value": 1}))

    async def blip_at_the_third(request, inner):
        return httpx.Response(408) if provider.requests == 3 else await inner(request)

    provider.intercept(blip_at_the_third)
    with pytest.raises(ProviderError, match="lagging"):
        await http.read("/", parse)
    assert provider.requests == 3
