"""What an evicted or moved pod is told."""

import pytest

from pyroclast.api.meta import ObjectMeta
from pyroclast.api.pod import Pod
from scheduler.engine.decisions import Evict
from scheduler.runtime.executor import beneficiary_of


@pytest.mark.parametrize(
    ("group", "told"),
    [("mine/train", "PodGroup mine/train of queue q"), ("theirs/secret", "a job in queue q")],
)
def test_only_a_beneficiary_in_the_pods_namespace_is_named(group, told):
    pod = Pod(metadata=ObjectMeta(name="victim", namespace="mine"))
    assert beneficiary_of(Evict(pod, "preempt", group, "q")) == told
