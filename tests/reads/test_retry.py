"""Which failures a read retries, how long it waits, and what its errors show."""

import logging
import traceback
from email.utils import formatdate
from math import inf

import httpx
import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from botkit import now
from botkit.config import Secret
from botkit.reads import ProviderError, RetryPolicy
from botkit.reads.policy import parse_retry_after
from botkit.testing import Provider, capture_events, rate_limited, simulated
from botkit.testing.strategies import provider_failures, retry_policies
from tests.support.http import client, value


@pytest.mark.parametrize(
    "fault", [408, 429, 500, 502, 503, 504, "reset", "hang", "drip", "cut", "html", "lost_reply"]
)
@simulated
async def test_a_transient_failure_is_retried(fault):
    provider = Provider.scripted({"value": 1234567890})
    provider.fail_next(fault, fault)
    with capture_events() as events:
        assert await client(provider).read("/", value) == 1234567890
    assert provider.requests == 3
    assert [(event.name, event.level) for event in events] == [("read.retry", "warning")] * 2


@pytest.mark.parametrize("status", [301, 400, 401, 403, 404])
@simulated
async def test_other_statuses_fail_at_once(status):
    provider = Provider.scripted({"value": 1})
    provider.fail_next(status)
    with pytest.raises(ProviderError) as raised:
        await client(provider).read("/", value)
    assert (raised.value.status, provider.requests) == (status, 1)


@simulated
async def test_a_foreign_exception_passes_through_untouched():
    async def broken(request):
        raise ZeroDivisionError

    provider = Provider(broken)
    with pytest.raises(ZeroDivisionError):
        await client(provider).read("/", value)
    assert provider.requests == 1


@simulated
async def test_exhaustion_raises_the_last_error_with_its_fields():
    provider = Provider.scripted({"value": 1})
    provider.fail_next(500, "reset", 503)
    with capture_events() as events, pytest.raises(ProviderError) as raised:
        await client(provider).read("/", value)
    fields = {"provider": "api", "kind": "status", "status": 503, "code": None}
    assert raised.value.fields == fields
    assert (events[-1].name, events[-1].level) == ("read.unavailable", "error")
    assert events[-1].fields.items() >= fields.items()
    assert 0.75 <= trio.current_time() <= 1.5


@pytest.mark.parametrize(("draw", "waits"), [(0, [0.25, 0.5, None]), (1, [0.5, 1.0, None])])
def test_waits_at_both_jitter_extremes(draw, waits):
    assert [RetryPolicy().wait(failures, 0, None, draw) for failures in (1, 2, 3)] == waits
    assert RetryPolicy(attempts=99).wait(50, 0, None, draw) == 2 + 2 * draw


@given(
    retry_policies(),
    st.integers(1, 12),
    st.floats(0, 99),
    st.none() | st.floats(0, 600),
    st.floats(0, 1),
)
def test_no_wait_passes_the_cap_the_budget_or_the_attempts(policy, failures, elapsed, asked, draw):
    wait = policy.wait(failures, elapsed, asked, draw)
    budget = inf if policy.budget_seconds is None else policy.budget_seconds
    if wait is None:  # it gives up only for a reason
        assert failures >= policy.attempts or elapsed + policy.longest_wait_seconds > budget
    else:
        assert failures < policy.attempts
        assert 0 <= wait <= policy.longest_wait_seconds
        assert elapsed + wait <= budget


@given(provider_failures())
@simulated
async def test_no_failure_is_a_value_or_shows_a_url_or_body(fault):
    provider = Provider.scripted({"value": 1234567890})
    provider.fail(fault)
    with capture_events() as events, pytest.raises(ProviderError) as raised:
        await client(provider).read("/", value)
    error = raised.value
    assert error.__cause__ is error.__context__ is None
    shown = "".join([repr(error), *traceback.format_exception_only(error), repr(events)])
    assert not any(word in shown for word in ("SECRETKEY", "hunter2", "invalid", "words that"))


@simulated
async def test_httpx_logs_no_url_even_at_debug_level(caplog):
    with caplog.at_level(logging.DEBUG):
        assert await client(Provider.scripted({"value": 1})).read("/", value) == 1
    assert "SECRETKEY" not in caplog.text


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("120", 120),
        ("0", 0),
        ("9" * 400, 600),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 37),
        ("Sunday, 06-Nov-94 08:49:37 GMT", 37),
        ("Sun Nov  6 08:49:37 1994", 37),
        *((junk, None) for junk in ("Sun, 06 Nov 1994 08:48:00 GMT", "-1", "1.5", "soon", "", "²")),
    ],
)
def test_retry_after(header, seconds):
    assert parse_retry_after(header, now=784111740) == seconds


@simulated
async def test_retry_after_is_honoured_as_seconds_and_as_a_date():
    provider = Provider.scripted({"value": 1})
    provider.fail_next(rate_limited(3), rate_limited(formatdate(now() + 5, usegmt=True)))
    assert await client(provider).read("/", value) == 1
    assert trio.current_time() == 5


@simulated
async def test_the_rest_of_a_long_retry_after_is_a_cooldown():
    provider = Provider.scripted({"value": 1})
    provider.fail_next(*[rate_limited(100)] * 3)
    http = client(provider)
    with pytest.raises(ProviderError):
        await http.read("/", value)
    assert trio.current_time() == 8
    await trio.sleep(99)
    with pytest.raises(ProviderError, match="cooldown"):
        await http.read("/", value)
    assert provider.requests == 3
    await trio.sleep(1)
    assert await http.read("/", value) == 1


@simulated
async def test_a_client_for_cancels_ignores_cooldowns():
    provider = Provider.scripted({"value": 1})
    provider.fail_next(*[rate_limited(100)] * 3)
    http = client(provider, cooldowns=False)
    with pytest.raises(ProviderError):
        await http.read("/", value)
    assert await http.read("/", value) == 1


@simulated
async def test_a_dripping_body_meets_the_deadline_of_the_whole_call():
    provider = Provider.scripted({"value": 1234567890})
    provider.fail("drip")
    with pytest.raises(ProviderError, match="timeout"):
        await client(provider, retry=RetryPolicy(attempts=1), timeout_seconds=3).read("/", value)
    assert trio.current_time() == 3


@simulated
async def test_a_body_past_the_limit_is_refused():
    provider = Provider.scripted({"value": 1, "padding": "x" * 2000})
    with pytest.raises(ProviderError, match="too large"):
        await client(provider, max_response_bytes=1000).read("/", value)
    assert provider.requests == 1


@simulated
async def test_deeply_nested_json_is_malformed_and_no_crash(signer):
    provider = Provider.scripted(None)
    provider.fail(httpx.Response(200, content=b"[" * 500_000))
    with pytest.raises(ProviderError, match="malformed"):
        await client(provider).read("/", value)


@simulated
async def test_a_reply_that_a_cache_has_kept_too_long_is_asked_for_past_the_cache():
    async def cdn(request):
        fresh = obedient and request.headers.get("cache-control") == "no-cache"
        return httpx.Response(200, json={"value": fresh}, headers={"age": "0" if fresh else "300"})

    obedient, http = True, client(cdn, max_age_seconds=30)
    assert await http.read("/", value) == 1
    obedient = False
    with pytest.raises(ProviderError, match="stale"):
        await http.read("/", value)


@simulated
async def test_secret_headers_go_with_every_request():
    async def echo(request):
        return httpx.Response(200, json=request.headers["x-api-key"])

    http = client(echo, headers={"x-api-key": Secret("open sesame\n")})
    assert await http.read("/", str) == "open sesame"
