"""Reads a GraphQL request, within limits that are checked before they cost anything."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

import graphql as gql
from attrs import frozen

from bots.indexer.api.limits import BadRequest, Limits, OverLimit
from bots.indexer.api.schema import schema

_DEEPEST = 10
_DEEPEST_INTROSPECTION = 20
_DOCUMENTS_KEPT = 64
INTROSPECTION = ("__schema", "__type")


@frozen
class Request:
    """What a client sent, not yet checked against the schema."""

    query: str
    variables: dict[str, Any]
    operation_name: str | None

    @classmethod
    def from_body(cls, body: bytes) -> Self:
        """Raises `BadRequest`."""
        try:
            sent = json.loads(body)
            query = sent["query"]
        except (ValueError, TypeError, LookupError, RecursionError):
            raise BadRequest("the body", 'must be a JSON object with a "query"') from None
        return cls._checked(query, sent.get("variables"), sent.get("operationName"))

    @classmethod
    def from_url(cls, parameters: Mapping[str, str]) -> Self:
        """Raises `BadRequest`."""
        try:
            variables = json.loads(parameters.get("variables") or "null")
        except (ValueError, RecursionError):
            raise BadRequest("variables", "must be a JSON object") from None
        return cls._checked(parameters["query"], variables, parameters.get("operationName") or None)

    @classmethod
    def _checked(cls, query: object, variables: object, operation_name: object) -> Self:
        if not (
            isinstance(query, str)
            and isinstance(variables, dict | None)
            and isinstance(operation_name, str | None)
        ):
            raise BadRequest("query", "and operationName must be strings, and variables an object")
        _check_nesting(variables, depth=0)
        return cls(query, variables or {}, operation_name)


class Field(NamedTuple):
    """A key of the reply. It has several `nodes` if the query selects it more than once."""

    alias: str
    name: str
    nodes: list[gql.FieldNode]


@frozen
class Operation:
    """A valid query, with its variables coerced."""

    definition: gql.OperationDefinitionNode
    fragments: Mapping[str, gql.FragmentDefinitionNode]
    raw_variables: dict[str, Any]
    variables: gql.VariableValues

    @classmethod
    def of(cls, request: Request, limits: Limits) -> Self:
        """Raises `BadRequest`, `OverLimit` or `GraphQLError`."""
        document, name = _document(request.query, limits), request.operation_name
        if not (definition := gql.get_operation_ast(document, name)):
            raise gql.GraphQLError(
                "Must provide operation name if query contains multiple operations."
                if name is None
                else f"Unknown operation named '{name}'."
            )
        declared = definition.variable_definitions or ()
        variables = gql.get_variable_values(schema(), declared, request.variables, max_errors=1)
        if isinstance(variables, list):
            raise variables[0]
        return cls(definition, _fragments(document), request.variables, variables)

    def fields(self, parent: Field | None = None) -> list[Field]:
        """What is selected under `parent`, or at the root."""
        found: dict[str, Field] = {}
        for node in self._included(parent.nodes if parent else [self.definition]):
            alias = (node.alias or node.name).value
            found.setdefault(alias, Field(alias, node.name.value, [])).nodes.append(node)
        return list(found.values())

    def arguments(self, type_name: str, field: Field) -> dict[str, Any]:
        """Raises `GraphQLError`."""
        object_type: Any = schema().type_map[type_name]
        definition = object_type.fields[field.name]
        return gql.get_argument_values(definition, field.nodes[0], self.variables)

    def _included(self, parents: Sequence[Any]) -> Iterator[gql.FieldNode]:
        # The schema has no abstract types, so a fragment that is valid always applies.
        for parent in parents:
            for node in parent.selection_set.selections:
                if node.directives and self._is_skipped(node):
                    continue
                if isinstance(node, gql.FieldNode):
                    yield node
                elif isinstance(node, gql.FragmentSpreadNode):
                    yield from self._included([self.fragments[node.name.value]])
                else:
                    yield from self._included([node])

    def _is_skipped(self, node: Any) -> bool:
        skip = gql.get_directive_values(gql.GraphQLSkipDirective, node, self.variables)
        include = gql.get_directive_values(gql.GraphQLIncludeDirective, node, self.variables)
        return bool(skip and skip["if"]) or bool(include and not include["if"])


@lru_cache(_DOCUMENTS_KEPT)
def _document(query: str, limits: Limits) -> gql.DocumentNode:
    try:
        document = gql.parse(query, max_tokens=limits.tokens)
    except RecursionError:
        raise BadRequest("query", "is nested too deeply") from None
    except gql.GraphQLSyntaxError as error:
        if f"more than {limits.tokens} tokens" in error.message:
            raise OverLimit("query", f"may have {limits.tokens} tokens") from None
        raise
    _check_size(document, limits)
    if errors := gql.validate(schema(), document, max_errors=1):
        raise errors[0]
    return document


def _fragments(document: gql.DocumentNode) -> dict[str, gql.FragmentDefinitionNode]:
    return {
        definition.name.value: definition
        for definition in document.definitions
        if isinstance(definition, gql.FragmentDefinitionNode)
    }


def _check_size(document: gql.DocumentNode, limits: Limits) -> None:
    """Refuse a document that is too large with its fragments written out.

    This must come before validation, whose time is quadratic in that size.
    """
    definitions = [
        node for node in document.definitions if isinstance(node, gql.ExecutableDefinitionNode)
    ]
    operations = [node for node in definitions if isinstance(node, gql.OperationDefinitionNode)]
    fragments = _fragments(document)
    waiting: list[tuple[Any, tuple[str, ...], int]] = [(node, (), _DEEPEST) for node in operations]
    fields, used, repeats = 0, set(), Counter[tuple[str, ...]]()
    while waiting:
        node, path, levels_left = waiting.pop()
        for selection in node.selection_set.selections if node and node.selection_set else ():
            if (fields := fields + 1) > limits.fields:
                raise OverLimit(
                    "query", f"may select {limits.fields} fields, fragments written out"
                )
            if isinstance(selection, gql.FragmentSpreadNode):
                used.add(selection.name.value)
                waiting.append((fragments.get(selection.name.value), path, levels_left))
                continue
            if not isinstance(selection, gql.FieldNode):
                waiting.append((selection, path, levels_left))
                continue
            place = (*path, (selection.alias or selection.name).value)
            repeats[place] += bool(selection.selection_set or selection.arguments)
            if repeats[place] > limits.repeats:
                raise OverLimit("query", f"may repeat a selection {limits.repeats} times")
            if selection.name.value in INTROSPECTION:
                waiting.append((selection, place, _DEEPEST_INTROSPECTION))
            elif levels_left == 0:
                raise BadRequest("query", f"may be {_DEEPEST} fields deep")
            else:
                waiting.append((selection, place, levels_left - 1))
    if len(definitions) > len(operations) + len(used):
        raise BadRequest("query", "has a fragment that is repeated or never used")


def _check_nesting(value: object, depth: int) -> None:
    if depth > 2 * _DEEPEST:
        raise BadRequest("variables", "are nested too deeply")
    if isinstance(value, dict | list):
        members: Iterable[object] = value.values() if isinstance(value, dict) else value
        for member in members:
            _check_nesting(member, depth + 1)
