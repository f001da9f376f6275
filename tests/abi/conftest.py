import pytest

from botkit.abi import Contract
from tests.support.till import ABI, ALICE


@pytest.fixture
def till(node):
    return Contract(node.deploy(ABI.creation_code(first_owner=ALICE)), ABI)
