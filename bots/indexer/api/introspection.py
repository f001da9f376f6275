"""Answers `__schema` and `__type`, with graphql-core's own executor."""

from collections.abc import Callable
from typing import Any

import graphql as gql
from msgspec.json import encode

from bots.indexer.api.documents import Field, Operation
from bots.indexer.api.limits import OverLimit, UsageCounter
from bots.indexer.api.schema import schema

_FRAMING_BYTES = len('"":false,')


class _Stop(BaseException):
    """Carries an error past graphql-core, which would note an `Exception` and go on."""


def introspect(operation: Operation, field: Field, meter: UsageCounter) -> bytes:
    """The value of one root field, as JSON. Raises `OverLimit` or `GraphQLError`."""

    def metered(resolve: Callable[..., Any], parent: Any, info: Any, **arguments: Any) -> Any:
        value = resolve(parent, info, **arguments)
        size = len(encode(value)) if isinstance(value, str) else 0
        try:
            meter.count_schema_value()
            meter.count_reply(len(info.path.key) + _FRAMING_BYTES + size)
        except OverLimit as error:
            raise _Stop(error) from None
        return value

    alone = gql.OperationDefinitionNode(
        operation=gql.OperationType.QUERY,
        variable_definitions=operation.definition.variable_definitions,
        selection_set=gql.SelectionSetNode(selections=tuple(field.nodes)),
    )
    document = gql.DocumentNode(definitions=(alone, *operation.fragments.values()))
    try:
        result = gql.execute_sync(
            schema(), document, variable_values=operation.raw_variables, middleware=[metered]
        )
    except _Stop as stop:
        raise stop.args[0] from None
    if result.errors:
        raise result.errors[0]
    assert result.data
    return encode(result.data[field.alias])
