"""Reads the settings from a YAML file and the environment."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from attrs import asdict, evolve, field, fields, make_class

from botkit import config, emit
from botkit.config import ConfigError
from botkit.ops import essentials
from bots.quoter.config.chain import ChainSettings, Contracts
from bots.quoter.config.model import Config, Essentials
from bots.quoter.config.sections import (
    Apis,
    EssentialSetup,
    Identity,
    Markets,
)

S = TypeVar("S")

NO_KEY = {"QUOTER_READONLY": "true"}
"""Variables under which the settings load without a signer."""

_SIGNER_BY_VARIABLE = {
    "MAKER_PRIVATE_KEY": "private-key",
    "KEYSTORE_PATH": "keystore",
    "AWS_KMS_KEY_ID": "aws",
}


def load(path: Path | None, environ: Mapping[str, str]) -> Config:
    """The settings in `path`, or else in `quoter-bot.yaml` or `.yml` in the working folder.

    A variable in `environ` outranks the file. Raises `ConfigError`, which names every fault.
    """
    return config.load(Config, *_sources(path, environ))


def load_essentials(path: Path | None, environ: Mapping[str, str]) -> Essentials:
    """The settings for an emergency command, which must work even if the strategy has a typo.

    It returns the whole config if that is valid. Otherwise it loads the essential sections one by
    one, and warns of what it left out. Raises `ConfigError` if `chain`, `identity` or `contracts`
    is at fault.
    """
    path, environ = _sources(path, environ)
    try:
        return config.load(Config, path, environ)
    except ConfigError as error:
        problems = list(error.problems)

    def section(name: str, kind: type[S]) -> S:
        holder = make_class("Section", {name: field(type=kind)})
        holder.__annotations__ = {name: kind}
        loaded: S = getattr(essentials(holder)(path, environ), name)
        return loaded

    def section_if_valid(name: str, kind: type[S]) -> S | None:
        try:
            return section(name, kind)
        except ConfigError:
            return None

    # Key by key, so that a typo in the fee ceiling cannot shorten the search for offers.
    setup = EssentialSetup()
    for key in fields(EssentialSetup):
        one_key = make_class("Setup", {key.name: field(default=key.default, metadata=key.metadata)})
        one_key.__annotations__ = {key.name: key.type}
        if sound := section_if_valid("setup", one_key):
            setup = evolve(setup, **asdict(sound))

    found = Essentials(
        chain=section("chain", ChainSettings),
        identity=section("identity", Identity),
        contracts=section("contracts", Contracts),
        setup=setup,
        apis=section_if_valid("apis", Apis),
        markets=section_if_valid("markets", Markets),
    )
    message = f"going on without the settings that are at fault: {'; '.join(problems)}"
    names = [problem.partition(":")[0] for problem in problems]
    emit("config.ignored", message, "warning", settings=names)
    return found


def _sources(
    path: Path | None, environ: Mapping[str, str]
) -> tuple[Path | None, Mapping[str, str]]:
    defaults = (Path("quoter-bot.yaml"), Path("quoter-bot.yml"))
    path = path or next((default for default in defaults if default.exists()), None)
    # A signer that the environment names outranks the file's.
    chosen = [
        method
        for variable, method in _SIGNER_BY_VARIABLE.items()
        if environ.get(variable, "").strip()
    ]
    if len(chosen) == 1 and not environ.get("KEY_STORAGE_METHOD", "").strip():
        environ = {**environ, "KEY_STORAGE_METHOD": chosen[0]}
    return path, environ
