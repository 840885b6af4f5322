"""`pyroclast run` and `Client.run` on simulated nodes, with only the documented Role."""

import shlex
import signal

import pytest
import yaml

from pyroclast.api import arrays
from pyroclast.api.core import CONFIG_MAPS
from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from pyroclast.client import Client, InvalidError, JobFailedError
from pyroclast.client.gpu_pools import find_pools
from sandbox.nodes import builder
from tests.cli.invoke import invoke
from tests.e2e.harness.researcher import Researcher, steps
from tests.scheduler.devices.hami import hami_map, renamed


@pytest.fixture
def user(cluster, tmp_path, monkeypatch):
    made = Researcher(cluster.sandbox, cluster.namespace, tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(made.kubeconfig))
    yield made
    made.close()


def run(*flags):
    return invoke("pyroclast", "run", "--image", "busybox", *flags, "--", "true")


def submitted(flags):
    done = run("--detach", *flags.split())
    assert (done.code, done.err) == (0, "")
    return done.out.strip()


def given(cluster, flags):
    return placed(cluster, submitted(flags))


def placed(cluster, name):
    """The Job's node, and the memory and cores of each of its GPUs."""
    pod = cluster.await_phase(PODS, f"{name}-main-0", "Running")
    slices = [(each["memory"], each["cores"]) for each in cluster.devices(pod).get("main", ())]
    return pod.spec.node_name, slices


def await_pools(cluster, read, expected):
    cluster.eventually(lambda: read(find_pools(cluster.client, cluster.namespace)), expected)


def add_mixed_nodes(cluster):
    cluster.add_node(
        "plain", cards=2, protocol="nvidia", card_type="NVIDIA H100", card_memory=81920
    )
    cluster.add_node("l4", cards=4, protocol="nvidia", card_type="NVIDIA L4")
    cluster.add_node("hami", cards=3, protocol="hami", card_type="NVIDIA-A40")
    cluster.add_node("a100", cards=1, card_type="NVIDIA-A100")
    cluster.add_node("a10", cards=3, card_type="NVIDIA-A10", taints=["nvidia.com/gpu:NoSchedule"])
    await_pools(cluster, len, 5)


def test_each_kind_of_request_gets_its_gpus_in_a_mixed_cluster(cluster, user):
    add_mixed_nodes(cluster)

    expected = {}
    for node, model in (("hami", "a40"), ("a10", "a10")):
        expected[submitted(f"--gpus 2 --gpu-type {model}")] = node, [(16384, 0)] * 2
        expected[submitted(f"--gpus 0.25 --gpu-type {model}")] = node, [(4096, 25)]
        expected[submitted(f"--gpu-memory 8G --gpu-type {model}")] = node, [(8192, 0)]
    whole = [submitted(flags) for flags in ("--gpu-memory 40G", "--gpu-type h100", "--gpus 4")]

    assert {name: placed(cluster, name) for name in expected} == expected
    assert [placed(cluster, name)[0] for name in whole] == ["plain", "plain", "l4"]
    assert given(cluster, "--gpus 1")[0] == "a100"  # the only idle one
    assert "there are: A10, A100, A40, H100, L4" in run("--gpu-type", "V100").error


def test_renamed_resources_and_the_memory_factor_are_known_before_any_node_is(cluster, user):
    config = "nvidia: {gpuMemoryFactor: 10}"
    metadata = {"namespace": "kube-system", "name": "volcano-vgpu-device-config"}
    volcano = {"metadata": metadata, "data": {"device-config.yaml": config}}
    cluster.defer(await_pools, cluster, lambda pools: [p for p in pools if not p.gpus], [])
    cluster.defer(cluster.client.delete, CONFIG_MAPS, cluster.client.create(CONFIG_MAPS, volcano))
    await_pools(cluster, len, 1)
    assert run("--detach", "--name", "early", "--gpu-memory", "1000M").out == "early\n"
    cluster.add_node("late", cards=1, card_memory=2400)
    early = cluster.await_phase(PODS, "early-main-0", "Running")
    assert cluster.devices(early)["main"][0]["memory"] == 100

    cluster.defer(
        cluster.client.delete, CONFIG_MAPS, cluster.client.create(CONFIG_MAPS, hami_map())
    )
    builder.add_node(cluster.client, renamed(builder.node("hami", cards=1, protocol="hami")))
    await_pools(cluster, len, 4)
    assert run("--detach", "--name", "half", "--gpus", "0.5").code == 0
    cluster.eventually(lambda: [pod.spec.node_name for pod in cluster.pods("half")], ["hami"])


