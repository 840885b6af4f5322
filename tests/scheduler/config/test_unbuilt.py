"""With a plugin that is not built, only the pods that it might have refused wait."""

import pytest

from pyroclast.api.waits import Cause
from scheduler.config.assembly import WAIVER
from scheduler.config.problems import Effect
from scheduler.config.review import review
from tests.scheduler.world import World, conf

FPGA = "example.com/fpga"
DEVICES = {
    "AscendMindClusterVNPUEnable": "huawei.com/npu-core",
}
JOBS = {
    "plain": {"cpu": 1},
    "fpga": {"limits": {FPGA: "1"}},
    **{mode.lower(): {"limits": {resource: "1"}} for mode, resource in DEVICES.items()},
}


def plugin(name, arguments=None):
    return {"name": name, "arguments": arguments or {}}


def extender(**arguments):
    return plugin("extender", {f"extender.{name}": value for name, value in arguments.items()})


def held(text):
    """The jobs that wait, each of which must say that it needs something unsupported."""
    world = World(text)
    world.node(cpu=32, resources=dict.fromkeys((FPGA, *DEVICES.values()), "4"))
    for name, template in JOBS.items():
        world.job(name, **template)
    waiting = JOBS.keys() - world.run(1).running().keys()
    assert all(world.wait(name).cause is Cause.UNSUPPORTED for name in waiting)
    return waiting


@pytest.mark.parametrize(
    ("entry", "waiting", "words"),
    [
        (extender(predicateVerb="p"), JOBS, "every pod waits"),
        (extender(predicateVerb="p", managedResources=[FPGA]), ["fpga"], f"{FPGA} wait"),
        (extender(jobEnqueueableVerb="j", managedResources=[FPGA]), JOBS, "every pod waits"),
        (extender(predicateVerb="p", ignorable=True), [], "as extender.ignorable allows"),
        (extender(prioritizeVerb="p"), [], "placed without asking it"),
        *(
            (plugin("deviceshare", {f"deviceshare.{mode}": True}), [mode.lower()], name[:17])
            for mode, name in DEVICES.items()
        ),
    ],
)
def test_the_warning_says_which_pods_wait_and_the_waiver_lets_them_run(entry, waiting, words):
    (problem,) = review(conf(entry)).problems
    assert (problem.effect, held(conf(entry))) == (Effect.UNSUPPORTED, set(waiting))
    assert words in problem.warning

    waived = conf(plugin(entry["name"], entry["arguments"] | {WAIVER: True}))
    assert ([each.effect for each in review(waived).problems], held(waived)) == (
        [Effect.HARMLESS],
        set(),
    )


@pytest.mark.parametrize(("ignorable", "evicted"), [(False, []), (True, ["low-0"])])
def test_nothing_is_evicted_that_an_extender_might_spare(ignorable, evicted):
    world = World(conf(extender(preemptableVerb="p", ignorable=ignorable), actions="preempt"))
    world.node(cpu=1)
    world.job("low", cpu=1)
    world.run(1).job("high", cpu=1, priority=9)
    assert world.run(5).evicted() == evicted


@pytest.mark.parametrize(("actions", "running"), [("enqueue", {}), ("backfill", {"free": 1})])
def test_without_allocate_only_backfill_binds_anything(actions, running):
    world = World(f"actions: {actions}")
    world.node()
    world.job("free")
    world.job("sized", cpu=1)
    assert world.run(1).running() == running
    assert "lacks the action allocate" in world.wait("sized").summary
