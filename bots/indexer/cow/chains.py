"""The chains that CoW's programmatic orders are on."""

from attrs import frozen


@frozen
class Chain:
    """A chain that the indexer knows.

    `slug` is its name in the orderbook's URL. `window_seconds` is how long a reorg may still undo
    what the orderbook says. `block_seconds` is only typical: the indexer replaces it with what it
    measures from headers.
    """

    name: str
    id: int
    slug: str
    block_seconds: float
    window_seconds: int
    start_block: int

    def blocks_in(self, seconds: float) -> int:
        return max(1, round(seconds / self.block_seconds))


CHAINS = (
    Chain("mainnet", 1, "mainnet", 12, 1200, 17_883_049),
    Chain("gnosis", 100, "xdai", 5, 300, 29_389_123),
    Chain("arbitrum", 42161, "arbitrum_one", 0.25, 1200, 204_751_436),
    Chain("base", 8453, "base", 0.2, 1200, 21_794_150),
    Chain("bnb", 56, "bnb", 0.75, 900, 48_433_175),
    Chain("polygon", 137, "polygon", 2, 900, 70_406_888),
    Chain("avalanche", 43114, "avalanche", 2, 300, 60_434_336),
    Chain("linea", 59144, "linea", 3, 1200, 25_028_474),
    Chain("plasma", 9745, "plasma", 1, 1200, 4_803_028),
    Chain("ink", 57073, "ink", 2, 1200, 34_878_187),
    Chain("sepolia", 11155111, "sepolia", 12, 300, 5_072_748),
)
BY_ID = {chain.id: chain for chain in CHAINS}
