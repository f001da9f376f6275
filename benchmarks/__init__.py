"""Benchmarks: `python -m benchmarks`. docs/performance.md gives the method."""
