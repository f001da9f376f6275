# pragma version 0.4.3
# Jobs that anyone may request, and anyone may complete once.

event Requested:
    id: indexed(uint256)

waiting: public(HashMap[uint256, bool])


@external
def request(id: uint256):
    self.waiting[id] = True
    log Requested(id=id)


@external
def complete(id: uint256):
    assert self.waiting[id]
    self.waiting[id] = False
