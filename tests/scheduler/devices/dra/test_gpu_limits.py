"""GPU quotas and per-user limits, for GPUs that pods get through claims."""

import os
import random
from collections import Counter

import pytest

from pyroclast.api.resource_slices import RESOURCE_SLICES
from pyroclast.api.waits import Cause
from scheduler.runtime.gauges.reserved_gpus import idle_by_purpose
from tests.scheduler.claim_world import from_template, named
from tests.scheduler.devices.dra.allocator import mig
from tests.scheduler.devices.dra.allocator.objects import device, request, resource_slice, selectors
from tests.scheduler.devices.dra.quota_world import EITHER, PER_USER, QUOTA, QuotaWorld, gpus
from tests.scheduler.world import conf

SEEDS = range(11, 11 + int(os.environ.get("PYROCLAST_PROPERTY_SEEDS", "1")))
"""In the first, a job leaves its user's limit while the cluster is full."""
ONE, NVIDIA = from_template("one"), {"nvidia.com/gpu": 1}


def limited(annotations, configuration=None):
    world = QuotaWorld(configuration)
    world.queue("team", annotations=annotations)
    world.template("one")
    return world


def test_one_quota_covers_device_plugins_claims_other_classes_and_extended_resources():
    world = limited({QUOTA: "H100=4"})
    world.device_class("gpu", extendedResourceName="nvidia.com/gpu")
    world.node("plugin", cards=1, card_type="NVIDIA H100", protocol="nvidia")
    world.submit("plugin", limits=NVIDIA)
    world.run(1).device_node("n", gpus("H100", 8))
    world.template("other", request("gpu", of="h100"))
    asks = {"claim": (ONE, None), "class": (from_template("other"), None), "extended": ((), NVIDIA)}
    for prefix in ("", "more-"):
        for name, (claims, limits) in asks.items():
            world.submit(prefix + name, claims, limits=limits)
        world.run(5)
    for _ in range(2):
        assert world.started() == ["claim", "class", "extended", "plugin"]
        assert world.whole_gpus() == {"H100": 4, "gpus": 4}
        assert {world.wait(f"more-{name}").cause for name in asks} == {Cause.GPU_QUOTA}
        assert len(world.pods()) == 4
        world.restart()
        world.run(5)
    world.remove(RESOURCE_SLICES, "n")  # as when the driver restarts
    assert world.run(5).whole_gpus() == {"H100": 4, "gpus": 4}


@pytest.mark.parametrize("template", ["one", "either"])
def test_a_pod_takes_another_model_on_the_same_node(template):
    world = limited({QUOTA: "H100=1"})
    world.device_node("n", gpus("H100", 4) + gpus("A10", 2))
    world.template("either", EITHER)
    world.submit("gang", from_template(template), 3)
    assert world.run(5).models_of("gang") == ["a10", "a10", "h100"]
    world.submit("late", from_template(template))
    assert world.run(5).wait("late").cause is Cause.GPU_QUOTA


def test_mig_instances_count_as_their_part_of_a_users_limit_and_other_devices_do_not():
    world = limited({PER_USER: "gpus=0.5"})
    for body in [*mig.slices("n", 2), resource_slice("nic", [device("eth")], driver="dra.net")]:
        world.put(RESOURCE_SLICES, body)
    world.node("n")
    world.device_class("mig", **mig.CLASSES["mig.nvidia.com"])
    world.device_class("nic", selectors=selectors("device.driver == 'dra.net'"))
    world.template("quarter", request("gpu", mig.profile("2g.10gb"), of="mig"))
    world.template("nic", request("nic", of="nic"))
    for name in "abc":
        world.submit(name, from_template("quarter"), user="ann")
    world.submit("nic", from_template("nic"), user="ann")
    world.submit("bob", from_template("quarter"), user="bob")
    assert world.run(5).started() == ["a", "b", "bob", "nic"]
    assert (world.wait("c").cause, world.whole_gpus()) == (Cause.USER_LIMIT, {"gpus": 0.75})


@pytest.mark.parametrize("annotations", [{QUOTA: "gpus=1"}, {}])
def test_a_shared_claim_counts_once(annotations):
    world = limited(annotations, conf(without=["deviceshare"]))
    world.device_node("n", gpus("H100", 2))
    world.claim("shared")
    world.submit("first", named("shared"), 3)
    world.run(1).submit("second", named("shared"))
    assert (world.run(5).started(), world.whole_gpus()) == (["first", "second"], {"gpus": 1})
    world.finish("first")
    assert world.run(5).whole_gpus() == {"gpus": 1}