def test_without_a_scheduler_the_nodes_are_read_by_those_who_may(cluster, user):
    cluster.add_node(cards=1)
    cluster.stop("scheduler")

    assert "You may not read its nodes either" in run("--gpus", "1").error
    assert "nvidia.com/gpu: 1" in run("--gpus", "1", "--dry-run").out
    printed = run("--gpus", "0.5", "--dry-run", "-k", cluster.sandbox.kubeconfig).out
    assert "volcano.sh/vgpu-memory-percentage: 50" in printed


def test_a_dry_run_stores_nothing_and_kubectl_takes_what_it_prints(cluster, user):
    frameworks = ("pytorch", "mpi", "ray", "tensorflow")
    modes = [("-i",), ("-a", "0-9%2"), *(("-N", 2, "--framework", each) for each in frameworks)]
    printed = [run("--dry-run", "-e", "A=1e3", "-e", "B=on", *each).out for each in modes]
    assert cluster.list(JOBS) == []

    assert cluster.kubectl("apply", "-f", "-", stdin="---\n".join(printed)).stderr == ""
    assert {yaml.safe_load(each)["metadata"]["name"] for each in printed} <= {*cluster.phases(JOBS)}


def test_what_the_cluster_refuses_names_the_flag_or_the_argument(cluster, user):
    cluster.add_queue("short", annotations={"pyroclast.io/max-run-time": "30m"})
    cluster.add_queue("theirs", annotations={"pyroclast.io/allowed-users": "grace"})
    cluster.add_priority_class("high", 10)
    assert run("--detach", "--name", "taken", "--priority", "high").code == 0
    written = run("--dry-run", "--priority", "later").out
    assert cluster.kubectl("create", "-f", "-", stdin=written).stderr == ""

    assert run("--name", "taken").error.startswith("--name: a Job named taken exists")
    assert run("-d", "--queue", "shrot").error.startswith("--queue: ")
    assert run("-d", "--gpus", "0.5").error.startswith("--gpus: this cluster cannot give 0.5")
    cluster.eventually(lambda: run("-d", "-q", "short", "--time", "2h").err[:14], "Error: --time:")
    assert run("-d", "-v", "absent:/data").error.startswith("--volume: there is no Persistent")
    assert run("-d", "-v", "configmap/absent:/a").error.startswith("--volume: there is no Config")
    assert run("-d", "--priority", "hihg").error == (
        "--priority: there is no PriorityClass 'hihg'; did you mean 'high'?"
    )
    assert run("-d", "-q", "theirs").error.startswith("--queue: user 'ada' is not among")
    assert "-N the number of pods" in run("-d", "-n", "4").error
    with Client() as client, pytest.raises(InvalidError) as raised:
        client.run(["true"], image="busybox", queue="shrot")
    assert raised.value.field == "queue"


def test_its_pods_meet_the_rules_of_the_namespace(cluster, user):
    cluster.add_node()
    level = "pod-security.kubernetes.io/enforce=restricted"
    cluster.kubectl("label", "namespace", cluster.namespace, level)
    cluster.kubectl("create", "quota", "team", "--hard=limits.memory=64Gi")
    cpu = {"type": "Container", "default": {"cpu": "250m"}, "max": {"cpu": "500m"}}
    body = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"}}
    cluster.kubectl("create", "-f", "-", stdin=yaml.dump(body | {"spec": {"limits": [cpu]}}))

    assert run("-d", "--cpu", "2").error.endswith("this namespace demands at most 500m")
    assert run("-d", "--framework", "mpi").error.startswith("--framework: mpi runs as root")
    assert run("-d", "--name", "fits").err == ""
    cluster.kubectl("apply", "-f", "-", stdin=run("--dry-run", "-N", 2, "--framework", "ray").out)

    cluster.eventually(lambda: list(cluster.phases().values()), ["Running"] * 3)
    (container,) = cluster.get(PODS, "fits-main-0").spec.containers
    assert container.resources.limits == {"cpu": "500m", "memory": "2Gi"}


