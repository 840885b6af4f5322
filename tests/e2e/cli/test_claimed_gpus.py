"""GPUs that come only through DRA: from a simulated node to the commands and the dashboard."""

import json

import pytest

from pyroclast.api.pod import PODS
from pyroclast.api.resource_claims import CLAIM_TEMPLATES, RESOURCE_CLAIMS
from pyroclast.api.resource_slices import DEVICE_CLASSES, RESOURCE_SLICES
from pyroclast.client.gpu_pools import find_pools
from sandbox.nodes.dra import DRIVER
from tests.e2e.dashboard import served
from tests.e2e.examples.seen import EXAMPLES
from tests.e2e.harness import builders
from tests.e2e.harness.claims import Claims
from tests.e2e.harness.researcher import Researcher
from tests.scheduler.claim_world import named
from tests.scheduler.devices.dra.allocator.objects import device


@pytest.fixture
def claims(cluster):
    made = Claims(cluster)
    cluster.client.delete(DEVICE_CLASSES, cluster.client.get(DEVICE_CLASSES, "", "gpu"))
    cluster.defer(cluster.kubectl, "delete", "deviceclass", DRIVER, "--ignore-not-found")
    cluster.defer(cluster.kubectl, "delete", "resourceslices", "--all")
    return made


def test_a_researcher_gets_gpus_by_model_and_sees_who_holds_them(cluster, claims, call, tmp_path):
    for name, model, memory in (("large", "NVIDIA-H100", 81920), ("small", "NVIDIA-T4", 16384)):
        cluster.add_node(name, cards=5, card_type=model, card_memory=memory, protocol="dra")
    own = cluster.namespace
    cluster.eventually(lambda: sum(pool.gpus for pool in find_pools(cluster.client, own)), 10)
    cluster.kubectl("apply", "--validate=true", "-f", EXAMPLES / "dra.yaml")
    example = cluster.await_phase(PODS, "claims-worker-1", "Running")
    assert len(cluster.devices(example)["worker"]) == 2

    user = Researcher(cluster.sandbox, own, tmp_path)
    ada = f"--kubeconfig {user.kubeconfig}"
    for name, wish in (("a", "--gpu-type T4"), ("b", "--gpu-type t4"), ("c", "--gpu-memory 40G")):
        call(f"pyroclast run {ada} -d --image busybox --name {name} --gpus 1 {wish} -- true")
    pods = [cluster.await_phase(PODS, f"{name}-main-0", "Running") for name in "abc"]
    assert [pod.spec.node_name for pod in pods] == ["small", "small", "large"]
    assert len(cluster.list(CLAIM_TEMPLATES)) == 3  # a and b share one
    gpu = f"{DRIVER}/large/gpu-4"
    assert cluster.devices(pods[2]) == {"main": [{"card": gpu}]}
    assert f"c-main-0:\tgpu-4 of {DRIVER}/large" in call(f"pyroclast job view {ada} c").out

    listed = json.loads(call("pyroclast gpu list -o json").out)["items"]
    assert [each["inUse"] for each in listed] == [1] * 7 + [0] * 3
    assert (listed[4]["id"], listed[4]["pods"]) == (gpu, [f"{own}/c-main-0"])
    snapshot = call("pyroclast snapshot -")
    kinds = [each["kind"] for each in json.loads(snapshot.out)["objects"]]
    assert (kinds.count(RESOURCE_SLICES.kind), kinds.count(RESOURCE_CLAIMS.kind)) == (2, 5)

    member = served.member(cluster, "view")
    with served.serve(tmp_path, cluster.sandbox.kubeconfig, "--sign-in") as dashboard:
        job = dashboard.read(f"jobs/{own}/c", member)
        assert list(job["devices"].values()) == [[gpu]]
        assert job["tasks"][0]["claims"] == [f"1 matching device of class {DRIVER}"]
        overview = dashboard.read(f"overview?namespace={own}", member)
        assert "claimed-gpus" not in overview["points"][-1]["use"]  # it may not list the slices
        admin = served.administrator(cluster.sandbox)
        cluster.defer(cluster.kubectl, "delete", "clusterrolebinding", served.ADMINISTRATOR)
        now = dashboard.read("overview", admin)["points"][-1]
        assert (now["use"]["claimed-gpus"], now["capacity"]["claimed-gpus"]) == (7, 10)
        cards = dashboard.read("cards", admin)["items"][0]["cards"]
        assert [each["job"] for each in cards[4]["tenants"]] == ["c"]


def test_a_simulated_node_starts_a_pod_only_once_its_claim_is_reserved_for_it(cluster, claims):
    claims.add_node("node-0", [device("gpu-0")])
    claim = claims.claim("unready")
    cluster.create(builders.pod("early", nodeName="node-0", resourceClaims=named("unready")))
    cluster.eventually(lambda: cluster.get(PODS, "early").status.start_time)
    assert cluster.get(PODS, "early").status.phase == "Pending"

    result = {"request": "gpu", "driver": "gpu.example.com", "pool": "node-0", "device": "gpu-0"}
    allocated = {"status": {"allocation": {"devices": {"results": [result]}}}}
    cluster.client.patch(RESOURCE_CLAIMS, claim, allocated, sub="status")
    cluster.await_phase(PODS, "early", "Running")  # kube-controller-manager has reserved it
