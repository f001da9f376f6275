"""The quoter's settings. Keys and variables are those of Morpho's own quoter."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TypeVar

from attrs import asdict, evolve, field, fields, frozen, make_class

from botkit import config, emit
from botkit.chain import FeePolicy
from botkit.config import ConfigError, rule, setting
from botkit.ops import essentials
from bots.quoter.config.caps import TransactionCaps
from bots.quoter.config.chain import ChainSettings, Contracts, misplaced_contracts
from bots.quoter.config.sections import (
    Apis,
    EssentialSetup,
    Identity,
    Markets,
    Monitoring,
    Setup,
    unused_settings,
)
from bots.quoter.midnight.contracts import Midnight
from bots.quoter.midnight.deployments import DEPLOYMENTS, RATIFIERS
from bots.quoter.policies import BootstrapSettings, LadderSettings, Maker
from bots.quoter.policies.checks import Expected
from bots.quoter.policies.controls import Guards, Problems
from bots.quoter.policies.settings import BOOTSTRAP_LOOP_SECONDS, Entry, SlotId

__all__ = [
    "NO_KEY",
    "STRATEGIES",
    "Apis",
    "ChainSettings",
    "Config",
    "Contracts",
    "EssentialSetup",
    "Essentials",
    "Identity",
    "Markets",
    "Monitoring",
    "Setup",
    "TransactionCaps",
    "load",
    "load_essentials",
]

S = TypeVar("S")

STRATEGIES = ("ladder", "bootstrap")
NO_KEY = {"QUOTER_READONLY": "true"}
_CHOOSES = {
    "MAKER_PRIVATE_KEY": "private-key",
    "KEYSTORE_PATH": "keystore",
    "AWS_KMS_KEY_ID": "aws",
}


@frozen(kw_only=True)
class Essentials:
    """What `halt`, `invalidate` and `status` go by. Only the first three sections are needed."""

    chain: ChainSettings
    identity: Identity
    contracts: Contracts
    setup: EssentialSetup
    apis: Apis | None
    markets: Markets | None

    @property
    def maker(self) -> Maker:
        lifetime = self.setup.offer_lifetime_seconds
        return Maker(self.identity.maker_address, self.contracts.ratifier_address, lifetime)

    @property
    def midnight(self) -> Midnight:
        return Midnight(self.contracts.midnight_address, self.identity.maker_address)

    @property
    def fees(self) -> FeePolicy:
        return evolve(self.chain.fees, ceiling_wei=self.setup.fee_ceiling_wei)

    @property
    def caps(self) -> TransactionCaps:
        return TransactionCaps()

    @property
    def guards(self) -> Guards:
        return Guards()

    @property
    def allowlist(self) -> tuple[bytes, ...]:
        return self.markets.allowlist if self.markets else ()

    @property
    def entries(self) -> list[Entry]:
        return []

    @property
    def quoted_markets(self) -> list[bytes]:
        """The markets that have an entry, each once."""
        return list(dict.fromkeys(entry.market_id for entry in self.entries))


@frozen(kw_only=True)
class Config(Essentials):
    """All of the quoter's settings. docs/settings.md lists each key."""

    apis: Apis
    markets: Markets
    setup: Setup
    monitoring: Monitoring
    ladder: tuple[LadderSettings, ...] = setting((), env="LADDER_MARKETS")
    bootstrap: tuple[BootstrapSettings, ...] = setting((), env="BOOTSTRAP_MARKETS")

    @property
    def fees(self) -> FeePolicy:
        return evolve(
            self.chain.fees,
            ceiling_wei=self.setup.fee_ceiling_wei,
            reserve_wei=self.setup.native_reserve_wei,
            most_cost_wei=self.setup.max_transaction_spend_wei,
            reserve_cancels=len(self.entries),
        )

    @property
    def caps(self) -> TransactionCaps:
        return TransactionCaps(
            publication_gas=self.setup.max_publication_gas,
            publication_data_bytes=self.setup.max_publication_data_bytes,
            ratification_gas=self.setup.max_ratification_gas,
        )

    @property
    def guards(self) -> Guards:
        return Guards(
            accepted_loss_factors=self.markets.accepted_loss_factor,
            fill_breakers={
                entry.market_id: entry.fill_breaker for entry in self.ladder if entry.fill_breaker
            },
            max_continuous_fee=self.setup.max_continuous_fee_cap,
            daily_gas_budget_wei=self.setup.daily_gas_budget_wei,
        )

    @property
    def expected(self) -> Expected:
        return Expected(
            midnight=self.contracts.midnight_address,
            loan_token=self.contracts.loan_asset_address,
            ratifier=self.contracts.ratifier_address,
            reserve_wei=self.setup.native_reserve_wei,
            allowance=self.setup.maximum_lend_exposure_assets,
        )

    @property
    def entries(self) -> list[Entry]:
        return [*self.ladder, *self.bootstrap]

    @property
    def slots(self) -> frozenset[SlotId]:
        return frozenset(entry.slot for entry in self.entries)

    def cycle_seconds(self, strategies: Collection[str] = STRATEGIES) -> int:
        """The time between two cycles: the shortest that an entry of these strategies asks for."""
        asked = [entry.loop_interval_seconds for entry in self.ladder if "ladder" in strategies]
        if not asked or (self.bootstrap and "bootstrap" in strategies):
            asked.append(BOOTSTRAP_LOOP_SECONDS)
        return min(asked)

    @property
    def variable_rate_markets(self) -> set[bytes]:
        return {e.market_id for e in self.entries if e.target_rate.hardcoded_rate_bps is None}

    @property
    def ignored(self) -> list[str]:
        """The settings of Morpho's quoter that are given, and that this one does not act on."""
        variables = [*unused_settings(self.apis), *unused_settings(self.monitoring)]
        return [
            *(variable for _, variable in variables),
            *(f"setup.{key}" for key, _ in unused_settings(self.setup)),
            *(
                f"ladder[{index}].bookCrossedCooldownSeconds"
                for index, entry in enumerate(self.ladder)
                if entry.book_crossed_cooldown_seconds is not None
            ),
        ]

    @rule
    def _contracts_are_the_chains(self) -> Problems:
        if self.chain.id in DEPLOYMENTS and self.contracts.ratifier_address in RATIFIERS:
            yield from misplaced_contracts(self.chain, self.contracts)

    @rule
    def _entries_name_allowed_markets(self) -> Problems:
        for name in STRATEGIES:
            ids = [entry.market_id for entry in getattr(self, name)]
            for index, market_id in enumerate(ids):
                if market_id not in self.markets.allowlist:
                    yield f"{name}[{index}].marketId", "is not in markets.allowlist"
                elif market_id in ids[:index]:
                    yield f"{name}[{index}].marketId", "is repeated"

    @rule
    def _variable_rate_has_a_source(self) -> Problems:
        why = "is required by `variable_rate_avg`, the default targetRate"
        if self.variable_rate_markets and not self.chain.archive_rpc_url:
            yield "chain.archiveRpcUrl", f"{why} (or REFERENCE_RPC_URL)"
        if self.variable_rate_markets and not self.markets.reference_market_id:
            yield "markets.referenceMarketId", f"{why} (or REFERENCE_MARKET_ID)"


