"""Answers `__schema` and `__type`, with graphql-core's own executor."""

from collections.abc import Callable
from typing import Any

import graphql as gql
from msgspec.json import encode

from bots.indexer.api.documents import Field, Operation
from bots.indexer.api.limits import Meter
from bots.indexer.api.schema import schema

_FRAMING_BYTES = len('"":false,')


def introspect(operation: Operation, field: Field, meter: Meter) -> bytes:
    """The value of one root field, as JSON. Raises `OverLimit` or `GraphQLError`."""

    def metered(resolve: Callable[..., Any], parent: Any, info: Any, **arguments: Any) -> Any:
        meter.count_schema_value()
        value = resolve(parent, info, **arguments)
        size = len(encode(value)) if isinstance(value, str) else 0
        meter.count_reply(len(info.path.key) + _FRAMING_BYTES + size)
        return value

    alone = gql.OperationDefinitionNode(
        operation=gql.OperationType.QUERY,
        variable_definitions=operation.definition.variable_definitions,
        selection_set=gql.SelectionSetNode(selections=tuple(field.nodes)),
    )
    document = gql.DocumentNode(definitions=(alone, *operation.fragments.values()))
    result = gql.execute_sync(
        schema(), document, variable_values=operation.raw_variables, middleware=[metered]
    )
    if result.errors:
        raise result.errors[0].original_error or result.errors[0]
    assert result.data
    return encode(result.data[field.alias])
