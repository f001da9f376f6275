"""The calls inside a JSON-RPC request, for whatever stands between a bot and its node."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import httpx

from botkit.ops.web import Handler

Json = dict[str, Any]


_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class JsonResponse(httpx.Response):
    """A faster `httpx.Response(200, json=body)`, which would take a tenth of a simulation."""

    def __init__(self, body: object) -> None:
        content = _to_json(body).encode()
        headers = [
            (b"Content-Length", b"%d" % len(content)),
            (b"Content-Type", b"application/json"),
        ]
        super().__init__(200, headers=headers, stream=httpx.ByteStream(content))
        self._content = content  # all that `read` would do, through four layers of generators


@lru_cache(maxsize=16)
def parse_body(content: bytes) -> Any:
    """`json.loads`, once for all the layers that a request passes. Do not change the result."""
    return json.loads(content)


def calls_in(request: httpx.Request) -> list[Json]:
    """A request's one call, or its batch. There are none if it is not well-formed JSON-RPC."""
    try:
        body = parse_body(request.content) if b'"method"' in request.content else []
    except (ValueError, RecursionError):
        return []
    calls = body if isinstance(body, list) else [body]
    if all(isinstance(call, dict) and isinstance(call.get("method"), str) for call in calls):
        return calls
    return []


def is_batch(request: httpx.Request) -> bool:
    return request.content.lstrip().startswith(b"[")


def reply_to(call: Mapping[str, Any] | None, outcome: Mapping[str, Any]) -> Json:
    """A JSON-RPC reply. `outcome` holds its `result` or `error`.

    With no call, it has a null id, and so answers the whole request.
    """
    return {"jsonrpc": "2.0", "id": call.get("id") if call else None, **outcome}


def with_body(request: httpx.Request, body: object) -> httpx.Request:
    """Another request to the same place."""
    headers = [(name, value) for name, value in request.headers.items() if name != "content-length"]
    return httpx.Request(request.method, request.url, headers=headers, json=body)


def replies_in(response: httpx.Response, calls: Sequence[Json]) -> list[Json] | None:
    """The reply to each call, in the calls' order, or None unless every one has its own."""
    try:
        body = response.json()
        by_id = {reply["id"]: reply for reply in (body if isinstance(body, list) else [body])}
        return [by_id[call.get("id")] for call in calls] if response.is_success else None
    except (ValueError, TypeError, LookupError):
        return None


def respond(request: httpx.Request, replies: Sequence[Json]) -> httpx.Response:
    """A batch gets a list, and a lone call gets its reply."""
    return JsonResponse(replies if is_batch(request) else replies[0])


async def answer_some(
    request: httpx.Request, outcomes: Sequence[Json | None], inner: Handler
) -> httpx.Response:
    """Answer each call that has an outcome, and pass only the others on to `inner`."""
    if not any(outcomes):
        return await inner(request)
    decided = list(zip(calls_in(request), outcomes, strict=True))
    passed_on = [call for call, outcome in decided if not outcome]
    replies: list[Json] | None = []
    if passed_on:
        response = await inner(with_body(request, passed_on))
        if (replies := replies_in(response, passed_on)) is None:
            return response
    theirs = iter(replies or ())
    return respond(
        request, [reply_to(call, outcome) if outcome else next(theirs) for call, outcome in decided]
    )
