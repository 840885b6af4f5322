"""The default resources of `run` under a namespace's limits."""

import pytest

from pyroclast.client.errors import InvalidError
from pyroclast.client.spec_namespace import Limit, NamespaceRules, conform
from tests.pyroclast.client.test_spec import container, manifest


def memory(limit, **options):
    job = manifest(**options)
    amounts = {field: {"memory": value} for field, value in limit.items() if field != "type"}
    conform(job, NamespaceRules([Limit(limit.get("type", "Container"), **amounts)]))
    resources = container(job)["resources"]
    return resources["requests"]["memory"], resources.get("limits", {}).get("memory")


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        ({}, ("2Gi", None)),
        ({"min": "4Gi"}, ("4Gi", None)),
        ({"default": "512Mi"}, ("2Gi", "2Gi")),
        ({"default": "64Gi"}, ("2Gi", "64Gi")),
        ({"default": "64Gi", "max_limit_request_ratio": "1.5"}, ("2Gi", "3Gi")),
        ({"type": "Pod", "max": "1Gi"}, ("1Gi", "1Gi")),
        ({"type": "PersistentVolumeClaim", "max": "1Gi"}, ("2Gi", None)),
    ],
)
def test_defaults_are_brought_within_a_limit_range(limit, expected):
    assert memory(limit) == expected


def test_a_stated_amount_is_kept_or_refused():
    assert memory({"default": "64Gi"}, memory="1G") == ("1Gi", "1Gi")
    with pytest.raises(InvalidError, match=r"memory: .* at least 4Gi"):
        memory({"min": "4Gi"}, memory="1G")
