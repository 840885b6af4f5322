import base64
import json
import socket
import subprocess

import pytest
from cryptography.hazmat.primitives import serialization

from controllers.job.blueprint import Blueprint
from controllers.job.record import Slot
from tests.controllers.objects import job, task

INIT = {"initContainers": [{"name": "init"}]}
TEAM = task("master", 1, pod=INIT), task("worker", 2, pod=INIT)


def build(plugins, name, ordinal=0, tasks=TEAM):
    subject = job(*tasks, plugins=plugins)
    return Blueprint(subject).pod(subject, Slot(name, ordinal), "g")


def env(pod, kind="containers"):
    return {each["name"]: each.get("value") for each in pod["spec"][kind][0].get("env", ())}


def owned(plugins, tasks=TEAM):
    made = [each for p in Blueprint(job(*tasks, plugins=plugins)).plugins for each in p.objects()]
    return {f"{each.resource.kind}/{each.name}": each for each in made}


def test_env():
    pod = build({"env": []}, "worker", 1)
    assert env(pod) == env(pod, "initContainers") == {"VC_TASK_INDEX": "1", "VK_TASK_INDEX": "1"}


def test_svc_lists_hosts_by_task():
    tasks = task("the-ps", 2, pod={"hostname": "ps", "subdomain": "net"}), task("worker", 2)
    made = owned({"svc": []}, tasks)
    assert list(made) == ["ConfigMap/train-svc", "Service/train", "NetworkPolicy/train"]
    assert made["ConfigMap/train-svc"].data == {
        "the_ps.host": "ps.net",
        "VC_THE_PS_HOSTS": "ps.net",
        "VC_THE_PS_NUM": "1",
        "worker.host": "train-worker-0.train\ntrain-worker-1.train",
        "VC_WORKER_HOSTS": "train-worker-0.train,train-worker-1.train",
        "VC_WORKER_NUM": "2",
    }


def test_svc_names_the_pod_and_mounts_the_lists():
    pod = build({"svc": []}, "worker", 1)
    spec = pod["spec"]
    assert (spec["hostname"], spec["subdomain"]) == ("train-worker-1", "train")
    assert list(env(pod)) == [f"VC_{t}_{k}" for t in ("MASTER", "WORKER") for k in ("HOSTS", "NUM")]
    mount = {"name": "train-svc", "mountPath": "/etc/volcano"}
    assert spec["initContainers"][0]["volumeMounts"] == [mount]


def test_svc_switches():
    flags = ["--publish-not-ready-addresses", "-disable-network-policy", "--inject-hosts-env=0"]
    made = owned({"svc": flags})
    assert made["Service/train"].spec["publishNotReadyAddresses"]
    assert "NetworkPolicy/train" not in made
    assert env(build({"svc": flags}, "worker")) == {}


def test_ssh_makes_a_matching_key_pair():
    secret = owned({"ssh": ["--ssh-port=2222"]}, TEAM[:1])["Secret/train-ssh"]
    files = {k: base64.b64decode(v) for k, v in (secret.initial_data() | secret.data).items()}
    private = serialization.load_pem_private_key(files["id_rsa"], None)
    assert b"BEGIN RSA PRIVATE" in files["id_rsa"]
    assert private.public_key() == serialization.load_ssh_public_key(files["authorized_keys"])
    assert files["config"].decode().splitlines()[2:] == [
        "Host train-master-0 train-master-0.train",
        "  HostName train-master-0.train",
        "  Port 2222",
    ]


def test_ssh_takes_given_keys():
    secret = owned({"ssh": ["--ssh-private-key=a", "--ssh-public-key=b"]})["Secret/train-ssh"]
    assert secret.initial_data() == {
        "id_rsa": "YQ==",
        "id_rsa.pub": "Yg==",
        "authorized_keys": "Yg==",
    }


@pytest.mark.parametrize(("folder", "mode"), [("/root/.ssh", 0o600), ("/home/me/.ssh", 0o644)])
def test_ssh_mount(folder, mode):
    spec = build({"ssh": ["--ssh-key-file-path", folder]}, "worker")["spec"]
    assert spec["volumes"][0]["secret"]["defaultMode"] == mode
    mount = {"name": "train-ssh", "mountPath": folder, "subPath": ".ssh"}
    assert spec["containers"][0]["volumeMounts"] == [mount]


