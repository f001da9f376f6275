"""The GraphQL schema, derived from the entities."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

import graphql as gql
from graphql import GraphQLArgument, GraphQLField, GraphQLList, GraphQLNonNull, GraphQLObjectType

from bots.indexer.api.entities import ENTITIES, Entity, Relation, kind_of
from bots.indexer.api.filters import tests_of
from bots.indexer.api.loading import Node, Page, Selection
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
gql.GraphQLScalarType.__init__(_INT, "Int", coerce_output_value=int, coerce_input_value=_int)
_BIG_INT = gql.GraphQLScalarType("BigInt", coerce_output_value=str, coerce_input_value=_big_int)
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("String", "Hex"), gql.GraphQLString),
    **dict.fromkeys(("BigInt", "Amount"), _BIG_INT),
    "Int": _INT,
    "Boolean": gql.GraphQLBoolean,
    "JSON": gql.GraphQLScalarType("JSON"),
    **{
        name: gql.GraphQLEnumType(name, {each: each for each in values})
        for name, values in ENUMS.items()
    },
}
_PAGE_INFO = GraphQLObjectType(
    "PageInfo",
    {
        **dict.fromkeys(
            ("hasNextPage", "hasPreviousPage"), GraphQLField(GraphQLNonNull(gql.GraphQLBoolean))
        ),
        **dict.fromkeys(("startCursor", "endCursor"), GraphQLField(gql.GraphQLString)),
    },
)


@cache
def schema() -> gql.GraphQLSchema:
    """Execute it with a `Loader` as its context, and `{"_meta": callable}` as its root value."""
    fields = {
        "_meta": GraphQLField(GraphQLObjectType("Meta", {"status": GraphQLField(_TYPES["JSON"])}))
    }
    for entity in ENTITIES.values():
        fields |= {entity.name: _by_key(entity), f"{entity.name}s": _list(entity, None)}
    return gql.GraphQLSchema(GraphQLObjectType("Query", fields))


def _by_key(entity: Entity) -> GraphQLField:
    def resolve(_root: object, info: Any, **key: Any) -> Any:
        return info.context.one(entity, {**key, "chainId": _int(key["chainId"])})

    kinds = {
        name: gql.GraphQLFloat if name == "chainId" else gql.GraphQLString for name in entity.key
    }
    args = {name: GraphQLArgument(GraphQLNonNull(kind)) for name, kind in kinds.items()}
    return GraphQLField(_object(entity), args, resolve)


def _list(entity: Entity, relation: Relation | None) -> GraphQLField:
    def resolve(parent: Node, info: Any, **args: Any) -> Page:
        if relation:
            return parent.family.many(parent, relation, args, id(info.field_nodes[0]))
        return Page(Selection(info.context, entity, args))

    args = {
        "where": GraphQLArgument(_filter(entity)),
        **dict.fromkeys(
            ("orderBy", "orderDirection", "before", "after"), GraphQLArgument(gql.GraphQLString)
        ),
        **dict.fromkeys(("limit", "offset"), GraphQLArgument(_INT)),
    }
    return GraphQLField(_page(entity) if relation else GraphQLNonNull(_page(entity)), args, resolve)


@cache
def _object(entity: Entity) -> GraphQLObjectType:
    def scalar(name: str) -> GraphQLField:
        kind = _TYPES[kind_of(entity.fields[name])]
        kind = GraphQLNonNull(kind) if entity.required(name) else kind
        return GraphQLField(kind, resolve=lambda node, _: node.row[name])

    def related(relation: Relation) -> GraphQLField:
        other = ENTITIES[relation.entity]
        if relation.many:
            return _list(other, relation)
        return GraphQLField(_object(other), resolve=lambda node, _: node.family.one(node, relation))

    def fields() -> dict[str, GraphQLField]:
        scalars = {name: scalar(name) for name in entity.fields}
        return scalars | {name: related(relation) for name, relation in entity.relations.items()}

    return GraphQLObjectType(entity.name, fields)


@cache
def _page(entity: Entity) -> GraphQLObjectType:
    def part(kind: Any, method: Callable[[Page], Any]) -> GraphQLField:
        return GraphQLField(GraphQLNonNull(kind), resolve=lambda page, _: method(page))

    fields = {
        "items": part(GraphQLList(GraphQLNonNull(_object(entity))), Page.items),
        "totalCount": part(_INT, Page.total_count),
        "pageInfo": part(_PAGE_INFO, Page.page_info),
    }
    return GraphQLObjectType(f"{entity.name}Page", fields)


@cache
def _filter(entity: Entity) -> gql.GraphQLInputObjectType:
    def fields() -> dict[str, gql.GraphQLInputField]:
        kinds = dict.fromkeys(("AND", "OR"), GraphQLList(_filter(entity)))
        for name, (column, _) in tests_of(entity).items():
            kind = _TYPES[kind_of(column)]
            kinds[name] = GraphQLList(kind) if name.endswith("_in") else kind
        return {name: gql.GraphQLInputField(kind) for name, kind in kinds.items()}

    return gql.GraphQLInputObjectType(f"{entity.name}Filter", fields)
