"""Morpho Blue and its mocks, compiled from the unmodified sources in Morpho's npm package.

That package holds no bytecode, so solc is fetched too. The result is cached outside the repository.
"""

import json
import subprocess
import tarfile
from functools import cache

from botkit.abi import Abi, Contract
from tests.support.npm import cached, npm_archive, npm_install

_PACKAGE = "@morpho-org/morpho-blue@1.0.0"
_SOLC = "solc@0.8.19"  # the version that Morpho.sol demands
_CONTRACTS = {
    "Morpho": "src/Morpho.sol",
    "ERC20Mock": "src/mocks/ERC20Mock.sol",
    "IrmMock": "src/mocks/IrmMock.sol",
    "OracleMock": "src/mocks/OracleMock.sol",
}
_COMPILE = "process.stdout.write(require('solc').compile(require('fs').readFileSync(0, 'utf8')))"


def deploy_blue(chain, name, *arguments):
    """Deploy one of `blue_abi`'s contracts on a `Node` or an `Anvil`, and return its `Contract`."""
    abi = blue_abi(name)
    return Contract(chain.deploy(abi.creation_code(*arguments)), abi)


@cache
def blue_abi(name):
    """The `Abi` of `Morpho`, `ERC20Mock`, `IrmMock` or `OracleMock`, with its creation code."""
    with cached(f"{_PACKAGE} by {_SOLC}") as (folder, is_empty):
        if is_empty:
            (folder / "contracts.json").write_text(json.dumps(_compile()))
    return Abi.load(folder / "contracts.json", name)


def _compile():
    with tarfile.open(npm_archive(_PACKAGE)) as archive:
        sources = {
            path.removeprefix("package/"): {"content": archive.extractfile(path).read().decode()}
            for path in archive.getnames()
            if path.endswith(".sol")
        }
    wanted = {path: {name: ["abi", "evm.bytecode.object"]} for name, path in _CONTRACTS.items()}
    settings = {
        "viaIR": True,
        "optimizer": {"enabled": True, "runs": 999_999},
        "evmVersion": "paris",
        "outputSelection": wanted,
    }
    compiled = subprocess.run(
        ["node", "-e", _COMPILE],
        input=json.dumps({"language": "Solidity", "sources": sources, "settings": settings}),
        cwd=npm_install(_SOLC),
        capture_output=True,
        text=True,
        timeout=300,
        check=True,
    )
    output = json.loads(compiled.stdout)
    assert not [error for error in output.get("errors", []) if error["severity"] == "error"]
    return output["contracts"]
