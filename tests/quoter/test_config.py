"""Loading the quoter's settings, and refusing those that are wrong."""

import json
import re
from pathlib import Path

import pytest
import yaml
from eth_account import Account

from botkit.abi import checksummed, from_hex
from botkit.config import ConfigError
from botkit.ops import run_command
from botkit.testing import simulate
from bots.quoter.cli import bot
from bots.quoter.clients.signers import load_signer
from bots.quoter.config import TransactionCaps, load
from bots.quoter.midnight.deployments import ETHEREUM
from bots.quoter.policies.controls import Guards
from tests.support import ROOT

KEY = "0x" + "4c" * 32
ADDRESS = Account.from_key(KEY).address
TEXT = (ROOT / "examples/quoter-bot.yaml").read_text().replace("0x" + "11" * 20, ADDRESS)
KEYED = TEXT.replace("identity:\n", f"identity:\n  makerPrivateKey: {KEY}\n")
MIDNIGHT = "0xAdedD8ab6dE832766Fedf0FaC4992E5C4D3EA18A"


def loaded(content, **environ):
    Path("c.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load(Path("c.yaml"), environ)


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + TEXT.encode(),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n"),
        TEXT.replace('"', ""),
        re.sub(r": (-?\d+)\b", r": '\1'", TEXT),
        TEXT.replace(MIDNIGHT, MIDNIGHT.lower()),
        TEXT.replace(MIDNIGHT, "0x" + MIDNIGHT[2:].upper()),
        "---\n" + TEXT.replace("rungCount: 5", "rungCount: 05"),
    ],
    ids=["bom", "utf-16", "crlf", "bare hex", "quoted numbers", "lower", "upper", "leading zero"],
)
def test_a_config_as_people_save_it_loads_alike(saved):
    assert repr(loaded(saved)) == repr(loaded(TEXT))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            MIDNIGHT,
            MIDNIGHT.replace("Aded", "aded"),
            "contracts.midnightAddress: has a wrong checksum",
        ),
        ("spreadBps", "spredBps", "ladder[0].spredBps: is not a setting; did you mean spreadBps?"),
        ("    stepBps: 25", "    stepBps: 25\n    stepBps: 26", "ladder[0].stepBps is repeated"),
        (
            "offerSize: 500000000",
            "offerSize: 5e8",
            "bootstrap[0].offerSize: must be a whole number",
        ),
        (
            "minimumOfferAssets: 101000000",
            "minimumOfferAssets: 101.0",
            "minimumOfferAssets: must be a whole",
        ),
        ("apis:", "apis:\n  morphoApiKey: two words", "apis.morphoApiKey: must be in ASCII"),
        ("chain:", "chain:\n  rpcCallsPerSecond: 0", "chain.rpcCallsPerSecond: must be at least 1"),
        ("rungCount: 5", "rungCount:\u00a05", "has a no-break space"),
        ("    stepBps", "\u00a0   stepBps", "has a no-break space"),
        ("rungCount: 5", "rungCount: 129", "ladder[0].rungCount: must be at most 128"),
        (
            "LifetimeSeconds: 3600",
            "LifetimeSeconds: 299",
            "offerLifetimeSeconds: must be at least 300",
        ),
        ("chain:", "#" * 2**20 + "\nchain:", "is larger than 1 MiB"),
        ("chain:", "deep: " + "[" * 10**5 + "\nchain:", "nested"),
        (KEY, KEY[:-1], "identity.makerPrivateKey: must be 64 hex digits"),
        (f": {KEY}", f" {KEY}", "is not valid YAML"),
        (f"makerPrivateKey: {KEY}", f"{KEY}: makerPrivateKey", "<a key>: is not a setting"),
        ("https://base-rpc", "wss://base-rpc", "chain.rpcUrl: must be an http"),
        ('    - "0x55', '    - "0x66', "ladder[0].marketId: is not in markets.allowlist"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_config_exits_2_naming_file_and_field_and_no_secret(capsys, old, new, message):
    Path("bad.yaml").write_text(KEYED.replace(old, new))
    assert run_command(bot, ["start", "--config", "bad.yaml"]) == 2
    shown = "".join(capsys.readouterr())
    assert message in shown
    assert "bad.yaml" in shown
    assert not any(word in shown for word in ("4c4c4c", "YOUR-KEY", "Traceback"))


def test_another_chains_contracts_are_refused_with_the_right_addresses():
    with pytest.raises(ConfigError) as raised:
        loaded(KEYED, CHAIN_ID="1")
    right = {
        "MIDNIGHT_ADDRESS": checksummed(ETHEREUM.midnight),
        "RATIFIER_ADDRESS": checksummed(ETHEREUM.ecrecover),
    }
    for problem, address in zip(raised.value.problems, right.values(), strict=True):
        assert address in problem
    assert loaded(KEYED, CHAIN_ID="1", **right).chain.deployment is ETHEREUM


def test_every_bad_field_is_named_at_once():
    text = TEXT.replace("stepBps: 25", "stepBps: 0").replace("autoRefill: false", "autoRefill: no")
    with pytest.raises(ConfigError) as raised:
        loaded(text, CHAIN_ID="10", REQUEST_TIMEOUT_MS="soon")
    named = [problem.split(": ")[:2] for problem in raised.value.problems]
    assert named == [
        ["CHAIN_ID", "chain.id"],
        ["REQUEST_TIMEOUT_MS", "setup.requestTimeoutMs"],
        ["c.yaml", "ladder[0].stepBps"],
        ["c.yaml", "bootstrap[0].autoRefill"],
    ]


def test_the_references_variables_alone_are_enough():
    values = yaml.load(TEXT, yaml.BaseLoader)
    environ = {
        "CHAIN_ID": "8453",
        "RPC_URL": "https://rpc.example",
        "MAKER_ADDRESS": ADDRESS,
        "MIDNIGHT_ADDRESS": MIDNIGHT,
        "LOAN_ASSET_ADDRESS": values["contracts"]["loanAssetAddress"],
        "RATIFIER_ADDRESS": values["contracts"]["ratifierAddress"],
        "MORPHO_API_BASE_URL": "https://api.example",
        "MARKET_IDS": values["markets"]["allowlist"][0] + ", ",
        "NATIVE_RESERVE_WEI": values["setup"]["nativeReserveWei"],
        "MAXIMUM_LEND_EXPOSURE_ASSETS": values["setup"]["maximumLendExposureAssets"],
        "LADDER_MARKETS": json.dumps(values["ladder"]),
        "BOOTSTRAP_MARKETS": json.dumps([{**values["bootstrap"][0], "autoRefill": False}]),
    }
    assert repr(load(None, environ)) == repr(loaded(TEXT))
    assert load(None, {**environ, "BETTERSTACK_SOURCE_TOKEN": "x"}).ignored == [
        "BETTERSTACK_SOURCE_TOKEN"
    ]


def test_no_secret_is_in_a_repr():
    shown = repr(config := loaded(KEYED)) + repr(simulate(load_signer, config.identity))
    assert not any(word in shown for word in ("4c4c4c", "YOUR-KEY"))


def test_a_key_that_is_not_the_makers_exits_2(capsys):
    Path("quoter-bot.yaml").write_text(TEXT)
    assert run_command(bot, ["--private-key", "0x" + "4d" * 32, "start"]) == 2
    assert "not of identity.makerAddress" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("password", "problem"), [("open sesame", None), ("guess", "another password")]
)
def test_a_keystore_in_the_environment_outranks_the_files_key(password, problem):
    keystore = Account.encrypt(KEY, "open sesame", kdf="pbkdf2", iterations=2)
    Path("key.json").write_text(json.dumps(keystore))
    config = loaded(
        KEYED.replace(KEY, "placeholder"), KEYSTORE_PATH="key.json", KEYSTORE_PASSWORD=password
    )
    if problem:
        with pytest.raises(ConfigError, match=problem):
            simulate(load_signer, config.identity)
    else:
        assert simulate(load_signer, config.identity).address == config.identity.maker_address


