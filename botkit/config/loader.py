"""Fills attrs classes from a YAML file and the environment, and reports every fault at once."""

import re
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import attrs

from botkit.config.document import ConfigError, printable, read_json, read_yaml
from botkit.secrets import Secret

C = TypeVar("C")
Rule = TypeVar("Rule", bound=Callable[[Any], Iterable[tuple[str, str]]])

_BAD: Any = object()


def setting(
    default: Any = attrs.NOTHING,
    *,
    env: str | None = None,
    least: int | None = None,
    most: int | None = None,
) -> Any:
    """An attrs field with a variable that overrides the file, or with bounds."""
    return attrs.field(default=default, metadata={"env": env, "least": least, "most": most})


def rule(method: Rule) -> Rule:
    """Marks a method that checks several settings together, and yields (key, problem) pairs."""
    method.__dict__["is_rule"] = True
    return method


def load(kind: type[C], path: Path | None, environ: Mapping[str, str]) -> C:
    """Build the attrs class `kind`, or raise `ConfigError`.

    The field `rpc_url` has the key `rpcUrl`. An empty value is the same as none. A variable
    replaces a list whole, with JSON or with values between commas.
    """
    return parse(kind, read_yaml(path) if path else None, environ, source=str(path or ""))


def parse(kind: type[C], values: object, environ: Mapping[str, str], source: str = "") -> C:
    """As `load`, from nested dicts, lists and strings. `source` starts each message."""
    loader = _Loader(environ, source)
    config: C = loader.convert(kind, values, "")
    if loader.problems:
        raise ConfigError(*loader.problems)
    return config


def _key(name: str) -> str:
    return re.sub("_(.)", lambda match: match[1].upper(), name)


class _Loader:
    def __init__(self, environ: Mapping[str, str], source: str) -> None:
        self._environ = environ
        self._source = source
        self._variables: dict[str, str] = {}  # by path, where one replaced the file's value
        self.problems: list[str] = []

    def convert(self, kind: Any, value: Any, path: str) -> Any:
        if get_origin(kind) in (Union, UnionType):
            (kind,) = (option for option in get_args(kind) if option is not NoneType)
        try:
            if attrs.has(kind):
                return self._section(kind, {} if value is None else value, path)
            if get_origin(kind) is tuple:
                return self._list(get_args(kind)[0], value, path)
            return _scalar(kind, value)
        except ValueError as error:
            return self._report(path, str(error))

    def _list(self, kind: Any, values: Any, path: str) -> Any:
        if isinstance(values, str) and (attrs.has(kind) or values.lstrip().startswith("[")):
            values = read_json(values)
        elif isinstance(values, str):
            values = [item for item in values.split(",") if item.strip()]
        if not isinstance(values, list):
            raise ValueError("must be a list")
        items = tuple(self.convert(kind, item, f"{path}[{i}]") for i, item in enumerate(values))
        return _BAD if any(item is _BAD for item in items) else items

    def _section(self, kind: type[Any], values: Any, path: str) -> Any:
        if not isinstance(values, dict):
            raise ValueError("must hold `key: value` pairs")
        prefix = f"{path}." if path else ""
        fields = {_key(field.name): field for field in attrs.fields(kind)}
        for key in values:
            if key not in fields:
                guess = get_close_matches(key[:100], fields, n=1)
                hint = f"; did you mean {guess[0]}?" if guess else ""
                self._report(prefix + printable(key), f"is not a setting{hint}")
        # Built field by field, so that rules can still check the good ones when some are bad.
        section = object.__new__(kind)
        kinds = get_type_hints(kind, include_extras=True)
        for key, field in fields.items():
            value = self._field(field, kinds[field.name], values.get(key), prefix + key)
            if value is not _BAD:
                object.__setattr__(section, field.name, value)
        for name in dir(kind):
            if getattr(check := getattr(kind, name), "is_rule", False):
                try:
                    for key, problem in check(section):
                        self._report(prefix + key, problem)
                except AttributeError:
                    if not self.problems:
                        raise
        return section

    def _field(self, field: "attrs.Attribute[Any]", kind: Any, value: Any, path: str) -> Any:
        variable = field.metadata.get("env")
        if variable and self._environ.get(variable, "").strip():
            value, self._variables[path] = self._environ[variable], variable
        if value is None or value == "":
            if field.default is not attrs.NOTHING:
                return field.default
            if not attrs.has(kind):
                return self._report(path, "is required" + (f" (or {variable})" if variable else ""))
            value = None
        value = self.convert(kind, value, path)
        least, most = field.metadata.get("least"), field.metadata.get("most")
        if value is not _BAD and least is not None and value < least:
            return self._report(path, f"must be at least {least}")
        if value is not _BAD and most is not None and value > most:
            return self._report(path, f"must be at most {most}")
        return value

    def _report(self, path: str, problem: str) -> Any:
        variable = self._variables.get(path.partition("[")[0])
        where = [variable or self._source, path]
        self.problems.append(": ".join([*filter(None, where), problem]))
        return _BAD


def _scalar(kind: Any, value: Any) -> Any:
    if kind is bool and isinstance(value, bool):
        return value
    if not isinstance(value, str):
        raise ValueError("must be a single value")
    if kind is Secret:
        return Secret(value)  # spaces may be part of a password
    text = value.strip()
    if get_origin(kind) is Annotated:
        return get_args(kind)[1](text)
    if get_origin(kind) is Literal:
        if text not in get_args(kind):
            raise ValueError(f"must be one of: {', '.join(get_args(kind))}")
        return text
    if kind is bool:
        if text.lower() not in ("true", "false"):
            raise ValueError("must be true or false")
        return text.lower() == "true"
    if kind is int:
        if not re.fullmatch(r"-?[0-9]{1,78}", text):
            raise ValueError("must be a whole number in plain digits: no point, comma or exponent")
        return int(text)
    if kind in (str, Path):
        return Path(text).expanduser() if kind is Path else text
    raise TypeError(f"a setting cannot be a {kind}; use `Annotated[{kind}, parser]`")
