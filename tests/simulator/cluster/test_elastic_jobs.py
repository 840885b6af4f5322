"""Jobs with pods above their minimum, under the real Job plan and the real engine."""

import pytest

from sandbox.nodes.builder import node
from tests.e2e.harness import builders
from tests.simulator.runs import EVICTING, later, run, work


def elastic(name, after, policies):
    fields = {"minAvailable": 3}
    pods = builders.task("main", 10, fields=fields, cpu=1, run_for="10m", start_after="2s")
    return later(builders.job(name, pods, policies=policies), after)


@pytest.mark.parametrize(
    ("policies", "evictions"),
    [
        ([], 3),
        ([{"event": "PodEvicted", "action": "RestartPod"}], 3),
        ([{"event": "PodEvicted", "action": "RestartJob"}], 0),
        ([{"event": "*", "action": "AbortJob"}], 0),
    ],
)
def test_extra_pods_yield_to_an_equal_only_if_the_rest_of_their_job_goes_on(policies, evictions):
    jobs = elastic("first", "0s", policies), elastic("second", "60s", [])
    result = run(node("node-0", cpu=10), *jobs, configuration=EVICTING)
    assert work(result, "first").evictions == evictions
    assert work(result, "second").fate.value == "completed"
