"""A slip in the GPU request of a pod, or of one of Kubernetes' own workloads, gets a warning."""

import json

from tests.e2e.harness import versions
from tests.e2e.harness.builders import pod, template

SLIPS = {"volcano.sh/vgpu-mem": 1, "volcano.sh/vgpu-memory": "4Gi"}


def workloads(limits):
    once = {"template": template(limits=limits, restartPolicy="Never")}
    always = template(limits=limits, restartPolicy="Always") | {"metadata": {"labels": {"a": "b"}}}
    service = {"selector": {"matchLabels": {"a": "b"}}, "template": always}
    yield "spec", pod("bare", limits=limits)
    for version, kind, path, spec in (
        ("apps/v1", "Deployment", "spec.template.spec", service),
        ("apps/v1", "StatefulSet", "spec.template.spec", service),
        ("batch/v1", "Job", "spec.template.spec", once),
        (
            "batch/v1",
            "CronJob",
            "spec.jobTemplate.spec.template.spec",
            {"schedule": "@daily", "jobTemplate": {"spec": once}},
        ),
    ):
        yield path, {"apiVersion": version, "kind": kind, "metadata": {"name": "w"}, "spec": spec}


def submit(cluster, body):
    done = cluster.kubectl("create", "--dry-run=server", "-f", "-", stdin=json.dumps(body))
    return done.stderr.splitlines()


def test_kubectl_prints_the_likely_meaning(cluster):
    versions.require(cluster.sandbox, "ValidatingAdmissionPolicy")
    for path, body in workloads(SLIPS):
        name, unit = submit(cluster, body)
        assert name.startswith(f"Warning: {path}.containers[0].resources.limits: ")
        assert name.endswith("did you mean 'volcano.sh/vgpu-memory'?")
        assert unit.endswith("did you mean 4096?")


def test_work_that_names_no_gpu_does_not_reach_the_webhook(cluster):
    def reviews():
        return [line for line in cluster.metrics("admission").splitlines() if "/gpus/warn" in line]

    versions.require(cluster.sandbox, "ValidatingAdmissionPolicy")
    submit(cluster, pod("bare", limits=SLIPS))
    before = reviews()
    assert before
    for _, body in workloads({"cpu": 1}):
        assert submit(cluster, body) == []
    assert reviews() == before
