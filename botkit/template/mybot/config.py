"""Settings. In YAML, `rpc_url` is `rpcUrl`; a variable overrides the file."""

from attrs import frozen

from botkit.config import EthAddress, PrivateKey, Url, setting


@frozen(kw_only=True)
class Pricing:
    markup_bps: int = setting(100, least=1)
    tolerance_bps: int = setting(25, least=0)


@frozen(kw_only=True)
class Essentials:
    """All that `halt` needs, so that a fault in any other setting cannot defeat it."""

    chain_id: int = setting(env="MYBOT_CHAIN_ID")
    rpc_url: Url = setting(env="MYBOT_RPC_URL")
    private_key: PrivateKey = setting(env="MYBOT_PRIVATE_KEY")
    board_address: EthAddress = setting(env="MYBOT_BOARD_ADDRESS")


@frozen(kw_only=True)
class Config(Essentials):
    feed_url: Url = setting(env="MYBOT_FEED_URL")
    interval_seconds: int = setting(10, least=1)
    pricing: Pricing
