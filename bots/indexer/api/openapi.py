"""The OpenAPI document, and a page that shows it without loading anything from elsewhere."""

import json
from functools import cache
from html import escape
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from litestar import Litestar, MediaType, Response, get
from litestar.openapi import OpenAPIConfig

from bots.indexer.api import rest

_TITLE = "CoW programmatic orders"
# botkit answers these itself, for every bot, so no handler here describes them.
_PROBES = {
    "/healthz": ("200 while the process is up.", ["200"]),
    "/readyz": (
        "200 while the data is complete and fresh; else 503, with reasons.",
        ["200", "503"],
    ),
    "/metrics": ("Prometheus metrics.", ["200"]),
}


@get("/openapi.json")
async def as_json() -> dict[str, Any]:
    return _document()


@get("/docs")
async def as_page() -> Response[bytes]:
    return page()


def page() -> Response[bytes]:
    return Response(_html().encode(), media_type=MediaType.HTML)


@cache
def _document() -> dict[str, Any]:
    # From an app that is never served, since Litestar's own pages load scripts from other sites.
    about = OpenAPIConfig(
        title=_TITLE,
        version=version("botkit"),
        operation_id_creator=lambda handler, *_: handler.handler_name,
    )
    app = Litestar(rest.ROUTES, openapi_config=about, logging_config=None)
    document: dict[str, Any] = app.openapi_schema.to_schema()
    for path, (summary, statuses) in _PROBES.items():
        responses = {status: {"description": HTTPStatus(int(status)).phrase} for status in statuses}
        document["paths"][path] = {"get": {"summary": summary, "responses": responses}}
    return document


@cache
def _html() -> str:
    document = _document()
    routes = [_route(path, methods["get"]) for path, methods in document["paths"].items()]
    types = [_folded(name, schema) for name, schema in document["components"]["schemas"].items()]
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{_TITLE}</title>'
        "<style>body{font:16px/1.5 system-ui;max-width:50em;margin:2em auto;padding:0 1em}</style>"
        f"<h1>{_TITLE}</h1><p>GraphQL is at <code>/graphql</code>, by POST or with"
        " <code>?query=</code>, and answers introspection. These routes are also in"
        f' <a href="openapi.json">openapi.json</a>.</p>{"".join(routes)}'
        f"<h2>Types</h2>{''.join(types)}"
    )


def _route(path: str, operation: dict[str, Any]) -> str:
    about = f"{operation['summary']} {operation.get('description', '')}"
    parts = [f"<h2><code>GET {escape(path)}</code></h2><p>{escape(about)}</p><ul>"]
    for parameter in operation.get("parameters", ()):
        need = "required" if parameter["required"] else "optional"
        expects = escape(parameter["description"])
        parts.append(f"<li><code>{parameter['name']}</code> ({need}): {expects}")
    parts.append("</ul>")
    if reply := operation["responses"]["200"].get("content", {}).get(MediaType.JSON):
        parts.append(_folded("Reply", reply["schema"]))
    return "".join(parts)


def _folded(title: str, schema: object) -> str:
    text = escape(json.dumps(schema, indent=2))
    return f"<details><summary>{escape(title)}</summary><pre>{text}</pre></details>"
