"""Reads of the chain and of the orderbook, which end as facts."""