def test_a_gang_that_fails_tells_every_reader_its_exit_code(cluster, user):
    cluster.add_node()
    quicker = run("--dry-run", "--name", "pair", "-N", 2).out.replace("timeout: 10s", "timeout: 1s")
    cluster.kubectl("create", "-f", "-", stdin=quicker)
    cluster.await_phase(JOBS, "pair", "Running")
    cluster.finish("pair-main-1", 9)

    with Client() as client, pytest.raises(JobFailedError) as raised:
        client.job("pair").wait(30)
    waited = invoke("pyroclast", "job", "wait", "pair")
    assert (raised.value.job.exit_code, waited.code) == (9, 2)
    for said in (str(raised.value), waited.out, invoke("pyroclast", "why", "pair").out):
        assert "pair-main-1, which exited with code 9" in said


def test_the_examples_of_the_page_are_scheduled(cluster, user):
    cluster.add_node(cards=8)
    await_pools(cluster, len, 1)
    cluster.kubectl("create", "configmap", "code")
    for command, _ in steps():
        if command.startswith("pyroclast run"):
            flags = [each for each in shlex.split(command)[2:] if each not in ("-it", "--detach")]
            assert invoke("pyroclast", "run", "--detach", *flags).code == 0

    cluster.eventually(lambda: list(cluster.phases().values()), ["Running"] * 6)


def test_in_a_full_cluster_it_says_once_why_it_waits_and_outlives_preemption(cluster, user):
    cluster.use_scheduler_conf(
        cluster.sandbox.scheduler_conf.read_text().replace("allocate", "allocate, preempt", 1)
    )
    cluster.add_priority_class("urgent", 1000)
    cluster.add_node(cards=2)
    await_pools(cluster, len, 1)
    given(cluster, "--name first --gpus 2")
    flags = ("run", "--image", "busybox", "--gpus", 1)
    started = user.start(*flags, "--name", "pair", "--nodes", 2, "true")
    cancelled = user.start(*flags, "true")

    started.expect("Job pair waits. NotEnoughResources")
    cancelled.expect("waits")
    cancelled.process.send_signal(signal.SIGINT)
    assert cancelled.wait() == 130
    cluster.finish("first-main-0")
    started.expect("Job pair runs on node-0")
    given(cluster, "--name rush --gpus 1 --priority urgent")
    started.expect("was preempted by Job rush")
    assert started.err.count(b"Job pair waits. NotEnoughResources") <= 2
    cluster.finish("rush-main-0")
    started.expect("Job pair runs on node-0", 2)
    cluster.finish("pair-main-0")
    cluster.finish("pair-main-1")

    assert (started.wait(), started.out) == (0, b"")
    assert sorted(cluster.phases(JOBS)) == ["first", "pair", "rush"]


def test_a_resume_is_said_and_a_job_that_someone_deletes_has_no_exit_code(cluster, user):
    cluster.add_node()
    started = user.start("run", "--image", "busybox", "--name", "doomed", "true")
    started.expect("runs on")
    cluster.annotate(PODS, "doomed-main-0", {"sandbox.pyroclast.io/terminate-for": "1h"})
    with Client() as client:
        client.job("doomed").suspend()
        cluster.await_phase(JOBS, "doomed", "Aborting")
        client.job("doomed").resume()
    started.expect("was suspended, and starts again")
    cluster.kubectl("delete", "pod", "doomed-main-0", "--force")

    cluster.client.delete(JOBS, cluster.get(JOBS, "doomed"))

    assert (started.wait(), started.err.endswith(b"Job doomed was deleted.\n")) == (255, True)


def test_a_hangup_leaves_the_job_and_a_stopped_array_keeps_its_results(cluster, user):
    cluster.add_node()
    left = user.start("run", "--image", "busybox", "--name", "left", "true")
    array = user.start("run", "--image", "busybox", "--name", "sweep", "--array", "0-3%1", "true")
    left.expect("runs on")
    left.process.send_signal(signal.SIGHUP)
    cluster.finish("sweep-0-main-0")
    array.expect("1/4 done")
    array.process.send_signal(signal.SIGTERM)

    assert (left.wait(), b"pyroclast job logs -f left" in left.err) == (129, True)
    assert array.wait() == 143
    assert arrays.progress(cluster.await_phase(JOBS, "sweep", "Aborted")).succeeded == 1
    assert cluster.phases(JOBS)["left"] == "Running"
