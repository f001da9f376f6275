"""The OpenAPI document, and a page that shows it without loading anything from elsewhere."""

import json
from collections.abc import Iterable
from html import escape
from importlib.metadata import version

from bots.indexer.api import rest
from bots.indexer.api.entities import ENTITIES, kind_of
from bots.indexer.api.rest import Json
from bots.indexer.store.tables import ENUMS

_INTEGER, _STRING, _BOOLEAN = ({"type": name} for name in ("integer", "string", "boolean"))
_PROBES = {
    "/health": "200 while the process is up.",
    "/healthz": "200 while the process is up.",
    "/ready": "503 until every chain's backfill has ended, and then 200.",
    "/readyz": "200 while the data is fresh; otherwise 503, with the reasons as text.",
    "/metrics": "Prometheus metrics.",
}


def _object(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _by_chain(properties: Json) -> Json:
    return {"type": "object", "additionalProperties": _object(properties)}


def _fields(name: str, fields: Iterable[str]) -> Json:
    entity, properties = ENTITIES[name], {}
    for field in fields:
        kind = kind_of(entity.fields[field])
        nulls = [] if entity.required(field) else [None]
        type_ = "integer" if kind == "Int" else "string"
        plain = {"type": [type_, "null"] if nulls else type_}
        properties[field] = {"enum": [*ENUMS[kind], *nulls]} if kind in ENUMS else plain
    return properties


def _replies() -> dict[object, Json]:
    generator = _object(_fields("conditionalOrderGenerator", rest.GENERATOR_FIELDS))
    order = _fields("discreteOrder", rest.ORDER_FIELDS) | {
        "generatorId": _STRING,
        "generator": generator,
    }
    lists = {"orders": order, "flashLoanOrders": _fields("flashLoanOrder", rest.LOAN_FIELDS)}
    counts = dict.fromkeys(["chainId", "totalParts", *rest.PART_COUNTS], _INTEGER)
    return {
        rest.orders_by_owner: _object(
            {k: {"type": "array", "items": _object(v)} for k, v in lists.items()}
        ),
        rest.execution_summary: _object({"generatorId": _STRING, **counts}),
        rest.sync_progress: _by_chain(
            {
                **dict.fromkeys(("totalBlocks", "processedBlocks"), _INTEGER),
                "historicalBlocksFetchedPct": {"type": "number"},
                **dict.fromkeys(("isRealtime", "isComplete"), _BOOLEAN),
            }
        ),
        rest.chain_status: _by_chain(
            {"id": _INTEGER, "block": _object({"number": _INTEGER, "timestamp": _INTEGER})}
        ),
    }


def _operation(route: rest.Route, reply: Json) -> Json:
    parameters = [
        {
            "name": each.name,
            "in": "path" if f"{{{each.name}}}" in route.path else "query",
            "required": each.required,
            "description": each.expects,
            "schema": {"type": "integer", "minimum": 0}
            if each.convert is int
            else {"type": "string", "pattern": f"^({each.pattern})$"},
        }
        for each in route.parameters
    ]
    responses = {
        "200": {"description": "OK", "content": {"application/json": {"schema": reply}}},
        "400": {"description": "A bad parameter, named in error.issues."},
        "503": {"description": "The database is unavailable."},
    }
    return {"summary": route.summary, "parameters": parameters, "responses": responses}


def document() -> Json:
    replies = _replies()
    paths = {route.path: {"get": _operation(route, replies[route.answer])} for route in rest.ROUTES}
    for path, summary in _PROBES.items():
        paths[path] = {"get": {"summary": summary, "responses": {"200": {"description": "OK"}}}}
    info = {"title": "CoW programmatic orders", "version": version("botkit")}
    return {"openapi": "3.1.0", "info": info, "paths": paths}


def page() -> str:
    parts = []
    for path, methods in document()["paths"].items():
        get = methods["get"]
        parts.append(f"<h2><code>GET {escape(path)}</code></h2><p>{escape(get['summary'])}</p><ul>")
        for each in get.get("parameters", ()):
            note = "required" if each["required"] else "optional"
            parts.append(f"<li><code>{each['name']}</code> ({note}): {escape(each['description'])}")
        parts.append("</ul>")
        if content := get["responses"]["200"].get("content"):
            reply = escape(json.dumps(content["application/json"]["schema"], indent=2))
            parts.append(f"<details><summary>Reply</summary><pre>{reply}</pre></details>")
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        "<title>CoW programmatic orders</title>"
        "<style>body{font:16px/1.5 system-ui;max-width:50em;margin:2em auto;padding:0 1em}</style>"
        "<h1>CoW programmatic orders</h1><p>GraphQL is at <code>POST /graphql</code>, and answers"
        ' introspection. These routes are also in <a href="openapi.json">openapi.json</a>.</p>'
    ) + "".join(parts)
