"""What the installed webhook configurations mean for a cluster when the webhook is down."""

import json

import pytest

from pyroclast.api.gpu_rules import NOT_ASSIGNABLE
from pyroclast.kube.errors import ApiError
from tests.e2e.harness import versions
from tests.e2e.harness.builders import job, pod


def test_i2_pods_are_created_as_usual_while_the_webhook_is_down(cluster):
    cluster.stop("admission")

    with pytest.raises(ApiError, match="failed calling webhook"):
        cluster.create(job("refused"))
    made = cluster.create(pod("other", schedulerName="default-scheduler"))

    assert [each.metadata.uid for each in cluster.pods()] == [made.metadata.uid]


def test_the_policies_refuse_a_tenants_assignment_while_the_webhook_is_down(cluster):
    versions.require(cluster.sandbox, "ValidatingAdmissionPolicy")
    cluster.kubectl("create", "rolebinding", "tenant", "--clusterrole=edit", "--user=tenant")
    lure = json.dumps(pod("lure", annotations={"volcano.sh/vgpu-node": "node-0"}))
    create = ("--as=tenant", "create", "--dry-run=server", "-f", "-")

    cluster.stop("admission")

    cluster.eventually(
        lambda: NOT_ASSIGNABLE in cluster.kubectl(*create, stdin=lure, check=False).stderr
    )
