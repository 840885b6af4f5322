"""The everyday verbs on an array."""

import json
from contextlib import closing

import pytest

from pyroclast.api import arrays
from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from pyroclast.client import JobFailedError
from pyroclast.client.following import Follower
from pyroclast.client.log_sources import Choice
from pyroclast.client.logs import LogReader
from tests.e2e.harness import builders


def sweep(indexes):
    task = builders.task(cpu=1)
    return builders.job("sweep", task, labels={"a": "b"}, annotations={arrays.ARRAY: indexes})


def test_an_array_from_waiting_to_a_retry(cluster, call, client, kubelet):
    cluster.create(builders.job("full", builders.task(cpu=8)))
    client.job("full").wait(60, until="Running")
    job = client.submit(sweep("1-3%2"))
    cluster.eventually(lambda: "so 1 more trial waits" in job.why().explanation and job.why().place)
    # The first two trials are created together, so either may be first in line.
    assert job.why().explanation.startswith(tuple(f"Its next trial, sweep-{n}, " for n in "12"))
    (row,) = call("pyroclast job list --short -l a=b").rows
    assert (row["Name"], row["Place"], row["Progress"]) == ("sweep", "1", "0/3")
    assert row["Reason"] == job.why().reason
    for line in ("pyroclast job list --trials", f"vcctl job list -n {cluster.namespace}"):
        assert [row["Name"] for row in call(line).rows] == ["full", "sweep", "sweep-1", "sweep-2"]
    assert "is not an array" in call("pyroclast job retry full --failed", check=False).error
    assert "retry its array, sweep" in call("pyroclast job retry sweep-1", check=False).error

    call("pyroclast job delete full")
    cluster.eventually(lambda: job.why().reason, "ArrayLimit")
    for index, code in ((1, 0), (2, 7), (3, 0)):
        kubelet.logs[f"sweep-{index}-main-0"] = b"%d\n" % index
        cluster.finish(f"sweep-{index}-main-0", code)
    ended = call("pyroclast job wait sweep --timeout 1m", check=False)
    assert (ended.code, ended.out) == (1, "job sweep is Failed: 1 of 3 trials failed: 2\n")
    with pytest.raises(JobFailedError) as raised:
        job.wait()
    assert list(raised.value.job.progress.failed_indexes) == [2]
    assert [(each.trial, each.exit_code or 0) for each in job.attempts()] == [
        (1, 0),
        (2, 7),
        (3, 0),
    ]
    assert call("pyroclast job list").rows[0]["Progress"] == "2/3,1-failed"
    for verb in ("why", "job view"):
        assert "pod sweep-2-main-0 exited with code 7" in call(f"pyroclast {verb} sweep").out
    (answer,) = json.loads(call("pyroclast why sweep -o json").out)["answers"]
    assert (answer["array"]["failedIndexes"], answer["array"]["succeeded"]) == ("2", 2)
    assert job.logs() == "".join(f"[sweep-{index}-main-0] {index}\n" for index in (1, 2, 3))
    assert "the array has 1-3" in call("pyroclast job logs sweep -i 0", check=False).error

    assert "add --failed" in call("pyroclast job retry sweep", check=False).error
    assert call("pyroclast job retry sweep --failed").out == "retry 1 trial of job sweep: 2\n"
    assert call("pyroclast job wait sweep --timeout 0", check=False).code == 124
    job.wait(60, until="Running")
    cluster.finish("sweep-2-main-0")
    assert str(job.wait(60).progress) == "3/3 done"
    assert job.retry() == []
    assert call("pyroclast job delete -l a=b").out == "delete job sweep successfully\n"


def test_following_one_trial_ends_with_that_trial(cluster, client, kubelet):
    kubelet.logs["sweep-1-main-0"] = b"mine\n"
    kubelet.later["sweep-1-main-0"].put(None)
    job = client.submit(sweep("0-1"))
    lines = job.logs(index=1, follow=True)
    assert next(lines) == "mine\n"
    cluster.finish("sweep-1-main-0")
    assert (list(lines), job.info().phase) == ([], "Running")


def test_following_after_a_retry_leaves_out_the_failed_run(cluster, client, kubelet):
    job = client.submit(sweep("0"))
    cluster.finish("sweep-0-main-0", 1)
    cluster.await_phase(JOBS, "sweep", "Failed")
    hold = {"metadata": {"finalizers": ["example.com/hold"]}}
    old = cluster.client.patch(PODS, cluster.get(PODS, "sweep-0-main-0"), hold)
    kubelet.logs["sweep-0-main-0"] = b"old\n"
    job.retry()
    reader = LogReader(job._cluster, job.last_seen, Choice(job.last_seen.model), pytest.fail)
    with closing(Follower(reader)) as follower:
        cluster.eventually(lambda: job.why().reason, "TrialTerminating")
        kubelet.logs["sweep-0-main-0"] = b"new\n"
        kubelet.later["sweep-0-main-0"].put(None)
        cluster.client.patch(PODS, old, {"metadata": {"finalizers": None}})
        assert next(follower.lines()) == b"[sweep-0-main-0] new\n"


def test_a_copy_of_a_trial_is_an_ordinary_job(cluster, call, client, kubelet):
    job = client.submit(sweep("0-2%1"))
    job.wait(60, until="Running")
    copy = client.job("sweep-0").info().manifest
    copy["metadata"]["name"] = "debug"
    client.submit(copy).wait(60, until="Running")
    assert [each.name for each in client.jobs()] == ["debug", "sweep"]
    assert [each.name for each in job.trials()] == ["sweep-0"]
    assert [row["Name"] for row in call("pyroclast pod list --job sweep").rows] == [
        "sweep-0-main-0"
    ]
    cluster.finish("sweep-0-main-0")
    cluster.await_phase(JOBS, "sweep-1", "Running")

    call("pyroclast job delete sweep-0")
    for verb in ("why", "job view", "job logs", "job wait", "job delete"):
        gone, later = (call(f"pyroclast {verb} sweep-{n}", check=False).error for n in (0, 2))
        assert "trial 0 of array sweep has succeeded, and its Job was deleted" in gone
        assert "trial 2 of array sweep has no Job yet" in later
    assert "not found" in call("pyroclast job view sweep-3", check=False).error


def test_only_its_array_resumes_a_held_trial(cluster, call, client):
    job = client.submit(sweep("0"))
    cluster.eventually(lambda: cluster.get(JOBS, "sweep").status.state.reason)
    job.suspend()
    cluster.await_phase(JOBS, "sweep", "Aborted")
    assert "pyroclast why sweep -n" in client.job("sweep-0").why().advice
    assert "resume array sweep" in call("pyroclast job resume sweep-0", check=False).error
