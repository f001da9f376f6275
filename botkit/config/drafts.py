"""Finding every fault in a section that cannot be built, where attrs would stop at the first."""

from collections.abc import Mapping
from typing import Any

import attrs


def draft(
    kind: type[Any], arguments: Mapping[str, Any], bad: set[str]
) -> tuple[Any, list[tuple["attrs.Attribute[Any]", Exception]]]:
    """A partial `kind` with only its good fields, and what its converters and validators raised.

    `arguments` and `bad` go by the names in `__init__`. A draft serves only to run more checks on:
    it never reaches a bot.
    """
    section, failures = object.__new__(kind), []
    filled = []
    for field in attrs.fields(kind):
        if field.alias in bad or not (field.alias in arguments or _has_default(field)):
            continue
        try:
            value = arguments[field.alias] if field.alias in arguments else _default(field, section)
            object.__setattr__(section, field.name, _converted(field, value, section))
            filled.append(field)
        except Exception as error:
            failures.append((field, error))
    for field in filled:
        try:
            if field.validator:
                field.validator(section, field, getattr(section, field.name))
        except Exception as error:
            failures.append((field, error))
    # An `AttributeError` comes from a look at a field that is missing, which has its own report.
    return section, [failure for failure in failures if not isinstance(failure[1], AttributeError)]


def _has_default(field: "attrs.Attribute[Any]") -> bool:
    return field.default is not attrs.NOTHING


def _default(field: "attrs.Attribute[Any]", section: object) -> Any:
    default: Any = field.default
    if not isinstance(default, attrs.Factory):  # type: ignore[arg-type]
        return default
    return default.factory(section) if default.takes_self else default.factory()


def _converted(field: "attrs.Attribute[Any]", value: Any, section: object) -> Any:
    converter: Any = field.converter
    if converter is None:
        return value
    if isinstance(field.converter, attrs.Converter):
        extras = [section] * converter.takes_self + [field] * converter.takes_field
        return converter.converter(value, *extras)
    return converter(value)
