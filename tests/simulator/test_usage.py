"""The bill of a simulation."""

from pyroclast.api.submitter import USER
from sandbox.nodes.builder import node
from tests.e2e.harness.builders import vgpu
from tests.simulator.runs import EVICTING, job, priority, run


def test_the_bill_has_slices_users_and_the_gang_that_an_eviction_restarted():
    restart = {"policies": [{"event": "PodEvicted", "action": "RestartJob"}], "minAvailable": 1}
    low = job("low", 2, cpu=1, limits=vgpu(500), run_for="2h", spec=restart)
    low["metadata"]["annotations"][USER] = "ann"
    urgent = {"priorityClassName": "high"}
    high = job("high", after="1h", cpu=2, limits=vgpu(500), run_for="30m", spec=urgent)
    gpu = node("gpu", cpu=3, cards=1, card_memory=1000, card_type="NVIDIA-H100")

    result = run(gpu, priority("high", 100), low, high, configuration=EVICTING)

    assert [(r["user"], r["model"], r["gpuHours"], r["lostGpuHours"]) for r in result.usage] == [
        ("ann", "H100", 3, 1),
        ("namespace:default", "H100", 0.25, 0),
    ]


def test_work_that_still_runs_is_counted_to_the_end():
    (row,) = run(node("n"), job("long", cpu=2, memory="4Gi", run_for="9h"), until=3600).usage
    assert (row["queue"], row["cpuHours"], row["memoryGibHours"]) == ("default", 2, 4)


def test_the_gpus_of_every_device_plugin_are_counted():
    nodes = [node(each, cards=2, protocol=each) for each in ("volcano", "hami", "nvidia")]
    assert run(*nodes, job("j", cpu=1)).cards == 6
