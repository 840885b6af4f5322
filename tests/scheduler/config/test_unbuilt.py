"""With a mode that is not built, only the pods that it might have refused wait."""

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


@pytest.mark.parametrize("name", ["extender", "usage", "tdm", "rescheduling"])
def test_a_waived_plugin_is_left_out_with_a_warning(name):
    reviewed = review(conf(plugin(name, {WAIVER: True})))
    assert [each.effect for each in reviewed.problems] == [Effect.HARMLESS]
    assert name not in reviewed.text


@pytest.mark.parametrize(("actions", "running"), [("enqueue", {}), ("backfill", {"free": 1})])
def test_without_allocate_only_backfill_binds_anything(actions, running):
    world = World(f"actions: {actions}")
    world.node()
    world.job("free")
    world.job("sized", cpu=1)
    assert world.run(1).running() == running
    assert "lacks the action allocate" in world.wait("sized").summary
