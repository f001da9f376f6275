"""Loading a few of a bot's settings, whatever is wrong with the rest."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import attrs

E = TypeVar("E")


def essentials(kind: type[E]) -> Callable[[Path | None, Mapping[str, str]], E]:
    """Make a `Bot.load_essentials` that fills the attrs class `kind`, and ignores every other key.

    The loader raises `ConfigError` for YAML that does not parse, or a fault in one of `kind`'s own
    fields. So give `kind` only what a clean-up needs: each field is one more way for `halt` to
    fail.
    """

    def load(path: Path | None, environ: Mapping[str, str]) -> E:
        # Imported late, so that `--help` stays quick.
        from botkit.config.document import read_yaml
        from botkit.config.loader import parse

        values = _declared(kind, read_yaml(path) if path else None)
        return parse(kind, values, environ, source=str(path or ""))

    return load


def _declared(kind: Any, values: object) -> object:
    """`values` without the keys that `kind`, or a section of it, has no field for."""
    from botkit.config.loader import fields_of, without_none

    if not (attrs.has(kind := without_none(kind)) and isinstance(values, dict)):
        return values
    # A key in the wrong letter case is kept, to be reported: it may be meant for this section.
    kinds = {key.lower(): hint for key, (_, hint) in fields_of(kind).items()}
    return {
        key: _declared(kinds[key.lower()], value)
        for key, value in values.items()
        if key.lower() in kinds
    }
