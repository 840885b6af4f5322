"""A naive judge of GPU quotas and per-user limits. Like `checker`, it reads stored objects."""

from collections import Counter
from fractions import Fraction

from pyroclast.api import names
from pyroclast.api.core import NODES
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue import QUEUES
from tests.scheduler.engine import checker


def limits_of(world, group):
    """By (queue, user, what), where a quota's user is None."""
    limits, name = {}, group.queue
    user = group.metadata.annotations.get("pyroclast.io/submitted-by", "nobody")
    while queue := world.objects[QUEUES].get(name):
        for key, owner in (("pyroclast.io/gpu-quota", None), ("pyroclast.io/per-user", user)):
            for entry in filter(None, queue.metadata.annotations.get(key, "").split(",")):
                what, value = entry.split("=")
                limits[name, owner, what] = Fraction(value)
        name = queue.spec.parent
    return limits


def counted(world, pod, node, slices):
    listed = world.objects[NODES][node].metadata.annotations.get(names.VGPU_REGISTER, "")
    cards = {fields[0]: fields for entry in listed.split(":") if (fields := entry.split(","))[0]}
    found = Counter(cpu=Fraction(checker.asked(pod).get("cpu", 0), 1000))
    for card, memory, cores in slices:
        share = 1 if cores == 100 else Fraction(memory, int(cards[card][2]))
        found.update({"gpus": share, cards[card][3]: share})
    return found


def in_use(world):
    """By limit, what counts against it and what it is."""
    used, limits, running = Counter(), {}, set()
    for pod in checker.holding(world):
        if group := world.objects[POD_GROUPS].get(pod.group_key):
            amounts = counted(world, pod, pod.spec.node_name, checker.slices(pod))
            amounts["running"] = group.key not in running
            running.add(group.key)
            limits |= (own := limits_of(world, group))
            used.update({limit: amounts[limit[2]] for limit in own})
    return used, limits


def check_within_limits(world):
    used, limits = in_use(world)
    assert all(used[limit] <= most for limit, most in limits.items()), (used, limits)


def can_place(world, name):
    """By trying everything: whether the job's pods fit on the nodes and within its limits."""
    used, _ = in_use(world)
    limits = limits_of(world, world.objects[POD_GROUPS][f"default/{name}"])

    def allowed(places):
        amounts = sum((counted(world, *place) for place in places), Counter(running=1))
        return all(used[limit] + amounts[limit[2]] <= most for limit, most in limits.items())

    return checker.can_place(world, name, allowed)
