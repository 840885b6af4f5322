"""Other projects' command lines against a sandbox with simulated nodes.

docs/contributing/testing.md names the programs. `PYROCLAST_TEST_SANDBOX` works as in `tests/e2e`.
"""

from tests.e2e.conftest import cluster, sandbox

__all__ = ["cluster", "sandbox"]
