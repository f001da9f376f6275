"""Files of `NAME=value` lines, as people write them."""

from pathlib import Path

import pytest

from botkit.config import ConfigError, read_variables


def read(content, **environ):
    Path("x.env").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_variables(Path("x.env"), environ)


@pytest.mark.parametrize(
    ("content", "value"),
    [
        ('A=["one","two"]', '["one","two"]'),
        ("TITLE=Harbour orders\nA=1", "1"),
        ("A='[\n  1\n]'\r\n", "[\n  1\n]"),
        ("A=1\r\n".encode("utf-16"), "1"),
        ("A= # none yet", ""),
        ("KEY=k1\nA=url/${KEY}", "url/k1"),
        ('REAL=file\nA="${REAL}"', "real"),
        ("A=${UNSET:-usual}", "usual"),
        ("KEY=k1\nA='pa${KEY}'", "pa${KEY}"),
        ("KEY=k1\nA=$2a$KEY$$#x${", "$2a$KEY$$#x${"),
    ],
)
def test_a_value_is_read_as_it_was_meant(content, value):
    assert read(content, REAL="real")["A"] == value


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("A=hunter2\n\n\nexport A=hunter2", "line 4: A is repeated"),
        ("A=x${hunter2}", "line 1: A uses a .* single quotes"),
        ("# note\nA='hunter2", "line 2: must be NAME=value"),
        ("hunter2", "line 1: must be NAME=value"),
        ("A: hunter2", "line 1: must be NAME=value"),
        ("B=1\nA=hunter2\0", "line 2: must be NAME=value"),
        (b"A=hunter2\xe9", "is not UTF-8"),
        ("A0=hunter2\n" + "".join(f"A{n + 1}={f'${{A{n}}}' * 9}\n" for n in range(30)), "64 KiB"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_bad_line_is_named_and_not_quoted(content, problem):
    with pytest.raises(ConfigError, match=problem) as raised:
        read(content)
    assert "hunter2" not in str(raised.value)
