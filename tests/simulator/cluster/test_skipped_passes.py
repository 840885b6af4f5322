"""The simulator skips a Job's passes that would decide nothing, and gets the same result."""

import random

import pytest

from sandbox.nodes.builder import node
from simulator.cluster import jobs
from tests.e2e.harness.builders import vgpu
from tests.simulator.runs import EVICTING, FOUR_CPUS, job, later, priority, run, thing

SPECS = [
    {},
    {"minAvailable": 0},
    {"minAvailable": 1},
    {"minSuccess": 1},
    {"priorityClassName": "high"},
    {"plugins": {"svc": []}},
    {"policies": [{"event": "PodEvicted", "action": "RestartJob"}]},
]
PODS = [{}, {"start_after": "3s"}, {"terminate_for": "4s"}, {"exit_code": 1}, {"cpu": 64}]


def workload(seed):
    dice = random.Random(seed)
    quota = thing("v1", "ResourceQuota", "small", spec={"hard": {"pods": 9}})
    bodies = [node("node-0", cpu=6, cards=2), priority("high", 9), later(quota, "40s")]
    for at in range(14):
        pod = {"cpu": 1, "limits": dice.choice([{}, vgpu(6000)]), **dice.choice(PODS)}
        times = {"after": f"{dice.randrange(60)}s", "run_for": f"{dice.randint(1, 30)}s"}
        bodies.append(job(f"j{at}", dice.randint(1, 3), spec=SPECS[at % 7], **times, **pod))
    return bodies


@pytest.mark.parametrize("seed", range(3))
def test_the_result_is_that_of_making_every_pass(seed, monkeypatch):
    skipping = run(*workload(seed), configuration=EVICTING)
    monkeypatch.setattr(jobs, "_is_settled", lambda *_: False)

    assert skipping == run(*workload(seed), configuration=EVICTING)
    assert sum(bool(each.runs) for each in skipping.jobs) >= 5


def test_a_plain_job_takes_few_passes(monkeypatch):
    passes, plan = [], jobs.plan
    monkeypatch.setattr(jobs, "plan", lambda *given: passes.append(given) or plan(*given))

    run(FOUR_CPUS, job("plain", cpu=1, run_for="10s"))

    assert 0 < len(passes) <= 5
