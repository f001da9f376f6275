"""Values that must never be shown, and the last line of defence for text that might hold one."""

import re
from weakref import WeakSet

_URL = re.compile(r"\b(?:https?|wss?|postgres\w*)(?:\+\w+)?://\S+", re.IGNORECASE)
_SHORTEST_SCRUBBED = 8  # shorter secrets would match innocent words


class Secret:
    """A key, password or URL. It prints as `<secret>`, and `reveal` gives the value."""

    __slots__ = ("__weakref__", "_value")

    def __init__(self, value: str) -> None:
        self._value = value
        _known.add(self)

    def reveal(self) -> str:
        """The value itself. Never put it in an event or an error."""
        return self._value

    def __repr__(self) -> str:
        return "<secret>"


_known: WeakSet[Secret] = WeakSet()


def scrub(text: str) -> str:
    """Remove every URL and every live `Secret` from text that we did not write ourselves."""
    text = _URL.sub("<url>", text)
    values = [secret.reveal().strip().removeprefix("0x") for secret in list(_known)]
    for value in sorted(values, key=len, reverse=True):  # one secret may contain another
        if len(value) >= _SHORTEST_SCRUBBED:
            text = re.sub(re.escape(value), "<secret>", text, flags=re.IGNORECASE)
    return text
