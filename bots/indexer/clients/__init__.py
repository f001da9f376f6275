"""Reads of the chain and of the orderbook, which end as facts."""

LATEST_CALLS_SECONDS = 48
"""How far a node's `eth_call` may lag behind its logs, and still be read from."""
