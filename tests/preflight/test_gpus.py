"""Workloads that the rules on GPUs would refuse."""

from preflight import gpus
from preflight.survey import Survey
from pyroclast.api.gpu_rules import EXEMPT
from tests.e2e.harness.builders import job, task, template, vgpu

PINNED = template(limits={"nvidia.com/gpu": 1}, nodeName="a")


def workload(name, pod, namespace="team", kind="Deployment", **fields):
    metadata = {"name": name, "namespace": namespace}
    return {"kind": kind, "metadata": metadata, "spec": {"template": pod}, **fields}


def named(**survey):
    return [each.objects[0] for each in gpus.check(Survey(**survey))]


def test_each_kind_of_refusal_names_its_workload():
    unlimited = template(limits={"example.com/slice": 1})
    unlimited["spec"]["containers"][0]["env"] = [{"name": "CUDA_DISABLE_CONTROL"}]
    nightly = workload("nightly", {}, kind="CronJob")
    nightly["spec"] = {"jobTemplate": {"spec": {"template": PINNED}}}
    workloads = [
        workload("forged", template(annotations={"hami.io/vgpu-node": "a"})),
        workload("unlimited", unlimited),
        workload("unscheduled", template(limits=vgpu(1))),
        nightly,
    ]
    objects = {"Job": [job("pinned", task(limits=vgpu(1), nodeName="a"))]}

    found = named(workloads=workloads, objects=objects, renamed_gpu_resources=["example.com/slice"])

    assert found == [
        *(f"Deployment team/{name}" for name in ("forged", "unlimited", "unscheduled")),
        "CronJob team/nightly",
        "Job pinned",
    ]


def test_ordinary_exempt_and_finished_workloads_are_not_named():
    done = {"conditions": [{"type": "Complete", "status": "True"}]}
    workloads = [
        workload("whole", template(limits={"nvidia.com/gpu": 1})),
        workload("system", PINNED, "kube-system"),
        workload("allowed", PINNED, "tools"),
        workload("done", PINNED, kind="Job", status=done),
    ]
    objects = {
        "Namespace": [{"metadata": {"name": "tools", "labels": {EXEMPT: "allow"}}}],
        "Job": [job("sliced", task(limits=vgpu(1)))],
    }

    assert named(workloads=workloads, objects=objects) == []
