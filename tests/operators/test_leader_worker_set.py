"""The unmodified LeaderWorkerSet controller, from its chart with Volcano as the provider."""

import pytest

from pyroclast.api import names
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.waits import Cause
from sandbox.nodes import keys
from tests.e2e.harness.builders import template
from tests.operators import peers

REPLICAS = "/spec/replicas"


@pytest.fixture(scope="module", autouse=True)
def controller(request):
    program = peers.named("PYROCLAST_LWS", "LeaderWorkerSet's controller, statically linked")
    chart = peers.named("PYROCLAST_LWS_CHART", "its charts/lws")
    sandbox = request.getfixturevalue("sandbox")
    peers.install_chart(
        sandbox, chart, "lws", "lws-system",
        "--set=gangSchedulingManagement.schedulerProvider=volcano",
        prepare=lambda _, pod: peers.supply(sandbox, pod, program),
    )  # fmt: skip


def serve(cluster, replicas=1, queue="default", **spec):
    """Each replica is a leader and two workers, of one CPU each."""
    worker = template(cpu=1, schedulerName=names.SCHEDULER_NAME, restartPolicy="Always")
    pods = {"size": 3, "workerTemplate": worker}
    cluster.apply_when_served(
        {
            "apiVersion": "leaderworkerset.x-k8s.io/v1",
            "kind": "LeaderWorkerSet",
            "metadata": {
                "name": "serve",
                "annotations": {"scheduling.volcano.sh/queue-name": queue},
            },
            "spec": {"replicas": replicas, "leaderWorkerTemplate": pods, **spec},
        }
    )


def group_of(cluster, replica):
    """The name of the PodGroup of that replica's leader."""
    leader = cluster.eventually(lambda: cluster.get(PODS, f"serve-{replica}"))
    return leader.group_key.partition("/")[2]


def test_a_replica_starts_whole_or_not_at_all(cluster):
    cluster.add_node(cpu=2)
    serve(cluster)
    group = group_of(cluster, 0)
    cluster.eventually(lambda: len(cluster.members(group)), 3)
    cluster.await_refusal(group, Cause.NEVER_FITS)
    assert Cause.NEVER_FITS in cluster.why("serve")

    cluster.add_node("node-1", cpu=1)

    cluster.await_running(group, 3)
    cluster.await_condition("leaderworkerset/serve", "Available")
    cluster.eventually(lambda: cluster.phases(POD_GROUPS), {group: "Running"})


@pytest.mark.parametrize("policy", ["LeaderCreated", "LeaderReady"])
def test_a_further_replica_waits_whole_for_its_queue_and_scaling_down_frees_it(cluster, policy):
    cluster.add_node()
    cluster.add_queue("serving", capability={"cpu": 5})
    serve(cluster, queue="serving", startupPolicy=policy)
    cluster.await_running(group_of(cluster, 0), 3)

    cluster.set("leaderworkerset/serve", REPLICAS, 2)
    cluster.await_refusal(group_of(cluster, 1), Cause.QUEUE_LIMIT)
    cluster.set("queue/serving", "/spec/capability/cpu", 6)
    cluster.await_running(group_of(cluster, 1), 3)

    cluster.set("leaderworkerset/serve", REPLICAS, 0)
    cluster.await_cpu("serving", 0)
    cluster.eventually(lambda: cluster.list(POD_GROUPS), [])


def test_a_replica_that_loses_a_worker_starts_again_under_the_same_name(cluster):
    cluster.add_node(cpu=3)
    serve(cluster)
    group = group_of(cluster, 0)
    before = cluster.await_running(group, 3)
    cluster.await_condition("leaderworkerset/serve", "Available")

    cluster.annotate(PODS, "serve-0-1", {keys.EXIT_NOW: "1"})

    cluster.eventually(lambda: len(cluster.await_running(group, 3) - before), 3)
    cluster.eventually(lambda: cluster.phases(POD_GROUPS), {group: "Running"})


def test_a_rolling_update_finishes_on_a_full_cluster(cluster):
    cluster.add_node(cpu=6)
    serve(cluster, replicas=2)
    old = [group_of(cluster, replica) for replica in range(2)]
    cluster.await_condition("leaderworkerset/serve", "Available")

    image = "/spec/leaderWorkerTemplate/workerTemplate/spec/containers/0/image"
    cluster.set("leaderworkerset/serve", image, "server:2")

    def updated():
        phases = cluster.phases(POD_GROUPS)
        return [phase for group, phase in phases.items() if group not in old], len(phases)

    cluster.eventually(updated, (["Running", "Running"], 2))
    cluster.await_cpu("default", 6)
