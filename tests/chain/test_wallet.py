"""`open_wallet`: from settings to a working Sender."""

from contextlib import asynccontextmanager

import pytest

from botkit import Supervisor
from botkit.abi import Call, to_hex
from botkit.chain import Permit, Send, TransactionFailed, WalletSettings, open_wallet
from botkit.config import ConfigError, parse
from botkit.testing import Provider, RpcServer, network, simulated, supervised

PING = Call(bytes([0x77] * 20), b"ping", "ping", bytes)
NODE = {"CHAIN_ID": "31337", "RPC_URL": "http://node.invalid"}
KEY = {"PRIVATE_KEY": "11" * 32}  # the `signer` fixture's


def settings(**variables):
    return parse(WalletSettings, {}, NODE | variables)


@asynccontextmanager
async def sending(folder, hosts, **variables):
    with network(lambda request: hosts[request.url.host](request)):
        async with open_wallet(settings(**variables), folder) as wallet:
            root = Supervisor("test", permanent=True)
            sender = wallet.add_sender(root, [Permit(PING.to, PING.data)])
            async with supervised(root) as events:
                yield lambda: sender.ask(Send, PING, timeout=120), events


@simulated
async def test_a_fallback_is_read_and_only_the_private_url_is_sent_to(tmp_path, node, signer):
    hosts = {f"{name}.invalid": Provider(RpcServer(node)) for name in ("node", "spare", "relay")}
    hosts["node.invalid"].fail(503)
    urls = {"FALLBACK_RPC_URLS": "http://spare.invalid", "PRIVATE_RPC_URL": "http://relay.invalid"}
    async with sending(tmp_path, hosts, **KEY, **urls) as (send, _):
        await send()
    assert node.nonce(signer.address) == 1
    assert hosts["relay.invalid"].calls["eth_sendRawTransaction"]
    assert not hosts["spare.invalid"].calls["eth_sendRawTransaction"]


@simulated
async def test_the_fee_ceiling_holds(tmp_path, provider, signer):
    hosts = {"node.invalid": provider}
    async with sending(tmp_path, hosts, **KEY, MAXIMUM_FEE_PER_GAS_WEI="1000") as (send, _):
        with pytest.raises(TransactionFailed) as raised:
            await send()
    assert raised.value.cause == "ceiling"


@pytest.mark.parametrize("has_key", [False, True])
@simulated
async def test_a_dry_run_sends_nothing(tmp_path, provider, signer, has_key):
    account = KEY if has_key else {"SIGNER_ADDRESS": to_hex(signer.address)}
    hosts = {"node.invalid": provider}
    async with sending(tmp_path, hosts, DRY_RUN="true", **account) as (send, events):
        await send()
    assert events.named("tx.dry_run")
    assert not provider.calls["eth_sendRawTransaction"]


async def test_a_missing_key_is_a_fault_and_never_a_dry_run(tmp_path, signer):
    with pytest.raises(ConfigError, match="privateKey: is required"):
        async with open_wallet(settings(SIGNER_ADDRESS=to_hex(signer.address)), tmp_path):
            pass


def test_each_chain_account_and_dry_run_has_its_own_state_folder(signer):
    variants = [{}, {"CHAIN_ID": "1"}, {"PRIVATE_KEY": "22" * 32}, {"DRY_RUN": "true"}]
    names = [settings(**KEY | variant).folder_name("bot") for variant in variants]
    assert len(set(names)) == len(variants)
    assert names[0] == f"bot-31337-{to_hex(signer.address)}"
