"""A world that also plays the controllers of services, which replace a pod as it is deleted."""

from itertools import count

from pyroclast.api import names
from pyroclast.api.meta import to_json
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.scheduler_state import DefragRequest, defrag_requests
from sandbox.nodes.builder import card_id
from scheduler.engine.decisions import Move
from tests.e2e.harness import builders
from tests.e2e.harness.builders import vgpu
from tests.scheduler.engine import checker
from tests.scheduler.world import World, conf

MOVABLE = {names.MOVABLE: "true"}
WHOLE_GPU = vgpu(percent=100, cores=100)
SOON = 60
"""Long enough for the action to notice a waiting job, and for its moves to end."""


def consolidating(*plugins, actions="", **settings):
    return conf(*plugins, actions=f"consolidate, {actions}".strip(", "), **settings)


class ServiceWorld(World):
    def __init__(self, configuration=None):
        super().__init__(configuration or consolidating())
        self.services = {}
        self.replace_after = 0.0
        """How long a service's controller takes to replace a pod. None is for never."""
        self.new_groups = False
        """Whether each replacement comes in a PodGroup of its own."""
        self._suffixes = count()

    def service(self, name, *places, kind="ReplicaSet", minimum=1, group=None, **template):
        """One running pod for each place: a node, or a node and the number of one of its GPUs."""
        version = "apps/v1" if kind in ("ReplicaSet", "StatefulSet", "DaemonSet") else "other/v1"
        owner = {"apiVersion": version, "kind": kind, "name": name, "controller": True}
        self.services[name] = owner, {"labels": {"app": name}, **template}, group or {}
        self.group(name, minimum, **(group or {}))
        for index, place in enumerate(places):
            node, gpu = (place, None) if isinstance(place, str) else place
            body = self._pod_of(name, f"{name}-{index}", name)
            body["spec"]["nodeName"] = node
            if gpu is not None:
                memory = template["limits"][names.VGPU_MEMORY]
                held = f"{card_id(node, gpu)},NVIDIA,{memory},0:"
                body["metadata"]["annotations"][names.VGPU_ASSIGNED] = held
            self._start(self.put(PODS, body))

    def scale_up(self, name):
        self.put(PODS, self._pod_of(name, f"{name}-new-{next(self._suffixes)}", name))

    def delete(self, pod):
        pod = self._current(self.get(pod) if isinstance(pod, str) else pod)
        owner = pod and not pod.terminating and pod.metadata.controller
        super().delete(pod) if pod else None
        if owner and owner.name in self.services and self.replace_after is not None:
            same_name = owner.kind == "StatefulSet"
            delay = self.replace_after + (self.terminate_for + 0.1) * same_name
            name = pod.metadata.name if same_name else f"{owner.name}-new-{next(self._suffixes)}"
            self.later(delay, lambda: self._replace(owner.name, name))

    def moved(self):
        return sorted(move.pod.metadata.name for move in self.decided(Move))

    def places(self, name):
        """Where the service's or the job's pods run, in the form that `service` takes."""
        pods = [pod for pod in map(self.get, self.bound()) if _owner(pod) == name]
        return sorted(_place(pod) for pod in pods)

    def defrag(self, name):
        """What `pyroclast defrag --apply` would be told."""
        key, group = f"defrag.{next(self._suffixes)}", self.objects[POD_GROUPS][f"default/{name}"]
        self.engine.defragment(key, DefragRequest(group.key, group.metadata.uid), self.now)
        return defrag_requests(self.run().records)[key]

    def until_a_move(self):
        while not self.decided(Move):
            assert self.run(0.25).elapsed < 3600
        return self

    def assert_nothing_is_reserved(self):
        """The engine counts as free exactly what a new engine would, from the objects alone."""
        cluster, records, self.records = self.engine.cluster, self.records, {}
        assert not records.get("moves")
        assert not any(any(queue.held.values()) for queue in cluster.queues.by_name.values())
        self.restart()
        self.records = records
        assert cluster.free() == self.engine.cluster.free()

    def _replace(self, service, name):
        group = f"group-of-{name}" if self.new_groups else service
        if self.new_groups:
            self.group(group, **self.services[service][2])
        self.put(PODS, self._pod_of(service, name, group))

    def _pod_of(self, service, name, group):
        owner, template, _ = self.services[service]
        body = builders.pod(name, group=group, restartPolicy="Always", **template)
        body["metadata"]["ownerReferences"] = [to_json(owner)]
        return body


def two_half_full_nodes(configuration=None, **service):
    """Service `web` has 2 of the 4 CPUs of node-0, and a pod that cannot move has 2 of node-1."""
    world = ServiceWorld(configuration)
    world.nodes(2, cpu=4)
    world.service("web", "node-0", cpu=2, **service)
    world.pod("fixed", cpu=2, nodeName="node-1", restartPolicy="Always")
    return world


def _owner(pod):
    return pod.metadata.controller.name if pod.metadata.controller else pod.metadata.name


def _place(pod):
    node, held = pod.spec.node_name, checker.slices(pod)
    gpus = [gpu for gpu in range(16) if held and card_id(node, gpu) == held[0][0]]
    return (node, gpus[0]) if gpus else node
