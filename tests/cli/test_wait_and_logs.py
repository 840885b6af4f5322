"""The decisions of `job wait` and `job logs`."""

import pytest

from cli.common import CliError
from cli.job_logs import Choice, for_terminal
from cli.job_wait import Goal, Wait
from pyroclast.api import names
from pyroclast.api.job import Job
from pyroclast.api.meta import parse
from pyroclast.api.pod import Pod


def job(phase="Running", uid="u"):
    tasks = [
        {"name": name, "replicas": replicas, "template": {"spec": {"containers": containers}}}
        for name, replicas, containers in (
            ("worker", 11, [{"name": "main"}]),
            ("master", 1, [{"name": "main"}, {"name": "side"}]),
        )
    ]
    status = {"state": {"phase": phase}}
    return parse({"metadata": {"uid": uid}, "spec": {"tasks": tasks}, "status": status}, Job)


@pytest.mark.parametrize(
    ("phases", "options", "code"),
    [
        (["", "Running", "Restarting", "Completing"], {}, None),
        (["Running", "Completed", None], {}, 0),
        (["Failed"], {}, 1),
        (["Terminated"], {}, 2),
        (["Aborted"], {}, 3),
        (["Running", None], {}, 4),
        (["Running", "Failed"], {"goal": Goal.RUNNING}, 0),
        (["Completed"], {"goal": Goal.RUNNING}, 0),
        (["Pending", "Failed"], {"goal": Goal.RUNNING}, 1),
        (["Aborting", "Aborted", "Restarting", "Completed"], {"resuming": True}, 0),
        (["Aborted", "Running", "Aborted"], {"resuming": True}, 3),
        (["Failed"], {"resuming": True}, 1),
    ],
)
def test_the_first_ending_settles_the_code(phases, options, code):
    wait = Wait(job(), **options)
    for phase in phases:
        wait.see(None if phase is None else job(phase))
    assert wait.code == code


def test_a_new_job_of_the_same_name_is_not_the_one_awaited():
    wait = Wait(job())
    wait.see(job("Completed", uid="other"))
    assert wait.code == 4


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
        (Choice(), ["worker-2", "worker-4", "worker-10", "master-0/main", "master-0/side"], False),
        (Choice(index=2), ["worker-2"], True),
        (Choice(("master",), container="side"), ["master-0"], True),
    ],
)
def test_which_logs_are_read(choice, labels, single):
    assert [source.label for source in choice.sources(job(), PODS)] == labels
    assert choice.is_single(job()) == single


@pytest.mark.parametrize(
    ("choice", "message"),
    [(Choice(("wrker",)), "the Job has worker, master"), (Choice(index=11), "the index 11")],
)
def test_a_choice_that_cannot_match(choice, message):
    with pytest.raises(CliError, match=message):
        choice.containers(job())


def test_a_log_may_colour_a_terminal_and_no_more():
    line = "\x1b[31mé\x1b[0m\t\x1b]0;title\x07\x9b\r\n".encode()
    assert for_terminal(line).decode() == "\x1b[31mé\x1b[0m\t\\x1b]0;title\\x07\\x9b\r\n"
