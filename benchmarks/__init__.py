"""Benchmarks: `python -m benchmarks NAME [--json]`. `docs/performance.md` gives their methods."""
