"""Numatopologies in a snapshot, and in the simulations that start from one."""

from dataclasses import replace

from pyroclast.api.meta import rfc3339
from sandbox.nodes.builder import node
from simulator.input.changes import Changes, changed
from simulator.run import simulate
from tests.scheduler.devices.numa.machines import SINGLE, pinned, topology
from tests.scheduler.world import conf
from tests.simulator.input.test_snapshot import NOW, SECRET, running, stored, taken
from tests.simulator.runs import job, scenario, work


def test_a_job_waits_for_a_whole_numa_node_unless_a_copy_of_the_node_is_added():
    report = topology("node-0", free="3-7,11-15")
    report["metadata"] |= {
        "uid": "report",
        "creationTimestamp": rfc3339(NOW - 900),
        "annotations": {"timestamp": str(NOW - 5), "token": SECRET},
    }
    snapshot = taken(
        stored(node("node-0", cpu=16)),
        report,
        running("first", 400, **pinned(3), run_for="10m"),
        running("second", 100, **pinned(3), run_for="10m"),
    )
    (kept,) = [each for each in snapshot["objects"] if each["kind"] == "Numatopology"]
    assert kept["metadata"]["annotations"] == {"timestamp": str(NOW - 5)}

    wide = job("wide", **pinned(8), fields={"topologyPolicy": SINGLE}, run_for="10s")
    base = replace(scenario(snapshot, wide), configuration=conf("numa-aware"))
    assert work(simulate(base), "wide").runs == [(200, 210)]
    assert work(simulate(changed(base, Changes(nodes=["1"]))), "wide").runs == [(0, 10)]
