"""How the sandbox's maker is set up, and the config that goes with it."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from random import Random
from typing import Any, Self

from attrs import evolve, field, frozen

from botkit.abi import checksummed, to_hex
from bots.quoter.midnight.blue import WINDOW_SECONDS
from bots.quoter.midnight.deployments import BASE, ETHEREUM, deployment_of
from bots.quoter.midnight.market import Market
from bots.quoter.sandbox.rules import SMALLEST_ASSETS
from bots.quoter.sandbox.stand_ins import BLUE_MARKET

ONE = 10**6  # USDC
BOOTSTRAP_ASSETS = 100 * ONE + ONE // 2

_LADDER_CONTROLS = {
    "inventorySkew": {"unitsPerStep": 2_000 * ONE, "neutralCredit": 500 * ONE, "maxSkewBps": 40},
    "maturityPremium": {"shape": "linear", "premiumPerYearBps": 120, "maximumPremiumBps": 20},
    "lowerRateBudgetAssets": 0,
    "refillBurst": 1,
}
_BREAKERS = (
    {"periodSeconds": 60, "maximumUnits": 900 * ONE},
    {"periodSeconds": 300, "maximumUnits": 700 * ONE},
    {"periodSeconds": 300, "maximumFills": 2},
)
_SETUP_CONTROLS = {
    "maxContinuousFeeCap": 150_000_000,
    "dailyGasBudgetWei": 10**18,  # a fault lowers it, until it is spent
}


def _some_of(controls: Mapping[str, object], rng: Random) -> dict[str, object]:
    return {key: value for key, value in controls.items() if rng.random() < 0.25}


@frozen(kw_only=True)
class Setting:
    """The maker's funds and settings, and its world.

    `credit` is in each market, unless it is a sequence. `ladder`, `bootstrap_entry`,
    `markets_section` and `setup` replace values in those parts of the config.
    """

    markets: int = 1
    ratifier: bytes = BASE.ecrecover
    cash: int = 10_000 * ONE
    credit: int | Sequence[int] = 1_500 * ONE
    bootstrap: bool = False
    variable_rate: bool = False
    fallback_rpc: bool = False
    foreign_offer: bool = False
    """Whether the maker has an offer of its own in a market that the bot does not quote."""
    days_to_maturity: int = 30
    block_seconds: float = 0.2
    ladder: Mapping[str, object] = field(factory=dict)
    bootstrap_entry: Mapping[str, object] = field(factory=dict)
    markets_section: Mapping[str, object] = field(factory=dict)
    setup: Mapping[str, object] = field(factory=dict)
    entries: Mapping[str, Mapping[int, Mapping[str, object]]] | None = None
    """In place of the stock ones: each strategy's entries, by the index of their market."""
    ether_wei: int = 10**18
    reference_rate_bps: int = 400
    floor_assets: int = SMALLEST_ASSETS
    stranger_assets: int = 500 * ONE
    """The size of others' offers, which must be more than any entry takes for dust."""

    @property
    def credits(self) -> Sequence[int]:
        """The credit that the maker starts with in each market, in units."""
        return [self.credit] * self.markets if isinstance(self.credit, int) else self.credit

    @property
    def lookback_seconds(self) -> int:
        """The window over which the variable rate is averaged."""
        return int(str(self.markets_section.get("referenceLookbackSeconds") or WINDOW_SECONDS))

    @classmethod
    def by_chance(cls, rng: Random) -> Self:
        """A random setting. Its caps and cash are often tight enough for a few fills to reach."""
        markets = rng.choice([1, 1, 1, 1, 1, 2, 2, 2, 3])
        chain = rng.choice([BASE] * 6 + [ETHEREUM])
        breaker = {"fillBreaker": rng.choice(_BREAKERS)}
        setting = cls(
            markets=markets,
            ratifier=rng.choice([chain.ecrecover, *chain.ratifiers]),
            cash=rng.choice([3_000, 10_000, 10_000]) * ONE,
            credit=rng.choice([0, 1_500 * ONE]),
            bootstrap=rng.random() < 0.3,
            variable_rate=rng.random() < 0.4,
            fallback_rpc=rng.random() < 0.35,
            foreign_offer=rng.random() < 0.25,
            block_seconds=rng.choice([0.2, 1, 2]) if chain is BASE else chain.block_seconds,
            ladder={
                "loopIntervalSeconds": rng.choice([15, 30, 60, 60, 60] if markets == 1 else [60]),
                "rungCount": rng.choice([2, 3, 5] if markets == 1 else [2, 3]),
                "targetMarketExposureAssets": rng.choice([3_500, 5_000]) * ONE,
            },
            setup={"offerLifetimeSeconds": 1200, "fillPollSeconds": rng.choice([10, 20])},
        )
        return evolve(
            setting,
            ladder={**setting.ladder, **_some_of(_LADDER_CONTROLS | breaker, rng)},
            markets_section={"referenceLookbackSeconds": rng.choice([3600, None, None, 259_200])},
            bootstrap_entry={"premiumBps": rng.choice([-20, -50])},
            setup={**setting.setup, **_some_of(_SETUP_CONTROLS, rng)},
        )

    def config(
        self, maker: bytes, key: bytes, markets: Sequence[Market], origin: str, url_key: str
    ) -> dict[str, Any]:
        """The quoter's config, as it would be in a file, for a sandbox served at `origin`."""
        here = deployment_of(self.ratifier)
        chain: dict[str, Any] = {"id": here.chain_id, "rpcUrl": f"{origin}/rpc/{url_key}"}
        known: dict[str, Any] = {"allowlist": [to_hex(market.id) for market in markets]}
        if self.fallback_rpc:
            chain["fallbackRpcUrls"] = [f"{origin}/fallback/{url_key}"]
        if self.variable_rate:
            chain["archiveRpcUrl"] = f"{origin}/archive/{url_key}"
            known["referenceMarketId"] = to_hex(BLUE_MARKET)
        return {
            "chain": chain,
            "identity": {"makerAddress": checksummed(maker), "makerPrivateKey": to_hex(key)},
            "contracts": {
                "midnightAddress": checksummed(here.midnight),
                "loanAssetAddress": checksummed(here.usdc),
                "ratifierAddress": checksummed(self.ratifier),
            },
            "apis": {"morphoBaseUrl": origin},
            "markets": {**known, **self.markets_section},
            "setup": {
                "nativeReserveWei": 10**16,
                "maximumLendExposureAssets": 10_000 * ONE,
                **self.setup,
            },
            **self._entries(markets),
        }

    def _entries(self, markets: Sequence[Market]) -> dict[str, list[dict[str, Any]]]:
        if self.entries is None:
            bootstrap = {"bootstrap": [self._bootstrap(markets[0])]} if self.bootstrap else {}
            return {"ladder": [self._ladder(market) for market in markets], **bootstrap}
        return {
            strategy: [
                {**deepcopy(entry), "marketId": to_hex(markets[index].id)}
                for index, entry in entries.items()
            ]
            for strategy, entries in self.entries.items()
        }

    def _target(self, market: Market) -> dict[str, Any]:
        fixed = {"strategy": "hardcoded", "hardcodedRateBps": 400}
        rate = {"strategy": "variable_rate_avg"} if self.variable_rate else fixed
        return {"marketId": to_hex(market.id), "targetRate": rate}

    def _ladder(self, market: Market) -> dict[str, Any]:
        return {
            **self._target(market),
            "quotePremiumBps": 0,
            "spreadBps": 60,
            "stepBps": 25,
            "rungCount": 5,
            "sizeSkewBps": 1500,
            "lowerRateBudgetAssets": 2_000 * ONE,
            "higherRateBudgetAssets": 2_000 * ONE,
            "targetMarketExposureAssets": 5_000 * ONE,
            "maximumTotalExposureAssets": 8_000 * ONE,
            "minimumOfferAssets": 101 * ONE,
            "groupMode": "shared-rung",
            "loopIntervalSeconds": 5,
            "movementToleranceBps": 10,
            "minimumRateBps": 200,
            "maximumRateBps": 800,
            **deepcopy(self.ladder),  # or YAML would have aliases, which a config may not
        }

    def _bootstrap(self, market: Market) -> dict[str, Any]:
        return {
            **self._target(market),
            "creditTarget": 2_000 * ONE,
            "acceptanceAssets": 101 * ONE,
            "offerSize": BOOTSTRAP_ASSETS,
            "premiumBps": -20,
            "maximumMarketExposure": self._ladder(market)["targetMarketExposureAssets"],
            "maximumTotalExposure": 8_000 * ONE,
            "minimumRateBps": 200,
            "maximumRateBps": 800,
            "autoRefill": True,
            **self.bootstrap_entry,
        }
