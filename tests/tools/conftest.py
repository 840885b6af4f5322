"""Other projects' command lines against a sandbox with simulated nodes.

docs/sandbox.md says how to name the programs. `PYROCLAST_TEST_SANDBOX` works as in `tests/e2e`.
"""

from tests.e2e.conftest import cluster, sandbox

__all__ = ["cluster", "sandbox"]
