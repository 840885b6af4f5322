from controllers.workload.owners import OWNER_KINDS, Owner
from pyroclast.api import names
from pyroclast.api.core import RESOURCE_QUOTAS
from pyroclast.api.meta import Object, Resource
from pyroclast.api.nodeshard import AGENT_SCHEDULER_NAME
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.kube.errors import ApiError
from tests.e2e.controllers.steps import await_event
from tests.e2e.harness.builders import pod, pod_group, template

_, STATEFUL_SETS, _, BATCH_JOBS = OWNER_KINDS
DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments", Owner)
REPLICATION_CONTROLLERS = Resource("v1", "ReplicationController", "replicationcontrollers", Object)


def service(replicas, annotations=None):
    labels = {"app": "web"}
    pods = template(labels=labels, schedulerName="volcano", restartPolicy="Always")
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": pods}
    return {"metadata": {"name": "web", "annotations": annotations or {}}, "spec": spec}


def test_j4_a_stateful_set_scaled_to_nothing_and_back(cluster):
    cluster.add_node()
    made = cluster.create(service(1), STATEFUL_SETS)
    group = f"podgroup-{made.metadata.uid}"
    for gone in (lambda: not cluster.pods(), lambda: not cluster.list(POD_GROUPS)):
        cluster.await_phase(PODS, "web-0", "Running")
        cluster.client.patch(STATEFUL_SETS, made, {"spec": {"replicas": 0}})
        cluster.eventually(gone)
        cluster.client.patch(STATEFUL_SETS, made, {"spec": {"replicas": 1}})
    assert cluster.await_phase(PODS, "web-0", "Running").group_key.endswith(group)
    cluster.await_phase(POD_GROUPS, group, "Running")


def test_j5_a_rolling_update_of_a_gang_finishes(cluster):
    def groups():
        return [(group.spec.min_member, group.phase) for group in cluster.list(POD_GROUPS)]

    cluster.add_node()
    cluster.create(service(2, {names.GROUP_MIN_MEMBER: "2"}), DEPLOYMENTS)
    cluster.eventually(groups, [(2, "Running")])
    cluster.kubectl("set", "image", "deployment/web", "main=next")

    def images():
        return [(each.spec.containers[0].image, each.status.phase) for each in cluster.pods()]

    cluster.eventually(images, [("next", "Running")] * 2)
    cluster.eventually(groups, [(2, "Running")])
    cluster.annotate(DEPLOYMENTS, "web", {names.GROUP_MIN_MEMBER: "1"})
    cluster.eventually(groups, [(1, "Running")])


def test_a_replication_controllers_pods_share_a_group(cluster):
    cluster.add_node()
    body = service(2)
    del body["spec"]["selector"]
    made = cluster.create(body, REPLICATION_CONTROLLERS)
    cluster.eventually(lambda: list(cluster.phases().values()), ["Running"] * 2)
    running = {f"podgroup-{made.metadata.uid}": "Running"}
    cluster.eventually(lambda: cluster.phases(POD_GROUPS), running)


def test_only_our_ungrouped_pods_get_a_group(cluster):
    cluster.add_node()
    cluster.create(pod("theirs", schedulerName="default-scheduler"))
    cluster.create(pod("early", group="not-yet"))
    bare = cluster.create(pod("bare", run_for="0s"))
    spec = {"template": template(schedulerName="volcano", run_for="0s")}
    batch = cluster.create({"metadata": {"name": "batch"}, "spec": spec}, BATCH_JOBS)
    done = {f"podgroup-{each.metadata.uid}": "Completed" for each in (bare, batch)}
    cluster.eventually(lambda: cluster.phases(POD_GROUPS), done)


def test_a_pod_whose_group_is_refused_says_why_and_is_tried_again(cluster):
    cluster.add_node()
    hard = {"hard": {"count/podgroups.scheduling.volcano.sh": "0"}}
    quota = cluster.create({"metadata": {"name": "no-groups"}, "spec": hard}, RESOURCE_QUOTAS)
    cluster.eventually(lambda: cluster.get(RESOURCE_QUOTAS, "no-groups").status.hard)

    def refused():
        try:
            cluster.create(pod_group("probe"), dryRun="All")
        except ApiError as error:
            return "no-groups" in str(error)

    cluster.eventually(refused)
    cluster.create(pod("p"))
    assert "no-groups" in await_event(cluster, "p", "PodGroupError").message
    cluster.eventually(lambda: cluster.get(PODS, "p").condition("PodScheduled"))
    cluster.client.delete(RESOURCE_QUOTAS, quota)
    cluster.await_phase(PODS, "p", "Running")


def test_a_pod_of_the_agent_scheduler_gets_no_group(cluster):
    quick = cluster.create(pod("quick", schedulerName=AGENT_SCHEDULER_NAME))
    later = cluster.create(pod("later"))

    cluster.eventually(lambda: cluster.get(PODS, "later").group_key)

    assert list(cluster.phases(POD_GROUPS)) == [f"podgroup-{later.metadata.uid}"]
    assert cluster.get(PODS, "quick").metadata == quick.metadata
