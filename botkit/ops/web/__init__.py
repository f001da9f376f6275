"""A small HTTP/1.1 server for ASGI apps, and the adapter that makes a `Handler` into one."""

from botkit.ops.web.api import opened
from botkit.ops.web.asgi import App
from botkit.ops.web.handler import Handler, as_asgi, serve
from botkit.ops.web.server import HttpServer, bind

__all__ = ["App", "Handler", "HttpServer", "as_asgi", "bind", "opened", "serve"]
