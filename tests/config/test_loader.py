"""Settings classes are attrs classes, and all that attrs offers holds."""

from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal
from enum import Enum, IntEnum, StrEnum
from pathlib import Path
from typing import Annotated, Literal

import pytest
from attrs import Converter, Factory, define, field, frozen, validators

from botkit.config import ConfigError, EthAddress, Secret, Url, WebsocketUrl, parse, rule, setting
from botkit.ops import essentials

TOKEN = "sk-live-Zq81mXw0pLr5"
Side = Enum("Side", {"BUY": "buy"})
Venue = StrEnum("Venue", ["blue"])
Tier = IntEnum("Tier", ["FIRST"])


@frozen
class Cap:
    most: int = field(validator=validators.gt(0))


def holding(kind, attribute=None):
    body = {"__annotations__": {"value": kind}, "value": attribute or field()}
    return frozen(type("Settings", (), body))


def problems(kind, values, **environ):
    with pytest.raises(ConfigError) as raised:
        parse(kind, values, environ)
    assert (raised.value.__context__, raised.value.__cause__) == (None, None)
    return list(raised.value.problems)


@pytest.mark.parametrize(
    ("kind", "given", "value"),
    [
        (float, "0.25", 0.25),
        (float, "1e-3", 0.001),
        (float | None, "-3", -3.0),
        (Decimal, "0.1", Decimal("0.1")),
        (bool, "False", False),
        (Side, "buy", Side.BUY),
        (Venue, "blue", Venue.blue),
        (Tier, "1", Tier.FIRST),
        (Literal[1, 8453], "8453", 8453),
        (Annotated[int, "a note"], "7", 7),
        (tuple[int, ...], "1, 2,", (1, 2)),
        (list[float], "[1, 2.5]", [1.0, 2.5]),
        (frozenset[EthAddress], ["0x" + "11" * 20], frozenset([b"\x11" * 20])),
        (Mapping[str, tuple[int, ...]], {"weth": "1,2"}, {"weth": (1, 2)}),
        (dict[EthAddress, int], f'{{"0x{"11" * 20}": 5}}', {b"\x11" * 20: 5}),
        (dict[int, Cap], {"1": {"most": "5"}, "2": {"most": "6"}}, {1: Cap(5), 2: Cap(6)}),
    ],
)
def test_text_becomes_the_fields_type(kind, given, value):
    loaded = parse(holding(kind), {"value": given}, {}).value
    assert (loaded, type(loaded)) == (value, type(value))


@pytest.mark.parametrize(
    ("kind", "given", "problem"),
    [
        *(
            (float, text, "value: must be a number")
            for text in ("nan", "inf", "1e999", "1,5", "5%")
        ),
        (int, "2.9", "value: must be a whole number"),
        (bool, "no", "value: must be true or false"),
        (str, ["a"], "value: must be a single value"),
        (Venue, "red", "value: must be one of: blue"),
        (tuple[int, ...], ["1", "x"], "value[1]: must be a whole number"),
        (tuple[int, ...], {"1": "2"}, "value: must be a list"),
        (dict[str, bool], {"weth": "0"}, "value.weth: must be true or false"),
        (dict[str, Cap], {"weth": {"most": "0"}}, "value.weth.most: must be > 0"),
        (dict[int, Cap], {"x": {"most": "1"}}, "value.x: must be a whole number"),
        (dict[int, Cap], {"1": {"most": "1"}, "01": {"most": "9"}}, "value[1]: is given twice"),
        (WebsocketUrl, "https://node.invalid", "value: must be a ws:// or wss:// URL"),
        (dict[str, int], "5", "value: must hold `key: value` pairs"),
        (Path, "~nobody-at-all/key", "value: starts with the home folder"),
    ],
)
def test_nothing_is_guessed(kind, given, problem):
    (found,) = problems(holding(kind), {"value": given})
    assert found.startswith(problem)


@pytest.mark.parametrize("kind", [bytes, timedelta, int | str, tuple[int, str], list[timedelta]])
def test_a_type_that_no_text_can_fill_is_the_authors_fault(kind):
    with pytest.raises(TypeError, match="a setting cannot be"):
        parse(holding(kind), {"value": "1,2"}, {})


def minutes(text: str):
    return int(text.removesuffix("m")) * 60


