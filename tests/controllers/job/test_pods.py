"""The pods that a blueprint makes, and the Jobs that it sets aside."""

import re

import pytest

from controllers.job.blueprint import Blueprint, with_task_names
from controllers.job.problem import JobError
from controllers.job.record import Slot
from pyroclast.api.submitter import USER
from tests.controllers.objects import job, on, task


def build(subject, ordinal=0):
    return Blueprint(subject).pod(subject, Slot(subject.spec.tasks[0].name, ordinal), "g")


@pytest.mark.parametrize("user", ["ann", None])
def test_a_pod_names_its_jobs_submitter_and_never_its_templates(user):
    worker = task()
    worker["template"]["metadata"] = {"annotations": {USER: "bob"}}
    subject = job(worker, metadata={"annotations": {USER: user} if user else {}})
    assert build(subject)["metadata"]["annotations"].get(USER) == user


def test_labels_and_annotations():
    partitions = {"totalPartitions": 2, "partitionSize": 2}
    worker = task(replicas=4, partitionPolicy=partitions, topologyPolicy="restricted")
    worker["template"]["metadata"] = {
        "labels": {"app": "x", "volcano.sh/job-name": "forged"},
        "annotations": {"pyroclast.io/released": "forged"},
    }
    passed = {"volcano.sh/jdb-min-available": "1", "volcano.sh/revocable-zone": "*"}
    unpassed = {"volcano.sh/jdb-max-unavailable": "1", "private": "1"}
    given = {"labels": {"volcano.sh/preemptable": "true"}, "annotations": passed | unpassed}
    metadata = build(job(worker, metadata=given, status={"version": 2}), 3)["metadata"]
    both = {
        "volcano.sh/job-name": "train",
        "volcano.sh/task-spec": "worker",
        "volcano.sh/task-index": "3",
        "volcano.sh/queue-name": "default",
    }
    assert metadata["name"] == "train-worker-3"
    assert metadata["labels"] == both | {
        "app": "x",
        "volcano.sh/preemptable": "true",
        "volcano.sh/job-namespace": "ml",
        "volcano.sh/partition-id": "1",
    }
    assert metadata["annotations"] == both | passed | {
        "scheduling.k8s.io/group-name": "g",
        "volcano.sh/job-version": "2",
        "volcano.sh/job-retry-count": "0",
        "volcano.sh/template-uid": "train-worker",
        "volcano.sh/numa-topology-policy": "restricted",
    }


def test_the_template_wins_over_the_job_and_keeps_every_field():
    own = {"schedulerName": "mine", "priorityClassName": "low", "futureField": {"a": [1]}}
    outer = {"schedulerName": "jobs", "priorityClassName": "high"}
    assert own.items() <= build(job(task(pod=own), **outer))["spec"].items()
    assert outer.items() <= build(job(**outer))["spec"].items()


def test_a_claim_listed_twice_is_mounted_twice():
    volumes = [{"mountPath": path, "volumeClaimName": "data"} for path in ("/a", "/b")]
    volumes.append({"mountPath": "/c", "volumeClaim": {}})
    spec = build(job(task(pod={"initContainers": [{"name": "i"}]}), volumes=volumes))["spec"]
    claims = {each["name"]: each["persistentVolumeClaim"]["claimName"] for each in spec["volumes"]}
    mounted = [claims[each["name"]] for each in spec["containers"][0]["volumeMounts"]]
    assert (len(spec["volumes"]), mounted[:2]) == (2, ["data", "data"])
    assert re.fullmatch("train-pvc-[0-9a-z]{12}", mounted[2])
    assert spec["initContainers"] == [{"name": "i"}]


def test_unnamed_tasks_get_their_default_names():
    assert build(with_task_names(job(task(""))))["metadata"]["name"] == "train-default0-0"


@pytest.mark.parametrize(
    ("subject", "complaint"),
    [
        (job(task(cpu="lots")), r"spec.tasks\[0\].template: cpu: 'lots'"),
        (job(task(pod={"containers": 3})), r"spec.tasks\[0\].template: .*containers"),
        (job(task(replicas=2_000_000_000), plugins={"svc": []}), "at most 100000 replicas"),
        (job(task(), task()), "more than one task is named worker"),
        (job(policies=[on("*", "AbortJob", timeout="soon")]), r"spec.policies\[0\].timeout"),
        (job(plugins={"spark": []}), "there is no plugin spark"),
        (job(plugins={"ray": []}), "no task is named head"),
        (job(task(pod={"containers": [{"env": "x"}]}), plugins={"env": []}), "malformed env"),
    ],
)
def test_a_job_that_cannot_run_says_why(subject, complaint):
    with pytest.raises(JobError, match=complaint):
        build(subject)
