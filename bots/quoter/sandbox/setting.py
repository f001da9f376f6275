"""How the sandbox's maker is set up, and the config that goes with it."""

from collections.abc import Mapping, Sequence
from random import Random
from typing import Any, Self

from attrs import field, frozen

from botkit.abi import checksummed, to_hex
from bots.quoter.midnight.contracts import CHAIN_ID, ECRECOVER, MIDNIGHT, SETTER, USDC
from bots.quoter.midnight.market import Market
from bots.quoter.sandbox.venue import BLUE_MARKET

ONE = 10**6  # USDC


@frozen(kw_only=True)
class Setting:
    """`credit` is in each market. `ladder` and `setup` replace values in those config sections."""

    markets: int = 1
    ratifier: bytes = ECRECOVER
    cash: int = 10_000 * ONE
    credit: int = 1_500 * ONE
    bootstrap: bool = False
    variable_rate: bool = False
    fallback_rpc: bool = False
    days_to_maturity: int = 30
    block_seconds: float = 0.2
    ladder: Mapping[str, object] = field(factory=dict)
    setup: Mapping[str, object] = field(factory=dict)

    @classmethod
    def by_chance(cls, rng: Random) -> Self:
        return cls(
            markets=rng.choice([1, 2]),
            ratifier=rng.choice([ECRECOVER, SETTER]),
            credit=rng.choice([0, 1_500 * ONE]),
            bootstrap=rng.random() < 0.5,
            variable_rate=rng.random() < 0.5,
            fallback_rpc=rng.random() < 0.3,
            ladder={"loopIntervalSeconds": 30},
            setup={"offerLifetimeSeconds": 900},
        )

    def config(
        self, maker: bytes, key: bytes, markets: Sequence[Market], origin: str, url_key: str
    ) -> dict[str, Any]:
        chain: dict[str, Any] = {"id": CHAIN_ID, "rpcUrl": f"{origin}/rpc/{url_key}"}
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
                "midnightAddress": checksummed(MIDNIGHT),
                "loanAssetAddress": checksummed(USDC),
                "ratifierAddress": checksummed(self.ratifier),
            },
            "apis": {"morphoBaseUrl": origin},
            "markets": known,
            "setup": {
                "nativeReserveWei": 10**16,
                "maximumLendExposureAssets": 10_000 * ONE,
                **self.setup,
            },
            "ladder": [self._ladder(market) for market in markets],
            **({"bootstrap": [self._bootstrap(markets[0])]} if self.bootstrap else {}),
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
            **self.ladder,
        }

    def _bootstrap(self, market: Market) -> dict[str, Any]:
        return {
            **self._target(market),
            "creditTarget": 2_000 * ONE,
            "acceptanceAssets": 101 * ONE,
            # Over the API's floor, and under the least rung, which is how the auditor knows it.
            "offerSize": 100 * ONE + ONE // 2,
            "premiumBps": -20,
            "maximumMarketExposure": 5_000 * ONE,
            "maximumTotalExposure": 8_000 * ONE,
            "minimumRateBps": 200,
            "maximumRateBps": 800,
            "autoRefill": True,
        }
