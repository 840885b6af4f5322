"""The decisions of `wait` and `logs`."""

import json

import pytest

from pyroclast.api import names
from pyroclast.api.meta import parse
from pyroclast.api.pod import Pod
from pyroclast.client import InvalidError, JobInfo
from pyroclast.client.log_sources import Choice
from pyroclast.client.waiting import Wait


def job(phase="Running", uid="u"):
    tasks = [
        {"name": name, "replicas": replicas, "template": {"spec": {"containers": containers}}}
        for name, replicas, containers in (
            ("worker", 11, [{"name": "main"}]),
            ("master", 1, [{"name": "main"}, {"name": "side"}]),
        )
    ]
    status = {"state": {"phase": phase}}
    stored = {"metadata": {"uid": uid}, "spec": {"tasks": tasks}, "status": status}
    return JobInfo(json.dumps(stored).encode())


@pytest.mark.parametrize(
    ("phases", "options", "outcome"),
    [
        (["", "Running", "Restarting", "Completing"], {}, None),
        (["Running", "Completed", None], {}, "Completed"),
        (["Failed"], {}, "Failed"),
        (["Terminated"], {}, "Terminated"),
        (["Aborted"], {}, "Aborted"),
        (["Running", None], {}, "Deleted"),
        (["Running", "Failed"], {"goal": "Running"}, "Running"),
        (["Completed"], {"goal": "Running"}, "Completed"),
        (["Pending", "Failed"], {"goal": "Running"}, "Failed"),
        (["Aborting", "Aborted", "Restarting", "Completed"], {"resuming": True}, "Completed"),
        (["Aborted", "Running", "Aborted"], {"resuming": True}, "Aborted"),
        (["Failed"], {"resuming": True}, "Failed"),
    ],
)
def test_the_first_ending_settles_the_outcome(phases, options, outcome):
    wait = Wait(job(), **options)
    for phase in phases:
        wait.see(None if phase is None else job(phase))
    assert wait.outcome == outcome


def test_a_new_job_of_the_same_name_is_not_the_one_awaited():
    wait = Wait(job())
    wait.see(job("Completed", uid="other"))
    assert wait.outcome == "Deleted"


def pod(task, index, state=None, owner="u"):
    statuses = [{"name": name, "state": state or {"running": {}}} for name in ("main", "side")]
    metadata = {
        "name": f"{task}-{index}",
        "labels": {names.TASK_SPEC: task, names.TASK_INDEX: str(index)},
        "ownerReferences": [{"uid": owner, "controller": True}],
    }
    return parse({"metadata": metadata, "status": {"containerStatuses": statuses}}, Pod)


PODS = [
    pod("master", 0),
    pod("worker", 10),
    pod("worker", 2),
    pod("worker", 3, {"waiting": {"reason": "ErrImagePull"}}),
    pod("worker", 4, {"waiting": {"reason": "CrashLoopBackOff"}}),
    pod("worker", 5, owner="an earlier job"),
]


@pytest.mark.parametrize(
    ("choice", "labels", "single"),
    [
        ({}, ["worker-2", "worker-4", "worker-10", "master-0/main", "master-0/side"], False),
        ({"index": 2}, ["worker-2"], True),
        ({"tasks": ("master",), "container": "side"}, ["master-0"], True),
    ],
)
def test_which_logs_are_read(choice, labels, single):
    choice = Choice(job().model, **choice)
    assert [source.label for source in choice.sources(PODS)] == labels
    assert choice.is_single == single


@pytest.mark.parametrize(
    ("choice", "message"),
    [({"tasks": ("wrker",)}, "the Job has worker, master"), ({"index": 11}, "the index 11")],
)
def test_a_choice_that_cannot_match(choice, message):
    with pytest.raises(InvalidError, match=message):
        Choice(job().model, **choice)
