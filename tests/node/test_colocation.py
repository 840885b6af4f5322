"""The agent's DaemonSet, on the control groups and interfaces of real pods."""

import json
import subprocess
import time

import pytest

from colocation.host.cgroups import relative_path
from colocation.host.network import DEVICE
from colocation.options import Driver
from colocation.pods import BEST_EFFORT, NODE_PODS, PodInfo
from manifests import AGENT_FILE
from pyroclast.api import agent
from pyroclast.api.core import CONFIG_MAPS, EVENTS, NODES
from pyroclast.api.names import SYSTEM_NAMESPACE
from pyroclast.api.pod import PODS
from sandbox.real import cgroups, node
from sandbox.real.network import NODE_ADDRESS
from sandbox.real.settings import NODE_NAME
from tests.colocation.making import container
from tests.e2e.harness.builders import pod
from tests.manifests.tools import by_name, pod_of

pytestmark = pytest.mark.skipif(
    (cgroups.ROOT / "cgroup.controllers").exists(),
    reason="under cgroup v2 the real node gives pods no control groups",
)

ON = {"enable": True}
NEVER = {"evictingCPUHighWatermark": 1000, "evictingMemoryHighWatermark": 1000}
GREET_NODE = f"ping -c 1 {NODE_ADDRESS}"
"""After this the node knows which port of its bridge the pod is on."""


class Colocated:
    def __init__(self, installed):
        self.installed, self.client = installed, installed.client

    def eventually(self, read, *equals):
        __tracebackhide__ = True
        return self.installed.eventually(read, *equals, timeout=60)

    def configure(self, **blocks):
        text = json.dumps({"globalConfig": {"evictingConfig": NEVER} | blocks})
        metadata = {"namespace": SYSTEM_NAMESPACE, "name": agent.CONFIG_MAP}
        self.client.apply(CONFIG_MAPS, {"metadata": metadata, "data": {agent.CONFIG_KEY: text}})

    def change_node(self, **metadata):
        self.client.patch(NODES, self.node, {"metadata": metadata})

    @property
    def node(self):
        return self.client.get(NODES, "", NODE_NAME)

    def state(self, feature):
        return json.loads(self.node.metadata.annotations.get(agent.FEATURES, "{}")).get(feature)

    def create(self, name, level, *containers, annotations=None, **spec):
        annotations = {agent.QOS_LEVEL: level, **(annotations or {})}
        spec |= {"containers": list(containers), "terminationGracePeriodSeconds": 0}
        body = pod(name, annotations=annotations, labels={"test": "colocation"}, **spec)
        body["metadata"]["namespace"] = "default"
        self.client.create(PODS, body)

    def pod(self, name):
        return PodInfo.of(self.client.get(NODE_PODS, "default", name))

    def names(self):
        found = self.client.list(PODS, "default", labelSelector="test=colocation")
        return sorted(each.metadata.name for each in found)

    def running(self, name):
        self.eventually(lambda: self.pod(name).pod.status.phase, "Running")
        return self.pod(name)

    def read(self, group, file):
        roots = cgroups.roots(self.installed.sandbox.node)
        root = next(r for r in roots if file.partition(".")[0] in r.parent.name.split(","))
        path = root / relative_path(group, Driver.CGROUPFS) / group.container / file
        assert path.exists(), path
        return int(path.read_text())

    def values(self, name, file):
        """Of each running container, and then of the pod."""
        found = self.pod(name)
        groups = [*(each.group for each in found.containers if each.group), found.group]
        return [self.read(group, file) for group in groups]

    def qdiscs(self):
        command = node.in_network(self.installed.sandbox, ["tc", "-json", "qdisc", "show"])
        found = json.loads(subprocess.check_output(command))
        return [each for each in found if each["kind"] != "noqueue"]

    def reasons(self, name):
        events = self.client.list(EVENTS, "default", fieldSelector=f"involvedObject.name={name}")
        return {each.reason for each in events}


def shell(script="sleep inf", name="main", **sizes):
    fields = {"imagePullPolicy": "Never", "command": ["sh", "-c", script]}
    return container(name, fields=fields, **sizes)


@pytest.fixture(scope="module")
def with_agent(installed):
    made, objects = Colocated(installed), by_name(AGENT_FILE.read_text())
    arguments = pod_of(objects["DaemonSet/volcano-agent"])["containers"][0]["args"]
    arguments += ["--supported-features=*", "--sample-period=300ms"]
    text = "\n".join(map(json.dumps, objects.values()))
    made.configure()
    installed.kubectl("apply", "-f", "-", stdin=text)
    yield made
    installed.kubectl("delete", "-f", "-", stdin=text)


@pytest.fixture
def colocated(with_agent):
    with_agent.change_node(labels={agent.OVERSUBSCRIPTION: "true"})
    with_agent.eventually(lambda: agent.BATCH_CPU in with_agent.node.status.allocatable)
    yield with_agent
    with_agent.installed.kubectl("delete", "pods", "-l", "test=colocation")
    with_agent.configure()


