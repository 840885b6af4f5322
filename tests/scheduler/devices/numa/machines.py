"""Nodes with NUMA nodes: a naive kubelet that shares no code with the engine, and its exporter."""

from itertools import combinations

from pyroclast.api.numatopology import NUMATOPOLOGIES, POD_POLICY
from pyroclast.api.pod import PODS
from tests.scheduler.engine.queueing.oracle import CheckedWorld
from tests.scheduler.world import conf

SINGLE, RESTRICTED, BEST_EFFORT = "single-numa-node", "restricted", "best-effort"
EXPECTED = "pyroclast.io/numa-cpus"


def topology(name, policy=SINGLE, sizes=(8, 8), *, free=None, reserved="0", **spec):
    """A Numatopology with a socket for each NUMA node. Zeros are left out, as the exporter does."""
    places = [
        {"numa": node, "socket": node, "core": core}
        for node, size in enumerate(sizes)
        for core in range(size)
    ]
    free = f"0-{len(places) - 1}" if free is None else free
    return {
        "apiVersion": NUMATOPOLOGIES.api_version,
        "kind": "Numatopology",
        "metadata": {"name": name},
        "spec": {
            "policies": {"CPUManagerPolicy": "static", "TopologyManagerPolicy": policy},
            "resReserved": {"cpu": reserved},
            "numares": {"cpu": {"allocatable": free, "capacity": len(places)}},
            "cpuDetail": {
                str(cpu): {field: value for field, value in place.items() if value}
                for cpu, place in enumerate(places)
            },
            **spec,
        },
    }


def container(cpus, name="main", **fields):
    limits = {"cpu": str(cpus), "memory": "1Gi"}
    return {"name": name, "image": "busybox", "resources": {"limits": limits}, **fields}


def pinned(cpus, policy=None, **options):
    """The options of a Guaranteed pod."""
    annotations = {POD_POLICY: policy} if policy else {}
    return {"limits": {"cpu": str(cpus), "memory": "1Gi"}, "annotations": annotations, **options}


class Kubelet:
    def __init__(self, policy, sizes, reserved=0):
        self.policy, self.sizes, self.reserved = policy, sizes, reserved
        self.nodes = [set(range(sum(sizes[:n]), sum(sizes[: n + 1]))) for n in range(len(sizes))]
        self.held = {}
        """By UID, the pod's name and its CPUs."""

    def unheld(self):
        return set(range(sum(self.sizes))).difference(*(cpus for _, cpus in self.held.values()))

    def choose(self, containers):
        """For (CPUs, whether it is an init container) pairs. None if the pod is refused."""
        free, held, reusable = self.unheld() - set(range(self.reserved)), set(), set()
        for cpus, is_init in containers:
            usable = free | reusable
            sets = [
                chosen
                for width in range(1, len(self.nodes) + 1)
                for chosen in sorted(
                    combinations(range(len(self.nodes)), width), key=lambda c: c[::-1]
                )
            ]
            within = {chosen: set().union(*(self.nodes[n] for n in chosen)) for chosen in sets}
            fitting = [c for c in sets if reusable <= within[c] and len(usable & within[c]) >= cpus]
            if not fitting:
                return None
            preferred = next(len(c) for c in sets if len(within[c]) >= cpus)
            if len(fitting[0]) > {SINGLE: 1, RESTRICTED: preferred}.get(self.policy, len(sets)):
                return None
            parts = sorted((usable & self.nodes[n] for n in fitting[0]), key=len)
            parts.sort(key=lambda part: part not in self.nodes or len(part) > cpus)
            order = [cpu for part in parts for cpu in sorted(part, key=lambda c: c not in reusable)]
            taken = set(order[:cpus])
            free, held = free - taken, held | taken
            reusable = reusable | taken if is_init else reusable - taken
        return held


class NumaWorld(CheckedWorld):
    """`lists` is how the exporter names pods: `uid`, `name`, or None for no `podAllocations`."""

    def __init__(self, configuration=None, *, lists="uid", lag=3):
        self.kubelets, self.refused, self.lists, self.lag = {}, [], lists, lag
        super().__init__(configuration or conf("numa-aware", actions="preempt, reclaim"))

    def machine(self, name="n0", policy=SINGLE, sizes=(8, 8), reserved=0):
        self.node(name, cpu=sum(sizes) - reserved)
        self.kubelets[name] = Kubelet(policy, sizes, reserved)
        self.export(name)

    def export(self, name):
        self.put(NUMATOPOLOGIES, self._read(name))

    def numa_nodes(self, pod):
        """On which NUMA nodes kubelet has put the pod."""
        pod = self.get(pod)
        kubelet = self.kubelets[pod.spec.node_name]
        _, cpus = kubelet.held[pod.metadata.uid]
        return [node for node, own in enumerate(kubelet.nodes) if own & cpus]

    def put(self, resource, body):
        stored = super().put(resource, body)
        if resource is PODS and stored.finished:
            self._release(stored)
        return stored

    def _gone(self, pod):
        self._release(pod)
        super()._gone(pod)

    def _start(self, pod):
        kubelet, spec = self.kubelets.get(pod.spec.node_name), pod.spec
        containers = [
            (int(cpus), each in spec.init_containers and not each.restart_policy)
            for each in (*spec.init_containers, *spec.containers)
            if (cpus := each.resources.limits.get("cpu", "")).isdecimal()
        ]
        if kubelet and containers:
            if (cpus := kubelet.choose(containers)) is None:
                self.refused.append(pod.metadata.name)
                return self.end(pod, "Failed", "TopologyAffinityError")
            kubelet.held[pod.metadata.uid] = pod.metadata.name, cpus
            self._export_later(pod.spec.node_name)
        return super()._start(pod)

    def _release(self, pod):
        kubelet = self.kubelets.get(pod.spec.node_name)
        if kubelet and kubelet.held.pop(pod.metadata.uid, None):
            self._export_later(pod.spec.node_name)

    def _export_later(self, name):
        """The exporter reads after a while, and what it has read takes a while to arrive."""

        def read():
            body = self._read(name)
            self.later(self.lag / 2, lambda: self.put(NUMATOPOLOGIES, body))

        if self.lag is not None:
            self.later(self.lag / 2, read)

    def _read(self, name):
        kubelet = self.kubelets[name]
        allocations = [
            ({"uid": uid} if self.lists == "uid" else {"name": pod, "namespace": "default"})
            | {"containerAllocations": [{"allocations": {"cpu": ",".join(map(str, cpus))}}]}
            for uid, (pod, cpus) in kubelet.held.items()
            if self.lists
        ]
        body = topology(
            name,
            kubelet.policy,
            kubelet.sizes,
            free=",".join(map(str, kubelet.unheld())),
            reserved=str(kubelet.reserved),
            podAllocations=allocations,
        )
        body["metadata"]["annotations"] = {"timestamp": str(int(self.now))}
        return body
