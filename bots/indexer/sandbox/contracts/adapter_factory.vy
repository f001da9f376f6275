# pragma version 0.4.3
# A stand-in for Aave's adapter factory. It lists every implementation but the sandbox's impostor.

import _adapters as adapters

interface Adapter:
    def set_terms(terms: adapters.Terms): nonpayable

IMPOSTOR: constant(uint256) = 197


@external
@pure
def isAdapterImplementation(implementation: address) -> bool:
    return convert(implementation, uint256) != IMPOSTOR


@external
@view
def getInstanceDeterministicAddress(implementation: address, terms: adapters.Terms) -> address:
    creation_code: Bytes[54] = concat(
        x"602d3d8160093d39f3363d3d373d3d3d363d73",
        convert(implementation, bytes20),
        x"5af43d82803e903d91602b57fd5bf3",
    )
    hash: bytes32 = keccak256(
        concat(x"ff", convert(self, bytes20), keccak256(abi_encode(terms)), keccak256(creation_code))
    )
    return convert(convert(hash, uint256) % 2**160, address)


@external
def deploy(implementation: address, terms: adapters.Terms):
    placed: adapters.Terms = terms
    placed.receiver = create_minimal_proxy_to(implementation, salt=keccak256(abi_encode(terms)))
    extcall Adapter(placed.receiver).set_terms(placed)
