"""Where a setting means something else, or has another default, in Morpho's quoter 1.0."""

from collections.abc import Iterator

from attrs import frozen

from bots.quoter.config import Config
from bots.quoter.policies.controls import MOST_CONTINUOUS_FEE


@frozen
class Difference:
    """What some settings do `here`, and what they do `there`, in Morpho's quoter."""

    settings: str
    here: str
    there: str


def differences(config: Config) -> Iterator[Difference]:
    """The differences that affect this config. botkit always uses its own meaning."""
    setup, face = config.setup, "units of credit, at face value"
    if config.ladder:
        budgets = "lowerRateBudgetAssets, higherRateBudgetAssets"
        yield Difference(budgets, "the loan tokens that change hands", face)
    if config.bootstrap:
        yield Difference("offerSize", "the loan tokens that are paid", face)
    if config.variable_rate_markets and not config.markets.reference_lookback_seconds:
        default = "21600 (six hours) by default"
        yield Difference("markets.referenceLookbackSeconds", default, "259200 (three days)")
    if setup.max_fee_gwei is not None:
        here = (
            f"a cancel may bid {setup.fee_ceiling_wei:,} wei, the lower of it and"
            " setup.maximumFeePerGasWei, and a publish half of that"
        )
        yield Difference("setup.maxFeeGwei", here, "any transaction may bid all of it")
    if setup.max_transaction_spend_wei is not None:
        yield Difference("setup.maxTransactionSpendWei", "it never stops a cancel", "it may")
    if setup.max_continuous_fee_cap < MOST_CONTINUOUS_FEE:
        here = "a higher fee withdraws buys, and sells stay"
        yield Difference("setup.maxContinuousFeeCap", here, "it refuses every offer")
    if "aws" in config.identity.methods:
        yield Difference("identity.awsKmsKeyId", "the maker's own key", "a delegate's key")
