"""The Job of one trial. It holds everything that the trial needs, and no trace of the others."""

from typing import Any

from controllers.job.volumes import claims
from pyroclast.api import arrays, names
from pyroclast.api.array_record import read_record
from pyroclast.api.cronjob import SCHEDULED_TIMESTAMP
from pyroclast.api.job import JOBS, Job
from pyroclast.api.jobflow import CREATED_BY_FLOW, CREATED_BY_TEMPLATE
from pyroclast.api.meta import Json, to_json
from pyroclast.api.submitter import handed_on

_ONLY_THE_ARRAYS = frozenset(
    {
        *(arrays.ARRAY, arrays.RETRY, names.SUBMIT_AFTER),
        *(SCHEDULED_TIMESTAMP, CREATED_BY_FLOW, CREATED_BY_TEMPLATE),
        "kubectl.kubernetes.io/last-applied-configuration",
    }
)


def trial_job(array: Job, index: int) -> Json:
    """The body that creates it.

    All trials mount the array's claims, since a claim of its own would be deleted with the trial.
    """
    meta, spec = array.metadata, to_json(array.spec)
    labels = {arrays.NAME: meta.name, arrays.INDEX: str(index)}
    spec.pop("ttlSecondsAfterFinished", None)
    if array.spec.volumes:
        spec["volumes"] = [
            {"mountPath": claim.mount_path, "volumeClaimName": claim.name}
            for claim in claims(array)
        ]
    pod_labels = labels | ({arrays.HANDS_OVER: "true"} if _may_hand_over(array, index) else {})
    for task in spec.get("tasks", ()):
        _add_index(task.setdefault("template", {}), pod_labels)
    metadata = {
        "name": arrays.trial_name(meta.name, index),
        "namespace": meta.namespace,
        "labels": _passed_on(meta.labels) | labels,
        "annotations": handed_on(meta, _passed_on(meta.annotations)),
        "ownerReferences": [JOBS.owner_reference(array)],
    }
    return {"metadata": metadata, "spec": spec}


def _may_hand_over(array: Job, index: int) -> bool:
    """Without a limit the next trials are in line already, and none comes after the last."""
    record, indexes = read_record(array.status), arrays.indexes_of(array)
    return bool(record and record.limit and record.limit < len(indexes) and index != indexes[-1])


def _passed_on(keys: dict[str, str]) -> dict[str, str]:
    return {key: text for key, text in keys.items() if key not in _ONLY_THE_ARRAYS}


def _add_index(template: Json, labels: dict[str, str]) -> None:
    """The variable comes first, so that the values of the others may refer to it.

    A malformed part is left as it is, for the webhook or the Job controller to name.
    """
    metadata = template["metadata"] = template.get("metadata") or {}
    if isinstance(metadata, dict) and isinstance(given := metadata.get("labels") or {}, dict):
        metadata["labels"] = given | labels
    pod = template["spec"] if isinstance(template.get("spec"), dict) else {}
    variable = {"name": arrays.INDEX_VARIABLE, "value": labels[arrays.INDEX]}
    for container in (*_objects(pod.get("initContainers")), *_objects(pod.get("containers"))):
        given = _objects(container.get("env"))
        others = [each for each in given if each.get("name") != arrays.INDEX_VARIABLE]
        if given == (container.get("env") or []):
            container["env"] = [variable, *others]


def _objects(items: Any) -> list[Json]:
    return [each for each in items if isinstance(each, dict)] if isinstance(items, list) else []
