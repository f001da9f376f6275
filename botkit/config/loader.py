"""Fills attrs classes from a YAML file and the environment, and reports every fault at once."""

import re
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import attrs

from botkit.config.document import ConfigError, printable, read_yaml
from botkit.config.drafts import draft
from botkit.config.messages import message_of, single_values
from botkit.config.values import (
    UnsupportedType,
    as_list,
    as_mapping,
    collection_of,
    problems_of,
    structure,
)
from botkit.secrets import Secret

C = TypeVar("C")
Rule = TypeVar("Rule", bound=Callable[[Any], Iterable[tuple[str, str]]])

_BAD: Any = object()
_TEXT = (str, "str")


def setting(
    default: Any = attrs.NOTHING,
    *,
    env: str | None = None,
    least: float | None = None,
    most: float | None = None,
    **options: Any,
) -> Any:
    """An attrs field with a variable that overrides the file, or with bounds.

    Args:
        default: Without one, the setting is required.
        env: The name of the variable.
        least: The lowest value allowed.
        most: The highest value allowed.
        options: These go to `attrs.field`: `validator`, `converter`, `factory`, `alias` and so on.
    """
    metadata = {**options.pop("metadata", {}), "env": env, "least": least, "most": most}
    return attrs.field(default=default, metadata=metadata, **options)


def rule(method: Rule) -> Rule:
    """Marks a method of a settings class that checks several settings together.

    It yields a `(key, problem)` pair for each fault, with the key as the file spells it. The
    problem is printed as it is, so it must not quote a secret.
    """
    method.__dict__["is_rule"] = True
    return method


def load(kind: type[C], path: Path | None, environ: Mapping[str, str]) -> C:
    """Build the attrs class `kind` from a YAML file and the environment.

    The field `rpc_url` has the key `rpcUrl`. An empty value is the same as none. A variable
    replaces a list whole, with JSON or with values between commas. The class's own converters,
    validators, factories and `__attrs_post_init__` all run.

    Args:
        path: The file, or None to use only variables and defaults.
        environ: The variables, such as `os.environ`.

    Raises:
        ConfigError: With every fault that was found, those that the class raised included.
        TypeError: If a field has a type that no text can fill. Annotate it with a parser.
    """
    return parse(kind, read_yaml(path) if path else None, environ, source=str(path or ""))


def parse(kind: type[C], values: object, environ: Mapping[str, str], source: str = "") -> C:
    """As `load`, from nested dicts, lists and strings. `source` starts each message.

    Give numbers as text, as a file would.

    Example:
        >>> @attrs.frozen
        ... class Settings:
        ...     poll_seconds: int = setting(5, env="POLL_SECONDS", least=1)
        >>> parse(Settings, {"pollSeconds": "10"}, environ={"POLL_SECONDS": "2"})
        Settings(poll_seconds=2)
    """
    loader = _Loader(environ, source)
    config: C = loader.convert(kind, values, "")
    if loader.problems:
        raise ConfigError(*loader.problems)
    return config


def key_of(field: "attrs.Attribute[Any]") -> str:
    """A field's key in the file: its name in `__init__`, in camel case."""
    return re.sub("_(.)", lambda match: match[1].upper(), field.alias or field.name)


def fields_of(kind: type[Any]) -> dict[str, tuple["attrs.Attribute[Any]", Any]]:
    """Each key of a section, with its field and the type that its text is read as."""
    hints = get_type_hints(kind, include_extras=True)
    fields = {}
    for field in attrs.fields(kind):
        # attrs annotates `__init__` with what a field's converter takes.
        takes_text = field.converter and kind.__init__.__annotations__.get(field.alias) in _TEXT
        if field.init:
            hint = str if takes_text else hints.get(field.name, field.type or str)
            fields[key_of(field)] = field, hint
    return fields


def without_none(kind: Any) -> Any:
    """`X`, given `X | None`."""
    if get_origin(kind) not in (Union, UnionType):
        return kind
    options = [option for option in get_args(kind) if option is not NoneType]
    return options[0] if len(options) == 1 else kind


