"""Benchmarks: `python -m benchmarks NAME [--json]`. `docs/contributing/benchmarks.md` gives their methods."""
