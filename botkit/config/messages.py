"""Messages from parsers and validators that we did not write, made safe to print."""

import re
from collections.abc import Iterable, Iterator, Mapping

import attrs

from botkit.secrets import Secret

_SHORTEST_BARE_VALUE = 14  # shorter text, unquoted, may well be one of the message's own words
_SHORTEST_LEAK = 6
_AS_LONG_AS_A_KEY = re.compile(r"(0x)?[0-9a-fA-F]{48,}")


def message_of(error: Exception, given: object, secrets: Iterable[Secret] = ()) -> str:
    """What `error` says, without the text that was `given`, since that may be a misplaced key.

    A message that holds even part of one of `secrets` is withheld whole.
    """
    # attrs's validators put the message first, and the value among the other arguments.
    first = error.args[0] if error.args else None
    message = first if isinstance(first, str) and first else "is not valid"
    if any(_shows_part_of(secret, message) for secret in secrets):
        return "is not valid; the reason is withheld, as it would show a secret"
    texts = [leaf.strip() for _, leaf in single_values(given) if isinstance(leaf, str)]
    for text in sorted(texts, key=len, reverse=True):
        message = message.replace(repr(text), "<value>")
        if len(text) >= _SHORTEST_BARE_VALUE:
            message = re.sub(re.escape(text), "<value>", message, flags=re.IGNORECASE)
    return _AS_LONG_AS_A_KEY.sub("<value>", message)


def _shows_part_of(secret: Secret, message: str) -> bool:
    text = re.sub(r"^[a-z+]+://", "", secret.reveal().strip().lower())  # a scheme is no secret
    size, said = min(len(text), _SHORTEST_LEAK), message.lower()
    return bool(text) and any(text[at : at + size] in said for at in range(len(text) - size + 1))


def single_values(value: object, path: str = "") -> Iterator[tuple[str, object]]:
    """Each single value in nested settings, lists and mappings, with its path."""
    parts: Iterable[tuple[object, object]]
    if attrs.has(kind := type(value)):
        parts = ((field.name, getattr(value, field.name, None)) for field in attrs.fields(kind))
    elif isinstance(value, Mapping):
        parts = value.items()
    elif isinstance(value, list | tuple):
        parts = enumerate(value)
    elif isinstance(value, set | frozenset):
        parts = enumerate(sorted(value, key=repr))
    else:
        yield path, value
        return
    for step, part in parts:
        yield from single_values(part, f"{path}/{step}")
