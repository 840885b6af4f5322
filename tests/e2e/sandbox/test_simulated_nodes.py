"""Simulated nodes, with the test in the scheduler's place."""

from pyroclast.api.core import NODES
from pyroclast.api.pod import PODS
from sandbox.nodes import builder, keys
from tests.e2e.harness import builders
from tests.e2e.harness.builders import vgpu


def pod(name, **options):
    return builders.pod(name, **{"schedulerName": "by-hand", "nodeName": "node-0", **options})


def assigned(devices, at=1000):
    return {
        "volcano.sh/vgpu-node": "node-0",
        "volcano.sh/vgpu-time": str(at),
        "volcano.sh/devices-to-allocate": devices,
        "volcano.sh/bind-phase": "allocating",
    }


def test_pods_run_and_exit_as_annotated(cluster):
    cluster.add_node()
    history = cluster.watch(PODS)
    init = [{"name": "init", "image": "busybox"}]
    cluster.create(pod("good", run_for="50ms", start_after="50ms", initContainers=init))
    cluster.create(pod("bad", run_for="0s", exit_code=3))
    cluster.create(pod("late", activeDeadlineSeconds=1))
    cluster.create(pod("typo", run_for="soon"))
    cluster.create(pod("stays"))

    failed = dict.fromkeys(["bad", "late", "typo"], "Failed")
    cluster.eventually(cluster.phases, {"good": "Succeeded", "stays": "Running", **failed})
    cluster.eventually(
        lambda: history.values("good", lambda each: each.status.phase),
        ["Pending", "Running", "Succeeded"],
    )
    bad, _, late, stays, typo = cluster.pods()
    assert bad.status.container_statuses[0].state.terminated.exit_code == 3
    assert late.status.reason == "DeadlineExceeded"
    assert stays.status.pod_ip
    assert stays.condition("Ready").status == "True"
    assert f"{keys.RUN_FOR}: 'soon' is not a duration" in typo.status.message


def test_restart_policy_counts_restarts(cluster):
    cluster.add_node()
    cluster.create(pod("flaky", restartPolicy="OnFailure"))

    for code in (1, 2, 0):
        cluster.finish("flaky", code)

    status = cluster.get(PODS, "flaky").status
    assert (status.phase, status.container_statuses[0].restart_count) == ("Succeeded", 2)


def test_a_deleted_pod_lingers_then_fails_then_goes(cluster):
    cluster.add_node()
    history = cluster.watch(PODS)
    cluster.create(pod("slow", terminate_for="1h"))
    cluster.client.delete(PODS, cluster.await_phase(PODS, "slow", "Running"))

    cluster.annotate(PODS, "slow", {keys.TERMINATE_FOR: "0s"})

    cluster.eventually(
        lambda: history.values("slow", lambda each: (each.status.phase, each.terminating))[-2:],
        [("Running", True), ("Failed", True)],
    )
    cluster.eventually(cluster.pods, [])


def test_a_full_node_refuses_until_a_pod_ends(cluster):
    cluster.add_node(cpu=2)
    cluster.create(pod("a", cpu=2))
    cluster.create(pod("b", cpu=1))
    assert cluster.await_phase(PODS, "b", "Failed").status.reason == "OutOfcpu"

    cluster.finish("a")
    cluster.create(pod("c", cpu=2))

    cluster.await_phase(PODS, "c", "Running")


def test_only_labelled_nodes_are_served(cluster):
    cluster.create(builder.node("foreign", simulated=False), NODES)
    cluster.create(builder.node("node-0"), NODES)
    theirs = cluster.create(pod("theirs", nodeName="foreign"))
    cluster.create(pod("ours"))

    cluster.await_phase(PODS, "ours", "Running")
    cluster.eventually(lambda: cluster.get(NODES, "node-0").spec.taints, [])

    assert cluster.get(PODS, "theirs") == theirs
    assert [taint.key for taint in cluster.get(NODES, "foreign").spec.taints] == [
        keys.NOT_READY_TAINT
    ]


def test_a_listed_name_is_refused_once(cluster):
    cluster.add_node(annotations={keys.REFUSE: "unlucky"})
    cluster.create(pod("unlucky"))
    refused = cluster.await_phase(PODS, "unlucky", "Failed")
    assert refused.refused_by_kubelet

    cluster.client.delete(PODS, refused)
    cluster.eventually(cluster.pods, [])
    cluster.create(pod("unlucky"))

    cluster.await_phase(PODS, "unlucky", "Running")


def test_the_volcano_plugin_acknowledges_and_unlocks(cluster):
    cluster.add_node(cards=1, annotations={"hamivgpu": "2026-03-09T08:15:00Z"})
    cluster.create(pod("p", limits=vgpu(4000), nodeName=""))

    cluster.bind("p", "node-0", assigned("GPU-node-0-0,NVIDIA,4000,25:"))

    annotations = cluster.await_phase(PODS, "p", "Running").metadata.annotations
    assert annotations["volcano.sh/bind-phase"] == "success"
    assert cluster.devices("p") == {"main": [{"card": "GPU-node-0-0", "memory": 4000, "cores": 25}]}
    assert "hamivgpu" not in cluster.get(NODES, "node-0").metadata.annotations


def test_two_pods_bound_at_once_swap_cards(cluster):
    cluster.stop("scheduler")  # it would scrub what the first pod leaves for the second
    cluster.add_node(cards=2, annotations={keys.PAUSED: "true"})
    for name, card, memory in (("a", 0, 2000), ("b", 1, 12000)):
        slices = assigned(f"GPU-node-0-{card},NVIDIA,{memory},0:")
        cluster.create(pod(name, limits=vgpu(memory), annotations=slices))
    cluster.restart("nodes")  # so that it has listed both

    cluster.resume("node-0")

    cluster.eventually(cluster.phases, {"a": "Running", "b": "Running"})
    assert [cluster.devices(name)["main"][0]["memory"] for name in "ab"] == [12000, 2000]


def test_a_gpu_pod_without_an_assignment_is_refused(cluster):
    cluster.add_node(cards=1)
    cluster.create(pod("p", limits=vgpu(4000)))

    status = cluster.await_phase(PODS, "p", "Failed").status

    assert status.reason == "UnexpectedAdmissionError"
    assert "cannot get valid pod" in status.message


def test_the_hami_plugin_serves_each_container_of_the_locking_pod(cluster):
    lock = {"hami.io/mutex.lock": f"2026-03-09T08:15:00Z,{cluster.namespace},p"}
    cluster.add_node(cards=1, protocol="hami", annotations=lock)
    limits = {"nvidia.com/gpu": 1, "nvidia.com/gpumem": 1000}
    containers = [{"name": n, "image": "busybox", "resources": {"limits": limits}} for n in "xy"]
    slices = {
        "hami.io/vgpu-node": "node-0",
        "hami.io/vgpu-devices-to-allocate": "GPU-0,NVIDIA,1000,0:;GPU-0,NVIDIA,2000,0:;",
    }

    cluster.create(pod("p", containers=containers, annotations=slices))

    annotations = cluster.await_phase(PODS, "p", "Running").metadata.annotations
    assert annotations["hami.io/bind-phase"] == "success"
    assert [given[0]["memory"] for given in cluster.devices("p").values()] == [1000, 2000]
    assert "hami.io/mutex.lock" not in cluster.get(NODES, "node-0").metadata.annotations
