# pragma version 0.4.3
# A stand-in for the implementation that Aave's flash-loan adapters are clones of.

FACTORY: public(constant(address)) = 0xdeCC46a4b09162F5369c5C80383AAa9159bCf192

owner: public(address)
