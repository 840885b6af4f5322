"""The defaults of a Job's spec."""

from pyroclast.api import names
from pyroclast.api.job import DEFAULT_MAX_RETRY, JobSpec, Task
from pyroclast.api.meta import Json, parse, to_json

_HOST_DNS = "ClusterFirstWithHostNet"
_NEEDS = {"tensorflow": ["svc"], "pytorch": ["svc"], "ray": ["svc"], "mpi": ["svc", "ssh"]}


def with_defaults(given: Json, spec: JobSpec, scheduler_name: str) -> Json:
    """A copy of the spec `given` with its gaps filled. `spec` is the same spec, parsed."""
    result = dict(given)  # templates are shared with it, and must not be changed in place
    for name in ("tasks", "volumes"):
        if given.get(name):
            result[name] = [dict(each) for each in given[name]]
    result["queue"] = spec.queue or names.DEFAULT_QUEUE
    result["schedulerName"] = spec.scheduler_name or scheduler_name
    result["maxRetry"] = spec.max_retry or DEFAULT_MAX_RETRY
    result["minAvailable"] = spec.min_available or sum(task.minimum for task in spec.tasks)
    for position, task in enumerate(spec.tasks):
        _fill_task(result["tasks"][position], task, position)
    for plugin in spec.plugins:
        for needed in _NEEDS.get(plugin, ()):
            result["plugins"] = result["plugins"] | {needed: spec.plugins.get(needed, [])}
    return result


def _fill_task(result: Json, task: Task, position: int) -> None:
    result["name"] = task.name or f"default{position}"
    result["minAvailable"] = task.minimum
    result["maxRetry"] = task.max_retry or DEFAULT_MAX_RETRY
    pod = task.template.get("spec")
    if isinstance(pod, dict) and pod.get("hostNetwork") is True and not pod.get("dnsPolicy"):
        given = result["template"]
        result["template"] = given | {"spec": given["spec"] | {"dnsPolicy": _HOST_DNS}}


def defaulted(spec: JobSpec, scheduler_name: str) -> JobSpec:
    return parse(with_defaults(to_json(spec), spec, scheduler_name), JobSpec)


def keep_claim_names(result: Json, old: JobSpec) -> None:
    """Put back the names of the claims made for a Job, which a re-applied file lacks."""
    for volume, before in zip(result.get("volumes") or [], old.volumes, strict=False):
        if volume.get("volumeClaim") is not None and before.volume_claim_name:
            volume["volumeClaimName"] = volume.get("volumeClaimName") or before.volume_claim_name
