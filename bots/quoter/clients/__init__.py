"""The quoter's reads of the outside world: the chain, Morpho's API and the reference rate."""
