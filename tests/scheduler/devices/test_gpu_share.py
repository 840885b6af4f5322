"""gpu-share and gpu-number."""

import pytest

from pyroclast.api.cordons import CORDONED_GPUS
from pyroclast.api.policy import GPU_QUOTA
from pyroclast.api.waits import Cause
from pyroclast.gpus.gpu_share import INDEX, MEMORY, NUMBER, SERVED, UNHEALTHY
from scheduler.config.problems import Effect
from scheduler.config.review import review
from scheduler.engine.decisions import Bind, ClearAnnotations, Notice
from tests.e2e.harness.builders import vgpu
from tests.scheduler.world import World, conf


def switched(*switches, actions="", **arguments):
    arguments |= dict.fromkeys(switches, True)
    given = {f"deviceshare.{name}": value for name, value in arguments.items()}
    return conf({"name": "deviceshare", "arguments": given}, actions=actions)


def sharing(cards=2, *, actions="", node=None, **arguments):
    world = World(switched("GPUSharingEnable", actions=actions, **arguments))
    world.node(cards=cards, card_memory=16000, protocol="gpu-share", **(node or {}))
    return world


def numbering(cards=4, **node):
    world = World(switched("GPUNumberEnable"))
    world.node(cards=cards, protocol="gpu-number", **node)
    return world


def indexes(world):
    return {name: world.get(name).metadata.annotations.get(INDEX) for name in world.bound()}


def containers(*limits):
    return [{"name": f"c{at}", "resources": {"limits": each}} for at, each in enumerate(limits)]


def test_memory_goes_on_the_lowest_gpu_that_fits_and_a_restart_forgets_nothing():
    world = sharing()
    for name, memory in (("a", 10000), ("b", 10000), ("c", 5000)):
        world.job(name, limits={MEMORY: memory})
        world.run(1)
    world.restart()
    world.job("d", limits={MEMORY: 7000})
    assert indexes(world.run(1)) == {"a-0": "0", "b-0": "1", "c-0": "0"}
    wait = world.wait("d")
    assert wait.cause is Cause.FRAGMENTED
    assert "7000 units of GPU memory on one GPU, and the most free on one is 6000" in wait.summary
    assert world.get("a-0").metadata.annotations["volcano.sh/predicate-time"] == "18" + "0" * 17
    world.finish("b")
    assert indexes(world.run(1))["d-0"] == "1"


def test_a_named_policy_chooses_the_gpu():
    world = sharing(SchedulePolicy="spread")
    world.job("j", 2, limits={MEMORY: 1000})
    assert sorted(indexes(world.run(1)).values()) == ["0", "1"]


@pytest.mark.parametrize("offered", [{}, {MEMORY: 0}, {MEMORY: 64000}])
def test_a_number_takes_empty_healthy_gpus(offered):
    world = numbering(unhealthy=[1], resources=offered)
    world.job("two", limits={NUMBER: 2})
    world.run(1).job("more", limits={NUMBER: 2})
    assert indexes(world.run(1)) == {"two-0": "0,2"}
    wait = world.wait("more")
    assert (wait.cause, wait.resource, wait.short_by) == (Cause.CLUSTER_FULL, NUMBER, 1)
    world.node(cards=4, protocol="gpu-number", resources=offered)
    assert indexes(world.run(1))["more-0"] == "1,3"


def test_a_gang_that_does_not_fit_holds_nothing():
    world = sharing()
    world.job("gang", 3, limits={MEMORY: 9000})
    world.job("small", 4, limits={MEMORY: 8000})
    assert world.run(1).running() == {"small": 4}
    assert world.wait("gang").cause is Cause.NEVER_FITS


def test_preemption_frees_one_gpu_and_no_more():
    world = sharing(actions="preempt")
    for name in "abcd":
        world.job(name, limits={MEMORY: 8000})
        world.run(1)
    before = indexes(world)
    world.job("urgent", limits={MEMORY: 16000}, priority=9)
    taken = indexes(world.run(10))["urgent-0"]
    assert [before[name] for name in world.evicted()] == [taken, taken]


@pytest.mark.parametrize(
    ("template", "words"),
    [
        (
            {"limits": {MEMORY: 20000}},
            "20000 units of GPU memory on one GPU, and the largest has 16000",
        ),
        ({"limits": {NUMBER: 1}}, "deviceshare.GPUNumberEnable is off"),
        ({"limits": {MEMORY: 1, NUMBER: 2}}, "gets only one GPU"),
        ({"limits": {MEMORY: 1, **vgpu(1)}}, "different device plugins"),
        ({"containers": containers({MEMORY: 1}, {MEMORY: 1})}, "SeveralContainersEnable"),
        ({"initContainers": containers({MEMORY: 1})}, "its init container asks"),
    ],
)
def test_a_pod_that_the_plugin_could_not_serve_waits_and_says_why(template, words):
    world = sharing()
    world.pod("p", group="g", **template)
    world.group("g")
    assert not world.run(1).bound()
    assert words in world.wait("g").summary


