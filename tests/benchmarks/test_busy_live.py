"""The busy cluster on a sandbox, and what counts as refilling a GPU."""

import json

import pytest

from benchmarks.busy.refills import Delay, Refills, quantile
from benchmarks.busy.workload import GPU_MEMORY, Gang
from benchmarks.live import Change
from benchmarks.main import main
from pyroclast.api import names
from pyroclast.api.meta import parse
from pyroclast.api.pod import Pod

GANGS = {
    "half": Gang("half", "queue", pods=2, gpus=1, gpu_memory=GPU_MEMORY // 2),
    "one": Gang("one", "queue", pods=2, gpus=1),
    "four": Gang("four", "queue", pods=2, gpus=4),
}


def refills(*steps):
    """From 10 s to 20 s. Each step is a time, a pod named after its Job, its node and its phase."""
    latest, changes = {}, []
    for at, name, node, phase in steps:
        metadata = {"name": name, "labels": {names.JOB_NAME: name.partition("-")[0]}}
        body = {"metadata": metadata, "spec": {"nodeName": node}, "status": {"phase": phase}}
        old, latest[name] = latest.get(name), parse(body, Pod)
        changes.append(Change(at, old, latest[name]))
    return Refills(changes, GANGS, began=10, ended=20)


def test_gpus_are_refilled_bit_by_bit_and_only_by_binds_to_their_own_node():
    found = refills(
        (0, "four-0", "a", "Running"),
        (10, "four-0", "a", "Succeeded"),
        (11, "four-1", "b", "Pending"),
        (12, "one-0", "a", "Pending"),
        (13, "one-0", "a", "Running"),
        (25, "half-0", "a", "Pending"),
    )
    assert found.refilled == [Delay(2, 1), Delay(15, 0.5)]
    assert found.still_idle(30) == [Delay(20, 2.5)]
    assert found.mean_in_use == pytest.approx(4 * 0.9 + 1 * 0.8)


def test_the_gpu_that_was_freed_last_is_refilled_first():
    found = refills(
        (0, "half-0", "a", "Running"),
        (0, "one-0", "a", "Running"),
        (10, "half-0", "a", "Succeeded"),
        (15, "one-0", "a", "Succeeded"),
        (16, "one-1", "a", "Pending"),
    )
    assert (found.refilled, found.still_idle(30)) == ([Delay(1, 1)], [Delay(20, 0.5)])


@pytest.mark.parametrize(("at", "phase"), [(5, "Succeeded"), (21, "Succeeded"), (15, "Failed")])
def test_only_a_success_within_the_period_counts(at, phase):
    found = refills((0, "four-0", "a", "Running"), (at, "four-0", "a", phase))
    assert found.still_idle(30) == []


def test_a_quantile_weighs_each_delay_by_its_gpus():
    delays = [Delay(9, 1), Delay(3, 7), Delay(1, 1), Delay(2, 1)]
    assert [quantile(delays, share) for share in (0.1, 0.5, 0.95)] == [1, 3, 9]


def test_a_short_run_refills_gpus_and_counts_the_schedulers_cpu(capsys):
    small = ["--nodes=10", "--waiting=30", "--seconds=3", "--age=1", "--scenarios", "whole"]
    assert main(["busy-live", *small, "--rate=4", "--json"]) == 0
    (result,) = json.loads(capsys.readouterr().out)["results"]
    assert min(result["refill_ms"], result["bound_pods"], result["cost_in_small_jobs"]) > 0
    assert result["failed_pods"] == 0
    assert result["finished_jobs"] <= 3 * 4
