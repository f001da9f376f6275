# pragma version 0.4.3
# Each maker's one offer. Zero means none. Build with: uvx vyper==0.4.3 -f bytecode_runtime board.vy > board.hex

offers: public(HashMap[address, uint256])


@external
def post(price: uint256):
    self.offers[msg.sender] = price


@external
def withdraw():
    self.offers[msg.sender] = 0
