"""A scene is set in the same way on the embedded node and on anvil."""

from pathlib import Path

import httpx
import pytest
from attrs import evolve, frozen

from botkit.abi import Contract, encode, keccak
from botkit.testing import Anvil, Reverted, fixtures
from tests.support.anvil import anvil_program, running_anvil
from tests.support.blue import deploy_blue

OWNER, LENDER, BORROWER, KEEPER = (bytes([byte] * 20) for byte in (0xA1, 0xA2, 0xA3, 0xA4))
ONE = 10**18
public_anvil = fixtures.anvil  # in this suite, `anvil` is the one that is fetched through npm


@frozen
class MarketParams:
    loan_token: bytes
    collateral_token: bytes
    oracle: bytes
    irm: bytes
    lltv: int


def test_morpho_blue_deploys_and_liquidates(either_chain):
    chain = either_chain
    morpho = deploy_blue(chain, "Morpho", OWNER)
    names = ("ERC20Mock", "ERC20Mock", "OracleMock", "IrmMock")
    loan, collateral, oracle, irm = (deploy_blue(chain, name) for name in names)
    params = MarketParams(loan.address, collateral.address, oracle.address, irm.address, ONE // 2)
    market_id = keccak(encode("(address,address,address,address,uint)", params))
    chain.transact(OWNER, morpho.call("enableIrm", irm.address))
    chain.transact(OWNER, morpho.call("enableLltv", params.lltv))
    chain.transact(OWNER, morpho.call("createMarket", params))
    chain.transact(OWNER, oracle.call("setPrice", 10**36))
    for account, token in ((LENDER, loan), (KEEPER, loan), (BORROWER, collateral)):
        chain.transact(account, token.call("setBalance", account, 100 * ONE))
        chain.transact(account, token.call("approve", morpho.address, 100 * ONE))
    chain.transact(LENDER, morpho.call("supply", params, 100 * ONE, 0, LENDER, b""))
    chain.transact(BORROWER, morpho.call("supplyCollateral", params, 10 * ONE, BORROWER, b""))
    chain.transact(BORROWER, morpho.call("borrow", params, 4 * ONE, 0, BORROWER, BORROWER))
    assert chain.read(morpho.call("idToMarketParams", market_id, into=MarketParams)) == params

    liquidate = morpho.call(
        "liquidate", params, BORROWER, seized_assets=ONE, repaid_shares=0, data=b""
    )
    with pytest.raises(Reverted, match="position is healthy"):
        chain.read(liquidate, sender=KEEPER)
    with pytest.raises(Reverted) as raised:
        chain.transact(KEEPER, liquidate)
    assert raised.value.revert.message == "position is healthy"
    chain.transact(OWNER, oracle.call("setPrice", 7 * 10**35))
    chain.transact(KEEPER, liquidate)
    assert chain.read(morpho.call("position", market_id, BORROWER)).collateral == 9 * ONE
    assert chain.read(collateral.call("balanceOf", KEEPER)) == ONE


def test_an_account_is_edited_and_pays_only_what_it_sends(either_chain):
    chain, first_slot = either_chain, Contract(OWNER).call("f()", returns="uint256")
    chain.edit(OWNER, code=bytes.fromhex("5f545f5260205ff3"), storage={0: 42})
    chain.edit(LENDER, balance=10)
    chain.transact(LENDER, evolve(first_slot, value=3))
    chain.mine(2)
    assert (chain.read(first_slot), chain.balance(LENDER), chain.balance(OWNER)) == (42, 7, 3)


@pytest.mark.anvil
def test_without_automine_a_set_up_call_is_mined_at_the_embedded_nodes_address(node):
    with running_anvil(31337, "--no-mining") as anvil:
        assert deploy_blue(anvil, "OracleMock") == deploy_blue(node, "OracleMock")


@pytest.mark.anvil
def test_setting_a_scene_does_not_raise_the_gas_price(anvil):
    before = int(anvil("eth_gasPrice"), 16)
    for _ in range(10):
        anvil.transact(OWNER, Contract(LENDER).call("f()"))
    assert int(anvil("eth_gasPrice"), 16) <= before


@pytest.mark.anvil
def test_a_bad_option_is_reported():
    with pytest.raises(RuntimeError, match=r"(?s)did not start.*--nonsense"):
        running_anvil(1, "--nonsense").__enter__()


@pytest.mark.anvil
def test_anvil_ends_even_if_a_launcher_started_it():
    launcher = Path("launcher")
    launcher.write_text(f'#!/bin/sh\n"{anvil_program()}" "$@" &\nwait\n')
    launcher.chmod(0o700)
    with Anvil.running(program=launcher.resolve()) as anvil:
        assert anvil("eth_chainId") == hex(31337)
    with pytest.raises(httpx.TransportError):
        httpx.post(anvil.url, json={})


@pytest.mark.anvil
def test_the_public_fixture_finds_anvil_on_the_path(request, monkeypatch):
    monkeypatch.setenv("PATH", str(anvil_program().parent))
    assert request.getfixturevalue("public_anvil")("eth_blockNumber") == "0x0"


def test_the_public_fixture_says_what_to_install(request, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="npm install --global @foundry-rs/anvil"):
        request.getfixturevalue("public_anvil")
