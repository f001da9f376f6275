"""The GraphQL schema, derived from the entities. It has no resolvers: see `execution`."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

import graphql as gql
from graphql import (
    GraphQLArgument,
    GraphQLBoolean,
    GraphQLField,
    GraphQLInputField,
    GraphQLList,
    GraphQLNonNull,
    GraphQLObjectType,
    GraphQLString,
)

from bots.indexer.api.entities import ENTITIES, Entity, Relation, kind_of
from bots.indexer.api.filters import comparisons
from bots.indexer.api.paging import DEFAULT_LIMIT, MOST_LIMIT
from bots.indexer.store.tables import ENUMS


def _int(value: object) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or abs(value) >= 2**53
        or value % 1
    ):
        raise gql.GraphQLError("Int must be a whole number below 2^53")
    return int(value)


def _big_int(value: object) -> int:
    if isinstance(value, bool) or not re.fullmatch(r"-?[0-9]{1,78}", str(value)):
        raise gql.GraphQLError("BigInt must be a whole number, or a string of its digits")
    return int(str(value))


# `validTo` uses all 32 bits, and clients declare it an Int. graphql-core's own stops at 31, and its
# constructor refuses the name.
_INT = object.__new__(gql.GraphQLScalarType)
gql.GraphQLScalarType.__init__(
    _INT, "Int", coerce_input_value=_int, description="A whole number below 2^53."
)
_BIG_INT = gql.GraphQLScalarType(
    "BigInt", coerce_input_value=_big_int, description="A whole number, as a string of its digits."
)
_TYPES: dict[str, Any] = {
    "String": GraphQLString,
    "Hex": GraphQLString,
    "BigInt": _BIG_INT,
    "Amount": _BIG_INT,
    "Int": _INT,
    "Boolean": GraphQLBoolean,
    "JSON": gql.GraphQLScalarType("JSON", description="Any JSON value."),
    **{
        name: gql.GraphQLEnumType(name, {value: value for value in values})
        for name, values in ENUMS.items()
    },
}
_PAGE_INFO = GraphQLObjectType(
    "PageInfo",
    {
        "hasNextPage": GraphQLField(
            GraphQLNonNull(GraphQLBoolean), description="Whether rows follow this page."
        ),
        "hasPreviousPage": GraphQLField(
            GraphQLNonNull(GraphQLBoolean), description="Whether rows precede this page."
        ),
        "startCursor": GraphQLField(GraphQLString, description="As `before`, the previous page."),
        "endCursor": GraphQLField(GraphQLString, description="As `after`, the next page."),
    },
    description="Where a page lies among the others.",
)
_META = GraphQLObjectType(
    "Meta",
    {"status": GraphQLField(_TYPES["JSON"], description="Each chain's newest indexed block.")},
    description="Facts about the indexer itself.",
)
_PAGING_ARGUMENTS = {
    "orderBy": GraphQLArgument(GraphQLString, description="A field's name. The key by default."),
    "orderDirection": GraphQLArgument(
        GraphQLString, description='"asc", the default, or "desc". Null sorts after every value.'
    ),
    "before": GraphQLArgument(GraphQLString, description="A page's `startCursor`."),
    "after": GraphQLArgument(GraphQLString, description="A page's `endCursor`."),
    "limit": GraphQLArgument(
        _INT, description=f"Rows in the page: {DEFAULT_LIMIT} by default, {MOST_LIMIT} at most."
    ),
    "offset": GraphQLArgument(_INT, description="Rows to skip. It does not go with a cursor."),
}


@cache
def schema() -> gql.GraphQLSchema:
    fields = {"_meta": GraphQLField(_META, description="How far the indexer has come.")}
    for entity in ENTITIES.values():
        fields[entity.name] = GraphQLField(
            _object(entity),
            _key_arguments(entity),
            description=f"The {entity.name} with this key, or null.",
        )
        fields[f"{entity.name}s"] = GraphQLField(
            GraphQLNonNull(_page(entity)),
            _list_arguments(entity),
            description=f"A page of {entity.name}s.",
        )
    return gql.GraphQLSchema(GraphQLObjectType("Query", fields))


def key_of(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of a field that takes a key, as a `where`. Raises `GraphQLError`."""
    return {**arguments, "chainId": _int(arguments["chainId"])}


def _key_arguments(entity: Entity) -> dict[str, GraphQLArgument]:
    # CoW's service declares `chainId` a Float here, and so do its clients.
    return {
        name: GraphQLArgument(
            GraphQLNonNull(gql.GraphQLFloat if name == "chainId" else _scalar(entity, name)),
            description=entity.fields[name].doc,
        )
        for name in entity.key
    }


def _list_arguments(entity: Entity) -> dict[str, GraphQLArgument]:
    where = GraphQLArgument(_filter(entity), description="Conditions that must all hold.")
    return {"where": where, **_PAGING_ARGUMENTS}


def _scalar(entity: Entity, name: str) -> Any:
    return _TYPES[kind_of(entity.fields[name])]


@cache
def _object(entity: Entity) -> GraphQLObjectType:
    def stored(name: str) -> GraphQLField:
        scalar = _scalar(entity, name)
        type_ = GraphQLNonNull(scalar) if entity.required(name) else scalar
        return GraphQLField(type_, description=entity.fields[name].doc)

    def related(relation: Relation) -> GraphQLField:
        other, description = ENTITIES[relation.entity], relation.description
        if relation.many:
            return GraphQLField(_page(other), _list_arguments(other), description=description)
        return GraphQLField(_object(other), description=description)

    def fields() -> dict[str, GraphQLField]:
        relations = {name: related(relation) for name, relation in entity.relations.items()}
        return {name: stored(name) for name in entity.fields} | relations

    return GraphQLObjectType(entity.name, fields, description=entity.description)


@cache
def _page(entity: Entity) -> GraphQLObjectType:
    items = GraphQLList(GraphQLNonNull(_object(entity)))
    fields = {
        "items": GraphQLField(GraphQLNonNull(items), description="The rows of this page."),
        "totalCount": GraphQLField(GraphQLNonNull(_INT), description="The rows of all pages."),
        "pageInfo": GraphQLField(GraphQLNonNull(_PAGE_INFO), description="This page's cursors."),
    }
    return GraphQLObjectType(f"{entity.name}Page", fields, description=f"A page of {entity.name}s.")


@cache
def _filter(entity: Entity) -> gql.GraphQLInputObjectType:
    def fields() -> dict[str, GraphQLInputField]:
        filters = GraphQLList(_filter(entity))
        found = {
            "AND": GraphQLInputField(filters, description="All of these hold."),
            "OR": GraphQLInputField(filters, description="One of these holds."),
        }
        for key, (name, comparison) in comparisons(entity).items():
            scalar = _scalar(entity, name)
            found[key] = GraphQLInputField(
                GraphQLList(scalar) if comparison.takes_list else scalar,
                description=f"`{name}` {comparison.description}.",
            )
        return found

    return gql.GraphQLInputObjectType(
        f"{entity.name}Filter", fields, description=f"Conditions on {entity.name}s."
    )
