"""Who submitted, and who may: on the real API server, with real users."""

import pytest

from pyroclast.api import names, policy
from pyroclast.api.cronjob import CRON_JOBS
from pyroclast.api.job import JOBS
from pyroclast.api.jobflow import JOB_FLOWS, JOB_TEMPLATES
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue import QUEUES
from pyroclast.api.submitter import GROUPS, USER, charged_to
from pyroclast.kube.errors import ApiError
from tests.cli.invoke import invoke
from tests.e2e.harness.builders import job, pod, pod_group
from tests.e2e.harness.people import Person


@pytest.fixture
def ada(cluster, tmp_path):
    return Person(cluster, tmp_path, "ada", "vision")


@pytest.fixture
def bob(cluster, tmp_path):
    return Person(cluster, tmp_path, "bob")


def test_the_submitter_is_recorded_handed_on_and_cannot_be_changed(cluster, ada, bob):
    forged = {USER: "ada", GROUPS: "vision"}
    bob.create(JOBS, job("forged", annotations=forged))
    bob.create(POD_GROUPS, pod_group("own", annotations=forged))
    ada.create(JOBS, job("direct"))
    template = {"metadata": {"annotations": {USER: "bob"}}, "spec": job("")["spec"]}
    every = {"schedule": "@every 1s", "concurrencyPolicy": "Forbid", "jobTemplate": template}
    ada.create(CRON_JOBS, {"metadata": {"name": "cron"}, "spec": every})
    bob.create(JOB_TEMPLATES, {"metadata": {"name": "step"}, "spec": job("")["spec"]})
    ada.create(JOB_FLOWS, {"metadata": {"name": "flow"}, "spec": {"flows": [{"name": "step"}]}})
    cluster.create(pod("plain", annotations=forged))

    def charged():
        groups = cluster.list(POD_GROUPS)
        return {each.metadata.name.split("-")[0]: charged_to(each.metadata) for each in groups}

    expected = {"forged": "bob", "own": "bob", "direct": "ada", "cron": "ada", "flow": "ada"}
    expected["podgroup"] = f"namespace:{cluster.namespace}"
    cluster.eventually(charged, expected)
    for resource in (JOBS, POD_GROUPS, CRON_JOBS, JOB_FLOWS):
        for each in cluster.list(resource):
            for annotations in ({USER: "eve"}, {USER: None}, {GROUPS: "admins"}, None):
                body = {"metadata": {"annotations": annotations}}
                after = bob.client.patch(resource, each, body).metadata.annotations
                assert [after.get(key) for key in forged] == [
                    each.metadata.annotations.get(key) for key in forged
                ]
    assert charged() == expected

    cluster.client.delete(CRON_JOBS, cluster.get(CRON_JOBS, "cron"))
    cluster.client.delete(JOB_FLOWS, cluster.get(JOB_FLOWS, "flow"))
    cluster.eventually(lambda: sorted(cluster.phases(JOBS)), ["direct", "forged"])
    assert [row["Name"] for row in bob.run("job", "list", "--mine").rows] == ["forged"]
    assert "submitted by ada, not by bob" in bob.run("job", "delete", "direct", "--mine").err
    assert bob.run("job", "delete", "--mine").out == "delete job forged successfully\n"
    assert list(cluster.phases(JOBS)) == ["direct"]


def test_a_team_sees_its_policy_and_only_an_administrator_sets_it(cluster, ada, bob):
    def admin(*arguments):
        return invoke("pyroclast", "queue", *arguments, "-k", cluster.sandbox.kubeconfig)

    cluster.add_queue("org")
    cluster.add_queue("team", parent="org")
    assert admin("set", "org", "--allow-group", "vision", "--max-run-time", "30m").code == 0
    assert admin("set", "team", "--quota", "H100=4", "--per-user", "running=10").code == 0
    assert admin("set", "team", "--quota", "A10=2", "--preemptible", "false").code == 0
    cluster.eventually(lambda: len(cluster.get(QUEUES, "team").status.warnings), 2)
    assert "no node has a GPU of model A10" in admin("set", "team", "--preemptible=False").err
    assert "--per-user: 'gpu' cannot" in admin("set", "team", "--per-user", "gpu=1").err
    assert cluster.get(QUEUES, "team").metadata.annotations == {
        policy.GPU_QUOTA: "H100=4,A10=2",
        policy.PER_USER: "running=10",
        policy.PREEMPTIBLE: "false",
    }

    assert "team" in [row["Name"] for row in bob.run("queue", "list").rows]
    assert (
        "H100=0/4,A10=0/2,per-user:running=0/10,preemptible=false" in ada.run("queue", "tree").out
    )
    shown = [line.split() for line in ada.run("queue", "get", "team").out.splitlines()]
    assert ["max-run-time", "30m", "-", "org"] in shown
    assert "forbidden" in ada.run("queue", "set", "team", "--quota", "H100=99").err

    ada.create(JOBS, job("member", queue="team"))
    with pytest.raises(ApiError, match="user 'bob' is not among"):
        bob.create(JOBS, job("stranger", queue="team"))
    outside = bob.create(POD_GROUPS, pod_group("outside"))
    with pytest.raises(ApiError, match="user 'bob' is not among"):
        bob.client.patch(POD_GROUPS, outside, {"spec": {"queue": "team"}})
    with pytest.raises(ApiError, match="longer than the time limit"):
        ada.create(JOBS, job("long", queue="team", runningEstimate="1h"))
    assert "lets nobody in" in admin("set", "org", "--remove-group", "vision").err
    assert admin("set", "org", "--unset", "allow-group").code == 0
    bob.create(JOBS, job("stranger", queue="team"))


def test_work_ends_at_the_time_limit_across_a_restart_and_a_dead_setting_is_reported(cluster):
    cluster.add_node()
    settings = {policy.MAX_RUN_TIME: "3s", policy.MIN_RUN_TIME: "1m"}
    cluster.add_queue("short", annotations=settings)
    cluster.create(job("long", queue="short", policies=[{"event": "*", "action": "RestartJob"}]))
    queued = {names.GROUP_QUEUE: "short"}
    cluster.create(pod("plain", annotations=queued))
    cluster.create(pod("waits", cpu=1000, annotations=queued | {"pyroclast.io/movabel": "true"}))
    cluster.await_phase(JOBS, "long", "Running")
    cluster.eventually(lambda: "did you mean" in cluster.kubectl("get", "events").stdout)
    cluster.restart("controllers")

    ended = cluster.await_phase(JOBS, "long", "Failed")
    assert (ended.status.state.reason, ended.status.retry_count) == ("TimeLimitExceeded", 0)
    assert cluster.await_phase(PODS, "plain", "Failed").status.reason == "DeadlineExceeded"
    assert cluster.get(PODS, "waits").spec.active_deadline_seconds is None
    cluster.eventually(lambda: cluster.pods("long"), [])
    told = invoke(
        "pyroclast", "why", "long", "-n", cluster.namespace, "-k", cluster.sandbox.kubeconfig
    )
    assert "the time limit of its queue" in told.out

    (warning,) = cluster.eventually(lambda: cluster.get(QUEUES, "short").status.warnings)
    assert "min-run-time has no effect" in warning
    cluster.annotate(QUEUES, "short", {policy.MIN_RUN_TIME: None})
    cluster.eventually(lambda: cluster.get(QUEUES, "short").status.warnings, [])
