# pragma version 0.4.3
# A stand-in for the implementation that Aave's flash-loan adapters are clones of. Whoever deploys
# a clone chooses its storage, so it makes no difference that anyone may set the terms first.

import _adapters as adapters

getHookData: public(adapters.Terms)


@external
def set_terms(terms: adapters.Terms):
    assert self.getHookData.user == empty(address)
    self.getHookData = terms
