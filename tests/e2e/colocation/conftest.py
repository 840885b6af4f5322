"""The agent as a process under its own account, with a directory tree for its control groups."""

import json
import subprocess
import sys

import pytest

from colocation.pods import NODE_PODS, PodInfo
from manifests import AGENT_FILE
from manifests.source import agent as manifest
from pyroclast.api import agent as known
from pyroclast.api.core import CONFIG_MAPS, NODES
from pyroclast.api.names import SYSTEM_NAMESPACE
from pyroclast.api.pod import PODS
from pyroclast.kube import calls
from sandbox import control_plane, install
from tests.colocation.making import V2, Folders
from tests.e2e.harness import builders, versions
from tests.manifests.tools import by_name

NODE = "node-0"


@pytest.fixture(scope="module")
def rights(sandbox):
    """All of the manifest but its DaemonSet, for which no container would run."""
    objects = by_name(AGENT_FILE.read_text())
    del objects["DaemonSet/volcano-agent"]
    if not versions.has(sandbox, "ValidatingAdmissionPolicy"):
        objects = {key: body for key, body in objects.items() if manifest.POLICY not in key}
    text = "\n".join(map(json.dumps, objects.values()))
    done = sandbox.kubectl("apply", "-f", "-", stdin=text)
    assert done.returncode == 0, done.stderr
    yield
    sandbox.kubectl("delete", "-f", "-", stdin=text)


class Agent:
    def __init__(self, cluster, folder):
        self.cluster, self.client = cluster, cluster.client
        self.folders = Folders(folder, V2)
        self.kubeconfig, self.log = folder / "kubeconfig", folder / "log"
        self._process = None
        cluster.add_node(NODE, cpu=8, memory="10Gi", labels={known.OVERSUBSCRIPTION: "true"})
        own = builders.pod(
            "agent", nodeName=NODE, serviceAccountName=known.NAME, schedulerName="default-scheduler"
        )
        own["metadata"] |= {"namespace": SYSTEM_NAMESPACE, "name": f"agent-{cluster.namespace}"}
        self.pod = self.client.create(PODS, own)
        bound = {"apiVersion": "v1", "kind": "Pod", "name": self.pod.metadata.name}
        where = calls.path(install.SERVICE_ACCOUNTS, SYSTEM_NAMESPACE, known.NAME, "token")
        answer = self.client.send(calls.Call("POST", where, {"spec": {"boundObjectRef": bound}}))
        token = json.loads(answer)["status"]["token"]
        control_plane.write_kubeconfig(cluster.sandbox, self.kubeconfig, token)

    def start(self):
        command = [sys.executable, "-m", "cli", "agent", f"--kubeconfig={self.kubeconfig}"]
        command += [f"--kube-node-name={NODE}", f"--kube-pod-name={self.pod.metadata.name}"]
        command += [f"--sys-fs-path={self.folders.root.parent}", "--healthz-port=0"]
        # Shaping would change this machine's own network.
        command += ["--sample-period=100ms", "--supported-features=*,-NetworkQoS"]
        with self.log.open("a") as log:
            self._process = subprocess.Popen(command, stderr=log)

    def stop(self, *, kill=False):
        if self._process:
            (self._process.kill if kill else self._process.terminate)()
            return self._process.wait(30)
        return None

    def configure(self, **blocks):
        data = {known.CONFIG_KEY: json.dumps({"globalConfig": blocks})}
        body = {"metadata": {"namespace": SYSTEM_NAMESPACE, "name": known.CONFIG_MAP}, "data": data}
        self.client.apply(CONFIG_MAPS, body)

    def run_pod(self, name, level, **options):
        """A running pod, with a folder for itself and one for its container."""
        annotations = {known.QOS_LEVEL: level}
        self.cluster.create(builders.pod(name, annotations=annotations, **options))
        running = self.cluster.await_phase(PODS, name, "Running")
        step = {"op": "add", "path": "/status/containerStatuses/0/containerID", "value": "a://1"}
        info = PodInfo.of(self.client.patch(NODE_PODS, running, [step], sub="status", kind="json"))
        self.folders.add_pod(info)
        return info

    @property
    def node(self):
        return self.client.get(NODES, "", NODE)

    def label(self, value):
        body = {"metadata": {"labels": {known.OVERSUBSCRIPTION: value}}}
        self.client.patch(NODES, self.node, body)

    def state(self, feature):
        return json.loads(self.node.metadata.annotations.get(known.FEATURES, "{}")).get(feature, "")

    def eventually(self, read, *equals):
        __tracebackhide__ = True
        try:
            return self.cluster.eventually(read, *equals)
        except AssertionError as failure:
            raise AssertionError(f"{failure}\n{self.log.read_text()[-3000:]}") from None


@pytest.fixture
def agent(cluster, rights, tmp_path):
    made = Agent(cluster, tmp_path)
    made.log.touch()
    yield made
    made.stop(kill=True)
    cluster.client.delete(PODS, made.pod, gracePeriodSeconds=0)
    if stored := cluster.client.get(CONFIG_MAPS, SYSTEM_NAMESPACE, known.CONFIG_MAP):
        cluster.client.delete(CONFIG_MAPS, stored)
    log = made.log.read_text()
    assert not [each for each in ("raceback", "forbidden") if each in log], log
