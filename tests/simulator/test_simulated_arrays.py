from pyroclast.api import arrays
from tests.simulator.runs import FOUR_CPUS, job, run, runs


def array(indexes, replicas=1, **template):
    body = job("a", replicas, cpu=1, **template)
    body["metadata"]["annotations"][arrays.ARRAY] = indexes
    return body


def test_trials_take_turns_and_each_has_a_row():
    result = run(FOUR_CPUS, array("1-5:2%2", run_for="10s"))
    assert runs(result) == {"a-1": [(0, 10)], "a-3": [(0, 10)], "a-5": [(10, 20)]}
    assert result.notes == []


def test_an_array_without_a_limit_keeps_the_cluster_full():
    result = run(FOUR_CPUS, array("0-99", 2, run_for="10s"))
    assert (len(result.jobs), result.duration) == (100, 500)


def test_trials_that_got_no_job_are_noted():
    result = run(FOUR_CPUS, array("0-9%2", run_for="10s"), until=15)
    assert result.notes == ["Array default/a: 6 trial(s) got no Job, and are not counted."]
