"""The quoter's settings. Keys and variables are those of Morpho's own quoter."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TypeVar

from attrs import asdict, evolve, field, fields, frozen, make_class

from botkit import config, emit
from botkit.chain import GWEI, FeePolicy, SignerSettings
from botkit.config import Bytes32, ConfigError, EthAddress, Secret, Url, rule, setting
from botkit.ops import essentials
from bots.quoter.config.chain import ChainSettings, Contracts
from bots.quoter.midnight.contracts import Midnight
from bots.quoter.policies import BootstrapSettings, LadderSettings, Maker
from bots.quoter.policies.checks import Expected
from bots.quoter.policies.settings import Problems
from bots.quoter.policies.state import SHORTEST_LIFETIME_SECONDS, SlotId

S = TypeVar("S")

STRATEGIES = ("ladder", "bootstrap")
_BOOTSTRAP_CYCLE_SECONDS = 60
NO_KEY = {"QUOTER_READONLY": "true"}
_CHOOSES = {
    "MAKER_PRIVATE_KEY": "private-key",
    "KEYSTORE_PATH": "keystore",
    "AWS_KMS_KEY_ID": "aws",
}


@frozen(kw_only=True)
class Identity(SignerSettings):
    """The maker and its signer, under the names that Morpho's quoter gives them."""

    signer_address: EthAddress = setting(env="MAKER_ADDRESS", alias="maker_address")
    private_key: Secret | None = setting(None, env="MAKER_PRIVATE_KEY", alias="maker_private_key")
    readonly: bool = setting(False, env="QUOTER_READONLY")

    @property
    def maker_address(self) -> bytes:
        return self.address

    @property
    def methods(self) -> list[str]:
        return [] if self.readonly else super().methods


@frozen(kw_only=True)
class Apis:
    morpho_base_url: Url = setting(env="MORPHO_API_BASE_URL")
    morpho_api_key: Secret | None = setting(None, env="MORPHO_API_KEY")
    router_base_url: Secret | None = setting(None, env="ROUTER_API_BASE_URL")

    @rule
    def _key_fits_a_header(self) -> Problems:
        if self.morpho_api_key and not re.fullmatch("[!-~]+", self.morpho_api_key.reveal()):
            yield "morphoApiKey", "must be in ASCII, without spaces"


@frozen(kw_only=True)
class Markets:
    allowlist: tuple[Bytes32, ...] = setting(env="MARKET_IDS")
    v0_offer_group_ids: tuple[Bytes32, ...] = setting((), env="V0_OFFER_GROUP_IDS")
    reference_market_id: Bytes32 | None = setting(None, env="REFERENCE_MARKET_ID")

    @rule
    def _ids_are_unique(self) -> Problems:
        if not 0 < len(set(self.allowlist)) == len(self.allowlist) <= 100:
            yield "allowlist", "must name from 1 to 100 markets, each once"
        if len(set(self.v0_offer_group_ids)) < len(self.v0_offer_group_ids):
            yield "v0OfferGroupIds", "must name each group once"


@frozen(kw_only=True)
class EssentialSetup:
    """The part of `setup` that bears on finding and cancelling offers."""

    request_timeout_ms: int = setting(10_000, env="REQUEST_TIMEOUT_MS", least=1, most=120_000)
    transaction_receipt_timeout_ms: int = setting(
        180_000, env="TRANSACTION_RECEIPT_TIMEOUT_MS", least=1, most=900_000
    )
    offer_lifetime_seconds: int = setting(
        3600, env="OFFER_LIFETIME_SECONDS", least=SHORTEST_LIFETIME_SECONDS, most=31_536_000
    )
    maximum_fee_per_gas_wei: int = setting(100 * GWEI, env="MAXIMUM_FEE_PER_GAS_WEI", least=2)

    @property
    def receipt_timeout_seconds(self) -> float:
        return self.transaction_receipt_timeout_ms / 1000


@frozen(kw_only=True)
class Setup(EssentialSetup):
    native_reserve_wei: int = setting(env="NATIVE_RESERVE_WEI", least=0)
    maximum_lend_exposure_assets: int = setting(env="MAXIMUM_LEND_EXPOSURE_ASSETS", least=0)
    stale_after_seconds: int = setting(0, env="STALE_AFTER_SECONDS", least=0, most=86_400)


@frozen(kw_only=True)
class Monitoring:
    heartbeat_url: Url | None = setting(None, env="HEARTBEAT_URL")
    betterstack_heartbeat_url: Url | None = setting(None, env="BETTERSTACK_HEARTBEAT_URL")
    betterstack_source_token: Secret | None = setting(None, env="BETTERSTACK_SOURCE_TOKEN")
    betterstack_ingesting_host: Secret | None = setting(None, env="BETTERSTACK_INGESTING_HOST")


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
        return FeePolicy(ceiling_wei=self.setup.maximum_fee_per_gas_wei)

    @property
    def allowlist(self) -> tuple[bytes, ...]:
        return self.markets.allowlist if self.markets else ()

    @property
    def entries(self) -> list[LadderSettings | BootstrapSettings]:
        return []

    @property
    def quoted_markets(self) -> list[bytes]:
        """The markets that have an entry, each once."""
        return list(dict.fromkeys(entry.market_id for entry in self.entries))


@frozen(kw_only=True)
class Config(Essentials):
    apis: Apis
    markets: Markets
    setup: Setup
    monitoring: Monitoring
    ladder: tuple[LadderSettings, ...] = setting((), env="LADDER_MARKETS")
    bootstrap: tuple[BootstrapSettings, ...] = setting((), env="BOOTSTRAP_MARKETS")

    @property
    def fees(self) -> FeePolicy:
        return FeePolicy(
            ceiling_wei=self.setup.maximum_fee_per_gas_wei,
            reserve_wei=self.setup.native_reserve_wei,
            reserve_cancels=len(self.entries),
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
    def entries(self) -> list[LadderSettings | BootstrapSettings]:
        return [*self.ladder, *self.bootstrap]

    @property
    def slots(self) -> frozenset[SlotId]:
        return frozenset((entry.limits.strategy, entry.market_id) for entry in self.entries)

    def cycle_seconds(self, strategies: Collection[str] = STRATEGIES) -> int:
        """The time between two cycles: the shortest that an entry of these strategies asks for."""
        asked = [entry.loop_interval_seconds for entry in self.ladder if "ladder" in strategies]
        if not asked or (self.bootstrap and "bootstrap" in strategies):
            asked.append(_BOOTSTRAP_CYCLE_SECONDS)
        return min(asked)

    @property
    def variable_rate_markets(self) -> set[bytes]:
        return {e.market_id for e in self.entries if e.target_rate.hardcoded_rate_bps is None}

    @property
    def ignored(self) -> list[str]:
        """The settings of Morpho's quoter that are given, and that this one does not act on."""
        given = {
            "ROUTER_API_BASE_URL": self.apis.router_base_url,
            "BETTERSTACK_SOURCE_TOKEN": self.monitoring.betterstack_source_token,
            "BETTERSTACK_INGESTING_HOST": self.monitoring.betterstack_ingesting_host,
        }
        return [name for name, value in given.items() if value]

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
