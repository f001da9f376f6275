"""The indexer's settings, from a file of variables and from the environment."""

from pathlib import Path

import pytest

from botkit.config import ConfigError
from bots.indexer.config import load


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbfGNOSIS_RPC_URL=http://a.invalid/#k\r\nGNOSIS_START_BLOCK=5\r\n",
        b"# note\n\nexport GNOSIS_RPC_URL = 'http://a.invalid/#k' # ours\n"
        b'GNOSIS_START_BLOCK="5"\nOTHER=\n',
    ],
)
def test_a_file_of_variables_as_people_save_it(saved):
    Path("x.env").write_bytes(saved)
    (chain,) = load(Path("x.env"), {}).chains
    assert (chain.rpc_urls[0].reveal(), chain.start_block) == ("http://a.invalid/#k", 5)
    assert chain.orderbook_url.reveal() == "https://api.cow.fi/xdai"


def test_bad_variables_are_all_named_and_none_is_quoted():
    Path("x.env").write_text("MAINET_RPC_URL=http://a.invalid/SECRET\n")
    bad = {
        "DATABASE_URL": "mysql://u:SECRET@h/d",
        "BASE_RPC_URL": "wss://SECRET",
        "BASE_START_BLOCK": "1e6",
    }
    with pytest.raises(ConfigError) as raised:
        load(Path("x.env"), bad)
    assert all(name in str(raised.value) for name in [*bad, "did you mean MAINNET_RPC_URL"])
    assert "SECRET" not in str(raised.value)
