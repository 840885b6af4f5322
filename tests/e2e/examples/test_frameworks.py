"""Each framework's example gets what that framework reads, and completes."""

import json

import pytest

from pyroclast.api.core import SERVICES
from pyroclast.api.job import JOBS
from tests.e2e.examples.seen import EXAMPLES, Seen


class Example:
    def __init__(self, cluster, file, *members):
        """Apply the file, and wait until exactly these `<task>-<index>` pods are running."""
        self._cluster = cluster
        cluster.kubectl("apply", "--validate=true", "-f", EXAMPLES / file)
        (job,) = cluster.list(JOBS)
        self.name = job.metadata.name
        cluster.eventually(cluster.phases, {f"{self.name}-{each}": "Running" for each in members})
        self._members = members
        self.pods = [Seen(cluster, f"{self.name}-{each}") for each in members]
        assert [pod.unset for pod in self.pods] == [set()] * len(members)

    def complete(self, *members):
        """Let these pods, or all, succeed. That must complete the Job and leave none running."""
        for each in members or self._members:
            self._cluster.finish(f"{self.name}-{each}")
        self._cluster.await_phase(JOBS, self.name, "Completed")
        assert "Running" not in self._cluster.phases().values()


@pytest.fixture(autouse=True)
def node(cluster):
    cluster.add_node()


def assert_can_log_in(launcher, workers):
    assert "PRIVATE KEY" in launcher.file("/root/.ssh/id_rsa")
    public_key = launcher.file("/root/.ssh/id_rsa.pub").strip()
    config = launcher.file("/root/.ssh/config")
    assert "StrictHostKeyChecking no" in config
    for worker in workers:
        assert public_key in worker.file("/root/.ssh/authorized_keys")
        assert f"HostName {worker.address}\n" in config  # Open MPI dials the short name


def test_pytorch(cluster):
    example = Example(cluster, "pytorch.yaml", "master-0", "worker-0", "worker-1")
    group = {"MASTER_ADDR": example.pods[0].address, "MASTER_PORT": "23456", "WORLD_SIZE": "3"}
    for rank, pod in enumerate(example.pods):
        assert pod.env.items() >= (group | {"RANK": str(rank)}).items()
    example.complete()


def test_tensorflow(cluster):
    example = Example(cluster, "tensorflow.yaml", "worker-0", "worker-1")
    workers = [f"{pod.address}:2222" for pod in example.pods]
    for index, pod in enumerate(example.pods):
        assert json.loads(pod.env["TF_CONFIG"]) == {
            "cluster": {"worker": workers},
            "task": {"type": "worker", "index": index},
        }
    example.complete()


def test_mpi(cluster):
    example = Example(cluster, "mpi.yaml", "master-0", "worker-0", "worker-1")
    master, *workers = example.pods
    assert master.env["MPI_HOST"] == ",".join(worker.address for worker in workers)
    assert master.env["VC_WORKER_NUM"] == "2"
    assert_can_log_in(master, workers)
    example.complete("master-0")


def test_horovod(cluster):
    example = Example(cluster, "horovod.yaml", "launcher-0", "worker-0", "worker-1")
    launcher, *workers = example.pods
    assert launcher.file("/etc/volcano/worker.host").split() == [each.address for each in workers]
    assert_can_log_in(launcher, workers)
    example.complete("launcher-0")


def test_ray(cluster):
    example = Example(cluster, "ray.yaml", "head-0", "driver-0", "worker-0", "worker-1")
    head, driver, *workers = example.pods
    assert "ray start --head" in head.command
    assert all(f"--address={head.address}:6379" in worker.command for worker in workers)
    service = f"{example.name}-head-svc"
    assert f"http://{service}:8265" in driver.command
    assert [pod.behind(service) for pod in example.pods] == [True, False, False, False]
    targets = {p["port"]: p["targetPort"] for p in cluster.raw(SERVICES, service)["spec"]["ports"]}
    ports = {port["name"]: port["containerPort"] for port in head.container["ports"]}
    assert [ports[targets[port]] for port in (8265, 10001)] == [8265, 10001]
    example.complete("driver-0")


@pytest.mark.parametrize(
    ("file", "task"), [("paddlepaddle.yaml", "trainer"), ("mindspore.yaml", "node")]
)
def test_launchers_that_take_a_first_host_and_a_rank(cluster, file, task):
    example = Example(cluster, file, f"{task}-0", f"{task}-1")
    hosts = ",".join(pod.address for pod in example.pods)
    group = {f"VC_{task.upper()}_HOSTS": hosts, f"VC_{task.upper()}_NUM": "2"}
    for rank, pod in enumerate(example.pods):
        assert pod.env.items() >= (group | {"VC_TASK_INDEX": str(rank)}).items()
    example.complete()


def test_mxnet(cluster):
    example = Example(cluster, "mxnet.yaml", "scheduler-0", "server-0", "worker-0", "worker-1")
    roles = [pod.env["DMLC_ROLE"] for pod in example.pods]
    assert roles == ["scheduler", "server", "worker", "worker"]
    root = example.pods[0].address
    group = {"DMLC_PS_ROOT_URI": root, "VC_SERVER_NUM": "1", "VC_WORKER_NUM": "2"}
    assert all(pod.env.items() >= group.items() for pod in example.pods)
    example.complete()
