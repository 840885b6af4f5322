"""The nodes, pods and Jobs that benchmarks submit."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pyroclast.api import names
from pyroclast.api.meta import Json
from sandbox.nodes import builder

SMALL = {"cpu": 1, "memory": "1Gi"}
NODE_CPUS = 32


class Gang(NamedTuple):
    """Equal pods that start together. Each contender submits one in its own way."""

    name: str
    size: int
    template: Json
    queue: str = names.DEFAULT_QUEUE

    @property
    def metadata(self) -> Json:
        return {"name": self.name, "namespace": "default"}

    def pods(self, scheduler_name: str, metadata: Json) -> Iterator[Json]:
        spec = self.template["spec"] | {"schedulerName": scheduler_name}
        for at in range(self.size):
            own = self.metadata | {"name": f"{self.name}-{at}"}
            yield {"metadata": metadata | own, "spec": spec}


def nodes(count: int) -> Iterator[Json]:
    """Nodes without a kubelet, which would only take CPU from what is measured."""
    return (builder.node(f"node-{at}", cpu=NODE_CPUS, simulated=False) for at in range(count))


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


def pod(name: str, scheduler_name: str) -> Json:
    body = template(SMALL)
    body["metadata"] |= {"name": name, "namespace": "default"}
    body["spec"]["schedulerName"] = scheduler_name
    return body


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
