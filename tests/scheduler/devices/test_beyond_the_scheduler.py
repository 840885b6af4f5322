"""gpu-share, gpu-number and Ascend vNPU in bills, the dashboard, `run`, preflight and snapshots."""

import pytest

from pyroclast.api.core import Node
from pyroclast.api.meta import parse
from pyroclast.api.pod import Pod
from pyroclast.api.requests import pod_request
from pyroclast.client.errors import InvalidError
from pyroclast.gpus.annotations import VOLCANO
from pyroclast.gpus.gpu_share import INDEX, MEMORY, NUMBER
from pyroclast.gpus.shares import gpus_by_model, node_gpus
from sandbox.nodes.adding import Wanted, builder_options
from sandbox.nodes.builder import node
from scheduler.runtime.gauges import gpus as gauges
from simulator.input.changes import Changes, changed
from simulator.input.snapshot import SCHEDULER_CONFIG_KEY, SCHEDULER_CONFIG_MAP
from simulator.run import simulate
from tests.dashboard import made
from tests.dashboard.test_cards import cards_of
from tests.e2e.harness.builders import pod
from tests.preflight import test_review as preflight
from tests.pyroclast.client.test_gpu_request import request
from tests.scheduler.devices.test_ascend import BIG, BIG_NODE, CHIPS, NODE
from tests.scheduler.devices.test_gpu_share import numbering, sharing, switched
from tests.simulator.input.test_snapshot import running, stored, taken
from tests.simulator.runs import job, scenario, work


@pytest.mark.parametrize("written", [{INDEX: "0"}, {}, {VOLCANO.assigned: "0,NVIDIA,1,0:"}])
@pytest.mark.parametrize(
    ("protocol", "limits", "gpus"),
    [("gpu-share", {MEMORY: 4096}, 0.25), ("gpu-number", {NUMBER: 2}, 2)],
)
def test_a_pod_is_billed_for_what_it_asked_whatever_it_says(protocol, limits, gpus, written):
    described = node_gpus(parse(node("n", cards=2, protocol=protocol), Node))
    placed = parse(pod("p", limits=limits, annotations=written), Pod)
    assert gpus_by_model(placed, described, pod_request(placed.spec)) == {"Tesla-T4": gpus}


@pytest.mark.parametrize(
    ("protocol", "limits", "free"),
    [("gpu-share", {MEMORY: 384}, 16000), ("gpu-number", {NUMBER: 1}, 0)],
)
def test_the_dashboard_shows_each_gpu_with_its_pods(protocol, limits, free):
    tenant = made.pod("p", limits=limits, annotations={INDEX: "1"})
    sick, used = cards_of([made.node(cards=2, protocol=protocol, unhealthy=[0])], [tenant])
    assert (sick.healthy, [each.pod for each in used.tenants], used.free) == (False, ["p"], free)


def test_metrics_count_the_memory_in_use():
    world = sharing()
    world.job("j", limits={MEMORY: 6000})
    memory = next(gauges.families(world.run(1).engine.cluster))
    by_state = {each.labels["state"]: each.value for each in memory.samples}
    assert by_state == {"used": 6000, "partial": 10000, "idle": 16000, "stranded": 0}


def test_run_asks_for_what_the_plugin_offers():
    def pools(world):
        cluster = world.run().engine.cluster
        return list(cluster.whole_gpus.pools_on(0, cluster.nodes.objects[0], {}, {}))

    assert request(*pools(sharing()), *pools(numbering()), gpus=9).limits == {NUMBER: 9}
    assert request(*pools(sharing()), gpus=0.25, gpu_type="T4").limits == {MEMORY: 4000}
    with pytest.raises(InvalidError, match="at most one GPU"):
        request(*pools(sharing()), gpus=2)


@pytest.mark.parametrize(
    ("switch", "options", "wanted"),
    [
        ("GPUSharingEnable", {"protocol": "gpu-share"}, []),
        ("GPUNumberEnable", {"protocol": "gpu-number"}, []),
        ("GPUSharingEnable", {"protocol": "gpu-number"}, ["change...GPUNumberEnable"]),
        ("AscendHAMiVNPUEnable", NODE, []),
        ("AscendHAMiVNPUEnable", NODE | {"unhealthy": [0]}, ["change...unhealthy NPUs"]),
        ("AscendMindClusterVNPUEnable", {"protocol": "nvidia"}, ["blocker...is not built"]),
    ],
)
def test_preflight_blocks_only_mindcluster(switch, options, wanted):
    text = preflight.conf(f"{{name: deviceshare, arguments: {{deviceshare.{switch}: true}}}}")
    preflight.says(preflight.found(node("n", cards=2, **options), conf=text), *wanted)


def test_the_sandbox_makes_an_ascend_node():
    options = builder_options(Wanted("1", "1Gi", "Ascend310P:4", "", "ascend", ()))
    assert options.items() >= (NODE | {"cards": 4}).items()


def test_a_snapshot_keeps_the_chips_and_what_pods_hold_and_its_nodes_can_be_copied():
    switches = switched("GPUSharingEnable", "AscendHAMiVNPUEnable")
    maps = {
        SCHEDULER_CONFIG_MAP: {SCHEDULER_CONFIG_KEY: switches},
        "volcano-vgpu-device-config": {"device-config.yaml": f"vnpus:{CHIPS}"},
    }
    soft = {"annotations": {"hami-vnpu-core": "true"}}
    snapshot = taken(
        stored(node("node-0", cards=1, protocol="gpu-share")),
        *(stored(node(name, **BIG_NODE, **soft)) for name in ("npu-0", "npu-1")),
        running("old", 0, limits={MEMORY: 9000}, annotations={INDEX: "0"}, run_for="5m"),
        maps=maps,
    )
    base = scenario(
        snapshot,
        job("gpu", limits={MEMORY: 9000}, run_for="1m"),
        job(
            "npu",
            3,
            limits={BIG: 8},
            annotations={"huawei.com/vnpu-mode": "hami-core"},
            run_for="1m",
        ),
    )
    before, after = simulate(base), simulate(changed(base, Changes(nodes=["1"])))
    assert (work(before, "gpu").started, work(before, "npu").started) == (300, None)
    assert work(after, "npu").started == 0
