"""Settings. In YAML, `rpc_url` is `rpcUrl`; a variable overrides the file."""

from attrs import frozen

from botkit.chain import WalletSettings
from botkit.config import EthAddress, Url, setting


@frozen(kw_only=True)
class Pricing:
    """How far above the feed's price to offer, and how far the offer may drift from that."""

    markup_bps: int = setting(100, least=1)
    tolerance_bps: int = setting(25, least=0)


@frozen(kw_only=True)
class Essentials(WalletSettings):
    """All that `halt` needs, so that a fault in any other setting cannot defeat it.

    Its base class brings `chain_id`, `rpc_url`, the choice of a signer, and `dry_run`.
    """

    board_address: EthAddress = setting(env="MYBOT_BOARD_ADDRESS")


@frozen(kw_only=True)
class Config(Essentials):
    """All of the bot's settings."""

    feed_url: Url = setting(env="MYBOT_FEED_URL")
    interval_seconds: int = setting(10, least=1)
    pricing: Pricing