MARKET = "0x" + "55" * 32
NEWER_SETUP = {
    "kernelEnrollment": "enrolling",
    "maxFeeGwei": "0.25",
    "maxTransactionSpendWei": "100000000000000000",
    "maxPublicationGas": "5000000",
    "maxPublicationDataBytes": "65536",
    "maxCancellationGas": "100000",
    "maxBatchCancellationGas": "1000000",
    "maxBatchCancellationDataBytes": "65536",
    "maxRatificationGas": "90000",
    "signerNativeReserveWei": "1",
    "maxContinuousFeeCap": "0",
    "finality": "12",
}
NEWER_MARKETS = {"referenceLookbackSeconds": "259200", "acceptedLossFactor": {MARKET: "7"}}


def newer_reference(*, in_variables=False, **ladder):
    """A config as Morpho's quoter 1.0 has it."""
    values, environ = yaml.load(TEXT, yaml.BaseLoader), {"BUILD_REVISION": "c0a0980"}
    premium = {"maturityPremium": {"shape": "linear", "premiumPerYearBps": "120"}}
    skew = {"inventorySkew": {"unitsPerStep": "1000000000", "maxSkewBps": "50"}}
    del values["setup"]["maximumLendExposureAssets"]
    values["ladder"][0] |= premium | skew | {"bookCrossedCooldownSeconds": "15", **ladder}
    values["bootstrap"][0] |= premium
    for section, keys in (("setup", NEWER_SETUP), ("markets", NEWER_MARKETS)):
        for key, value in keys.items():
            if in_variables:
                text = value if isinstance(value, str) else json.dumps(value)
                environ[re.sub("([A-Z])", r"_\1", key).upper()] = text
            else:
                values[section][key] = value
    return loaded(json.dumps(values), **environ)


