# pragma version 0.4.3
# A stand-in for the token that orders sell. Everyone holds 1000, until they say otherwise.

USUAL_BALANCE: constant(uint256) = 1000

differences: HashMap[address, uint256]


@external
@view
def balanceOf(owner: address) -> uint256:
    return self.differences[owner] ^ USUAL_BALANCE


@external
def hold(balance: uint256):
    self.differences[msg.sender] = balance ^ USUAL_BALANCE
