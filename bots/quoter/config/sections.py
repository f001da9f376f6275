"""The sections of the quoter's settings, except those of the chain and the strategies."""

import re
from decimal import Decimal
from typing import Any, Literal

from attrs import fields, frozen

from botkit.chain import GWEI, SignerSettings
from botkit.config import Bytes32, EthAddress, Secret, Url, rule, setting
from bots.quoter.midnight.blue import WINDOW_SECONDS
from bots.quoter.midnight.market import MAX_CAP
from bots.quoter.policies.controls import MOST_CONTINUOUS_FEE, Problems
from bots.quoter.policies.state import SHORTEST_LIFETIME_SECONDS

# Marks a setting of Morpho's quoter that is accepted, and that this one does not act on.
_UNUSED = {"unused": True}


def unused_settings(section: Any) -> list[tuple[str, str]]:
    """The key and the variable of each setting of a section that is given, and has no effect."""
    return [
        (re.sub("_(.)", lambda match: match[1].upper(), key.name), key.metadata["env"])
        for key in fields(type(section))
        if key.metadata.get("unused") and getattr(section, key.name) is not None
    ]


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
    router_base_url: Secret | None = setting(None, env="ROUTER_API_BASE_URL", metadata=_UNUSED)

    @rule
    def _key_fits_a_header(self) -> Problems:
        if self.morpho_api_key and not re.fullmatch("[!-~]+", self.morpho_api_key.reveal()):
            yield "morphoApiKey", "must be in ASCII, without spaces"


@frozen(kw_only=True)
class Markets:
    allowlist: tuple[Bytes32, ...] = setting(env="MARKET_IDS")
    v0_offer_group_ids: tuple[Bytes32, ...] = setting((), env="V0_OFFER_GROUP_IDS")
    reference_market_id: Bytes32 | None = setting(None, env="REFERENCE_MARKET_ID")
    reference_lookback_seconds: int | None = setting(
        None, env="REFERENCE_LOOKBACK_SECONDS", least=3600, most=2_592_000
    )
    accepted_loss_factor: dict[Bytes32, int] = setting(factory=dict, env="ACCEPTED_LOSS_FACTOR")

    @property
    def lookback_seconds(self) -> int:
        """The window over which the variable rate is averaged."""
        return self.reference_lookback_seconds or WINDOW_SECONDS

    @rule
    def _loss_factors_are_possible(self) -> Problems:
        if not set(self.accepted_loss_factor) <= set(self.allowlist):
            yield "acceptedLossFactor", "names a market that is not in the allowlist"
        if not all(0 <= factor < MAX_CAP for factor in self.accepted_loss_factor.values()):
            yield "acceptedLossFactor", "must be from 0 to 2^128 - 2 for each market"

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
    max_fee_gwei: Decimal | None = setting(None, env="MAX_FEE_GWEI", least=1e-8, most=10**9)

    @property
    def fee_ceiling_wei(self) -> int:
        """The lower of botkit's own key and that of Morpho's quoter."""
        if self.max_fee_gwei is None:
            return self.maximum_fee_per_gas_wei
        return min(self.maximum_fee_per_gas_wei, int(self.max_fee_gwei * GWEI))

    @property
    def receipt_timeout_seconds(self) -> float:
        return self.transaction_receipt_timeout_ms / 1000


@frozen(kw_only=True)
class Setup(EssentialSetup):
    native_reserve_wei: int = setting(env="NATIVE_RESERVE_WEI", least=0)
    maximum_lend_exposure_assets: int = setting(0, env="MAXIMUM_LEND_EXPOSURE_ASSETS", least=0)
    stale_after_seconds: int = setting(0, env="STALE_AFTER_SECONDS", least=0, most=86_400)
    fill_poll_seconds: int = setting(2, env="FILL_POLL_SECONDS", least=1, most=3600)
    max_continuous_fee_cap: int = setting(
        MOST_CONTINUOUS_FEE, env="MAX_CONTINUOUS_FEE_CAP", least=0, most=MOST_CONTINUOUS_FEE
    )
    daily_gas_budget_wei: int | None = setting(None, env="DAILY_GAS_BUDGET_WEI", least=1)
    max_transaction_spend_wei: int | None = setting(None, env="MAX_TRANSACTION_SPEND_WEI", least=1)
    max_publication_gas: int | None = setting(None, env="MAX_PUBLICATION_GAS", least=1)
    max_publication_data_bytes: int | None = setting(
        None, env="MAX_PUBLICATION_DATA_BYTES", least=1
    )
    max_ratification_gas: int | None = setting(None, env="MAX_RATIFICATION_GAS", least=1)
    max_cancellation_gas: int | None = setting(None, env="MAX_CANCELLATION_GAS", metadata=_UNUSED)
    max_batch_cancellation_gas: int | None = setting(
        None, env="MAX_BATCH_CANCELLATION_GAS", metadata=_UNUSED
    )
    max_batch_cancellation_data_bytes: int | None = setting(
        None, env="MAX_BATCH_CANCELLATION_DATA_BYTES", metadata=_UNUSED
    )
    signer_native_reserve_wei: int | None = setting(
        None, env="SIGNER_NATIVE_RESERVE_WEI", metadata=_UNUSED
    )
    priority_fee_gwei: Decimal | None = setting(None, env="PRIORITY_FEE_GWEI", metadata=_UNUSED)
    kernel_enrollment: Literal["enrolling", "enrolled"] | None = setting(
        None, env="KERNEL_ENROLLMENT", metadata=_UNUSED
    )
    finality: str | None = setting(None, env="FINALITY", metadata=_UNUSED)


@frozen(kw_only=True)
class Monitoring:
    heartbeat_url: Url | None = setting(None, env="HEARTBEAT_URL")
    betterstack_heartbeat_url: Url | None = setting(None, env="BETTERSTACK_HEARTBEAT_URL")
    betterstack_source_token: Secret | None = setting(
        None, env="BETTERSTACK_SOURCE_TOKEN", metadata=_UNUSED
    )
    betterstack_ingesting_host: Secret | None = setting(
        None, env="BETTERSTACK_INGESTING_HOST", metadata=_UNUSED
    )
    otlp_endpoint: Secret | None = setting(
        None, env="OTEL_EXPORTER_OTLP_ENDPOINT", metadata=_UNUSED
    )
    otlp_traces_endpoint: Secret | None = setting(
        None, env="OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", metadata=_UNUSED
    )
    otlp_metrics_endpoint: Secret | None = setting(
        None, env="OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", metadata=_UNUSED
    )
    otlp_headers: Secret | None = setting(None, env="OTEL_EXPORTER_OTLP_HEADERS", metadata=_UNUSED)
    journal_run_cap_bytes: str | None = setting(None, env="JOURNAL_RUN_CAP_BYTES", metadata=_UNUSED)
    build_revision: str | None = setting(None, env="BUILD_REVISION", metadata=_UNUSED)
    build_image_tag: str | None = setting(None, env="BUILD_IMAGE_TAG", metadata=_UNUSED)
