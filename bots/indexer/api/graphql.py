"""Runs one GraphQL request, within limits that are checked before they cost anything."""

import json
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import graphql as gql
from attrs import frozen
from sqlalchemy import Connection

from bots.indexer.api.entities import BadRequest
from bots.indexer.api.loading import Loader, TooMuch
from bots.indexer.api.schema import schema

MOST_BODY_BYTES = 256 * 1024
MOST_TOKENS = 2000
MOST_FIELDS = 300
DEEPEST = 10
_DEEPEST_INTROSPECTION = 20


@frozen
class Request:
    document: gql.DocumentNode
    variables: dict[str, Any] | None
    operation: str | None


def parse(body: bytes) -> Request:
    """Raises `BadRequest` or `GraphQLError`."""
    try:
        asked = json.loads(body)
        query = asked["query"]
        variables = asked.get("variables")
        operation = asked.get("operationName")
    except (ValueError, TypeError, LookupError, RecursionError):
        raise BadRequest("the body", 'must be a JSON object with a "query"') from None
    if not (
        isinstance(query, str)
        and isinstance(variables, dict | None)
        and isinstance(operation, str | None)
    ):
        raise BadRequest("query", "and operationName must be strings, and variables an object")
    _check_nesting(variables, 0)
    return Request(_document(query), variables, operation)


def execute(
    request: Request, connection: Connection, status: Callable[[], object]
) -> dict[str, Any]:
    loader = Loader(connection)

    def count(resolve: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        loader.count_value()
        return resolve(*args, **kwargs)

    root = {"_meta": {"status": lambda _: status()}}
    try:
        result = gql.execute_sync(
            schema(),
            request.document,
            root,
            loader,
            request.variables,
            request.operation,
            middleware=[count],
        )
    except TooMuch as error:
        raise BadRequest("this query", f"is too large: {error}") from None
    for failure in result.errors or ():
        cause = failure.original_error
        if cause and not isinstance(cause, gql.GraphQLError):
            raise cause  # its message may quote SQL, unless it is a `BadRequest`
    if result.errors:
        raise result.errors[0]
    return {"data": result.data}


@lru_cache(maxsize=64)
def _document(query: str) -> gql.DocumentNode:
    try:
        document = gql.parse(query, max_tokens=MOST_TOKENS)
    except RecursionError:
        raise BadRequest("query", "is nested too deeply") from None
    _check_size(document)
    if errors := gql.validate(schema(), document, max_errors=1):
        raise errors[0]
    return document


def _check_size(document: gql.DocumentNode) -> None:
    """With its fragments written out. This comes before validation, which is quadratic."""
    definitions = [d for d in document.definitions if isinstance(d, gql.ExecutableDefinitionNode)]
    fragments = {d.name.value: d for d in definitions if isinstance(d, gql.FragmentDefinitionNode)}
    operations = [d for d in definitions if isinstance(d, gql.OperationDefinitionNode)]
    waiting: list[tuple[Any, int]] = [(operation, DEEPEST) for operation in operations]
    fields, used = 0, set()
    while waiting:
        node, depth = waiting.pop()
        for selection in node.selection_set.selections if node and node.selection_set else ():
            if (fields := fields + 1) > MOST_FIELDS:
                raise BadRequest("query", f"may select {MOST_FIELDS} fields, fragments written out")
            if isinstance(selection, gql.FragmentSpreadNode):
                used.add(selection.name.value)
                waiting.append((fragments.get(selection.name.value), depth))
            elif not isinstance(selection, gql.FieldNode):
                waiting.append((selection, depth))
            elif selection.name.value in ("__schema", "__type"):
                waiting.append((selection, _DEEPEST_INTROSPECTION))
            elif depth == 0:
                raise BadRequest("query", f"may be {DEEPEST} fields deep")
            else:
                waiting.append((selection, depth - 1))
    if len(definitions) > len(operations) + len(used):
        raise BadRequest("query", "has a fragment that is repeated or never used")


def _check_nesting(value: object, depth: int) -> None:
    if depth > 2 * DEEPEST:
        raise BadRequest("variables", "are nested too deeply")
    for member in (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    ):
        _check_nesting(member, depth + 1)
