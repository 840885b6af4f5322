"""The order of calls of Kubeflow's three operators, and of LeaderWorkerSet."""

from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.waits import Cause
from tests.e2e.clients.operator import Workload


def test_training_operator_makes_no_pod_until_its_group_has_left_pending(cluster):
    cluster.add_node()
    cluster.add_queue("training", capability={"cpu": "2"})
    first, second = Workload(cluster, "first"), Workload(cluster, "second")
    first.create_group(2, 2, queue="training")
    first.await_phase("Inqueue")
    history = cluster.watch(POD_GROUPS)
    first.create_pods("master", "worker0")
    first.await_running(2)
    second.create_group(2, 2, queue="training")
    second.await_refusal(Cause.QUEUE_LIMIT)

    first.delete_pods("worker0")
    first.update_group(minMember=2)
    first.create_pods("worker0")
    first.await_running(2)
    assert "Pending" not in history.values("first", lambda group: group.phase)
    assert cluster.get(POD_GROUPS, "second").phase == "Pending"

    for pod in first.bound():
        cluster.finish(pod)
    first.delete_group()
    second.await_phase("Inqueue")


def test_training_operator_is_admitted_without_min_resources_even_with_no_nodes(cluster):
    job = Workload(cluster, "unsized")

    job.create_group(2)

    job.await_phase("Inqueue")


def test_trainer_applies_its_group_and_makes_it_anew_after_a_suspension(cluster):
    cluster.add_node()
    cluster.add_queue("training")
    job = Workload(cluster, "train")
    spec = {"minMember": 2, "minResources": {"cpu": "2"}, "queue": "training"}
    job.create_pods("node0", "node1")  # the JobSet's pods may come first
    job.apply_group(spec, job.owners)
    job.await_running(2)

    job.delete_group()
    job.delete_pods("node0", "node1")
    job.apply_group(spec | {"minMember": 3, "minResources": {"cpu": "3"}}, job.owners)
    job.create_pods("node0", "node1", "node2")

    job.await_running(3)
    job.await_phase("Running")


def test_mpi_operator_waits_for_its_launcher_and_finds_its_spec_as_it_left_it(cluster):
    cluster.add_node()
    job = Workload(cluster, "mpi")
    job.create_group(3, 3)
    made = cluster.raw(POD_GROUPS, "mpi")
    job.create_pods("worker0", "worker1")
    job.update_group(queue=None)  # on every sync, as unset never equals the default
    job.await_refusal(Cause.MISSING_PODS)

    job.create_batch_job("launcher")
    job.await_running(3)
    job.await_phase("Running")

    synced = job.update_group(queue=None)
    assert synced["spec"] == made["spec"]
    assert synced["metadata"]["ownerReferences"] == made["metadata"]["ownerReferences"]


def test_leader_worker_set_makes_its_leader_before_its_group_and_restarts_under_one_name(cluster):
    cluster.add_node()
    replica = Workload(cluster, "serve-0-rev")
    for _ in range(2):
        replica.owners = []
        (leader,) = replica.create_pods("leader")
        cluster.eventually(lambda: cluster.get(PODS, replica.name("leader")).status.conditions)
        assert (replica.bound(), cluster.list(POD_GROUPS)) == ([], [])

        replica.owners = [PODS.owner_reference(leader)]
        replica.create_group(3, 3)
        replica.create_pods("worker1", "worker2")
        replica.await_running(3)

        replica.delete_pods("leader")
        cluster.eventually(lambda: cluster.list(POD_GROUPS) + cluster.pods(), [])
