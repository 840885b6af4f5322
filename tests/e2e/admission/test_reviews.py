"""The webhook behind a real API server."""

import json

import pytest

from pyroclast.api import names
from pyroclast.api.command import COMMANDS
from pyroclast.api.core import NAMESPACES
from pyroclast.api.cronjob import CRON_JOBS
from pyroclast.api.hypernode import HYPER_NODES
from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue import ALLOWED_NAMESPACES, QUEUES
from pyroclast.kube.errors import ApiError
from tests.e2e.harness import versions
from tests.e2e.harness.builders import job, pod, pod_group, task

CONTAINER = "spec.tasks[0].template.spec.containers[0]"


def refusal(cluster, body, resource=None, **query):
    with pytest.raises(ApiError) as caught:
        cluster.create(body, resource, **query)
    return {cause["field"]: cause["message"] for cause in caught.value.causes}


def with_container(name, **fields):
    return job(name, task(containers=[{"name": "main", "image": "busybox", **fields}]))


def test_a_refusal_lists_every_field_and_nothing_is_created(cluster):
    cluster.add_queue("research")
    body = job(
        "bad",
        task(cpu="-1", labels={"a": "b c"}),
        minAvailable=2,
        queue="reserch",
        plugins={"shh": []},
        policies=[{"event": "PodFaild", "action": "AbortJob"}],
    )
    done = cluster.kubectl("apply", "-f", "-", stdin=json.dumps(body), check=False)
    assert done.returncode == 1
    for expected in (
        "spec.minAvailable: 2 is more than",
        "spec.queue: there is no queue 'reserch'; did you mean 'research'?",
        "spec.plugins.shh: there is no plugin 'shh'; did you mean 'ssh'?",
        "spec.policies[0].event: there is no event 'PodFaild'; did you mean 'PodFailed'?",
        f"{CONTAINER}.resources.requests[cpu]: Invalid value",
        "spec.tasks[0].template.metadata.labels: Invalid value",
    ):
        assert expected in done.stderr
    assert cluster.list(JOBS) == []


def test_a_templates_unknown_field_is_refused_or_warned_of_as_asked(cluster):
    versions.require(cluster.sandbox, "field validation")
    misspelt = with_container("misspelt", comand=["x"])
    assert list(refusal(cluster, misspelt, fieldValidation="Strict")) == [f"{CONTAINER}.comand"]
    done = cluster.kubectl("apply", "--validate=warn", "-f", "-", stdin=json.dumps(misspelt))
    assert f"{CONTAINER}.comand: unknown field" in done.stderr


def test_templates_get_the_api_servers_own_validation(cluster):
    number = with_container("number", env=[{"name": "A", "value": 1}])
    ((field, message),) = refusal(cluster, number).items()
    assert field.startswith("spec.tasks[0].template.spec.containers")
    assert message == "must be of type string, not number"
    quantity = with_container("quantity", resources={"limits": {"memory": "1 GB"}})
    assert list(refusal(cluster, quantity)) == [f"{CONTAINER}.resources.limits.memory"]

    mounts = with_container("m", volumeMounts=[{"name": "m-ssh", "mountPath": "/keys"}])
    assert list(refusal(cluster, mounts)) == [f"{CONTAINER}.volumeMounts[0].name"]
    mounts["spec"]["plugins"] = {"ssh": []}
    assert cluster.create(mounts, dryRun="All").spec.min_available == 1


@pytest.mark.parametrize("side", ["--server-side=false", "--server-side=true"])
def test_a_file_applies_again_and_scales(cluster, side):
    body = job("again", task("", 2, hostNetwork=True, cpu="1000m"), plugins={"pytorch": []})

    def apply(check=True):
        return cluster.kubectl("apply", side, "-f", "-", stdin=json.dumps(body), check=check)

    apply()
    first = cluster.get(JOBS, "again")
    apply()
    assert cluster.get(JOBS, "again").metadata.generation == first.metadata.generation
    body["spec"]["tasks"][0]["replicas"] = 3
    apply()
    assert cluster.get(JOBS, "again").spec.total_replicas == 3
    body["spec"]["maxRetry"] = 9
    assert "spec.maxRetry: cannot change" in apply(check=False).stderr


def test_a_generated_name_is_checked_at_its_real_length(cluster):
    body = job("") | {"metadata": {"generateName": "run-"}}
    assert cluster.create(body, dryRun="All").spec.scheduler_name == "volcano"
    body["metadata"]["generateName"] = "r" * 55
    assert list(refusal(cluster, body)) == ["spec.tasks[0].name"]


