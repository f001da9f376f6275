import pytest

from tests.support.sending import Rig


@pytest.fixture
def rig(node, signer, journal):
    return Rig(node, signer, journal)
