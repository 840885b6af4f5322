"""The unmodified kubernetes-sigs/dra-example-driver, with a real kubelet and real containers.

The driver gives a container `GPU_DEVICE_<index>` and related variables for each of its devices.
"""

import re
import subprocess
from pathlib import Path

import pytest

from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from pyroclast.api.resource_claims import CLAIM_TEMPLATES, RESOURCE_CLAIMS
from pyroclast.api.resource_slices import DEVICE_CLASSES, RESOURCE_SLICES
from pyroclast.api.waits import Cause
from sandbox.real import images, node
from sandbox.real.settings import NODE_NAME
from tests.e2e.harness.builders import job, pod, task
from tests.node.steps import Installation
from tests.operators import peers
from tests.scheduler.devices.dra.allocator.objects import claim, request

DRIVER = "gpu.example.com"
ALL_GPUS = ["gpu-0", "gpu-1", "gpu-2", "gpu-3"]
SCRIPT = "trap 'exit 1' TERM; env; until [ -e /tmp/done ]; do sleep 0.2; done"
IMAGE = "shell:1"
OWN = {"resourceClaimTemplateName": "gpus"}


@pytest.fixture(scope="module", autouse=True)
def driver(request):
    program = peers.named("PYROCLAST_DRA_DRIVER", "dra-example-kubeletplugin, statically linked")
    if re.search(r" v?1\.[0-6]\.", subprocess.check_output(["containerd", "--version"], text=True)):
        pytest.fail("put containerd 1.7 or later on PATH: this one has no CDI", pytrace=False)
    sandbox = request.getfixturevalue("sandbox")
    peers.load_program(sandbox, program, "dra-driver:1", "/driver")
    # Kubelet would try to pull the node's own busybox, whose tag is `latest`.
    images.write_archive(sandbox.node / "shell.tar", IMAGE, sandbox.node / "busybox")
    node.load(sandbox, sandbox.node / "shell.tar")
    cluster = Installation(sandbox)
    cluster.kubectl("apply", "-f", Path(__file__).with_name("dra_driver.yaml"))
    cluster.eventually(lambda: sandbox.client.list(RESOURCE_SLICES))


@pytest.fixture
def cluster(cluster):
    cluster.kubectl("uncordon", NODE_NAME)
    return cluster


def add_template(cluster, *requests, **more):
    body = {"metadata": {"name": "gpus"}, "spec": {"spec": claim(*requests, **more)}}
    cluster.create(body, CLAIM_TEMPLATES)


def container(name="main", **part):
    resources = {"claims": [{"name": "gpus", **part}]}
    return {"name": name, "image": IMAGE, "command": ["sh", "-c", SCRIPT], "resources": resources}


def using(source, *containers):
    """The fields of a pod whose containers print their environment and wait."""
    claims = [{"name": "gpus", **source}]
    return {"resourceClaims": claims, "containers": list(containers) or [container()]}


def gang(name, size, source=OWN, **spec):
    return job(name, task(replicas=size, **using(source)), **spec)


def variables(cluster, name, container="main"):
    """The `GPU_DEVICE_` variables of the container, without that prefix."""
    cluster.await_phase(PODS, name, "Running")
    printed = cluster.eventually(lambda: cluster.kubectl("logs", name, "-c", container).stdout)
    return dict(re.findall(r"^GPU_DEVICE_(\w+)=(.*)$", printed, re.MULTILINE))


def gpus(cluster, name):
    return sorted(value for key, value in variables(cluster, name).items() if key.isdigit())


def gpus_of_gang(cluster, name, size):
    return [gpus(cluster, f"{name}-main-{index}") for index in range(size)]


def await_refusal(cluster, name, cause):
    cluster.await_refusal(cluster.get(JOBS, name).group_name, cause)


def finish(cluster, name):
    for each in cluster.pods(name):
        cluster.kubectl("exec", each.metadata.name, "--", "sh", "-c", ": > /tmp/done", check=False)
    cluster.await_phase(JOBS, name, "Completed")


def allocated(cluster):
    return [each for each in cluster.list(RESOURCE_CLAIMS) if each.status.allocation]


def test_a_gang_sees_distinct_devices_and_the_next_waits_whole_for_them(cluster):
    add_template(cluster, request("gpu"))
    cluster.create(gang("first", 3))
    (one,), (two,), (three,) = gpus_of_gang(cluster, "first", 3)
    assert len({one, two, three}) == 3

    cluster.create(gang("second", 4))
    await_refusal(cluster, "second", Cause.CLUSTER_FULL)
    assert "need 4 devices of class gpu together, and 1 is free" in cluster.why("second")
    assert len(allocated(cluster)) == 3

    finish(cluster, "first")
    assert sorted(gpus_of_gang(cluster, "second", 4)) == [[each] for each in ALL_GPUS]
    finish(cluster, "second")
    cluster.eventually(lambda: cluster.list(RESOURCE_CLAIMS), [])


