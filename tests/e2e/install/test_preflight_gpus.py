"""What preflight reads of a real cluster for the rules on GPUs."""

from preflight import gpus, survey
from pyroclast.api.pod import PODS
from tests.e2e.harness.builders import pod, vgpu


def test_a_pod_created_with_a_node_is_named_but_not_one_that_was_bound(cluster):
    cluster.add_node(cards=1)
    cluster.create(pod("bound", limits=vgpu(1000)))
    cluster.create(pod("pinned", limits=vgpu(1000), nodeName="absent"))
    cluster.await_phase(PODS, "bound", "Running")

    (finding,) = gpus.check(survey.take(cluster.client))

    assert finding.objects == (f"Pod {cluster.namespace}/pinned",)
    assert "spec.nodeName" in finding.message