def load(path: Path | None, environ: Mapping[str, str]) -> Config:
    """From `path`, or else `quoter-bot.yaml` or `.yml` in this folder, under the environment."""
    return config.load(Config, *_sources(path, environ))


def load_essentials(path: Path | None, environ: Mapping[str, str]) -> Essentials:
    """The whole config if it is sound, and otherwise each of its essential sections that is."""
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

    def if_sound(name: str, kind: type[S]) -> S | None:
        try:
            return section(name, kind)
        except ConfigError:
            return None

    # Key by key, so that a typo in the fee ceiling cannot shorten the search for offers.
    setup = EssentialSetup()
    for key in fields(EssentialSetup):
        alone = make_class("Setup", {key.name: field(default=key.default, metadata=key.metadata)})
        alone.__annotations__ = {key.name: key.type}
        if sound := if_sound("setup", alone):
            setup = evolve(setup, **asdict(sound))

    found = Essentials(
        chain=section("chain", ChainSettings),
        identity=section("identity", Identity),
        contracts=section("contracts", Contracts),
        setup=setup,
        apis=if_sound("apis", Apis),
        markets=if_sound("markets", Markets),
    )
    message = f"going on without the settings that are at fault: {'; '.join(problems)}"
    emit("config.ignored", message, "warning", settings=[p.partition(":")[0] for p in problems])
    return found


def _sources(
    path: Path | None, environ: Mapping[str, str]
) -> tuple[Path | None, Mapping[str, str]]:
    defaults = (Path("quoter-bot.yaml"), Path("quoter-bot.yml"))
    path = path or next((default for default in defaults if default.exists()), None)
    # A signer that the environment names outranks the file's.
    chosen = [method for variable, method in _CHOOSES.items() if environ.get(variable, "").strip()]
    if len(chosen) == 1 and not environ.get("KEY_STORAGE_METHOD", "").strip():
        environ = {**environ, "KEY_STORAGE_METHOD": chosen[0]}
    return path, environ
