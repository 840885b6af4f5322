"""Pods, samples and directory trees that stand in for control groups."""

from colocation.host.cgroups import relative_path
from colocation.options import AgentOptions, Driver
from colocation.plan import cgroups
from colocation.plan.features import Kernel
from colocation.plan.settings import Settings
from colocation.plan.usage import Usage
from colocation.pods import ALL_PODS, BEST_EFFORT, BURSTABLE, NodePod, PodInfo
from pyroclast.api import agent
from pyroclast.api.meta import parse
from tests.e2e.harness.waiting import eventually

MI, GI = 2**20, 2**30
BATCH = AgentOptions("node").batch
V1 = {
    "cpu.shares": "2",
    "cpu.cfs_quota_us": "-1",
    "cpu.cfs_burst_us": "0",
    "cpu.idle": "0",
    "cpuacct.usage": "0",
    "memory.limit_in_bytes": "-1",
    "memory.usage_in_bytes": "0",
    "memory.stat": "inactive_file 7\ntotal_inactive_file 0",
    "net_cls.classid": "0",
}
V2 = {
    "cpu.weight": "1",
    "cpu.max": "max 100000",
    "cpu.max.burst": "0",
    "cpu.idle": "0",
    "cpu.stat": "usage_usec 0",
    "memory.max": "max",
    "memory.high": "max",
    "memory.low": "0",
    "memory.min": "0",
    "memory.current": "0",
    "memory.stat": "inactive_file 0",
}
LEVELS = {"cpu.qos_level": "0", "memory.qos_level": "0"}
"""The files that only openEuler's kernel has."""
_MOUNTS = {"cpu": "cpu,cpuacct", "cpuacct": "cpu,cpuacct", "net_cls": "net_cls,net_prio"}


def container(name="main", *, fields=None, **sizes):
    """Each of `cpu`, `memory`, `batch_cpu` and `batch_memory` is a request, or one and a limit."""
    names = {"batch_cpu": agent.BATCH_CPU, "batch_memory": agent.BATCH_MEMORY}
    resources = {"requests": {}, "limits": {}}
    for key, size in sizes.items():
        for side, value in zip(
            resources, size if isinstance(size, tuple) else [size], strict=False
        ):
            resources[side][names.get(key, key)] = str(value)
    return {"name": name, "image": "busybox", "resources": resources, **(fields or {})}


def pod(name, *containers, level="", qos="BestEffort", annotations=None, **spec):
    """A running pod. Its UID is its name, and so is each container's id."""
    spec = {"containers": list(containers) or [container()], **spec}
    statuses = [
        {"name": c["name"], "containerID": f"containerd://{c['name']}", "state": {"running": {}}}
        for c in (*spec.get("initContainers", ()), *spec["containers"])
    ]
    annotations = {agent.QOS_LEVEL: level, **(annotations or {})}
    body = {
        "metadata": {"name": name, "uid": name, "annotations": annotations},
        "spec": spec,
        "status": {"phase": "Running", "qosClass": qos, "containerStatuses": statuses},
    }
    return PodInfo.of(parse(body, NodePod))


def usage(cpu=0, memory=0, *, best_effort_cpu=0):
    """Of a node with 8 CPUs and 10 GiB."""
    used = {"cpu": cpu, "memory": memory}
    return Usage({"cpu": 8000, "memory": 10 * GI}, used, used, best_effort_cpu)


def plan(files, pods, *on, stopping=(), used=None, **more):
    kernel = Kernel("cpu.max" in files, frozenset(files))
    return cgroups.plan(Settings(pods, kernel, {*on}, {*stopping}, BATCH, used or usage(), **more))


def by_name(settings, file):
    """The planned values of a file, by the name of the container, else the pod, else the class."""
    return {
        group.container or group.pod or group.qos_class or "kubepods": value
        for (group, each), value in settings.values.items()
        if each == file
    }


class Folders:
    """Plain files, laid out as kubelet lays out control groups."""

    def __init__(self, sys_fs, files, driver=Driver.CGROUPFS, kube_root=""):
        self.root, self._files = sys_fs / "cgroup", files
        self._driver, self._kube_root = driver, kube_root
        for group in (ALL_PODS, BURSTABLE, BEST_EFFORT):
            self.add(group)
        if "cpu.max" in files:
            (self.root / "cgroup.controllers").touch()

    def add(self, group):
        for file, value in self._files.items():
            self.set(group, file, value)

    def add_pod(self, info):
        for group in (info.group, *(each.group for each in info.containers if each.group)):
            self.add(group)

    def set(self, group, file, value):
        path = self.path(group, file)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name("draft")
        draft.write_text(f"{value}\n")
        draft.replace(path)

    def get(self, group, *files):
        """Unlike the kernel's, a plain file is empty for a moment while the agent writes it."""
        return [eventually(self.path(group, file).read_text).strip() for file in files]

    def path(self, group, file):
        controller = file.partition(".")[0]
        mount = "" if "cpu.max" in self._files else _MOUNTS.get(controller, controller)
        leaf = group.container
        if leaf and self._driver is Driver.SYSTEMD:
            leaf = f"cri-containerd-{leaf}.scope"
        return self.root / mount / relative_path(group, self._driver, self._kube_root) / leaf / file
