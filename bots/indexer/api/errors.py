"""Failures, in the shapes that CoW's service gives them."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from graphql import GraphQLError
from litestar import MediaType, Response
from litestar.exceptions import (
    ClientException,
    MethodNotAllowedException,
    NotFoundException,
    ValidationException,
)
from litestar.exceptions.http_exceptions import RequestEntityTooLarge
from litestar.params import ParameterKwarg
from litestar.types import ExceptionHandlersMap
from msgspec import to_builtins

from bots.indexer.api import replies
from bots.indexer.api.lanes import Busy
from bots.indexer.api.limits import HEAVY, BadRequest, TooSlow
from bots.indexer.api.state import HttpRequest
from bots.indexer.store.database import DatabaseUnavailable

_MOST_PARAMETERS = 32


async def refuse_odd_urls(request: HttpRequest) -> Response[bytes] | None:
    """Refuse a URL with too many parameters, or with one that is repeated or `null`.

    Litestar would cache any number of parameters, drop repeats, and take `null` for absent.
    """
    if request.scope["query_string"].count(b"&") >= _MOST_PARAMETERS:
        return _failure(400, f"a URL may have {_MOST_PARAMETERS} parameters")
    given = request.query_params
    odd = {name for name in given if len(given.getall(name)) > 1 or given[name].lower() == "null"}
    refused = [error for _, error in _refusals(request) if error.parameter in odd] if odd else []
    return _issues(*refused) if refused else None


def bad_query(_request: HttpRequest, error: BadRequest) -> Response[bytes]:
    return _failure(400, str(error))


def invalid_query(_request: HttpRequest, error: GraphQLError) -> Response[bytes]:
    return _json(400, {"errors": [error.formatted]})


def _invalid_parameters(request: HttpRequest, error: ValidationException) -> Response[bytes]:
    """A 400 that names each bad parameter.

    Litestar lists the invalid ones in `extra`, and names a missing one in `detail`.
    """
    if not error.extra:
        return _issues(
            *(
                refusal
                for _, refusal in _refusals(request)
                if f"'{refusal.parameter}' for" in error.detail
            )
        )
    invalid = {problem["key"] for problem in error.extra}  # type: ignore[index]
    return _issues(*(refusal for argument, refusal in _refusals(request) if argument in invalid))


def _refusals(request: HttpRequest) -> Iterator[tuple[str, BadRequest]]:
    """Each argument of the handler that comes from the URL, and how a bad value is refused."""
    for argument, parameter in request.route_handler.parsed_fn_signature.parameters.items():
        if isinstance(declared := parameter.kwarg_definition, ParameterKwarg):
            yield argument, BadRequest(declared.name or argument, f"must be {declared.description}")


def _issues(*errors: BadRequest) -> Response[bytes]:
    issues = [replies.Issue("custom", [error.parameter], str(error)) for error in errors]
    return _json(
        400, replies.BadParameters(success=False, error=replies.Issues(issues, "ZodError"))
    )


def _failure(
    status: int, message: str, headers: Mapping[str, str] | None = None
) -> Response[bytes]:
    return _json(status, replies.Failure([replies.Problem(message)]), headers)


def _json(status: int, body: Any, headers: Mapping[str, str] | None = None) -> Response[bytes]:
    # In ASCII, so that half of a surrogate pair in a client's text cannot break the encoding.
    text = json.dumps(body, default=to_builtins).encode()
    return Response(text, status_code=status, media_type=MediaType.JSON, headers=headers)


def _leave_to_the_server(_request: HttpRequest, error: Exception) -> Response[bytes]:
    raise error  # it reports where this came from, and tells the client nothing


HANDLERS: ExceptionHandlersMap = {
    ValidationException: _invalid_parameters,
    BadRequest: lambda _, error: _issues(error),
    TooSlow: bad_query,
    NotFoundException: lambda *_: _failure(404, "there is no such route; see /docs"),
    MethodNotAllowedException: lambda _, error: _failure(
        405, "this route does not take that method; see /docs", error.headers
    ),
    RequestEntityTooLarge: lambda *_: _failure(
        413, f"the body may be {HEAVY.request_bytes:,} bytes"
    ),
    ClientException: lambda _, error: _failure(error.status_code, "the request is malformed"),
    Busy: lambda *_: _failure(503, "too many requests are waiting"),
    DatabaseUnavailable: lambda *_: _failure(503, "the database is unavailable"),
    Exception: _leave_to_the_server,
}
