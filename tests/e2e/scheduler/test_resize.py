"""What a pod costs its node once kubelet has refused to resize it."""

from pyroclast.api.pod import PODS
from pyroclast.api.waits import Cause
from tests.e2e.harness.builders import job, pod, task
from tests.e2e.harness.versions import require
from tests.e2e.scheduler.looking import await_cause


def test_an_infeasible_resize_takes_no_resources(cluster):
    require(cluster.sandbox, "in-place resize")
    cluster.add_node(cpu=4, simulated=False)  # the test plays its kubelet
    made = cluster.create(pod("big", cpu=1, nodeName="node-0", schedulerName="default-scheduler"))
    container = {"name": "main", "resources": {"requests": {"cpu": "1"}}}
    status = {"phase": "Running", "containerStatuses": [container]}
    cluster.client.patch(PODS, made, {"status": status}, sub="status")
    larger = {"spec": {"containers": [container | {"resources": {"requests": {"cpu": "4"}}}]}}
    cluster.client.patch(PODS, made, larger, sub="resize", kind="strategic-merge")
    cluster.create(job("j", task(cpu=3)))
    await_cause(cluster, "j", *Cause)

    refusal = {"type": "PodResizePending", "status": "True", "reason": "Infeasible"}
    cluster.client.patch(PODS, made, {"status": {"conditions": [refusal]}}, sub="status")

    cluster.eventually(lambda: [each.spec.node_name for each in cluster.pods("j")], ["node-0"])
