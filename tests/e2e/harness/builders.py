"""Small bodies for `Cluster.create`. A test states only what matters to it."""

from pyroclast.api import names
from sandbox.nodes import keys


def vgpu(memory=None, *, cards=1, cores=None, percent=None):
    """The limits of a container that wants a slice of each of `cards` cards."""
    wanted = {
        names.VGPU_NUMBER: cards,
        names.VGPU_MEMORY: memory,
        names.VGPU_CORES: cores,
        names.VGPU_MEMORY_PERCENTAGE: percent,
    }
    return _given(wanted)


def template(
    *,
    cpu=None,
    memory=None,
    limits=None,
    run_for=None,
    exit_code=None,
    start_after=None,
    terminate_for=None,
    labels=None,
    annotations=None,
    **spec,
):
    """A pod template that runs until it is finished. Other keywords are fields of its spec."""
    script = {
        keys.RUN_FOR: run_for,
        keys.EXIT_CODE: exit_code,
        keys.START_AFTER: start_after,
        keys.TERMINATE_FOR: terminate_for,
    }
    resources = {"requests": _given({"cpu": cpu, "memory": memory}), "limits": _given(limits or {})}
    container = {"name": "main", "image": "busybox", "resources": resources}
    return {
        "metadata": {"labels": labels or {}, "annotations": _given(script) | (annotations or {})},
        "spec": {"restartPolicy": "Never", "containers": [container], **spec},
    }


def pod(name, *, group=None, **options):
    """A pod for our scheduler, with the options of `template`."""
    made = template(**{"schedulerName": names.SCHEDULER_NAME, **options})
    made["metadata"]["name"] = name
    made["metadata"]["annotations"] |= _given({names.GROUP_NAME: group})
    return {"apiVersion": "v1", "kind": "Pod", **made}


def task(name="main", replicas=1, *, fields=None, **options):
    """A Job's task, with the options of `template`. `fields` are the task's own."""
    return {"name": name, "replicas": replicas, "template": template(**options), **(fields or {})}


def job(name, *tasks, labels=None, annotations=None, **spec):
    """A Job of `tasks`, or of one pod. Other keywords are fields of its spec."""
    return {
        "apiVersion": "batch.volcano.sh/v1alpha1",
        "kind": "Job",
        "metadata": {"name": name, "labels": labels or {}, "annotations": annotations or {}},
        "spec": {"tasks": list(tasks) or [task()], **spec},
    }


def pod_group(name, min_member=1, *, annotations=None, **spec):
    return {
        "apiVersion": "scheduling.volcano.sh/v1beta1",
        "kind": "PodGroup",
        "metadata": {"name": name, "annotations": annotations or {}},
        "spec": {"minMember": min_member, **spec},
    }


def _given(values):
    return {key: str(value) for key, value in values.items() if value is not None}
