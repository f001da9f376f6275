"""Stand-ins for CoW's contracts and orderbook, for showing, testing and drilling the indexer."""

from bots.indexer.sandbox.world import IndexerSandbox

__all__ = ["IndexerSandbox"]
