"""Events that can help no waiting gang, since each of those needs GPUs and none is freed."""

from collections.abc import Callable

from msgspec.structs import replace

from benchmarks import work
from benchmarks.busy import bodies, objects
from benchmarks.busy.cluster import Cluster
from benchmarks.busy.workload import Workload
from pyroclast.api.core import NODES, Node, NodeImage, NodeStatus
from pyroclast.api.meta import parse
from pyroclast.api.pod import PODS, Pod, PodSpec
from pyroclast.api.podgroup import POD_GROUPS, PodGroup, PodGroupSpec
from sandbox.nodes import builder

SAMPLES = 5
"""How many times each event can be made to happen."""
_CPU_NODE = "no-gpus"
_CPU_JOB = "cpu-job"


class Noise:
    """Making one adds the pods that will end, and a node without GPUs for some of them."""

    def __init__(self, cluster: Cluster, workload: Workload) -> None:
        self.events: dict[str, Callable[[int], None]] = {
            "image_pull": self._pull_image,
            "heartbeat": self._heartbeat,
            "foreign_pod": lambda sample: self._end(self._foreign_pods[sample]),
            "unusable_node": lambda sample: self._end(self._cpu_pods[sample]),
        }
        self._cluster = cluster
        indexes = [sample * workload.nodes // SAMPLES for sample in range(SAMPLES)]
        self._names = [bodies.node_name(at) for at in indexes]
        nodes = (parse(bodies.node(at, workload.scenario), Node) for at in indexes)
        self._nodes = {node.key: node for node in nodes}
        for node in self._nodes.values():
            node.metadata.uid = node.key

        now = cluster.now
        small = parse(work.template({"cpu": "100m", "memory": "64Mi"})["spec"], PodSpec)
        foreign = replace(small, scheduler_name="default-scheduler")
        self._foreign_pods = [
            self._start(Pod(objects.metadata(f"foreign-{at}", now), foreign), name)
            for at, name in enumerate(self._names)
        ]
        cluster.engine.observe(NODES, None, parse(builder.node(_CPU_NODE), Node), now)
        group = PodGroup(objects.metadata(_CPU_JOB, now), PodGroupSpec(1), objects.RUNNING)
        cluster.engine.observe(POD_GROUPS, None, group, now)
        self._cpu_pods = [
            self._start(objects.pod(_CPU_JOB, f"{_CPU_JOB}-{at}", small, now), _CPU_NODE)
            for at in range(SAMPLES + 1)  # one keeps running
        ]

    def _pull_image(self, sample: int) -> None:
        status = self._nodes[self._names[sample]].status
        image = NodeImage([f"registry.example/trainer:{sample}"], 5 * 10**9)
        self._report(sample, replace(status, images=[*status.images, image]))

    def _heartbeat(self, sample: int) -> None:
        """Only a time changes, and it is not among the fields that Pyroclast reads."""
        self._report(sample, replace(self._nodes[self._names[sample]].status))

    def _report(self, sample: int, status: NodeStatus) -> None:
        old = self._nodes[self._names[sample]]
        version = str(int(old.metadata.resource_version or 0) + 1)
        metadata = replace(old.metadata, resource_version=version)
        new = self._nodes[old.key] = replace(old, metadata=metadata, status=status)
        self._cluster.engine.observe(NODES, old, new, self._cluster.now)

    def _start(self, pending: Pod, node: str) -> Pod:
        pod = objects.started(pending, node, {}, self._cluster.now)
        self._cluster.engine.observe(PODS, None, pod, self._cluster.now)
        return pod

    def _end(self, pod: Pod) -> None:
        self._cluster.engine.observe(PODS, pod, objects.succeeded(pod), self._cluster.now)
