"""An operator's own strategy, moved into the sandbox's markets, for `drill --config`."""

import re
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from random import Random
from typing import Any

from attrs import asdict, field, frozen

from botkit import config
from botkit.abi import to_hex
from botkit.config import ConfigError
from bots.quoter.config import Config
from bots.quoter.midnight.deployments import BASE, DEPLOYMENTS
from bots.quoter.policies import BootstrapSettings, LadderSettings
from bots.quoter.policies.settings import Entry
from bots.quoter.sandbox.audit.prices import premium_bps
from bots.quoter.sandbox.rules import SMALLEST_ASSETS
from bots.quoter.sandbox.setting import Setting

_NOWHERE = "http://nowhere.invalid"
_MOST_ABOVE_THE_BOUND_BPS = 1000  # an upper bound may be so high as to mean that there is none
_DRILLED_SETUP = (
    "offerLifetimeSeconds",
    "staleAfterSeconds",
    "fillPollSeconds",
    "nativeReserveWei",
    "maximumLendExposureAssets",
    "maxContinuousFeeCap",
    "dailyGasBudgetWei",
    "maximumFeePerGasWei",
    "maxFeeGwei",
    "maxTransactionSpendWei",
    "maxPublicationGas",
    "maxPublicationDataBytes",
    "maxRatificationGas",
)
_STRATEGY_VARIABLES = {
    "CHAIN_ID",
    "LOAN_ASSET_ADDRESS",
    "RATIFIER_ADDRESS",
    "LADDER_MARKETS",
    "BOOTSTRAP_MARKETS",
    "REFERENCE_LOOKBACK_SECONDS",
    *(re.sub("([A-Z])", r"_\1", key).upper() for key in _DRILLED_SETUP),
}


def _unread() -> Any:
    return field(default=None, converter=lambda section: section)


@frozen(kw_only=True)
class _Document:
    """The file's sections, as they are written."""

    chain: object = _unread()
    identity: object = _unread()
    contracts: object = _unread()
    apis: object = _unread()
    markets: object = _unread()
    setup: object = _unread()
    monitoring: object = _unread()
    ladder: object = _unread()
    bootstrap: object = _unread()


def read_strategy(path: Path, environ: Mapping[str, str]) -> Config:
    """The file's config with stand-ins for its URLs, keys and allowlist, or `ConfigError`."""
    written = asdict(config.load(_Document, path, {}))
    variables = {name: value for name, value in environ.items() if name in _STRATEGY_VARIABLES}

    def section(name: str) -> dict[str, Any]:
        if not isinstance(values := written[name] or {}, dict):
            raise ConfigError(f"{path}: {name}: must be a mapping")
        return {key: value for key, value in values.items() if value}

    chain_id = variables.get("CHAIN_ID", "").strip() or section("chain").get("id")
    here = next((chain for chain in DEPLOYMENTS.values() if str(chain.chain_id) == chain_id), BASE)
    strategies = {name: written[name] for name in ("ladder", "bootstrap")}
    entries = config.parse(_Entries, strategies, variables, str(path))
    market_ids = entries.market_ids
    if not market_ids:
        raise ConfigError(f"{path}: ladder or bootstrap: must have an entry for some market")
    document = {
        "chain": {"id": chain_id, "rpcUrl": _NOWHERE, "archiveRpcUrl": _NOWHERE},
        "identity": {"makerAddress": "0x" + "11" * 20, "readonly": "true"},
        "contracts": {
            "midnightAddress": to_hex(here.midnight),
            "loanAssetAddress": to_hex(here.usdc),
            "ratifierAddress": to_hex(here.ecrecover),
            **section("contracts"),
        },
        "apis": {"morphoBaseUrl": _NOWHERE},
        "markets": {
            **section("markets"),
            "allowlist": [to_hex(market_id) for market_id in market_ids],
            "referenceMarketId": "0x" + "11" * 32,
            "acceptedLossFactor": None,  # the sandbox's markets have yet to take a loss
        },
        "setup": {"nativeReserveWei": str(10**16), **section("setup")},
        **strategies,
    }
    return config.parse(Config, document, variables, str(path))


