"""Credentials, methods and writes."""

import httpx
import pytest

from botkit.config import Secret
from botkit.reads import HttpClient, ProviderError, RetryPolicy
from botkit.testing import network

MAIN, SPARE = "https://main.invalid", "https://spare.invalid"
CREDENTIALS = {"headers": {"x-api-key": Secret("k1")}, "auth": httpx.BasicAuth("me", "k2")}


def client(answer, *urls, **options):
    """A client, and the list of the requests that it makes."""
    requests = []

    async def handler(request):
        requests.append(request)
        return answer(request)

    with network(handler):
        return HttpClient("api", *map(Secret, urls or [MAIN]), **options), requests


def same(reply):
    return reply


@pytest.mark.parametrize(
    ("fallback", "is_trusted"),
    [
        (f"{MAIN}:443/v2", True),
        (SPARE, False),
        (f"{MAIN}:8443", False),
        ("http://main.invalid", False),
    ],
)
async def test_credentials_go_only_to_the_first_urls_origin(autojump_clock, fallback, is_trusted):
    once = RetryPolicy(attempts=1)
    http, requests = client(
        lambda _: httpx.Response(503), MAIN, fallback, retry=once, **CREDENTIALS
    )
    with pytest.raises(ProviderError):
        await http.read("/", same)
    carried = [
        [name in sent.headers for name in ("x-api-key", "authorization")] for sent in requests
    ]
    assert carried == [[True, True], [is_trusted, is_trusted]]


async def test_a_redirect_is_not_followed():
    moved = httpx.Response(307, headers={"location": SPARE})
    http, requests = client(lambda _: moved, **CREDENTIALS)
    for send in (http.read, http.write):
        with pytest.raises(ProviderError, match="307"):
            await send("/", same)
    assert [request.url.host for request in requests] == ["main.invalid"] * 2


class Token(httpx.Auth):
    requires_response_body = True

    def auth_flow(self, request):
        reply = yield httpx.Request("POST", f"{MAIN}/token?secret=hunter2")
        request.headers["authorization"] = reply.raise_for_status().json()["token"]
        yield request


async def test_an_auth_may_fetch_a_token_and_its_failures_are_the_providers(autojump_clock):
    replies = [httpx.Response(503), httpx.Response(200, text="hunter2")]
    replies += [httpx.Response(200, json={"token": "t"}), httpx.Response(200, json=7)]
    replies += [httpx.Response(401)]
    http, requests = client(lambda _: replies.pop(0), auth=Token())
    assert await http.read("/", int) == 7
    assert requests[-1].headers["authorization"] == "t"
    with pytest.raises(ProviderError, match=r"^api failed \(HTTP status 401\)$") as raised:
        await http.read("/", int)
    assert raised.value.__context__ is None


async def test_a_read_of_any_method_is_retried(autojump_clock):
    replies = [httpx.Response(503), httpx.Response(200, json=7)]
    http, requests = client(lambda _: replies.pop(0))
    assert await http.read("/limit", int, method="PUT", body=7) == 7
    assert [(request.method, request.content) for request in requests] == [("PUT", b"7")] * 2


async def test_a_write_goes_to_every_host_and_may_have_no_reply(autojump_clock):
    http, requests = client(lambda _: httpx.Response(204), MAIN, SPARE)
    assert await http.write("/orders", same, method="DELETE", params={"id": 1}) is None
    assert sorted(f"{request.method} {request.url}" for request in requests) == [
        f"DELETE {host}/orders?id=1" for host in (MAIN, SPARE)
    ]


@pytest.mark.parametrize(("status", "next_host"), [(503, "spare.invalid"), (400, "main.invalid")])
async def test_a_write_to_one_host_is_sent_once(status, next_host):
    replies = [httpx.Response(status), httpx.Response(200, json=7)]
    http, requests = client(lambda _: replies.pop(0), MAIN, SPARE)
    with pytest.raises(ProviderError, match=str(status)):
        await http.write("/orders", int, body={}, one_host=True)
    assert await http.write("/orders", int, body={}, one_host=True) == 7
    assert [request.url.host for request in requests] == ["main.invalid", next_host]


async def test_each_request_is_what_httpx_would_build_whatever_went_before():
    http, requests = client(lambda request: httpx.Response(200, json=1), MAIN + "/v1?key=k")
    cases = [
        ("/a", None, None),
        ("/a", None, {"short": "é"}),
        ("/a", None, {"longer": [1, 2**200]}),
        ("/a", {"n": 1}, None),
        ("/a", {"n": True}, None),
        ("/b", {"n": [1, 2]}, []),
    ]
    async with httpx.AsyncClient(transport=httpx.MockTransport(same)) as plain:
        for path, params, body in cases * 2:
            await http.read(path, same, params=params, body=body)
            method, query = "GET" if body is None else "POST", {"key": "k", **(params or {})}
            expected = plain.build_request(method, f"{MAIN}/v1{path}", params=query, json=body)
            for part in ("method", "url", "headers", "content"):
                assert getattr(requests[-1], part) == getattr(expected, part)


async def test_a_load_balancers_newest_cookie_goes_back_to_it():
    def answer(request):
        return httpx.Response(200, json=1, headers={"set-cookie": f"backend={len(requests)}"})

    http, requests = client(answer)
    for _ in range(3):
        await http.read("/", same)
    assert [request.headers.get("cookie") for request in requests] == [
        None,
        "backend=1",
        "backend=2",
    ]
