"""The operator's caps on one transaction. A cancel has none."""

from hashlib import shake_128

from attrs import evolve, frozen

from bots.quoter.midnight.contracts import Ratifier, publish, publish_gas
from bots.quoter.midnight.trees import Tree

_RATIFICATION_GAS = 50_000  # it uses 47,000, with each ratifier that needs one
_ANY_SIGNATURE = shake_128().digest(64) + b"\x1b"  # it compresses no better than a real one
_SPARE_BYTES = 8  # a real signature may yet make the payload a little longer


@frozen(kw_only=True)
class TransactionCaps:
    """The most that a publish or a ratification may take. None is no cap."""

    publication_gas: int | None = None
    publication_data_bytes: int | None = None
    ratification_gas: int | None = None

    def breach(self, tree: Tree) -> str | None:
        """Which cap forbids a tree, if any.

        The tree need not be signed yet, so this can be asked before its predecessor is cancelled.
        """
        signed = Ratifier(tree.offers[0].ratifier, tree.offers[0].maker).needs_signature
        if not signed and (self.ratification_gas or _RATIFICATION_GAS) < _RATIFICATION_GAS:
            return f"it needs {_RATIFICATION_GAS:,} gas to ratify, over setup.maxRatificationGas"
        if not (self.publication_gas or self.publication_data_bytes):
            return None
        call = publish(tree.items(_ANY_SIGNATURE if signed else None))
        call = evolve(call, data=call.data + bytes(_SPARE_BYTES))
        if (size := len(call.data)) > (self.publication_data_bytes or size):
            return f"it has {size:,} bytes, over setup.maxPublicationDataBytes"
        if (gas := publish_gas(call)) > (self.publication_gas or gas):
            return f"it needs {gas:,} gas to publish, over setup.maxPublicationGas"
        return None

    @property
    def gas_to_ratify(self) -> int | None:
        """The gas limit of a ratification, or None to have it estimated."""
        return self.ratification_gas and min(self.ratification_gas, 2 * _RATIFICATION_GAS)
