# pragma version 0.4.3
# A stand-in for the implementation that Aave's flash-loan adapters are clones of. Whoever deploys
# a clone chooses its storage, so it makes no difference that anyone may set the terms first.

import _adapters as adapters

FACTORY: public(constant(address)) = 0xdeCC46a4b09162F5369c5C80383AAa9159bCf192

getHookData: public(adapters.Terms)


@external
def set_terms(terms: adapters.Terms):
    assert self.getHookData.user == empty(address)
    self.getHookData = terms


@external
@view
def owner() -> address:
    return self.getHookData.user