def test_batch_pods_are_limited_from_their_init_containers_on_and_leave_with_the_label(colocated):
    sizes = {"batch_cpu": (100, 2000), "batch_memory": ("64Mi", "64Mi")}
    limited = "until grep -qx 200000 /sys/fs/cgroup/cpu/cpu.cfs_quota_us; do sleep 0.1; done"
    main = shell(**sizes | {"batch_cpu": (500, 2000)})
    colocated.create("worker", "BE", main, initContainers=[shell(limited, "init", **sizes)])
    colocated.create("other", "BE", shell())
    colocated.running("worker")

    files = {"cpu.shares": 512, "cpu.cfs_quota_us": 200000, "memory.limit_in_bytes": 2**26}
    for file, value in files.items():
        colocated.eventually(lambda file=file: colocated.values("worker", file), [value, value])

    # The kernel refuses the class a quota below its pods', so theirs must come down first.
    colocated.configure(cpuThrottlingConfig=ON | {"cpuThrottlingThreshold": 1})
    colocated.eventually(lambda: 0 < colocated.read(BEST_EFFORT, "cpu.cfs_quota_us") < 200000)
    colocated.configure()
    colocated.eventually(lambda: colocated.values("worker", "cpu.cfs_quota_us"), [200000] * 2)
    assert colocated.read(BEST_EFFORT, "cpu.cfs_quota_us") == -1

    colocated.change_node(labels={agent.OVERSUBSCRIPTION: None})
    colocated.eventually(colocated.names, ["other"])
    colocated.eventually(lambda: agent.BATCH_CPU not in colocated.node.status.allocatable)
    assert "CgroupWriteFailed" not in colocated.reasons("worker")


def test_offline_pods_are_idle_and_services_burst_until_that_is_turned_off(colocated):
    colocated.configure(cpuQosConfig=ON, cpuBurstConfig=ON)
    bursting = {agent.ENABLE_BURST: "true", agent.BURST_TIME: "100000"}
    pair = shell(name="a", cpu=("1m", 2)), shell(name="b", cpu=("1m", "500m"))
    colocated.create("service", "LS", *pair, annotations=bursting)
    colocated.create("offline", "BE", shell(cpu="125m"))
    offline, service = colocated.running("offline").group, colocated.running("service").group

    def bursts():
        return colocated.values("service", "cpu.cfs_burst_us")

    colocated.eventually(bursts, [100000, 50000, 150000])
    colocated.eventually(lambda: colocated.read(offline, "cpu.idle"), 1)
    assert [colocated.read(each, "cpu.idle") for each in (service, BEST_EFFORT)] == [0, 0]
    assert colocated.state("CPUQoS") == "on: cpu.idle"

    colocated.configure()
    colocated.eventually(bursts, [0, 0, 0])
    colocated.eventually(lambda: colocated.read(offline, "cpu.shares"), 128)
    assert colocated.read(offline, "cpu.idle") == 0


def test_real_cpu_use_is_pressure_and_the_taint_goes_with_the_last_offline_pod(colocated):
    colocated.create("service", "LS", shell(cpu="10m"))
    colocated.create("hog", "BE", shell("while :; do :; done", batch_cpu=10))
    colocated.running("hog")
    cpus = int(colocated.node.status.allocatable["cpu"])
    marks = {"evictingCPUHighWatermark": max(1, 20 // cpus), "evictingCPULowWatermark": 1}

    def tainted():
        return agent.EVICTING in [each.key for each in colocated.node.spec.taints]

    colocated.configure(evictingConfig=NEVER | marks)

    colocated.eventually(colocated.names, ["service"])
    colocated.eventually(lambda: "Evicted" in colocated.reasons("hog"))
    colocated.configure()
    colocated.eventually(tainted, False)


def test_offline_pods_share_a_rate_that_falls_while_online_pods_send(colocated):
    colocated.change_node(annotations={"volcano.sh/network-bandwidth-rate": "10"})
    colocated.configure(networkQosConfig=ON)
    listen = "for port in 9000 9001; do sleep inf | nc -l -p $port > /dev/null & done;"
    flood = f"while [ ! -e /tmp/go ]; do sleep 0.1; done; ping -q -s 60000 -i 0.02 {NODE_ADDRESS}"
    colocated.create("service", "LS", shell(f"{listen} {GREET_NODE}; {flood}"))
    address = colocated.running("service").pod.status.pod_ip
    for port in (9000, 9001):
        send = f"{GREET_NODE}; until nc {address} {port} < /dev/zero; do sleep 0.1; done"
        colocated.create(f"sender-{port}", "BE", shell(send))
    own_limit = {"kubernetes.io/egress-bandwidth": "1M"}
    colocated.create("limited", "BE", shell(f"{GREET_NODE}; sleep inf"), annotations=own_limit)

    def shaping():
        found = colocated.qdiscs()
        rates = [each["options"]["rate"] * 8 for each in found if each["kind"] == "tbf"]
        return rates, len([each for each in found if each["dev"] != DEVICE])

    def in_service(*command):
        return colocated.installed.kubectl("exec", "service", "--", *command)

    def received():
        return int(in_service("cat", "/sys/class/net/eth0/statistics/rx_bytes"))

    colocated.eventually(shaping, ([4_000_000], 2))
    began, first = time.monotonic(), received()
    colocated.eventually(lambda: received() - first > 2 * 10**6)
    assert received() - first < (time.monotonic() - began) * 4_000_000 / 8 + 2**18
    colocated.eventually(lambda: "NetworkQoSSkipped" in colocated.reasons("limited"))

    in_service("touch", "/tmp/go")
    colocated.eventually(shaping, ([1_000_000], 2))

    colocated.configure()
    colocated.eventually(colocated.qdiscs, [])
