"""Several scheduler processes on one cluster."""

import signal
import subprocess
import sys

import pytest

from pyroclast.api.core import CONFIG_MAPS
from pyroclast.api.nodeshard import NODE_SHARDS
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue_gate import FEATURE, GATE
from sandbox import install
from tests.e2e.harness import builders, versions

HARD = "--scheduler-sharding-mode=hard"
QUICK_LEASE = (
    "--leader-elect-lease-duration=2s",
    "--leader-elect-renew-deadline=1500ms",
    "--leader-elect-retry-period=200ms",
)


@pytest.fixture
def start(cluster):
    """Starts one more scheduler process, with the scheduler's own permissions."""
    kubeconfig = install.write_credentials(cluster.sandbox, "scheduler")

    def start(*arguments):
        command = [sys.executable, "-m", "cli", *arguments, f"--kubeconfig={kubeconfig}"]
        process = subprocess.Popen([*command, *QUICK_LEASE])
        cluster.defer(process.wait)
        cluster.defer(process.kill)
        return process

    return start


def desire(cluster, shard, *nodes):
    body = {"metadata": {"name": shard}, "spec": {"nodesDesired": nodes}}
    cluster.client.apply(NODE_SHARDS, body)


def in_use(cluster):
    return {each.key: each.status.nodes_in_use for each in cluster.client.list(NODE_SHARDS)}


def nodes_of(cluster):
    return {pod.metadata.name: pod.spec.node_name for pod in cluster.pods() if pod.spec.node_name}


def message(cluster, pod):
    condition = cluster.get(PODS, pod).condition("PodScheduled")
    return condition.message if condition else ""


def test_a_node_changes_hands_only_when_its_scheduler_lets_go_even_if_that_is_killed(
    cluster, start
):
    cluster.add_node("a", cpu=4)
    desire(cluster, "volcano", "a")
    desire(cluster, "agent-scheduler")
    start("agent-scheduler", HARD)
    cluster.use_flags("scheduler", HARD)
    cluster.eventually(lambda: in_use(cluster)["volcano"], ["a"])
    cluster.stop("scheduler")
    desire(cluster, "volcano")
    desire(cluster, "agent-scheduler", "a")
    cluster.eventually(lambda: cluster.get(NODE_SHARDS, "agent-scheduler").status.nodes_to_add)
    cluster.create(builders.pod("agent", cpu=1, schedulerName="agent-scheduler"))
    cluster.eventually(lambda: "shard agent-scheduler, of 0 nodes" in message(cluster, "agent"))
    assert (
        "shard agent-scheduler"
        in cluster.pyroclast("why", "pod/agent", "-n", cluster.namespace).stdout
    )

    cluster.restart("scheduler")
    cluster.await_phase(PODS, "agent", "Running")
    assert in_use(cluster) == {"volcano": [], "agent-scheduler": ["a"]}
    assert cluster.list(POD_GROUPS) == []


def test_two_schedulers_keep_one_queues_limit_and_one_outlives_the_other(cluster, start):
    for shard in ("volcano", "second"):
        cluster.add_node(shard, cpu=32)
        desire(cluster, shard, shard)
    cluster.add_queue("team", capability={"cpu": "0.5"})
    second = start("scheduler", "--scheduler-name=second", HARD)
    cluster.use_flags("scheduler", HARD)
    cluster.eventually(lambda: in_use(cluster), {"volcano": ["volcano"], "second": ["second"]})
    for name in (f"{shard}-{index}" for shard in ("volcano", "second") for index in range(6)):
        cluster.create(builders.pod_group(name, queue="team"))
        cluster.create(builders.pod(name, group=name, cpu=1, schedulerName=name.split("-")[0]))
    cluster.eventually(
        lambda: all("limited" in message(cluster, p.metadata.name) for p in cluster.pods())
    )

    def limit(cpus):
        cluster.kubectl(
            "patch",
            "queue/team",
            "--type=merge",
            f'-p={{"spec":{{"capability":{{"cpu":{cpus}}}}}}}',
        )

    limit(5)  # both could start five pods at this moment
    cluster.eventually(
        lambda: sum(
            "limited to 5" in message(cluster, p.metadata.name)
            for p in cluster.pods()
            if not p.spec.node_name
        ),
        7,
    )
    assert len(nodes_of(cluster)) == 5
    assert all(pod.startswith(node) for pod, node in nodes_of(cluster).items())

    def lock():
        return cluster.client.get(CONFIG_MAPS, "volcano-system", "volcano-queue-locks").data["team"]

    limit(20)
    cluster.eventually(lambda: len(nodes_of(cluster)), 12)
    cluster.create(builders.pod("last", group="second-0", cpu=1, schedulerName="second"))
    cluster.eventually(lambda: "last" in nodes_of(cluster))
    second.send_signal(signal.SIGKILL)
    assert '"shard":"second"' in lock()
    cluster.create(builders.job("after", builders.task(cpu=1), queue="team"))
    cluster.await_phase(PODS, "after-main-0", "Running")


def test_a_gate_stays_on_while_an_ungated_pod_keeps_the_quota(cluster):
    versions.require(cluster.sandbox, "scheduling gates")
    cluster.add_node(cpu=4)
    cluster.add_queue("team", capability={"cpu": "1"})
    cluster.use_flags("scheduler", f"--feature-gates={FEATURE}=true")
    gated = {"annotations": {GATE: "true"}, "schedulingGates": [{"name": GATE}], "cpu": 1}
    for name in ("first", "second"):
        cluster.create(builders.pod_group(name, queue="team"))
    cluster.create(builders.pod("first", group="first", nodeSelector={"pool": "new"}, **gated))
    cluster.eventually(
        lambda: cluster.get(PODS, "first").condition("PodScheduled").reason, "Unschedulable"
    )
    assert not cluster.get(PODS, "first").spec.scheduling_gates
    cluster.create(builders.pod("second", group="second", **gated))
    cluster.eventually(lambda: "wait for new nodes" in message(cluster, "second"))
    assert cluster.get(PODS, "second").condition("PodScheduled").reason == "SchedulingGated"
    cluster.client.delete(PODS, cluster.get(PODS, "first"))
    cluster.await_phase(PODS, "second", "Running")
