"""The calls that a `Sender` is allowed to sign."""

from attrs import frozen

from botkit.abi import Call


@frozen
class Permit:
    """Lets a `Sender` sign one kind of call.

    Args:
        to: The only address that the call may go to.
        prefix: What its data must start with: usually `contract.selector("name")`, perhaps with the
            first arguments. An empty one allows every function of the contract.
        max_value_wei: The most ether that it may carry.

    Example:
        >>> from botkit.abi import Contract
        >>> vault = Contract(bytes(20))
        >>> permit = Permit(vault.address, vault.selector("harvest()"))
        >>> permit.covers(vault.call("harvest()")), permit.covers(vault.call("withdraw()"))
        (True, False)
    """

    to: bytes
    prefix: bytes
    max_value_wei: int = 0

    def covers(self, call: Call[object]) -> bool:
        """Whether this permit allows the call."""
        return (
            call.to == self.to
            and call.data.startswith(self.prefix)
            and 0 <= call.value <= self.max_value_wei
        )
