"""What the wake-up tests share. Each lets a group wait, changes one thing, and sees it start.

`world.run()` lets no time pass, so what holds after it was brought about by that one change.
"""

from msgspec.structs import replace

from pyroclast.api.core import NODES, NodeSpec
from pyroclast.api.meta import parse
from pyroclast.api.pod import PodTemplate
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.stages import LATER_STAGES, Stage, encode_stages
from tests.e2e.harness.builders import template
from tests.scheduler.plugins.placement.parts import HOST
from tests.scheduler.world import World, conf

SETTLED = 20
"""Seconds after which a submission has no timer left that could wake a group by chance."""

SERVICE = {"cpu": 1, "restartPolicy": "Always"}


def plain(*plugins, **settings):
    """A world without reservations for starving groups, which wake their owners by themselves."""
    return World(conf(*plugins, mostClaims=0, **settings))


def on(node):
    return {"nodeSelector": {HOST: node}}


def with_launcher(**options):
    """The part of a PodGroup that announces a later stage of one pod."""
    stage = Stage("launcher", 1, parse(template(**options), PodTemplate))
    return {"annotations": {LATER_STAGES: encode_stages([stage])}}


def running(world, name, *nodes, minimum=1, pod=None, **spec):
    """A PodGroup that no Job owns, with a pod of one CPU on each of these nodes."""
    world.group(name, minimum, **spec)
    for index, node in enumerate(nodes):
        world.pod(f"{name}-{index}", group=name, nodeName=node, **{"cpu": 1, **(pod or {})})
    world.run()


def submit_pods(world, name, *pods, minimum=None, **spec):
    """A PodGroup whose pods exist from the start. Each pod is given by its options."""
    world.group(name, minimum or len(pods), **spec)
    for index, options in enumerate(pods):
        world.pod(f"{name}-{index}", group=name, **options)


def edit_group(world, name, **spec):
    group = world.objects[POD_GROUPS][f"default/{name}"]
    world.put(POD_GROUPS, replace(group, spec=replace(group.spec, **spec)))


def cordon(world, name, *, unschedulable=True):
    world.put(
        NODES, replace(world.objects[NODES][name], spec=NodeSpec(unschedulable=unschedulable))
    )


def waits(world, name, cause=None, seconds=SETTLED):
    world.run(seconds)
    assert not world.bound(name)
    assert world.wait(name).cause is cause or cause is None


def starts(world, name, after=0):
    """Whether the group's first pods are bound after so many seconds, and no sooner."""
    return happens(world, lambda: world.bound(name), after)


def is_admitted(world, name, after=0):
    return happens(world, lambda: world.admitted(name), after)


def evicts(world, after=0):
    return happens(world, world.evicted, after)


def happens(world, look, after=0):
    if after:
        world.run(after - 0.05)
    assert not look(), "it has happened too soon"
    world.run(0.1 if after else 0)
    return look()


def reserved(world):
    """The names of the groups for which something is reserved."""
    return {each.group.key.partition("/")[2] for each in world.engine.reservations.every()}
