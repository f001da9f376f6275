"""The embedded node: a real EVM, a pool and a history, behind JSON-RPC."""
