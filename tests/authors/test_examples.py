"""Each program in examples/ runs offline, and shows what it is there to show."""

import pytest

from tests.support import ROOT
from tests.support.programs import python


@pytest.mark.parametrize(
    ("arguments", "shows"),
    [
        (["run_quoter.py"], "quoter stopped cleanly"),
        (["run_indexer.py"], " fulfilled 1000000000000000000"),
        (["watchlist.py"], "hot wallet is no longer watched"),
        (["signed_api.py"], "order 7 is deleted"),
        (["keeper.py"], "job 2 is done"),
        (["skewed_quoter.py", "demo"], "around 376 bps"),
        (["skewed_quoter.py", "drill"], "seed 0 passed"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_examples(arguments, shows):
    done = python(ROOT / "examples" / arguments[0], *arguments[1:])
    assert done.returncode == 0
    assert shows in done.stdout
    assert done.stderr == ""
