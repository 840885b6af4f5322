"""Bursts of pods get exactly what was assigned from the plugins of gpu-share and Ascend vNPU."""

import json
from collections import Counter

from pyroclast.api.pod import PODS
from pyroclast.api.waits import Cause
from pyroclast.gpus.gpu_share import INDEX, MEMORY, NUMBER
from tests.e2e.harness.builders import job, task
from tests.e2e.scheduler.looking import assigned, await_cause, given, running
from tests.e2e.scheduler.test_devices import container
from tests.scheduler.devices.test_ascend import NODE, NPU, npu
from tests.scheduler.devices.test_gpu_share import switched


def test_a_burst_gets_exactly_the_devices_that_were_assigned(cluster):
    switches = "GPUSharingEnable", "GPUNumberEnable", "AscendHAMiVNPUEnable"
    cluster.use_scheduler_conf(switched(*switches, NodeLockEnable=True))
    cluster.add_node("share", cards=3, card_memory=16000, protocol="gpu-share")
    cluster.add_node("number", cards=5, protocol="gpu-number", unhealthy=[1])
    cluster.add_node("npu", cards=4, **NODE)
    history = cluster.watch(PODS)
    pulling = {"start_after": "1h"}
    cluster.create(job("share", task("main", 6, limits={MEMORY: 8000})))
    cluster.create(
        job("number", task("one", 2, limits={NUMBER: 1}), task("two", limits={NUMBER: 2}))
    )
    cluster.create(job("a-slow", task("main", 3, limits=npu(4000), **pulling)))
    cluster.create(job("oversize", task(limits=npu(30000))))
    cluster.eventually(
        lambda: sum(bool(pod.status.start_time) for pod in cluster.pods("a-slow")), 3
    )
    pair = [container("a", npu(3000)), container("b", npu(12000))]
    cluster.create(job("pairs", task("main", 2, containers=pair)))
    cluster.eventually(lambda: running(cluster), {"share": 6, "number": 3, "pairs": 2})

    phases = {pod.status.phase for state in history.states() for pod in state.values()}
    assert "Failed" not in phases
    taken = Counter()
    for pod in (*cluster.pods("share"), *cluster.pods("number")):
        cards = [each["card"] for each in cluster.devices(pod)["main"]]
        assert ",".join(cards) == pod.metadata.annotations[INDEX]
        taken.update((pod.spec.node_name, card) for card in cards)
    assert taken == {("share", i): 2 for i in "012"} | {("number", i): 1 for i in "0234"}
    for name, templates in (("a-slow", ["vir02"]), ("pairs", ["vir01", "vir04"])):
        for pod in cluster.pods(name):
            assert given(cluster, pod) == assigned(pod, "hami.io/Ascend310P-devices-allocated")
            assert [card["template"] for (card,) in cluster.devices(pod).values()] == templates
            assert [card["temp"] for card in json.loads(pod.metadata.annotations[NPU])] == templates
    assert "the largest has 21.02 GiB" in await_cause(cluster, "oversize", Cause.NEVER_FITS)
