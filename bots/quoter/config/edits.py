"""Which settings an edit changes, and whether a running quoter can take them."""

from collections.abc import Iterator

from attrs import fields, has

from botkit.config import ConfigError, Secret
from bots.quoter.config import Config

RELOADABLE = frozenset(
    {
        "ladder",
        "bootstrap",
        "markets.allowlist",
        "markets.referenceMarketId",
        "markets.referenceLookbackSeconds",
        "markets.acceptedLossFactor",
        "setup.maximumLendExposureAssets",
        "setup.maxContinuousFeeCap",
        "setup.dailyGasBudgetWei",
        "setup.staleAfterSeconds",
    }
)


def edited_settings(running: Config, edited: Config) -> list[str]:
    """The names of the settings that differ. Raises `ConfigError` for any that need a restart."""
    names = list(_differences(running, edited, prefix=""))
    if fixed := [name for name in names if name not in RELOADABLE]:
        raise ConfigError(*(f"{name}: only a restart can change it" for name in fixed))
    return names


def _differences(old: object, new: object, prefix: str) -> Iterator[str]:
    for attribute in fields(type(old)):  # type: ignore[arg-type]
        first, *rest = attribute.alias.split("_")
        name = prefix + first + "".join(word.title() for word in rest)
        old_value, new_value = getattr(old, attribute.name), getattr(new, attribute.name)
        if has(type(old_value)):
            yield from _differences(old_value, new_value, f"{name}.")
        elif _comparable(old_value) != _comparable(new_value):
            yield name


def _comparable(value: object) -> object:
    if isinstance(value, tuple):
        return [_comparable(member) for member in value]
    return value.reveal() if isinstance(value, Secret) else value
