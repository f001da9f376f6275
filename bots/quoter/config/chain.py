"""The settings that say which chain the quoter is on, and which contracts it uses there."""

from attrs import evolve, frozen

from botkit.abi import checksummed
from botkit.chain import FeePolicy
from botkit.config import EthAddress, Url, WebsocketUrl, rule, setting
from bots.quoter.midnight.deployments import BASE, DEPLOYMENTS, RATIFIERS, Deployment
from bots.quoter.policies.controls import Problems


@frozen(kw_only=True)
class ChainSettings:
    id: int = setting(BASE.chain_id, env="CHAIN_ID")
    rpc_url: Url = setting(env="RPC_URL")
    fallback_rpc_urls: tuple[Url, ...] = setting((), env="FALLBACK_RPC_URLS")
    ws_url: WebsocketUrl | None = setting(None, env="WS_URL")
    archive_rpc_url: Url | None = setting(None, env="REFERENCE_RPC_URL")
    rpc_calls_per_second: int | None = setting(None, env="RPC_CALLS_PER_SECOND", least=1)
    rpc_batch_calls: int | None = setting(None, env="RPC_BATCH_CALLS", least=1)
    rpc_log_blocks: int | None = setting(None, env="RPC_LOG_BLOCKS", least=1)

    @property
    def deployment(self) -> Deployment:
        return DEPLOYMENTS[self.id]

    @property
    def fees(self) -> FeePolicy:
        """On a slow chain, a fee is raised after each missed block, so no cancel waits minutes."""
        usual = FeePolicy()
        slow = self.deployment.block_seconds > usual.bump_after_seconds
        return evolve(usual, bump_after_blocks=1) if slow else usual

    @rule
    def _has_midnight(self) -> Problems:
        if self.id not in DEPLOYMENTS:
            choices = (f"{chain.chain_id} ({chain.name})" for chain in DEPLOYMENTS.values())
            yield "id", f"must be {' or '.join(choices)}"


@frozen(kw_only=True)
class Contracts:
    midnight_address: EthAddress = setting(env="MIDNIGHT_ADDRESS")
    loan_asset_address: EthAddress = setting(env="LOAN_ASSET_ADDRESS")
    ratifier_address: EthAddress = setting(env="RATIFIER_ADDRESS")

    @rule
    def _ratifier_is_known(self) -> Problems:
        if self.ratifier_address not in RATIFIERS:
            yield "ratifierAddress", "must be Morpho's Ecrecover, Setter, Price or Rate ratifier"


def misplaced_contracts(chain: ChainSettings, contracts: Contracts) -> Problems:
    """The addresses in `contracts` that are not those of the configured chain."""
    here = chain.deployment
    if contracts.midnight_address != here.midnight:
        yield "contracts.midnightAddress", f"must be {checksummed(here.midnight)} on {here.name}"
    if contracts.ratifier_address not in here.ratifiers:
        kind = RATIFIERS[contracts.ratifier_address]
        (address,) = (address for address in here.ratifiers if here.ratifiers[address] is kind)
        yield (
            "contracts.ratifierAddress",
            f"must be {checksummed(address)} for {kind} on {here.name}",
        )
