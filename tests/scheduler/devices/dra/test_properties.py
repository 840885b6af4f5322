"""Random histories in a full cluster, with a backlog, failed writes, kills and a rival."""

import os
import random
from collections import Counter

import pytest

from pyroclast.api.core import NODES
from pyroclast.api.quantity import amount
from pyroclast.api.resource_claims import RESOURCE_CLAIMS
from pyroclast.api.resource_slices import RESOURCE_SLICES
from tests.scheduler.claim_world import ClaimWorld, from_template, named
from tests.scheduler.devices.dra.allocator.objects import (
    DRIVER,
    device,
    option,
    request,
    resource_slice,
    selectors,
    values,
)
from tests.scheduler.engine.explain.test_live import ask
from tests.scheduler.engine.queueing.oracle import CheckedWorld
from tests.scheduler.world import conf

SEEDS = range(int(os.environ.get("PYROCLAST_PROPERTY_SEEDS", "3")))
SLICES_OF = {"whole": 2, "left": 1, "right": 1}
FPGA = "example.com/fpga"


def has(test):
    return f"device.attributes['{DRIVER}'].{test}"


class Checked(CheckedWorld, ClaimWorld):
    """It judges the stored objects after every write, without any of the engine's code."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.after_write = self.check_devices

    def check_devices(self):
        live = [pod for pod in self.pods() if pod.spec.node_name and not pod.finished]
        in_use = {}
        for pod in live:
            claims = self.claims_of(pod.metadata.name)
            asks = len(pod.spec.resource_claims) + (FPGA in pod.spec.containers[0].resources.limits)
            assert len(claims) == asks
            for claim in claims:
                assert pod.metadata.uid in {each.uid for each in claim.status.reserved_for}
                where = claim.status.allocation.node_selector
                assert not where or where.matches(pod.spec.node_name, {})
                in_use[claim.key] = claim
        ours = {k: c for k, c in self.claims.items() if c.status.allocation and "theirs" not in k}
        for claims in (ours, in_use | {k: c for k, c in self.claims.items() if "theirs" in k}):
            used = Counter()
            for claim in claims.values():
                for each in claim.status.allocation.devices.results:
                    share = amount("memory", each.consumed_capacity.get("memory", "10Gi"))
                    used[each.pool, each.device] += share / (10 * 2**30)
                    used[each.pool, "slices"] += SLICES_OF.get(each.device, 0) / 2
            assert max(used.values(), default=0) <= 1.0001, used


def build(dice):
    world = Checked(conf(actions=dice.choice(["", "preempt", "preempt, reclaim, consolidate"])))
    world.write_takes, world.controller_takes = dice.choice([0, 0.3]), dice.choice([0, 0.5, 4])
    world.queue("other")
    world.device_class("gpu", selectors=selectors(has("kind == 'gpu'")), extendedResourceName=FPGA)
    for kind in ("part", "shared", "fabric"):
        world.device_class(kind, selectors=selectors(has(f"kind == '{kind}'")))
    for index in range(3):
        gpus = [device(f"gpu-{at}", kind="gpu", numa=at // 2, big=at > 2) for at in range(4)]
        gpus += [
            device(name, kind="part", size=size, counters={"card": {"slices": size}})
            for name, size in SLICES_OF.items()
        ]
        more = {"allowMultipleAllocations": True}
        gpus.append(device("shared", kind="shared", capacity={"memory": "10Gi"}, more=more))
        counters = [{"name": "card", "counters": values({"slices": 2})}]
        name = f"n{index}"
        world.put(RESOURCE_SLICES, resource_slice(name, gpus, pool=name, sharedCounters=counters))
        world.node(name, cpu=8)
    links = [device(f"link-{at}", kind="fabric") for at in range(3)]
    world.put(RESOURCE_SLICES, resource_slice("fabric", links, pool="fabric", allNodes=True))
    big_or_two = [{"name": "big", **option(has("big"))}, {"name": "two", **option(count=2)}]
    world.template("one")
    world.template("four", request("gpu", count=4))
    world.template(
        "pair", request("gpu", count=2), constraints=[{"matchAttribute": f"{DRIVER}/numa"}]
    )
    world.template("either", {"name": "gpu", "firstAvailable": big_or_two})
    world.template("half", request("gpu", has("size == 1"), of="part"))
    world.template("whole", request("gpu", has("size == 2"), of="part"))
    world.template("link", request("link", of="fabric"))
    for size in (3, 6):
        share = request("gpu", of="shared", capacity={"requests": {"memory": f"{size}Gi"}})
        world.template(f"{size}gi", share)
    return world


def submit(world, dice, name):
    templates = ["one", "one", "four", "pair", "either", "half", "whole", "link", "3gi", "6gi"]
    asks = {"resourceClaims": from_template(dice.choice(templates))}
    match dice.randrange(8):
        case 0:
            world.claim(name)
            asks = {"resourceClaims": named(name)}
        case 1:
            asks = {"resourceClaims": from_template("one", "link")}
        case 2:
            asks = dice.choice([{"limits": {FPGA: 1}}, {}])
    world.job(
        name,
        dice.choice([1, 1, 2, 3]),
        cpu=dice.choice([1, 2]),
        queue=dice.choice(["default", "other"]),
        priority=dice.choice([0, 0, 5]),
        runs_for=dice.randrange(10, 60),
        **asks,
    )


def compete(world, dice):
    """Another scheduler takes a device that is free as far as the API shows."""
    node, gpu = f"n{dice.randrange(3)}", f"gpu-{dice.randrange(4)}"
    allocations = filter(None, (each.status.allocation for each in world.claims.values()))
    if not any((r.pool, r.device) == (node, gpu) for a in allocations for r in a.devices.results):
        name = f"theirs-{node}-{gpu}"
        world.allocate_elsewhere(name, node, gpu)
        world.later(dice.randrange(5, 30), lambda: world.remove(RESOURCE_CLAIMS, name))


@pytest.mark.parametrize("seed", SEEDS)
def test_no_device_is_given_twice_or_stranded_and_all_work_ends(seed):
    dice = random.Random(seed)
    world = build(dice)
    for index in range(14):
        submit(world, dice, f"first{index}")
    for step in range(30):
        world.run(dice.choice([0, 0.3, 0.4, 3, 10]))
        pods = world.pods()
        if step % 10 == 0:
            ask(
                world, *(name for name, job in world.jobs.items() if not job.finished), queue="root"
            )
        match dice.randrange(8):
            case 0 | 1:
                world.kill()
            case 2:
                compete(world, dice)
            case 3 if pods:
                world.failing_binds[dice.choice(pods).metadata.name] += 1
            case 4 if world.claims:
                world.refused_claims[dice.choice(list(world.claims.values())).metadata.name] += 1
            case 5 if pods:
                world.delete(dice.choice(pods))
            case 6:
                labels = {"metadata": {"labels": {"step": str(step)}}}
                world.patch(NODES, world.objects[NODES][f"n{dice.randrange(3)}"], labels)
            case _:
                submit(world, dice, f"later{step}")
    world.run(3000)
    assert [name for name, job in world.jobs.items() if not job.finished] == []
    assert (world.allocated(), world.charged(), world.charged("other")) == ([], {}, {})
    kind = next(iter(world.engine.cluster.recorders))
    assert (kind.ledger.uses, kind.ledger.assignments, kind.ledger.stored.whole) == ({}, {}, {})
    assert world.engine.cluster.free().items() <= world.engine.cluster.capacity().items()
