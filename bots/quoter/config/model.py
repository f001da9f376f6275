"""The quoter's settings as a whole, and the part of them that an emergency command needs."""

from collections.abc import Collection

from attrs import evolve, frozen

from botkit.chain import FeePolicy
from botkit.config import rule, setting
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

STRATEGIES = ("ladder", "bootstrap")


@frozen(kw_only=True)
class Essentials:
    """The settings that emergency commands such as `halt`, `invalidate` and `status` use.

    Only `chain`, `identity` and `contracts` must be valid. There are no strategy entries here.
    """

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
        return {
            entry.market_id
            for entry in self.entries
            if entry.target_rate.hardcoded_rate_bps is None
        }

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
