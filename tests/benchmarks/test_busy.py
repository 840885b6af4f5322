"""The busy cluster in the engine: its work, and the checks without which it would prove nothing."""

import json
from collections import Counter

import pytest

from benchmarks.busy import cases, layout, setup
from benchmarks.busy.cluster import Cluster
from benchmarks.busy.usage import check_kept_busy
from benchmarks.busy.workload import GPU_MEMORY, SCENARIOS, SLICES, Gang, Workload
from benchmarks.main import main
from benchmarks.report import BenchmarkError

SMALL = ["busy", "--nodes=20", "--warm-up=2", "--finishes=8", "--placement-us=200"]


def report(capsys, *arguments):
    assert main([*SMALL, *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_backlog_has_every_size_and_is_the_same_for_a_seed():
    gangs, same, other = (Workload(SCENARIOS["vgpu"], 50, seed).backlog(2000) for seed in (0, 0, 1))
    assert gangs == same != other
    assert {gang.pods for gang in gangs} == set(range(1, 17))
    assert {gang.gpus for gang in gangs} == set(range(1, 9))
    assert len({gang.gpu_memory for gang in gangs}) == 60
    assert len({gang.queue for gang in gangs}) == 5


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_first_gangs_fill_every_gpu_exactly_and_keep_their_own_rules(name):
    used = Counter()
    for gang, placements in layout.fill(Workload(SCENARIOS[name], 40, seed=0)):
        nodes = [each.node for each in placements]
        assert len(nodes) == gang.pods
        assert gang.gpu_memory in SLICES
        assert any(set(nodes) <= set(rack) for rack in layout.racks(40))
        assert len(set(nodes)) == gang.pods or name != "anti-affinity"
        for node, gpus in placements:
            used.update({(node, gpu): gang.gpu_memory for gpu in gpus})
    assert list(used.values()) == [GPU_MEMORY] * 320


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_small_run_refills_what_finishes(name, capsys):
    (result,) = report(capsys, "--scenarios", name, "--waiting=40")["results"]
    assert min(result["finish_binds"], result["finish_attempts"], result["intake_ms"]) > 0
    assert result["longest_call_ms"] >= result["longest_finish_call_ms"] > 0


def test_backlogs_are_compared_and_shown_side_by_side(capsys):
    assert main([*SMALL, "--scenarios", "whole", "--waiting", "20", "40"]) == 0
    text = capsys.readouterr().out
    assert all(each in text for each in ("whole_finish_growth", "whole/20", "whole/40"))


def test_a_large_gang_starts_on_free_nodes_and_by_evicting(capsys):
    found = report(capsys, "--scenarios", "large-gang", "large-gang-evicting", "--gang=30")
    assert min(found["large_gang_longest_call_ms"], found["large_gang_evicting_ms"]) > 0


def test_a_large_gang_that_never_starts_voids_the_run(capsys):
    assert main([*SMALL, "--scenarios", "large-gang", "--gang=161"]) == 1
    assert "a gang of 161 pods had not started" in capsys.readouterr().err


@pytest.mark.parametrize("pods_first", [False, True])
def test_pods_await_admission_unless_they_come_first(pods_first):
    cluster = Cluster(Workload(SCENARIOS["whole"], 1, seed=0), pods_first=pods_first)
    cluster.submit(Gang("job", "queue-0", pods=2, gpus=1))
    assert len(cluster.engine.step(cluster.now).decisions) == (2 if pods_first else 0)


def test_an_evicted_job_gets_new_pods_and_runs_again():
    cluster = Cluster(Workload(SCENARIOS["eviction"], 1, seed=0))
    for name, priority in (("low", 10), ("high", 30)):
        cluster.submit(Gang(name, "queue-0", pods=2, gpus=4, priority=priority))
        cluster.run(5)
    assert (cluster.evictions, cluster.waiting) == (2, 1)
    assert cluster.finish_next().name == "high"
    cluster.run(5)
    assert cluster.is_running("low")


def test_an_engine_that_places_nothing_voids_the_run(monkeypatch):
    monkeypatch.setattr(setup, "default_text", lambda: "actions: enqueue\ntiers: []")
    with pytest.raises(BenchmarkError, match="GPUs were"):
        cases.backlog(Workload(SCENARIOS["whole"], 20, seed=0), 10, 10, warm_up=1, pods_first=False)


def test_freed_gpus_must_be_refilled_but_for_what_a_reservation_may_hold():
    check_kept_busy(0.99, freed=50, refilled=0)
    with pytest.raises(BenchmarkError, match="only 100 of 1000 freed GPUs were refilled"):
        check_kept_busy(0.99, freed=1000, refilled=100)
