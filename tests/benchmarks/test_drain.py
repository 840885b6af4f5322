"""The burst, and the audit without which a quick drain would prove nothing."""

import pytest

from benchmarks import drain
from benchmarks.live import Change
from benchmarks.report import BenchmarkError
from pyroclast.api import names
from pyroclast.api.meta import parse
from pyroclast.api.pod import Pod

JOBS = {"job": drain.BurstJob(pods=2, memory=drain.CARD_MEMORY, seconds=10)}


def history(*steps):
    """Each step is a pod's name, its phase, and the card that its annotation names."""
    latest = {}
    for name, phase, card in steps:
        metadata = {
            "name": name,
            "labels": {names.JOB_NAME: "job"},
            "annotations": {names.VGPU_ASSIGNED: card and f"{card},NVIDIA,{drain.CARD_MEMORY},0:"},
        }
        body = {"metadata": metadata, "spec": {"nodeName": "node"}, "status": {"phase": phase}}
        old, latest[name] = latest.get(name), parse(body, Pod)
        yield Change(0, old, latest[name])


def test_the_burst_has_every_size_and_is_the_same_for_a_seed():
    jobs = drain.burst(300, 10, seed=0)
    assert jobs == drain.burst(300, 10, seed=0) != drain.burst(300, 10, seed=1)
    assert {(job.pods, drain.CARD_MEMORY / job.memory) for job in jobs.values()} == {
        (pods, part) for pods in (1, 2, 3, 4) for part in (1, 2, 4, 8)
    }
    assert {job.seconds for job in jobs.values()} == set(range(10, 21))
    assert drain.BurstJob(3, drain.CARD_MEMORY // 4, 20).card_seconds == 15


def test_a_card_may_be_used_in_turn_but_not_at_once():
    first = [("a", "Pending", "x"), ("a", "Running", "x"), ("a", "Succeeded", "x")]
    second = [("b", "Running", "x"), ("b", "Succeeded", "x")]
    drain.audit(history(*first, *second), JOBS)
    with pytest.raises(BenchmarkError, match="pod b overcommits card x"):
        drain.audit(history(*first[:2], *second, first[2]), JOBS)


@pytest.mark.parametrize(
    ("steps", "error"),
    [
        ([("a", "Running", "")], "pod a asked for 16384 on 1 cards"),
        ([("a", "Succeeded", "x"), ("b", "Failed", "y")], "only 1 of 2 pods succeeded"),
    ],
)
def test_work_that_was_not_done_voids_the_run(steps, error):
    with pytest.raises(BenchmarkError, match=error):
        drain.audit(history(*steps), JOBS)
