"""JSON-RPC, as providers really serve it: metered, capped, pruned, lagging and sometimes wrong."""
