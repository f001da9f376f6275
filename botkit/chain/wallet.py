"""What every bot that sends transactions opens first: a node, a signer and a journal."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from attrs import frozen

from botkit.abi import to_hex
from botkit.actors import Address, Supervisor
from botkit.chain.journal import Journal
from botkit.chain.rpc.client import Rpc
from botkit.chain.transactions.dry_run import WatchOnly
from botkit.chain.transactions.fees import FeePolicy
from botkit.chain.transactions.keys import SignerSettings, load_signer
from botkit.chain.transactions.permits import Permit
from botkit.chain.transactions.requests import Send, Settle
from botkit.chain.transactions.sender import Sender
from botkit.chain.transactions.signing import Signer
from botkit.config import Secret, Url, setting
from botkit.reads import HttpClient


@frozen(kw_only=True)
class WalletSettings(SignerSettings):
    """One account on one chain. Make it the base class of a bot's settings, for `open_wallet`."""

    chain_id: int = setting(env="CHAIN_ID", least=1)
    rpc_url: Url = setting(env="RPC_URL")
    fallback_rpc_urls: tuple[Url, ...] = setting((), env="FALLBACK_RPC_URLS")
    private_rpc_url: Url | None = setting(None, env="PRIVATE_RPC_URL")
    maximum_fee_per_gas_wei: int = setting(
        FeePolicy().ceiling_wei, env="MAXIMUM_FEE_PER_GAS_WEI", least=2
    )
    dry_run: bool = setting(False, env="DRY_RUN")

    def folder_name(self, bot: str) -> str:
        """For `Bot.identity`: one folder for each account, so that two copies cannot share a nonce.

        A dry run has its own, so it can run beside the real bot and never alters its records.
        """
        return f"{bot}-{self.chain_id}-{to_hex(self.address)}{'-dry-run' if self.dry_run else ''}"


@frozen(kw_only=True)
class Wallet:
    """What `open_wallet` has opened. It is usable only inside that block.

    Attributes:
        rpc: The node, with its fallbacks.
        signer: The account's key; in a dry run, a `WatchOnly`.
        journal: Shared by the `Sender` and the bot's own sections.
        fees: The default `FeePolicy`, with the ceiling from the settings.
        private: The endpoint for private submission, if the settings have one.
    """

    rpc: Rpc
    signer: Signer
    journal: Journal
    fees: FeePolicy
    private: Rpc | None

    def add_sender(
        self, supervisor: Supervisor, permits: Sequence[Permit], *, in_flight: int = 1
    ) -> Address[Send | Settle]:
        """Add the account's `Sender` to `supervisor`, and return its address.

        It signs only the calls that `permits` allow, with up to `in_flight` pending at once. Add
        just one, since it owns the nonce, and to a permanent supervisor, so that it can still
        cancel during a halt.
        """
        return supervisor.add(
            Sender,
            self.rpc,
            self.signer,
            self.journal,
            permits,
            self.fees,
            in_flight=in_flight,
            private=self.private,
        )


@asynccontextmanager
async def open_wallet(settings: WalletSettings, folder: Path) -> AsyncIterator[Wallet]:
    """Load the signer, and open the nodes' clients and the journal in the state folder `folder`.

    It asks no node anything, so a bot can start while they are down. A dry run opens no key. Raises
    `ConfigError` if the key cannot be loaded, and `JournalError` if the journal cannot.
    """
    signer = WatchOnly(settings.address) if settings.dry_run else await load_signer(settings)
    async with AsyncExitStack() as stack:

        async def client(name: str, *urls: Secret) -> Rpc:
            return Rpc(await stack.enter_async_context(HttpClient(name, *urls)), settings.chain_id)

        private_url = settings.private_rpc_url
        yield Wallet(
            rpc=await client("rpc", settings.rpc_url, *settings.fallback_rpc_urls),
            signer=signer,
            journal=stack.enter_context(Journal(folder / "journal.db")),
            fees=FeePolicy(ceiling_wei=settings.maximum_fee_per_gas_wei),
            private=await client("private-rpc", private_url) if private_url else None,
        )