def test_q2_the_queue_tree_holds_from_the_moment_it_is_made(cluster):
    ours = {ALLOWED_NAMESPACES: cluster.namespace}
    parent = cluster.add_queue("parent", capability={"cpu": 0.5}, annotations=ours)
    assert parent.spec.capability == {"cpu": "0.5"}
    child = {"metadata": {"name": "child"}, "spec": {"parent": "parent", "capability": {"cpu": 1}}}
    assert list(refusal(cluster, child, QUEUES)) == ["spec.capability.cpu"]
    child["spec"]["capability"]["cpu"] = "500m"
    cluster.create(child, QUEUES)
    cluster.create(job("inside", queue="child"), dryRun="All")
    assert "child queues" in refusal(cluster, job("above", queue="parent"))["spec.queue"]
    elsewhere = cluster.add_namespace()
    for body in (job("outside", queue="child"), pod_group("outside", queue="child")):
        body["metadata"]["namespace"] = elsewhere
        assert "may not use" in refusal(cluster, body)["spec.queue"]
    with pytest.raises(ApiError, match="has child queues: child"):
        cluster.client.delete(QUEUES, parent)


def test_j6_a_cronjob_with_a_missing_queue_is_refused_as_a_job_would_be(cluster):
    spec = {"schedule": "@daily", "jobTemplate": {"spec": job("", queue="missing")["spec"]}}
    found = refusal(cluster, {"metadata": {"name": "c"}, "spec": spec}, CRON_JOBS)
    assert list(found) == ["spec.jobTemplate.spec.queue"]


def test_j7_a_plain_pod_gets_the_group_that_a_user_would_be_refused(cluster):
    assert list(refusal(cluster, pod_group("g", queue="missing"))) == ["spec.queue"]
    cluster.create(pod("plain", annotations={names.GROUP_QUEUE: "missing"}))
    cluster.eventually(lambda: [group.queue for group in cluster.list(POD_GROUPS)], ["missing"])


def test_a_hypernodes_pattern_must_be_re2(cluster):
    member = {"type": "Node", "selector": {"regexMatch": {"pattern": r"(a)\1"}}}
    body = {"metadata": {"name": "rack"}, "spec": {"tier": 1, "members": [member]}}
    found = refusal(cluster, body, HYPER_NODES, dryRun="All")
    assert list(found) == ["spec.members[0].selector.regexMatch.pattern"]


def test_a_command_on_a_queue_needs_the_right_to_update_it(cluster):
    queue = cluster.add_queue("shared")
    cluster.kubectl("create", "role", "send", "--verb=create", "--resource=commands.bus.volcano.sh")
    cluster.kubectl("create", "rolebinding", "send", "--role=send", "--user=tenant")
    body = {"apiVersion": COMMANDS.api_version, "kind": "Command", "metadata": {"name": "close"}}
    body |= {"action": "CloseQueue", "target": QUEUES.owner_reference(queue)}

    def error(*flags):
        arguments = ("create", *flags, "--dry-run=server", "-f", "-")
        return cluster.kubectl(*arguments, stdin=json.dumps(body), check=False).stderr

    cluster.eventually(lambda: "the right to update queue 'shared'" in error("--as=tenant"))
    assert error() == ""


def turn_on(cluster, resource, verb):
    """Turn on an optional hook for this test's namespace, by copying the one for Jobs."""
    kind = f"{verb.removesuffix('e')}ingwebhookconfiguration"
    name = f"volcano-admission-service-jobs-{verb}"
    copy = json.loads(cluster.kubectl("get", kind, name, "-o", "json").stdout)
    copy["metadata"] = {"name": f"{cluster.namespace}-{verb}"}
    del copy["webhooks"][1:]
    (hook,) = copy["webhooks"]
    hook["clientConfig"]["url"] = hook["clientConfig"]["url"].replace("jobs", resource.plural)
    hook["namespaceSelector"] = {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}}
    where = {"apiGroups": [resource.group], "apiVersions": [resource.version]}
    hook["rules"] = [where | {"resources": [resource.plural], "operations": ["CREATE"]}]
    cluster.kubectl("create", "-f", "-", stdin=json.dumps(copy))
    cluster.defer(cluster.kubectl, "delete", kind, copy["metadata"]["name"])


def test_the_optional_hooks_work_once_turned_on(cluster):
    def attempt(body):
        try:
            return cluster.create(body, dryRun="All")
        except ApiError as error:
            return error

    budget = pod("p", annotations={"volcano.sh/jdb-min-available": "0"})
    assert not isinstance(attempt(budget), ApiError)
    turn_on(cluster, PODS, "validate")
    cluster.eventually(lambda: "must be a count above 0" in str(attempt(budget)))

    cluster.add_queue("ours")
    cluster.annotate(NAMESPACES, cluster.namespace, {names.GROUP_QUEUE: "ours"})
    turn_on(cluster, POD_GROUPS, "mutate")
    group = pod_group("g", minResources={"cpu": 0.5})
    cluster.eventually(lambda: not isinstance(attempt(group), ApiError))
    spec = attempt(group).spec
    assert (spec.queue, spec.min_resources) == ("ours", {"cpu": "0.5"})
