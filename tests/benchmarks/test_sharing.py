"""Days of a shared cluster: the jobs, the reference policies, the figures, and short runs."""

import json
from collections import Counter

import pytest

from benchmarks.busy.workload import PRIORITIES, Gang
from benchmarks.main import _parser, main
from benchmarks.sharing import figures, references, workload
from benchmarks.sharing.figures import Run
from benchmarks.sharing.workload import DAY, HOUR, Job, Workload

LOW, _, HIGH = PRIORITIES
HEADER = "job_id,submission_time,duration,num_gpu\n"


def made(*args, seed=1):
    return workload.make(_parser().parse_args(["sharing", *args]), seed)


def job(name, at, hours, gpus=8, pods=1, priority=LOW, declared=False):
    gang = Gang(name, "queue", pods, gpus, priority=priority, run_time=hours * HOUR)
    return Job(gang, at * HOUR, gang.run_time if declared else None)


def starts(policy, *jobs):
    history = policy(Workload(list(jobs), nodes=2, seconds=DAY))
    return {name: runs[0].began / HOUR for name, runs in history.items()}


def report(capsys, *args):
    assert main([*args, "--json"]) == 0
    return {row["name"]: row for row in json.loads(capsys.readouterr().out)["results"]}


def test_random_jobs_make_the_load_and_depend_only_on_the_seed():
    jobs = made("--load=1.1").jobs
    asked = sum(each.gang.total_gpus * each.gang.run_time for each in jobs)
    assert 1.1 <= asked / (256 * 4 * DAY) < 1.23
    sizes = Counter((each.gang.pods, each.gang.gpus) for each in jobs)
    assert [size for size, _ in sizes.most_common()] == [(1, 1), (1, 8), (4, 8), (8, 8)]
    declared = made("--load=1.1", "--declared").jobs
    assert [each._replace(declared=None) for each in declared] == jobs
    assert all(1 <= each.declared / each.gang.run_time <= 3 for each in declared)
    assert jobs != made("--load=1.1", seed=2).jobs


def test_a_trace_is_cut_to_the_days_asked_for_and_gets_the_nodes_that_make_the_load(tmp_path):
    rows = [(5, 60, 1), (DAY + 9, 60, 0), (DAY + 7, 60, 1), (DAY, 9 * DAY, 12), (2 * DAY, 60, 1)]
    trace = tmp_path / "trace.csv"
    trace.write_text(HEADER + "".join(f"id,{at},{time},{gpus}\n" for at, time, gpus in rows))
    found = made(f"--trace={trace}", "--from-day=1", "--days=1", "--load=0.4")
    assert [(at, gang.pods, gang.gpus) for gang, at, _ in found.jobs] == [(0, 2, 6), (7, 1, 1)]
    assert found.nodes == 4


@pytest.mark.parametrize(
    ("row", "option", "error"),
    [
        ("a,0,soon,1", "--days=1", "row 2, column duration: 'soon' is not a number"),
        ("a,0,60,1", "--from-day=3", "no GPU job arrives within --days of --from-day"),
        ("a,0,60,16", "--nodes=1", "--nodes: 1 are too few for a job of 16 GPUs"),
    ],
)
def test_a_trace_that_cannot_be_replayed_is_refused(tmp_path, capsys, row, option, error):
    (tmp_path / "trace.csv").write_text(HEADER + row)
    assert main(["sharing", f"--trace={tmp_path / 'trace.csv'}", option]) == 1
    assert error in capsys.readouterr().err


def test_greedy_lets_later_jobs_delay_a_gang_and_easy_only_lets_in_those_that_end_in_time():
    jobs = [
        job("first", 0, 4, declared=True),
        job("gang", 1, 1, pods=2, declared=True),
        job("long", 2, 5, gpus=1, declared=True),
        job("short", 2, 2, gpus=1, declared=True),
    ]
    assert starts(references.greedy, *jobs) == {"first": 0, "gang": 7, "long": 2, "short": 2}
    assert starts(references.easy, *jobs) == {"first": 0, "gang": 4, "long": 5, "short": 2}
    undeclared = [each._replace(declared=None) for each in jobs]
    assert starts(references.easy, *undeclared) == {"first": 0, "gang": 4, "long": 5, "short": 5}


def test_the_figures_count_lost_work_and_the_waits_of_jobs_that_never_start():
    jobs = [job("victim", 0, 3), job("urgent", 1, 9, priority=HIGH), job("gang", 2, 1, pods=2)]
    history = {
        "victim": [Run(0, 2 * HOUR, evicted=True), Run(4 * HOUR, 7 * HOUR)],
        "urgent": [Run(2 * HOUR, 11 * HOUR)],
    }
    replayed = Workload(jobs, nodes=2, seconds=8 * HOUR)
    assert figures.sharing(replayed, history) == pytest.approx(
        {"gpus_used_percent": 75, "mean_wait": 7 / 3, "large_mean_wait": 6, "large_longest_wait": 6}
    )
    assert figures.evictions(replayed, history) == {
        "lost_gpu_hours": 16,
        "finished_gpu_hours": 24,
        "evictions": 1,
        "most_evictions": 1,
        "high_mean_wait": 1,
        "high_p99_wait": 1,
        "high_mean_idle": 1,
        "low_mean_wait": 3,
        "low_p99_wait": 6,
        "low_mean_idle": 4,
    }


def test_a_short_simulation_evicts_only_with_priorities(capsys):
    small = ["sharing", "--nodes=2", "--days=0.5", "--load=3", "--seeds=1"]
    assert "lost_gpu_hours" not in report(capsys, *small, "--declared")["pyroclast"]
    rows = report(capsys, *small, "--priorities", "--vgpu")
    assert rows["pyroclast"]["lost_gpu_hours"] > rows["easy"]["lost_gpu_hours"] == 0
    assert rows["pyroclast"]["high_mean_wait"] < rows["easy"]["high_mean_wait"]


def test_a_short_live_run_stands_beside_the_simulators(capsys):
    rows = report(capsys, "sharing-live", "--nodes=2", "--days=0.5", "--seconds=4")
    assert list(rows) == ["pyroclast", "simulator", "greedy", "easy"]
    assert all(row["started"] and 0 < row["gpus_used_percent"] <= 100 for row in rows.values())
