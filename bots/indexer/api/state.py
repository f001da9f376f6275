"""What the routes share."""

from typing import Any

from litestar import Request
from litestar.datastructures import State

from bots.indexer.api.lanes import Lanes
from bots.indexer.config import Config

HttpRequest = Request[Any, Any, Any]


class ApiState(State):
    """Litestar gives it to each handler that has a `state` parameter."""

    lanes: Lanes
    config: Config
