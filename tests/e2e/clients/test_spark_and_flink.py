"""The order of calls of Spark's and Flink's operators, and of `spark-submit`."""

from pyroclast.api.core import RESOURCE_QUOTAS
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.waits import Cause
from tests.e2e.clients.operator import Workload

NO_ROOM = (Cause.CLUSTER_FULL, Cause.PROMISED, Cause.IN_LINE)


def test_spark_operator_drivers_never_crowd_out_their_executors(cluster):
    cluster.add_node(cpu=3)
    cluster.kubectl("get", "crd", "podgroups.scheduling.volcano.sh")
    first, second = Workload(cluster, "spark-a-pg"), Workload(cluster, "spark-b-pg")
    for app in (first, second):
        app.create_group(1, 3, status={"phase": "Pending"})
        app.create_pods("driver")
    first.await_running(1)
    second.await_refusal(*NO_ROOM)

    first.create_pods("exec1", "exec2")
    first.await_running(3)
    first.delete_pods("exec1", "exec2")
    cluster.finish(first.name("driver"))
    first.delete_group()

    second.await_running(1)
    second.create_pods("exec1", "exec2")
    second.await_running(3)


def submit(cluster, name, spec):
    app = Workload(cluster, f"{name}-podgroup")
    app.apply_group(spec)
    if not spec:
        cluster.eventually(lambda: cluster.get(POD_GROUPS, app.group).status.phase)
    (driver,) = app.create_pods("driver")
    app.owners = [PODS.owner_reference(driver)]
    app.apply_group(spec, app.owners)
    return app


def test_spark_submit_with_no_template_runs_in_a_group_with_an_empty_spec(cluster):
    cluster.add_node()
    app = submit(cluster, "plain", {})
    app.await_running(1)

    app.create_pods("exec1", "exec2")

    app.await_running(3)
    app.await_phase("Running")


def test_spark_submit_keeps_no_room_for_a_driver_that_has_finished(cluster):
    cluster.add_node(cpu=3)
    template = {"minMember": 1, "minResources": {"cpu": "3"}}
    first = submit(cluster, "first", template)
    first.await_running(1)
    second = submit(cluster, "second", template)
    second.await_refusal(*NO_ROOM)

    cluster.finish(first.name("driver"))

    second.await_running(1)
    first.await_phase("Completed")


def test_flink_operator_of_google_rescales_by_min_member_and_submits_outside_the_group(cluster):
    cluster.add_node()
    flink = Workload(cluster, "flink-session")
    flink.create_group(2, 2)
    flink.create_pods("jobmanager", "taskmanager0")
    flink.await_running(2)

    flink.update_group(minMember=3)
    flink.create_pods("taskmanager1")
    submitter = flink.create_batch_job("submitter", grouped=False)

    flink.await_running(4)
    generated = f"podgroup-{submitter.metadata.uid}"
    cluster.eventually(
        lambda: cluster.phases(POD_GROUPS), {flink.group: "Running", generated: "Running"}
    )


def test_flink_operator_of_spotify_states_its_needs_under_a_quotas_names_too(cluster):
    cluster.add_node(cpu=3)
    cluster.add_queue("streams", capability={"cpu": "3"})
    cluster.add_priority_class("streaming", 10)
    hard = {"hard": {"requests.cpu": "3"}}
    cluster.create({"metadata": {"name": "team"}, "spec": hard}, RESOURCE_QUOTAS)
    cluster.eventually(lambda: cluster.raw(RESOURCE_QUOTAS, "team")["status"].get("used"))
    flink = Workload(cluster, "flink-job")
    needs = {"cpu": "3", "requests.cpu": "3", "limits.cpu": "6"}

    flink.create_group(3, minResources=needs, queue="streams", priorityClassName="streaming")
    flink.create_pods("jobmanager", "taskmanager0")
    flink.create_batch_job("submitter")

    flink.await_running(3)
