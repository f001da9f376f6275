"""YAML as text only: every scalar stays a string until a setting says what it should be."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

MAX_BYTES = 2**20
MAX_DEPTH = 16
# Text copied from a web page has these where YAML needs a space, and they look like one.
_NO_BREAK_SPACE = re.compile(r" *+(- *+)?(\w+:)?\u00a0")


class ConfigError(Exception):
    """The settings are bad. A command that meets one prints it and exits with status 2.

    Attributes:
        problems: One line for each fault. Each names a setting, and none quotes a value.
    """

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


def printable(key: str) -> str:
    """A key as it may appear in a message. A slip of the colon can make a secret into a key."""
    looks_like_a_name = re.fullmatch(r"[A-Za-z_][\w-]{0,39}", key, re.ASCII)
    return key if looks_like_a_name and not re.search(r"[0-9a-fA-F]{12}", key) else "<a key>"


def read_bytes(path: Path) -> bytes:
    """A file of at most 1 MiB. Raises `ConfigError`."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{path}: is larger than 1 MiB")
    return content


def read_yaml(path: Path) -> Any:
    """The file as nested dicts, lists and strings, with None for an empty value."""
    content = read_bytes(path)
    lines = content.decode(json.detect_encoding(content), "replace").splitlines()
    for number, text in enumerate(lines, 1):
        if _NO_BREAK_SPACE.match(text):
            raise ConfigError(f"{path}, line {number}: has a no-break space; type a plain one")
    # PyYAML's own messages quote the line, which may hold a key.
    try:
        return _YamlReader(path, content).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        tab = "'\\t'" in (error.problem or "")
        hint = "use spaces, not tabs" if tab else "check its indentation, colons and quotes"
        problem = f"{path}, line {line}: is not valid YAML; {hint}"
    except yaml.YAMLError:
        problem = f"{path}: is not text; save it as UTF-8"
    raise ConfigError(problem)


def parse_json(text: str) -> Any:
    """JSON from a variable, in the same form. Raises `ValueError`."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(mapping := dict(pairs)) < len(pairs):
            raise ValueError("has a repeated key")
        return mapping

    try:
        return json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=unique)
    except (json.JSONDecodeError, RecursionError):
        raise ValueError("is not valid JSON") from None


class _YamlReader:
    """Builds values from parser events, so that depth is limited before it costs anything."""

    def __init__(self, path: Path, content: bytes) -> None:
        self._path = path
        self._events = yaml.parse(content, Loader=yaml.BaseLoader)

    def document(self) -> Any:
        documents = []
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._value(next(self._events), "", 0)
                documents += [] if value is None else [value]
                if len(documents) > 1:
                    raise self._error(event, "starts a second document")
        return documents[0] if documents else None

    def _value(self, event: Any, path: str, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent) or event.tag:
            raise self._error(event, "aliases and tags are not supported; write the value out")
        if isinstance(event, yaml.ScalarEvent):
            empty = event.style is None and event.value in ("", "~", "null", "Null", "NULL")
            return None if empty else event.value
        if depth >= MAX_DEPTH:
            raise self._error(event, f"is nested more than {MAX_DEPTH} deep")
        if isinstance(event, yaml.SequenceStartEvent):
            items: list[Any] = []
            while not isinstance(item := next(self._events), yaml.SequenceEndEvent):
                items.append(self._value(item, f"{path}[{len(items)}]", depth + 1))
            return items
        mapping: dict[str, Any] = {}
        while not isinstance(key := next(self._events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                raise self._error(key, "a key must be a plain name")
            name = f"{path}.{printable(key.value)}".lstrip(".")
            if key.value in mapping:
                raise self._error(key, f"{name} is repeated")
            mapping[key.value] = self._value(next(self._events), name, depth + 1)
        return mapping

    def _error(self, event: Any, problem: str) -> ConfigError:
        return ConfigError(f"{self._path}, line {event.start_mark.line + 1}: {problem}")
