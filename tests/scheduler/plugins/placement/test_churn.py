"""Counts that were kept up through any changes must equal counts made afresh."""

import random

import pytest
from msgspec.structs import replace

from pyroclast.api.core import NAMESPACES, NODES
from pyroclast.api.meta import moment
from pyroclast.api.pod import PODS
from scheduler.engine.placement.placer import Placer
from tests.e2e.placement.cases import RandomCluster
from tests.scheduler.world import World


def verdicts(world, placer):
    """Each waiting pod's nodes. It is also tried, and taken off again."""
    cluster, found = world.engine.cluster, {}
    for member in cluster.members.values():
        if not member.bound:
            mask = cluster.nodes.present.copy()
            for check in placer.checks(member):
                mask &= check.passes
            found[member.pod.key] = {cluster.nodes.names[row] for row in mask.nonzero()[0]}
            with cluster.trial():
                assert placer.place(member) == bool(found[member.pod.key])
    return found


def disturb(world, entry, dice):
    """Create the object if it is absent; otherwise remove or change it."""
    meta, resource = entry.body["metadata"], entry.resource
    key = f"{meta['namespace']}/{meta['name']}" if resource.namespaced else meta["name"]
    stored = world.objects.get(resource, {}).get(key)
    if stored is None:
        world.put(resource, entry.body | ({"status": entry.status} if entry.status else {}))
    elif resource in (PODS, NODES, NAMESPACES) and dice.random() < 0.6:
        labels = {k: v for k, v in meta["labels"].items() if dice.random() < 0.7}
        going = moment(world.now) if resource is PODS and dice.random() < 0.3 else None
        going = stored.metadata.deletion_timestamp or going
        changed = replace(stored.metadata, labels=labels, deletion_timestamp=going)
        world.put(resource, replace(stored, metadata=changed))
    else:
        world.remove(resource, key)


@pytest.mark.parametrize("seed", [*range(5), 32, 68, 83])
def test_an_engine_that_saw_every_change_agrees_with_a_new_one(seed):
    dice, world, entries = random.Random(seed), World(), RandomCluster(seed, 25).entries
    for entry in entries:
        entry.body.get("spec", {}).pop("nodeSelector", None)
    placer = Placer(world.engine.cluster, world.engine.profile)
    for some in (dice.sample(entries, len(entries)), *(dice.sample(entries, 8) for _ in range(4))):
        for entry in some:
            disturb(world, entry, dice)
        kept_up = verdicts(world, placer)
    world.restart()
    assert kept_up == verdicts(world, Placer(world.engine.cluster, world.engine.profile))
    assert any(kept_up.values())