@pytest.mark.parametrize("in_variables", [False, True])
def test_a_config_of_the_newer_reference_loads_with_its_caps(in_variables):
    config = newer_reference(in_variables=in_variables, lowerRateBudgetAssets="0")
    assert config.caps == TransactionCaps(
        publication_gas=5_000_000,
        publication_data_bytes=65_536,
        ratification_gas=90_000,
    )
    assert (config.fees.ceiling_wei, config.markets.lookback_seconds) == (250_000_000, 259_200)
    assert config.fees.most_cost_wei == 10**17
    assert config.guards == Guards(
        accepted_loss_factors={from_hex(MARKET): 7}, max_continuous_fee=0
    )
    assert config.ignored == [
        "BUILD_REVISION",
        "setup.maxCancellationGas",
        "setup.maxBatchCancellationGas",
        "setup.maxBatchCancellationDataBytes",
        "setup.signerNativeReserveWei",
        "setup.kernelEnrollment",
        "setup.finality",
        "ladder[0].bookCrossedCooldownSeconds",
    ]


@pytest.mark.parametrize(
    ("ladder", "message"),
    [
        ({"debt": {"maximumDebtUnits": "5"}}, "debt: asks for borrowing"),
        ({"fillBreaker": {"periodSeconds": "60"}}, "fillBreaker.maximumUnits: is required"),
        ({"inventorySkew": {"unitsPerStep": "0"}}, "unitsPerStep: must be at least 1"),
        ({"lowerRateBudgetAssets": "-1"}, "or 0 to only lend"),
    ],
)
def test_borrowing_and_controls_that_make_no_sense_are_refused(ladder, message):
    with pytest.raises(ConfigError, match=message):
        newer_reference(**ladder)


@pytest.mark.parametrize("factors", [{"0x" + "66" * 32: "1"}, {MARKET: "-1"}, {MARKET: 2**128 - 1}])
def test_an_accepted_loss_factor_must_be_one_that_an_allowed_market_could_have(factors):
    with pytest.raises(ConfigError, match="acceptedLossFactor"):
        loaded(TEXT, ACCEPTED_LOSS_FACTOR=json.dumps(factors))


def test_settings_hash_as_they_did_in_0_1_0_so_that_an_upgrade_replaces_no_tree():
    config = loaded(TEXT)
    assert [entry.fingerprint.hex() for entry in config.entries] == [
        "c24030c77b853d23",
        "7175e204fc39a906",
    ]
    assert newer_reference().ladder[0].fingerprint != config.ladder[0].fingerprint
