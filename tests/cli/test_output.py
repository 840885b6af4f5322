"""What the commands print, from given objects."""

import json
from datetime import UTC, datetime

import pytest

from cli.job_view import job_lines
from cli.output import Column, Format, age, dump, show
from cli.pods import pod_status
from cli.queues import tree_rows
from pyroclast.api.documents import read_documents
from pyroclast.api.job import Job
from pyroclast.api.meta import parse
from pyroclast.api.pod import Pod
from pyroclast.api.queue import Queue

COLUMNS = [
    Column("Name", lambda job: job.metadata.name),
    Column("Queue", lambda job: job.spec.queue, wide=True),
]


def test_cells_are_never_empty_and_never_steer_the_terminal(capsys):
    show([{"metadata": {"name": "[red]\x1b\n"}}], Job, COLUMNS, Format.WIDE)
    assert capsys.readouterr().out == "Name          Queue\n[red]\\x1b\\n   <none>\n"


def test_an_unreadable_object_hides_no_other(capsys):
    jobs = [{"metadata": {"name": "bad"}, "spec": {"tasks": 1}}, {"metadata": {"name": "good"}}]
    show(jobs, Job, COLUMNS, None)
    out, err = capsys.readouterr()
    assert out == "Name\ngood\n"
    assert err.startswith("Warning: cannot read bad: ")


def test_an_empty_list(capsys):
    show([], Job, COLUMNS, None)
    assert capsys.readouterr().out == "No resources found\n"
    show([], Job, COLUMNS, Format.JSON)
    assert json.loads(capsys.readouterr().out)["items"] == []


@pytest.mark.parametrize("output", [Format.JSON, Format.YAML])
def test_a_dump_reads_back_unchanged(capsys, output):
    texts = ["yes", "0o7", "0644", "2026-01-02", "1.0", "", "a\r\nb\n", "\x1b\x9b", "é😀", "<<"]
    whole = {"unknown": {text: text for text in texts}, "numbers": [1, 0.5, None, True]}
    dump(whole, output)
    assert read_documents(capsys.readouterr().out) == [whole]


def test_yaml_quotes_what_kubectl_would_not_read_as_text(capsys):
    dump({"values": ["y", "N", "1e3", "089"]}, Format.YAML)
    assert capsys.readouterr().out == "values:\n- 'y'\n- 'N'\n- '1e3'\n- '089'\n"


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (-5, "0s"),
        (119, "119s"),
        (120, "2m"),
        (200, "3m20s"),
        (601, "10m"),
        (3 * 3600 + 60, "3h1m"),
        (47 * 3600, "47h"),
        (50 * 3600, "2d2h"),
        (9 * 86400 + 3600, "9d"),
    ],
)
def test_age(seconds, text):
    assert age(datetime.fromtimestamp(0, UTC), now=seconds) == text


def tree(parents, top=""):
    queues = [
        parse({"metadata": {"name": name}, "spec": {"parent": parent}}, Queue)
        for name, parent in parents.items()
    ]
    return [label for label, _ in tree_rows(queues, top)]


def test_the_tree():
    parents = {"z": "", "root": "", "a": "root", "a2": "a", "a1": "a", "z1": "z"}
    assert tree(parents) == ["root", "├── a", "│   ├── a1", "│   └── a2", "└── z", "    └── z1"]
    assert tree(parents, "a") == ["a", "├── a1", "└── a2"]


def test_the_tree_shows_orphans_and_loops_once():
    parents = {"root": "", "lost": "gone", "a": "b", "b": "a", "me": "me"}
    assert tree(parents) == ["root", "lost", "a", "└── b", "me"]


RUNNING = {"running": {}}
DONE = {"terminated": {"reason": "Completed"}}


@pytest.mark.parametrize(
    ("phase", "init", "main", "word"),
    [
        ("Pending", [], [], "Pending"),
        ("Pending", [DONE, RUNNING], [{"waiting": {"reason": "PodInitializing"}}], "Init:1/2"),
        ("Pending", [DONE], [{"waiting": {"reason": "ErrImagePull"}}], "ErrImagePull"),
        ("Failed", [{"terminated": {"exitCode": 3}}], [], "Init:ExitCode:3"),
        ("Running", [], [DONE, RUNNING], "Running"),
        ("Succeeded", [], [DONE], "Completed"),
        ("Failed", [], [DONE, {"terminated": {"reason": "OOMKilled"}}], "OOMKilled"),
    ],
)
def test_pod_status(phase, init, main, word):
    status = {
        "phase": phase,
        "initContainerStatuses": [{"state": state} for state in init],
        "containerStatuses": [{"state": state} for state in main],
    }
    pod = parse({"spec": {"initContainers": [{} for _ in init]}, "status": status}, Pod)
    assert pod_status(pod) == word


def test_view_shows_unknown_fields_and_one_phase():
    job = {
        "apiVersion": "v",
        "kind": "Job",
        "metadata": {"name": "a", "namespace": "b", "labels": {"teamName": "x\x1b"}},
        "spec": {"tasks": [{"futureField": True, "name": "w"}], "script": "one\ntwo\n"},
        "status": {
            "state": {"phase": "Running"},
            "taskStatusCount": {"w": {"phase": {"Running": 2}}},
        },
    }
    assert list(job_lines(job)) == [
        "Name:\ta",
        "Namespace:\tb",
        "Labels:",
        "  teamName:\tx\\x1b",
        "Annotations:\t<none>",
        "API Version:\tv",
        "Kind:\tJob",
        "Metadata:\t<none>",
        "Spec:",
        "  Tasks:",
        "    Name:\tw",
        "    Future Field:\ttrue",
        "  Script:\tone",
        "    two",
        "Status:",
        "  State:",
        "    Phase:\tRunning",
        "  Pods By Task:",
        "    w:\t2 Running",
    ]
