"""What an evicted or moved pod is told."""

import pytest

from pyroclast.api import evictions
from pyroclast.api.meta import ObjectMeta, OwnerReference
from pyroclast.api.pod import Pod
from scheduler.engine.decisions import Evict
from scheduler.runtime.executor import beneficiary_of

JOB = OwnerReference(kind="Job", name="train")


@pytest.mark.parametrize(
    ("group", "owner", "told"),
    [
        ("mine/train-1f3c", JOB, "Job train of queue q"),
        ("mine/train", None, "PodGroup train of queue q"),
        ("theirs/train-1f3c", JOB, "a job in queue q"),
    ],
)
def test_only_a_beneficiary_in_the_pods_namespace_is_named(group, owner, told):
    pod = Pod(metadata=ObjectMeta(name="victim", namespace="mine"))
    evictor = beneficiary_of(Evict(pod, "preempt", group, "q", owner=owner))
    assert str(evictor) == told
    assert evictions.evicted_for(evictions.evicted_message("reclaim", evictor)) == evictor
    assert evictions.moved_for(evictions.moved_message("defrag", evictor, "n.1")) == evictor
