"""The settings that say which chain the quoter is on, and which contracts it uses there."""

from attrs import frozen

from botkit.config import EthAddress, Url, WebsocketUrl, rule, setting
from bots.quoter.midnight.contracts import CHAIN_ID, ECRECOVER, SETTER
from bots.quoter.policies.settings import Problems


@frozen(kw_only=True)
class ChainSettings:
    id: int = setting(CHAIN_ID, env="CHAIN_ID")
    rpc_url: Url = setting(env="RPC_URL")
    fallback_rpc_urls: tuple[Url, ...] = setting((), env="FALLBACK_RPC_URLS")
    ws_url: WebsocketUrl | None = setting(None, env="WS_URL")
    archive_rpc_url: Url | None = setting(None, env="REFERENCE_RPC_URL")
    rpc_calls_per_second: int | None = setting(None, env="RPC_CALLS_PER_SECOND", least=1)
    rpc_batch_calls: int | None = setting(None, env="RPC_BATCH_CALLS", least=1)
    rpc_log_blocks: int | None = setting(None, env="RPC_LOG_BLOCKS", least=1)

    @rule
    def _is_base(self) -> Problems:
        if self.id != CHAIN_ID:
            yield "id", f"must be {CHAIN_ID}, as Midnight is on Base alone"


@frozen(kw_only=True)
class Contracts:
    midnight_address: EthAddress = setting(env="MIDNIGHT_ADDRESS")
    loan_asset_address: EthAddress = setting(env="LOAN_ASSET_ADDRESS")
    ratifier_address: EthAddress = setting(env="RATIFIER_ADDRESS")

    @rule
    def _ratifier_is_known(self) -> Problems:
        if self.ratifier_address not in (ECRECOVER, SETTER):
            yield "ratifierAddress", "must be Base's Ecrecover ratifier or its Setter ratifier"
