"""A real node whose pods run this machine's programs, so that no image has to be built."""

import contextlib
import json
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks.report import BenchmarkError
from manifests.source import agent as manifest
from manifests.source import rbac
from manifests.source.common import READ, rule, system_object
from pyroclast.api import agent
from pyroclast.api.core import NODES
from pyroclast.api.meta import Json
from pyroclast.api.names import SYSTEM_NAMESPACE
from pyroclast.api.pod import PODS, Pod
from sandbox import launch
from sandbox.folder import Sandbox
from sandbox.real import cgroups
from sandbox.real.images import BUSYBOX
from sandbox.real.settings import NODE_NAME

CHECKOUT = Path(__file__).parents[2]
_VOLCANO_RULES = [
    rule("", "nodes nodes/status configmaps events", f"{READ} create update patch"),
    rule("", "pods", READ),
    rule("", "pods/eviction", "create"),
]


@contextlib.contextmanager
def real_node() -> Iterator["RealNode"]:
    """It is labelled for the agent."""
    with tempfile.TemporaryDirectory(prefix="pyroclast-") as folder, launch.exit_on_termination():
        if not cgroups.roots(Path(folder)):
            raise BenchmarkError("the real node gives pods control groups only under cgroup v1")
        sandbox = launch.up(Path(folder), launch.Options(nodes=0, real_node=True))
        try:
            made = RealNode(sandbox)
            made.kubectl("label", "node", NODE_NAME, f"{agent.OVERSUBSCRIPTION}=true")
            yield made
        finally:
            sandbox.down()


def pod(name: str, level: str, command: Sequence[str], **resources: Json) -> Json:
    container = {"name": "main", "image": BUSYBOX, "imagePullPolicy": "Never"}
    spec = {
        "containers": [container | {"command": command, "resources": resources}],
        "terminationGracePeriodSeconds": 0,
    }
    metadata = {"name": name, "annotations": {agent.QOS_LEVEL: level}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def add_programs(spec: Json, *more: Path) -> None:
    """Let a pod read this machine's Python and libraries, and this checkout."""
    wanted = {*map(Path, ("/usr", "/lib", "/lib64", sys.base_prefix, sys.prefix)), CHECKOUT, *more}
    container = spec["containers"][0]
    for number, path in enumerate(sorted(each for each in wanted if each.exists())):
        name = f"machine-{number}"
        spec.setdefault("volumes", []).append({"name": name, "hostPath": {"path": str(path)}})
        mount = {"name": name, "mountPath": str(path), "readOnly": True}
        container.setdefault("volumeMounts", []).append(mount)
    variables = {"PYTHONPATH": str(CHECKOUT), "PATH": "/usr/bin:/usr/sbin:/bin"}
    container.setdefault("env", []).extend({"name": k, "value": v} for k, v in variables.items())


class RealNode:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        done = self.sandbox.kubectl(*arguments, stdin=stdin)
        if done.returncode:
            raise BenchmarkError(f"kubectl {arguments[0]} failed: {done.stderr.strip()[-500:]}")
        return done.stdout

    def apply(self, *objects: Json) -> None:
        self.kubectl("apply", "--filename=-", stdin="\n".join(map(json.dumps, objects)))

    def until(self, goal: str, reached: Callable[[], object]) -> None:
        self.sandbox.await_condition("kubelet", goal, reached)

    def ready(self, namespace: str = "default") -> list[Pod]:
        found = (
            (each, each.condition("Ready")) for each in self.sandbox.client.list(PODS, namespace)
        )
        return [each for each, ready in found if ready and ready.status == "True"]

    def await_ready(self, count: int) -> None:
        self.until(f"run {count} pods", lambda: len(self.ready()) == count)

    def in_force(self) -> list[str]:
        node = self.sandbox.client.get(NODES, "", NODE_NAME)
        states = json.loads(node.metadata.annotations.get(agent.FEATURES, "{}") if node else "{}")
        return [name for name, state in states.items() if state.startswith("on")]

    def groups(self, controller: str, pattern: str) -> list[Path]:
        roots = cgroups.roots(self.sandbox.node)
        root = next(each for each in roots if controller in each.parent.name.split(","))
        return list(root.glob(f"kubepods/**/{pattern}"))

    @contextlib.contextmanager
    def agent(self, blocks: Json, volcano: Path | None = None) -> Iterator[Pod]:
        """Ours, or else that program, with `blocks` for its configuration.

        Either sees only the node's control groups and network.
        """
        data = {agent.CONFIG_KEY: json.dumps({"globalConfig": blocks})}
        self.apply(system_object("v1", "ConfigMap", agent.CONFIG_MAP, data=data))
        daemon_set = manifest.daemon_set()
        spec = daemon_set["spec"]["template"]["spec"]
        container = spec["containers"][0]
        container |= {"image": BUSYBOX, "command": [sys.executable, "-m", "cli"]}
        container["args"].append("--supported-features=*")
        rights = [*manifest.policy(), *manifest.rights()]
        if volcano:
            spec["serviceAccountName"] = volcano.name
            rights = rbac.account(volcano.name, _VOLCANO_RULES, [])
            container |= {"command": [str(volcano)], "args": ["--supported-features=-NetworkQoS,*"]}
            container["securityContext"]["capabilities"] = {"drop": ["ALL"]}
            container["env"].append({"name": "SYS_FS_PATH", "value": agent.SYS_FS})
            container["env"].append({"name": "CGROUP_DRIVER", "value": "cgroupfs"})
        add_programs(spec, *([volcano] if volcano else []))
        self.apply(*rights, daemon_set)
        self.until("start the agent", lambda: self.ready(SYSTEM_NAMESPACE))
        yield self.ready(SYSTEM_NAMESPACE)[0]
        pods = self.sandbox.client.list(PODS, SYSTEM_NAMESPACE)
        if any(c.restart_count for each in pods for c in each.status.container_statuses):
            raise BenchmarkError("the agent exited during the run")
        self.kubectl("delete", "daemonset", agent.NAME, "--namespace", SYSTEM_NAMESPACE)
        self.until("stop the agent", lambda: not self.sandbox.client.list(PODS, SYSTEM_NAMESPACE))