@frozen(kw_only=True)
class _Entries:
    ladder: tuple[LadderSettings, ...] = config.setting((), env="LADDER_MARKETS")
    bootstrap: tuple[BootstrapSettings, ...] = config.setting((), env="BOOTSTRAP_MARKETS")

    @property
    def market_ids(self) -> set[bytes]:
        entries: list[Entry] = [*self.ladder, *self.bootstrap]
        return {entry.market_id for entry in entries}


def setting_for(own: Config, rng: Random) -> Setting:
    """A world that suits this strategy. Chance decides the rest, such as how tight funds are."""
    market_ids, chain, setup = own.quoted_markets, own.chain.deployment, _written(own.setup)
    budgets = [entry.higher_rate_budget_assets for entry in own.ladder]
    budgets += [entry.credit_target for entry in own.bootstrap]
    sizes = [entry.minimum_offer_assets for entry in own.ladder]
    sizes += [entry.offer_size for entry in own.bootstrap]
    credits = {entry.market_id: _credit(entry, len(market_ids)) for entry in own.ladder}
    has_credit, lends_usdc = rng.random() < 0.7, own.contracts.loan_asset_address == chain.usdc
    return Setting(
        markets=len(market_ids),
        ratifier=own.maker.ratifier,
        cash=sum(budgets) * rng.choice([3, 10, 10]) // 2,
        credit=[credits.get(market_id, 0) if has_credit else 0 for market_id in market_ids],
        bootstrap=bool(own.bootstrap),
        variable_rate=bool(own.variable_rate_markets),
        fallback_rpc=rng.random() < 0.35,
        block_seconds=chain.block_seconds,
        markets_section={"referenceLookbackSeconds": own.markets.reference_lookback_seconds},
        setup={key: setup[key] for key in _DRILLED_SETUP if key in setup},
        entries={
            strategy: {market_ids.index(entry.market_id): _written(entry) for entry in entries}
            for strategy, entries in (("ladder", own.ladder), ("bootstrap", own.bootstrap))
        },
        ether_wei=own.setup.native_reserve_wei + 10**18,
        reference_rate_bps=_reference_rate_bps(own),
        # What another token's floor is in raw units, only the live API knows.
        floor_assets=SMALLEST_ASSETS if lends_usdc else max(1, min(sizes) * 9 // 10),
        stranger_assets=5 * max(entry.dust_assets for entry in own.entries),
    )


def _credit(ladder: LadderSettings, markets: int) -> int:
    """Most of what its sells could use, if that leaves room under the caps for buys."""
    room = min(
        ladder.target_market_exposure_assets, ladder.maximum_total_exposure_assets // markets
    )
    return min(ladder.lower_rate_budget_assets * 3 // 4, room // 3)


def _reference_rate_bps(own: Config) -> int:
    """The middle of the rates that every entry with a variable target has within its bounds."""

    def bounds(entry: Entry) -> tuple[int, int]:
        premium = premium_bps(entry)
        return entry.minimum_rate_bps - premium, entry.maximum_rate_bps - premium

    ranges = [bounds(entry) for entry in own.entries if not entry.target_rate.hardcoded_rate_bps]
    if not ranges:
        return Setting().reference_rate_bps
    lowest, highest = max(low for low, _ in ranges), min(high for _, high in ranges)
    return max(1, min((lowest + highest) // 2, lowest + _MOST_ABOVE_THE_BOUND_BPS))


def _written(section: Any) -> dict[str, Any]:
    """A section as it would be in a file."""

    def text(value: object) -> object:
        if isinstance(value, dict):
            return {
                re.sub("_(.)", lambda match: match[1].upper(), key): text(member)
                for key, member in value.items()
                if member is not None
            }
        return format(value, "f") if isinstance(value, Decimal) else value

    written: Any = text(asdict(section))
    return dict(written)
