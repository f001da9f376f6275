"""An indexer of CoW Protocol's programmatic orders."""