def test_pods_that_share_a_claim_see_the_devices_that_it_selects(cluster):
    last_two = request("gpu", f'device.attributes["{DRIVER}"].index >= 2', count=2)
    cluster.create({"metadata": {"name": "shared"}, "spec": claim(last_two)}, RESOURCE_CLAIMS)

    cluster.create(gang("sharers", 3, {"resourceClaimName": "shared"}))

    assert gpus_of_gang(cluster, "sharers", 3) == [["gpu-2", "gpu-3"]] * 3
    finish(cluster, "sharers")
    cluster.eventually(lambda: allocated(cluster), [])


def test_the_driver_gets_the_configuration_of_the_class_and_of_the_claim(cluster):
    sharing = {"strategy": "SpacePartitioning", "spacePartitioningConfig": {"partitionCount": 7}}
    kind = {"apiVersion": "gpu.resource.example.com/v1alpha1", "kind": "GpuConfig"}
    opaque = {"driver": DRIVER, "parameters": kind | {"sharing": sharing}}
    config = [{"requests": ["split"], "opaque": opaque}]
    add_template(cluster, request("plain"), request("split"), config=config)
    containers = [container(name, request=name) for name in ("plain", "split")]

    cluster.create(job("pair", task(**using(OWN, *containers))))

    plain, split = (variables(cluster, "pair-main-0", name) for name in ("plain", "split"))
    (first,), (second,) = (filter(str.isdigit, each) for each in (plain, split))
    assert first != second
    assert plain[f"{first}_TIMESLICE_INTERVAL"] == "Short"
    assert split[f"{second}_PARTITION_COUNT"] == "7"


def test_a_pod_waits_for_its_class_and_starts_once_that_exists(cluster):
    add_template(cluster, request("gpu", of="late"))
    cluster.create(pod("early", **using(OWN)))

    def reason():
        return cluster.get(PODS, "early").condition("PodScheduled")

    told = cluster.eventually(reason)
    assert told.reason == Cause.UNSUPPORTED  # no new node would help, so no autoscaler is called
    assert "the DeviceClass late does not exist" in told.message

    late = cluster.create({"metadata": {"name": "late"}, "spec": {}}, DEVICE_CLASSES)
    cluster.defer(cluster.client.delete, DEVICE_CLASSES, late)

    assert len(gpus(cluster, "early")) == 1


def test_run_claims_the_gpus_of_the_driver_and_gpu_list_shows_them(cluster):
    small = ("--cpu", 1, "--memory", "1G")  # the defaults for two GPUs would not fit a small node
    wanted = ("--gpus", 2, "--gpu-memory", "40Gi", "--image", IMAGE, "-n", cluster.namespace)
    done = cluster.pyroclast(
        "run", "--detach", "--name", "quick", *small, *wanted, "--", "sh", "-c", SCRIPT
    )
    assert done.returncode == 0, done.stderr

    (name,) = (each.metadata.name for each in cluster.eventually(lambda: cluster.pods("quick")))
    seen = gpus(cluster, name)
    listed = cluster.pyroclast("gpu", "list", "-o", "wide").stdout.splitlines()
    print(done.stdout, done.stderr, *listed, sep="\n")
    assert len(seen) == 2
    assert [line.split()[0] for line in listed if name in line] == [
        f"{DRIVER}/{NODE_NAME}/{each}" for each in seen
    ]


def test_devices_that_kube_scheduler_gave_out_are_left_alone(cluster):
    add_template(cluster, request("gpu", count=2))
    cluster.create(pod("theirs", schedulerName="default-scheduler", **using(OWN)))
    theirs = gpus(cluster, "theirs")

    cluster.create(gang("ours", 1))

    assert sorted(theirs + gpus(cluster, "ours-main-0")) == ALL_GPUS


def test_an_urgent_gang_gets_the_devices_of_the_one_that_it_preempts(cluster):
    conf = cluster.sandbox.scheduler_conf.read_text()
    cluster.use_scheduler_conf(re.sub("actions:.*", "actions: enqueue, allocate, preempt", conf))
    cluster.add_priority_class("urgent", 1000)
    add_template(cluster, request("gpu", count=2))
    cluster.create(gang("patient", 2))
    gpus_of_gang(cluster, "patient", 2)

    cluster.create(gang("urgent", 2, priorityClassName="urgent"))

    first, second = gpus_of_gang(cluster, "urgent", 2)
    assert sorted(first + second) == ALL_GPUS
