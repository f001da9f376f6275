"""The types of ASGI 3, loose enough that any framework's app fits them."""

from collections.abc import Awaitable, Callable
from typing import Any

Message = dict[str, Any]
App = Callable[[Any, Any, Any], Awaitable[None]]
"""Called with a scope, `receive` and `send`."""
