"""`python -m benchmarks NAME [--json]`. `docs/contributing/benchmarks.md` gives the methods."""
