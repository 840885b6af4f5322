"""Which taints a toleration covers, as in Kubernetes 1.35."""

import pytest

from pyroclast.api.core import Taint
from pyroclast.api.pod import Toleration


@pytest.mark.parametrize(
    ("taint", "operator", "value", "tolerated"),
    [
        ("950", "Gt", "900", True),
        ("900", "Gt", "900", False),
        ("1000", "Gt", "900", True),
        ("850", "Gt", "900", False),
        ("850", "Lt", "900", True),
        ("900", "Lt", "900", False),
        ("-1", "Lt", "0", True),
        ("0950", "Gt", "900", False),
        ("+950", "Gt", "900", False),
        ("950.5", "Gt", "900", False),
        ("high", "Gt", "high", False),
        ("", "Lt", "1", False),
        (str(2**63 - 1), "Gt", "0", True),
        (str(2**63), "Gt", "0", False),
        ("a", "Equal", "a", True),
        ("a", "", "a", True),
        ("a", "Equal", "b", False),
        ("a", "Exists", "", True),
        ("a", "Unheard", "a", False),
    ],
)
def test_an_operator(taint, operator, value, tolerated):
    toleration = Toleration("sla", operator, value)
    assert Taint("sla", taint, "NoSchedule").tolerated_by([toleration]) is tolerated