@define(kw_only=True)
class Limits:
    least: int = field(default=1, validator=validators.ge(1))
    most: int = setting(100, env="MOST", validator=validators.le(1000))
    tip_wei: int = field(default=2, converter=lambda gwei: gwei * 10**9)
    wait_seconds: int = setting("1m", converter=minutes, most=600)
    grace: timedelta = field(default="5", converter=lambda text: timedelta(seconds=int(text)))
    floor: int = field(
        default=0, converter=Converter(lambda n, own: n + own.least, takes_self=True)
    )
    tags: list[str] = field(factory=list)
    target: int = Factory(lambda own: own.most // 2, takes_self=True)
    span: int = field(init=False)

    def __attrs_post_init__(self):
        if self.least == self.most:
            raise ValueError("least and most must differ")
        self.span = self.most - self.least

    @rule
    def _in_order(self):
        if self.least > self.most:
            yield "least", "must be at most most"


@frozen
class Desk:
    books: tuple[Limits, ...]


def test_converters_factories_and_post_init_each_run_once():
    limits = parse(Limits, {"tipWei": "3", "waitSeconds": "2m", "grace": "9"}, {"MOST": "50"})
    assert (limits.tip_wei, limits.wait_seconds, limits.grace.seconds) == (3 * 10**9, 120, 9)
    assert (limits.floor, limits.tags, limits.target, limits.span) == (1, [], 25, 49)
    assert parse(Limits, None, {}) == Limits()


def test_every_validator_converter_and_rule_has_its_say_at_once():
    books = [
        {"least": "0", "most": "1001", "tipWei": "1.5", "grace": "soon"},
        {"least": "5", "most": "5"},
        {"least": "2000", "most": "1001", "waitSeconds": "11m", "span": "1"},
    ]
    assert problems(Desk, {"books": books}) == [
        "books[0].tipWei: must be a whole number in plain digits: no point, comma or exponent",
        "books[0].grace: invalid literal for int() with base 10: <value>",
        "books[0].least: must be >= 1",
        "books[0].most: must be <= 1000",
        "books[1]: least and most must differ",
        "books[2].span: is not a setting",
        "books[2].most: must be <= 1000",
        "books[2].waitSeconds: must be at most 600",
        "books[2].least: must be at most most",
    ]


def test_a_validator_names_the_variable_and_holds_for_essentials():
    assert problems(Limits, None, MOST="1001") == ["MOST: most: must be <= 1000"]
    Path("c.yaml").write_text("least: 0\nother: 1\n")
    with pytest.raises(ConfigError, match=r"^c.yaml: least: must be >= 1$"):
        essentials(Limits)(Path("c.yaml"), {})


def saying(words):
    def validator(section, attribute, value):
        raise ValueError(words(value))

    return field(validator=validator)


@pytest.mark.parametrize(
    ("kind", "attribute"),
    [
        (Secret, saying(lambda key: f"bad key {key.reveal()}")),
        (Secret, saying(lambda key: f"bad key {key.reveal()[6:15].upper()}...")),
        (tuple[Secret, ...], saying(lambda keys: [key.reveal() for key in keys])),
        (Secret, field(validator=lambda _, __, key: {}[key.reveal()])),
        (str, field(validator=validators.matches_re("[a-z]+"))),
        (str, field(validator=validators.in_(["a"]))),
        (str, field(converter=float)),
        (Annotated[float, float], field()),
    ],
)
def test_no_message_shows_a_secret_even_one_in_the_wrong_field(kind, attribute):
    (problem,) = problems(holding(kind, attribute), {"value": TOKEN})
    assert problem.startswith("value: ")
    assert "zq81" not in problem.lower()


def test_a_message_about_a_secret_is_kept_if_it_shows_none_of_it():
    kind = holding(Url, saying(lambda url: "must start with https://"))
    assert problems(kind, {"value": f"http://a.invalid/{TOKEN}"}) == [
        "value: must start with https://"
    ]


def test_post_init_cannot_show_the_secret_of_a_section_within():
    @frozen
    class Outer:
        inner: holding(Secret)

        def __attrs_post_init__(self):
            raise AssertionError(f"no such key: {self.inner.value.reveal()[:12]}")

    (problem,) = problems(Outer, {"inner": {"value": TOKEN}})
    assert "withheld" in problem