def test_several_containers_share_one_gpu_if_the_plugin_can_serve_them():
    world = sharing(SeveralContainersEnable=True)
    spec = {"containers": containers({MEMORY: 5000}, {MEMORY: 4000})}
    world.job("j", 3, minimum=1, initContainers=containers({MEMORY: 8500}), **spec)
    assert sorted(indexes(world.run(1)).values()) == ["0", "1"]


@pytest.mark.parametrize("annotation", [UNHEALTHY, CORDONED_GPUS])
def test_a_gpu_that_is_out_of_use_gets_no_pod(annotation):
    world = sharing(node={"annotations": {annotation: "0"}})
    world.job("j", 2, minimum=1, limits={MEMORY: 9000})
    assert list(indexes(world.run(1)).values()) == ["1"]
    assert not [each for each in world.decided(Notice) if each.reason == "UnknownGpu"]
    world.annotate_node("node-0", {annotation: ""})
    assert sorted(indexes(world.run(1)).values()) == ["0", "1"]


@pytest.mark.parametrize("written", [{INDEX: "one"}, {INDEX: "0"}, {SERVED: "true"}])
def test_a_pod_whose_gpus_cannot_be_told_closes_only_its_node(written):
    world = numbering()
    world.node("sound", cards=1, protocol="gpu-number")
    world.pod("odd", nodeName="node-0", limits={NUMBER: 2}, annotations=written)
    world.job("j", 2, minimum=1, limits={NUMBER: 1})
    assert list(world.run(1).bound("j").values()) == ["sound"]
    assert "BadDeviceAnnotation" in [each.reason for each in world.decided(Notice)]
    world.delete("odd")
    assert world.run(5).running() == {"j": 2}


def test_a_node_gets_one_pod_at_a_time_and_one_that_is_given_up_is_hidden_from_the_plugin():
    world = sharing(NodeLockEnable=True)
    world.silent_nodes.add("node-0")
    world.job("j", 3, limits={MEMORY: 1000}, annotations={SERVED: "true"})
    (bind,) = world.run(1).decided(Bind)
    assert bind.annotations[SERVED] == "false"
    assert [list(each.body["metadata"]["annotations"]) for each in bind.first] == [["gpu"]]
    cleared = world.run(400).decided(ClearAnnotations)[0]
    assert (cleared.pod.key, cleared.annotations) == (bind.pod.key, {SERVED: "abandoned"})
    world.silent_nodes.clear()
    assert world.run(400).running() == {"j": 3}


def test_both_count_against_a_quota_of_whole_gpus_together_with_vgpu():
    world = World(switched("GPUSharingEnable", "GPUNumberEnable"))
    for protocol in ("gpu-share", "gpu-number", "volcano"):
        world.node(protocol, cards=4, card_memory=16000, protocol=protocol)
    world.queue("default", annotations={GPU_QUOTA: "T4=3"})
    for name, limits in (("whole", {NUMBER: 2}), ("half", {MEMORY: 8000}), ("part", vgpu(4000))):
        world.job(name, limits=limits)
    world.run(1).job("third", limits={MEMORY: 5000})
    world.job("quarter", limits={MEMORY: 4000})
    assert world.run(1).bound() == {
        "whole-0": "gpu-number",
        "half-0": "gpu-share",
        "part-0": "volcano",
        "quarter-0": "gpu-share",
    }
    assert "T4" in world.fresh_wait("third").summary


def test_a_node_that_changes_its_plugin_changes_hands():
    world = sharing(cards=1)
    world.job("v", limits=vgpu())
    world.node(cards=1, resources={MEMORY: 16000, NUMBER: 1})
    world.job("s", limits={MEMORY: 1000})
    assert world.run(1).running() == {"v": 1}
    world.finish("v")
    world.node(cards=1, protocol="gpu-share")
    assert world.run(1).running() == {"s": 1}


@pytest.mark.parametrize("other", [None, "GPUNumberEnable", "VGPUEnable"])
def test_only_what_would_stop_volcano_gets_a_warning(other):
    problems = review(switched("GPUSharingEnable", *filter(None, [other]))).problems
    said = [(each.effect, f"{other}, which would stop Volcano" in each.cause) for each in problems]
    assert said == ([(Effect.HARMLESS, True)] if other else [])


def test_no_further_kind_is_brought_unless_it_is_switched_on():
    kinds = {type(kind).__name__ for kind in World().engine.cluster.device_kinds}
    assert kinds.isdisjoint({"IndexedGpus", "Npus"})
