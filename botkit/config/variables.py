"""Files of `NAME=value` lines, as python-dotenv parses them."""

import json
import re
from collections.abc import Mapping
from io import StringIO
from pathlib import Path

from dotenv.parser import parse_stream

from botkit.config.document import ConfigError, printable, read_bytes

_MOST_EXPANDED = 2**16
_REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}", re.ASCII)


def read_variables(path: Path, environ: Mapping[str, str] | None = None) -> dict[str, str]:
    """Read a file of `NAME=value` lines, in which `export`, quotes and `#` comments are allowed.

    Outside single quotes, `${NAME}` stands for that variable in `environ` or on an earlier line.
    Any other `$` is kept. The process's own variables are not changed.

    Raises:
        ConfigError: If the file cannot be read, a line is malformed, a name is repeated, or a
            `${NAME}` is not set.
    """
    variables, problems = parse_variables(path, environ or {})
    if problems:
        raise ConfigError(*problems)
    return variables


def parse_variables(path: Path, environ: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The variables on the lines that parse, and what is wrong with the file."""
    content = read_bytes(path)
    try:
        text = content.decode(json.detect_encoding(content))  # PowerShell writes UTF-16
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: is not UTF-8 text") from None
    variables, problems = dict[str, str](), []
    for name, value, (source, line), is_broken in parse_stream(StringIO(text, newline=None)):
        blank_lines = source.removesuffix(source.lstrip()).count("\n")
        where = f"{path}, line {line + blank_lines}"
        if name is None and not is_broken:  # a comment
            continue
        if name is None or value is None or not name.isidentifier() or "\0" in value:
            problems.append(f"{where}: must be NAME=value, with any quotes closed")
            continue
        if name in variables:
            problems.append(f"{where}: {printable(name)} is repeated")
        variables[name] = value
        if not source.partition("=")[2].lstrip().startswith("'"):
            try:
                variables[name] = _expanded(name, variables, environ)
            except ValueError as error:
                problems.append(f"{where}: {printable(name)} {error}")
    return variables, problems


def _expanded(name: str, variables: Mapping[str, str], environ: Mapping[str, str]) -> str:
    # python-dotenv would expand inside single quotes too, and drop an unknown name in silence.
    # Either could change a password.
    size = 0

    def value_of(reference: re.Match[str]) -> str:
        nonlocal size
        other, default = reference.groups()
        earlier = variables.get(other) if other != name else None
        value: str | None = environ.get(other) or earlier or default
        if value is None:
            raise ValueError("uses a ${NAME} that is not set; to keep it as is, use single quotes")
        if (size := size + len(value)) > _MOST_EXPANDED:
            raise ValueError("expands to more than 64 KiB")
        return value

    return _REFERENCE.sub(value_of, variables[name])
