"""Answers a GraphQL query, one level of it at a time.

graphql-core parses, validates and introspects. Its executor, though, resolves value by value and
builds the whole result before its size is known. Here a field is encoded for all the rows of a
level at once, and every byte is counted before it is joined to another.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from operator import mul
from typing import Any

from attrs import frozen
from graphql import GraphQLError, located_error
from msgspec.json import encode

from bots.indexer.api.documents import INTROSPECTION, Field, Operation
from bots.indexer.api.entities import ENTITIES, Entity, Relation, kind_of
from bots.indexer.api.introspection import introspect
from bots.indexer.api.loading import Loader, Parent, Row, Selection
from bots.indexer.api.paging import Page, Paging
from bots.indexer.api.schema import key_of

_ONCE = (1,)


@frozen
class Execution:
    """One query's answer. `chain_status` gives the value of `_meta { status }`.

    A row can appear in the reply many times, as a generator does under each of its orders. So the
    methods take `repeats`, which says how often, and return one piece of JSON for each of those.
    """

    operation: Operation
    loader: Loader
    chain_status: Callable[[], object]

    def reply(self) -> bytes:
        """Raises `BadRequest`, `OverLimit` or `GraphQLError`."""
        start, end = b'{"data":', b"}"
        self.loader.meter.count_reply(len(start + end))
        (data,) = self._objects("Query", self.operation.fields(), _ONCE, self._root_field)
        return b"".join((start, data, end))

    def _root_field(self, field: Field) -> list[bytes]:
        try:
            return self._root_value(field)
        except GraphQLError as error:
            raise located_error(error, field.nodes, [field.alias]) from None

    def _root_value(self, field: Field) -> list[bytes]:
        if field.name in INTROSPECTION:
            return [introspect(self.operation, field, self.loader.meter)]
        if field.name == "_meta":
            return self._objects("Meta", self.operation.fields(field), _ONCE, self._status)
        arguments = self.operation.arguments("Query", field)
        if entity := ENTITIES.get(field.name):
            return self._rows_by_key(field, Selection.of(entity, key_of(arguments)), {(): 1})
        entity = ENTITIES[field.name.removesuffix("s")]
        return self._pages(field, entity, arguments, per=None, repeats={(): 1})

    def _status(self, _field: Field) -> list[bytes]:
        return self._counted([encode(self.chain_status())], _ONCE)

    def _rows(
        self, entity: Entity, fields: Sequence[Field], rows: Sequence[Row], repeats: Sequence[int]
    ) -> list[bytes]:
        def values(field: Field) -> list[bytes]:
            if relation := entity.relations.get(field.name):
                return self._related(entity, field, relation, rows, repeats)
            encoded = _ENCODERS.get(kind_of(entity.fields[field.name]), encode)
            stored = [row[field.name] for row in rows]
            return self._counted(
                [b"null" if value is None else encoded(value) for value in stored], repeats
            )

        return self._objects(entity.name, fields, repeats, values)

    def _related(
        self,
        entity: Entity,
        field: Field,
        relation: Relation,
        rows: Sequence[Row],
        repeats: Sequence[int],
    ) -> list[bytes]:
        parents = [(row["chainId"], row[relation.ours]) for row in rows]
        distinct = Counter[Parent]()
        for parent, count in zip(parents, repeats, strict=True):
            distinct[parent] += count
        other = ENTITIES[relation.entity]
        if relation.many:
            arguments = self.operation.arguments(entity.name, field)
            pieces = self._pages(field, other, arguments, relation.theirs, distinct)
        else:
            selection = Selection.of(other, None, relation.theirs, distinct)
            pieces = self._rows_by_key(field, selection, distinct)
        by_parent = dict(zip(distinct, pieces, strict=True))
        return [by_parent[parent] for parent in parents]

    def _rows_by_key(
        self, field: Field, selection: Selection, repeats: Mapping[Parent, int]
    ) -> list[bytes]:
        """The one row that `selection` has for each parent, or null."""
        entity, fields = selection.shape.entity, self.operation.fields(field)
        loaded = self.loader.rows(selection, _stored_fields(entity, fields))
        found = [parent for parent in repeats if parent in loaded]
        rows, counts = (
            [loaded[parent][0] for parent in found],
            [repeats[parent] for parent in found],
        )
        pieces = dict(zip(found, self._rows(entity, fields, rows, counts), strict=True))
        self.loader.meter.count_reply(len(b"null") * (sum(repeats.values()) - sum(counts)))
        return [pieces.get(parent, b"null") for parent in repeats]

    def _pages(
        self,
        field: Field,
        entity: Entity,
        arguments: Mapping[str, Any],
        per: str | None,
        repeats: Mapping[Parent, int],
    ) -> list[bytes]:
        """Each parent's page of `entity`."""
        paging = Paging.of(entity, arguments)
        selection = Selection.of(entity, arguments.get("where"), per, repeats)
        parts, counts = self.operation.fields(field), list(repeats.values())
        selected = {
            part.alias: self.operation.fields(part)
            for part in parts
            if part.name in ("items", "pageInfo")
        }
        needed = set[str]()
        for part in parts:
            if part.name == "items":
                needed |= _stored_fields(entity, selected[part.alias])
            elif part.name == "pageInfo":
                needed |= set(paging.ordering.fields)
        loaded = self.loader.rows(selection, needed, paging) if selected else {}
        pages = [paging.page(loaded.get(parent, [])) for parent in repeats]

        def values(part: Field) -> list[bytes]:
            if part.name == "items":
                return self._items(entity, selected[part.alias], pages, counts)
            if part.name == "pageInfo":
                return self._page_infos(selected[part.alias], pages, counts)
            totals = [page.total if selected else None for page in pages]
            if None in totals:
                stored = self.loader.counts(selection)
                totals = [stored.get(parent, 0) for parent in repeats]
            return self._counted([encode(total) for total in totals], counts)

        return self._objects(f"{entity.name}Page", parts, counts, values)

    def _items(
        self, entity: Entity, fields: Sequence[Field], pages: Sequence[Page], repeats: Sequence[int]
    ) -> list[bytes]:
        rows: list[Row] = []
        counts: list[int] = []
        punctuation = 0
        for page, count in zip(pages, repeats, strict=True):
            rows += page.rows
            counts += [count] * len(page.rows)
            punctuation += count * max(len(b"[]"), len(page.rows) + 1)
        self.loader.meter.count_reply(punctuation)
        pieces = iter(self._rows(entity, fields, rows, counts))
        return [b"[%b]" % b",".join(islice(pieces, len(page.rows))) for page in pages]

    def _page_infos(
        self, fields: Sequence[Field], pages: Sequence[Page], repeats: Sequence[int]
    ) -> list[bytes]:
        def values(field: Field) -> list[bytes]:
            return self._counted([encode(page.info(field.name)) for page in pages], repeats)

        return self._objects("PageInfo", fields, repeats, values)

    def _objects(
        self,
        type_name: str,
        fields: Sequence[Field],
        repeats: Sequence[int],
        values: Callable[[Field], list[bytes]],
    ) -> list[bytes]:
        """`values` gives a field's value in each object, already counted."""
        if not repeats:
            return []
        # An alias is made of letters, digits and underscores.
        template = ("{" + ",".join(f'"{field.alias}":%b' for field in fields) + "}").encode()
        framing, copies = len(template) - len(b"%b") * len(fields), sum(repeats)
        self.loader.meter.count_reply(framing * copies, values=len(fields) * copies)
        columns = [
            self._counted([encode(type_name)] * len(repeats), repeats)
            if field.name == "__typename"
            else values(field)
            for field in fields
        ]
        if not columns:  # directives have skipped them all
            return [template] * len(repeats)
        return [template % row for row in zip(*columns, strict=True)]

    def _counted(self, pieces: list[bytes], repeats: Sequence[int]) -> list[bytes]:
        self.loader.meter.count_reply(sum(map(mul, map(len, pieces), repeats)))
        return pieces


def _as_decimal_string(number: int) -> bytes:
    return b'"%d"' % number


_ENCODERS: dict[str, Callable[[Any], bytes]] = {
    "BigInt": _as_decimal_string,
    "Amount": _as_decimal_string,
    "JSON": str.encode,
}


def _stored_fields(entity: Entity, fields: Sequence[Field]) -> set[str]:
    """What must be read in order to answer `fields`."""
    names = {field.name for field in fields} - {"__typename"}
    return {entity.relations[name].ours if name in entity.relations else name for name in names}
