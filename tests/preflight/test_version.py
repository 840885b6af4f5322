"""What preflight says of the cluster's version."""

import pytest

from preflight.survey import Survey
from preflight.version import check


@pytest.mark.parametrize(
    ("version", "found"), [("v1.21.2", ["blocker"]), ("v1.23.6", []), ("v1.34.1-eks-1a2b", [])]
)
def test_a_kubernetes_that_is_too_old_is_a_blocker(version, found):
    assert [each.severity for each in check(Survey(version=version))] == found