class _Loader:
    """Walks the sections, and has cattrs convert the values in them.

    A section with faults becomes a draft, so that the rules around it can check the rest.
    """

    def __init__(self, environ: Mapping[str, str], source: str) -> None:
        self._environ = environ
        self._source = source
        self._variables: dict[str, str] = {}  # by path, where one replaced the file's value
        self.problems: list[str] = []

    def convert(self, kind: Any, value: Any, path: str) -> Any:
        kind = without_none(kind)
        try:
            if attrs.has(kind):
                return self._section(kind, as_mapping({} if value is None else value), path)
            if collection_of(kind) and attrs.has(section := get_args(kind)[0]):
                entries = enumerate(as_list(value, commas=False))
                items = [
                    self.convert(section, entry, f"{path}[{index}]") for index, entry in entries
                ]
                return _BAD if any(item is _BAD for item in items) else collection_of(kind)(items)
            if get_origin(kind) in (dict, Mapping) and attrs.has(get_args(kind)[-1]):
                return self._sections_by_key(kind, as_mapping(value), path)
            return structure(value, kind)
        except (ValueError, ExceptionGroup) as error:
            for where, problem in problems_of(error, path):
                self._report(where, problem)
            return _BAD

    def _sections_by_key(self, kind: Any, values: dict[str, Any], path: str) -> Any:
        key_kind, section = get_args(kind)
        sections, problems_before = {}, len(self.problems)
        for index, (text, entry) in enumerate(values.items()):
            # A key that cannot be shown, as a hash may be a secret, is known by its place.
            where = f"{path}.{text}" if printable(text) == text else f"{path}[{index}]"
            key = self.convert(key_kind, text, where)
            if key is not _BAD and key in sections:  # as is one address in two letter cases
                self._report(where, "is given twice")
            sections[key] = self.convert(section, entry, where)
        return _BAD if len(self.problems) > problems_before else sections

    def _section(self, kind: type[Any], values: dict[str, Any], path: str) -> Any:
        prefix, fields = f"{path}." if path else "", fields_of(kind)
        for key in values:
            if key not in fields:
                guess = get_close_matches(key[:100], fields, n=1)
                hint = f"; did you mean {guess[0]}?" if guess else ""
                self._report(prefix + printable(key), f"is not a setting{hint}")
        problems_before = len(self.problems)
        arguments, bad = dict[Any, Any](), set[Any]()
        for key, (field, field_kind) in fields.items():
            value = self._field(field, field_kind, values.get(key), prefix + key)
            if value is _BAD:
                bad.add(field.alias)
            elif value is not attrs.NOTHING:
                arguments[field.alias] = value
        init_error = None
        if len(self.problems) == problems_before:
            try:
                section = kind(**arguments)
            except Exception as error:
                init_error = error
        if init_error or len(self.problems) > problems_before:
            section = self._diagnose(kind, arguments, bad, init_error, path)
        for key, (field, _) in fields.items():  # bounds apply to what a converter makes
            converted = field.converter and field.alias in arguments
            if converted and (problem := _out_of_bounds(field, getattr(section, field.name, None))):
                self._report(prefix + key, problem)
        self._apply_rules(section, prefix)
        return section

    def _diagnose(
        self,
        kind: type[Any],
        arguments: dict[str, Any],
        bad: set[str],
        init_error: Exception | None,
        path: str,
    ) -> Any:
        """Report what the class itself has against its values, and return a draft of it."""
        section, failures = draft(kind, arguments, bad)
        secrets = [
            leaf for _, leaf in single_values([arguments, section]) if isinstance(leaf, Secret)
        ]
        for field, error in failures:
            message = message_of(error, arguments, secrets)
            # attrs's validators say: 'name' must be >= 1: 0
            message = message.removeprefix(f"'{field.name}' ")
            message = message.removesuffix(f": {getattr(section, field.name, None)}")
            self._report(f"{path}.{key_of(field)}".lstrip("."), message)
        if init_error and not failures:  # from `__attrs_post_init__`
            self._report(path, message_of(init_error, arguments, secrets))
        return section

    def _apply_rules(self, section: object, prefix: str) -> None:
        for name in dir(type(section)):
            if getattr(check := getattr(type(section), name), "is_rule", False):
                try:
                    for key, problem in check(section):
                        self._report(prefix + key, problem)
                except AttributeError:  # it needs a field that a draft lacks
                    if not self.problems:
                        raise

    def _field(self, field: "attrs.Attribute[Any]", kind: Any, value: Any, path: str) -> Any:
        """The argument for a field: `NOTHING` for its default, or `_BAD`."""
        variable = field.metadata.get("env")
        if variable and self._environ.get(variable, "").strip():
            value, self._variables[path] = self._environ[variable], variable
        if value is None or value == "":
            if field.default is not attrs.NOTHING:
                return attrs.NOTHING
            if not attrs.has(kind):
                return self._report(path, "is required" + (f" (or {variable})" if variable else ""))
            value = None
        try:
            value = self.convert(kind, value, path)
        except UnsupportedType:
            if not field.converter:
                raise
            return value  # the field's converter knows what to make of the text
        if value is not _BAD and not field.converter and (problem := _out_of_bounds(field, value)):
            return self._report(path, problem)
        return value

    def _report(self, path: str, problem: str) -> Any:
        inside = (name for start, name in self._variables.items() if _is_within(path, start))
        where = [next(inside, self._source), path]
        self.problems.append(": ".join([*filter(None, where), problem]))
        return _BAD


def _is_within(path: str, start: str) -> bool:
    return path == start or path.startswith((f"{start}[", f"{start}."))


def _out_of_bounds(field: "attrs.Attribute[Any]", value: Any) -> str | None:
    least, most = field.metadata.get("least"), field.metadata.get("most")
    if value is not None and least is not None and value < least:
        return f"must be at least {least}"
    if value is not None and most is not None and value > most:
        return f"must be at most {most}"
    return None
