"""The pods and Jobs that benchmarks submit."""

from collections.abc import Mapping

from pyroclast.api import names
from pyroclast.api.meta import Json


def template(limits: Mapping[str, object], annotations: Mapping[str, str] | None = None) -> Json:
    """A pod of one container, which requests its limits."""
    amounts = {name: str(value) for name, value in limits.items()}
    resources = {"requests": amounts, "limits": amounts}
    return {
        "metadata": {"annotations": dict(annotations or {})},
        "spec": {
            "schedulerName": names.SCHEDULER_NAME,
            "restartPolicy": "Never",
            "containers": [{"name": "main", "image": "busybox", "resources": resources}],
        },
    }


def job(name: str, replicas: int, pod: Json) -> Json:
    """A gang of equal pods."""
    return {
        "apiVersion": "batch.volcano.sh/v1alpha1",
        "kind": "Job",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {
            "minAvailable": replicas,
            "tasks": [{"name": "main", "replicas": replicas, "template": pod}],
        },
    }