def test_tensorflow():
    pod = build({"tensorflow": ["--chief=master", "--port=5000"]}, "master")
    assert json.loads(env(pod)["TF_CONFIG"]) == {
        "cluster": {
            "chief": ["train-master-0.train:5000"],
            "worker": ["train-worker-0.train:5000", "train-worker-1.train:5000"],
        },
        "task": {"type": "chief", "index": 0},
    }
    assert env(build({"tensorflow": []}, "master", tasks=TEAM[:1])) == {}


def test_pytorch():
    pod = build({"pytorch": []}, "worker", 1)
    shared = {"MASTER_ADDR": "train-master-0.train", "MASTER_PORT": "23456", "WORLD_SIZE": "3"}
    assert env(pod) == shared | {"RANK": "2"}
    assert env(build({"pytorch": []}, "master")) == shared | {"RANK": "0"}
    port = {"name": "pytorchjob-port", "containerPort": 23456}
    assert pod["spec"]["containers"][0]["ports"] == [port]
    assert env(build({"pytorch": ["--master=absent"]}, "worker")) == {}


@pytest.mark.parametrize("listening", [True, False])
def test_pytorchs_waiter_ends_as_the_master_answers(listening):
    master = task("master", 1, pod={"hostname": "127.0", "subdomain": "0.1"})
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listening:
            server.listen()
        flags = [f"--port={server.getsockname()[1]}", "--wait-master-enabled"]
        pod = build({"pytorch": [*flags, "--wait-master-timeout=0"]}, "worker", 0, (master, task()))
        (waiter,) = pod["spec"]["initContainers"]
        done = subprocess.run(["bash", *waiter["command"][1:]], capture_output=True, timeout=60)
    assert (waiter["name"], done.returncode) == ("wait-for-master", 0 if listening else 1)


def test_mpi():
    master = build({"mpi": []}, "master")
    hosts = {"MPI_HOST": "train-worker-0.train,train-worker-1.train"}
    assert env(master) == env(master, "initContainers") == hosts
    declared = task(pod={"containers": [{"ports": [{"containerPort": 22}]}]} | INIT)
    spec = build({"mpi": []}, "worker", tasks=(TEAM[0], declared))["spec"]
    assert spec["containers"] == [{"ports": [{"containerPort": 22}]}]
    assert spec["initContainers"][0]["ports"] == [{"name": "mpijob-port", "containerPort": 22}]


@pytest.mark.parametrize(
    ("plugins", "rank"), [({"hcclrank": []}, "3"), ({"hcclrank": [], "pytorch": []}, "2")]
)
def test_hcclrank_prefers_the_rank_that_pytorch_set(plugins, rank):
    pod = build(plugins, "worker", 1, tasks=(task("master", 2), task()))
    assert pod["metadata"]["annotations"]["hccl/rankIndex"] == rank


def test_ray():
    tasks, plugins = (task("head", 1), task()), {"ray": ["--dashboardPort=80"]}
    head, worker = (
        build(plugins, n, 0, tasks)["spec"]["containers"][0] for n in ("head", "worker")
    )
    assert head["command"][2] == (
        "exec ray start --head --block --dashboard-host=0.0.0.0 --port=6379 --dashboard-port=80"
        " --ray-client-server-port=10001"
    )
    assert worker["command"] == [
        "sh",
        "-c",
        "exec ray start --block --address=train-head-0.train:6379",
    ]
    service = owned(plugins, tasks)["Service/train-head-svc"].spec
    assert service["selector"]["volcano.sh/task-spec"] == "head"
    assert [p["targetPort"] for p in service["ports"]] == [p["name"] for p in head["ports"]]


def test_arguments_that_volcano_admitted_count_up_to_the_bad_one():
    pod = build({"pytorch": ["--port=1", "--typo", "--master=absent"]}, "master")
    assert env(pod)["MASTER_PORT"] == "1"