@pytest.mark.parametrize("by_queue", [False, True])
def test_past_usage_weighs_a_mig_instance_by_its_size(by_queue):
    world = limited({PER_USER: "running=100"}, conf("fairshare", without=["proportion"]))
    for body in mig.slices("n", 2):
        world.put(RESOURCE_SLICES, body)
    world.node("n", cpu=64)
    world.device_class("mig", **mig.CLASSES["mig.nvidia.com"])
    world.template("large", request("gpu", mig.profile("7g.40gb"), of="mig"))
    world.template("small", request("gpu", mig.profile("1g.5gb"), of="mig"))

    def submit(name, user, template, replicas, **more):
        queue = world.queue(user).key if by_queue else "team"
        world.submit(name, from_template(template), replicas, user=user, queue=queue, **more)

    submit("ann", "ann", "large", 1, runs_for=100)
    submit("bob", "bob", "small", 3, runs_for=100)
    world.run(99)
    for user in ("ann", "bob"):
        submit(f"next-{user}", user, "large", 2)
    assert world.run(10).started() == ["next-bob"]


def test_reserved_gpus_show_as_idle():
    world = limited({})
    world.device_node("n", gpus("H100", 4))
    world.submit("long", ONE, runs_for=10**5)
    world.run(1).submit("gang", ONE, 4)
    assert sum(idle_by_purpose(world.run(3600).engine).values()) == 3


def check_limits(world):
    """From the stored objects alone. Pods that are bound and have not ended count."""
    held = {}
    for pod in world.pods():
        job = pod.group_key.partition("/")[2]
        if pod.spec.node_name and not pod.finished and job.startswith("team"):
            held |= {claim.key: claim for claim in world.claims_of(pod.metadata.name)}
    used = Counter()
    for claim in held.values():
        for each in claim.status.allocation.devices.results:
            used[each.device.partition("-")[0]] += 1
            used["class a10"] += each.request == "gpu/a10"
    assert used["h100"] <= 3
    assert used["h100"] + used["a10"] <= 6
    assert used["class a10"] <= 2


@pytest.mark.parametrize("seed", SEEDS)
def test_limits_hold_in_a_full_cluster_with_a_backlog_and_all_work_ends(seed):
    dice = random.Random(seed)
    world = limited({}, conf(actions=dice.choice(["", "preempt", "preempt, reclaim"])))
    world.write_takes, world.controller_takes = dice.choice([0, 0.3]), dice.choice([0, 0.5, 4])
    world.after_write = lambda: check_limits(world)
    rules = {QUOTA: "H100=3,gpus=6", PER_USER: "gpus=4"}
    world.queue("team", annotations=rules, capability={"deviceclass/a10": 2, "deviceclass/gpu": 4})
    world.device_class("gpu", extendedResourceName="nvidia.com/gpu")
    world.device_node("h", gpus("H100", 4))
    world.device_node("a", gpus("A10", 4))
    world.device_node("both", gpus("H100", 2) + gpus("A10", 2))
    world.template("either", EITHER)
    world.template("h100", request("gpu", of="h100"))
    for step in range(24):
        queue = dice.choice(["team", "team", "default"])
        name, asks = f"{queue}{step}", dice.choice(["one", "either", "h100", "named", "extended"])
        if asks == "named":
            claim = [name, f"{queue}-common"][step % 2]
            if f"default/{claim}" not in world.claims:
                world.claim(claim)
        world.submit(
            name,
            named(claim) if asks == "named" else () if asks == "extended" else from_template(asks),
            dice.choice([1, 1, 2, 3]),
            queue=queue,
            limits=NVIDIA if asks == "extended" else None,
            user=dice.choice(["ann", "bob"]),
            priority=dice.choice([0, 0, 5]),
            runs_for=dice.randrange(10, 90),
        )
        if step > 12:
            world.run(dice.choice([0, 0.4, 3, 10]))
            if dice.random() < 0.1:
                world.kill()
    world.run(2000)
    assert [name for name, job in world.jobs.items() if not job.finished] == []
    assert (world.charged("team"), world.whole_gpus()) == ({}, {"H100": 0, "gpus": 0})
