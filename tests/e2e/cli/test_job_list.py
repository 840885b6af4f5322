"""`job list` and `job delete`, and `why` of a CronJob."""

import json
import subprocess
import sys

from pyroclast.api.cronjob import CRON_JOBS
from pyroclast.api.job import JOBS
from pyroclast.client import places
from tests.e2e.cli.test_jobs import VOLCANO_COLUMNS
from tests.e2e.harness import builders

RELEASED_WIDE = f"{VOLCANO_COLUMNS} Queue Priority Scheduler Age Reason Submitter"


def test_places_and_reasons_cost_one_question_for_each_queue(cluster, call, client, monkeypatch):
    cluster.add_node(cpu=4)
    cluster.add_queue("other")
    cluster.create(builders.job("full", builders.task(cpu=4)))
    cluster.await_phase(JOBS, "full", "Running")
    gpus = builders.task(replicas=2, cpu=1, limits={"nvidia.com/gpu": 4})
    for name in "abc":
        cluster.create(builders.job(name, builders.task(cpu=1), labels={"team": name}))
    cluster.create(builders.job("gpus", gpus, queue="other"))
    expected = {"a": 1, "b": 2, "c": 3, "full": None, "gpus": 1}
    cluster.eventually(lambda: {job.name: job.place for job in client.jobs(places=True)}, expected)

    asked, ask = [], places.ask
    monkeypatch.setattr(places, "ask", lambda *args: (asked.append(args[1].queue), ask(*args))[1])
    rows = {row["Name"]: row for row in call("pyroclast job list --short").rows}
    assert asked == ["default", "other"]
    assert " ".join(rows["a"]) == "Name Phase Queue Submitter GPUs Age Place Reason Exit"
    assert [(row["Place"], row["GPUs"]) for row in rows.values()] == [
        *(("1", "0"), ("2", "0"), ("3", "0"), ("<none>", "0"), ("1", "8"))
    ]
    assert rows["b"]["Reason"] == client.job("b").why().reason

    # A watch asks at intervals. A change in one queue must not cost another its places.
    monkeypatch.setattr(places, "_REST", 10**6)
    every, lines = client.jobs(), places.Places(client._cluster, client.namespace)
    for name in ("a", "gpus", "b"):
        changed = client.job(name).last_seen
        lines.fill([changed], every)
        assert changed.place == expected[name]

    assert " ".join(call("pyroclast job list").rows[0]) == VOLCANO_COLUMNS
    assert (
        " ".join(call("pyroclast job list -o wide").rows[0]) == f"{RELEASED_WIDE} GPUs Place Exit"
    )
    volcanos = call(f"vcctl job list -o wide -n {cluster.namespace}")
    assert " ".join(volcanos.rows[0]) == RELEASED_WIDE
    assert [row["Name"] for row in call("pyroclast job list -l team -l team!=b").rows] == ["a", "c"]
    assert call("pyroclast job list -l 'a in b'", check=False).error.startswith("--labels: ")


def test_deleting_several(cluster, call, client):
    for name in "abcde":
        cluster.create(builders.job(name, labels={"team": "x" if name in "cd" else "y"}))
    for flags in ("", "-l ''", "-l ' '", "-l ,", "--mine -l ''", "--mine ''", "--mine -N ''"):
        assert call(f"pyroclast job delete {flags}", check=False).error
    assert "not both" in call("pyroclast job delete a -l team=x", check=False).error
    assert call("pyroclast job delete -l team=z").out.startswith("No Job matches team=z in")
    assert len(client.jobs()) == 5

    several = call("pyroclast job delete a absent b a", check=False)
    assert several.out == "delete job a successfully\ndelete job b successfully\n"
    assert several.error.startswith('absent: jobs.batch.volcano.sh "absent" not found')
    assert len(call("pyroclast job delete -l team=x").out.splitlines()) == 2
    assert [job.name for job in client.jobs()] == ["e"]


def test_watching_prints_a_row_for_each_change(cluster, kubeconfig):
    cluster.add_node()
    cluster.create(builders.job("unwatched"))
    command = [sys.executable, "-m", "cli", "job", "list", "--short", "-w", "--selector", "j"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watching:
        try:
            rows = (line.split()[:2] for line in watching.stdout)
            assert next(rows) == ["Name", "Phase"]
            job = cluster.create(builders.job("j"))
            assert next(rows) == ["j", "Pending"]
            assert ["j", "Running"] in rows
            cluster.client.delete(JOBS, job)
            assert ["j", "Deleted"] in rows
        finally:
            watching.terminate()


def test_why_of_a_cron_job(cluster, call):
    template = {"spec": builders.job("")["spec"]}
    for name, spec in {
        "often": {"schedule": "@every 1s", "concurrencyPolicy": "Forbid"},
        "paused": {"schedule": "@daily", "suspend": True},
    }.items():
        body = {"metadata": {"name": name}, "spec": spec | {"jobTemplate": template}}
        cluster.create(body, CRON_JOBS)
    paused = call("pyroclast why cronjob/paused").out
    assert paused.startswith(f"CronJob {cluster.namespace}/paused is suspended.\n")
    (active,) = cluster.eventually(lambda: cluster.get(CRON_JOBS, "often").status.active)
    cron, job = json.loads(call("pyroclast why often -o json").out)["answers"]
    assert (cron["state"], job["subject"]) == (
        "has 1 active Job",
        f"Job {cluster.namespace}/{active.name}",
    )


def test_exit_codes_of_jobs_that_have_ended(cluster, call):
    cluster.add_node()
    for name, code in (("bad", 7), ("good", 0)):
        cluster.create(builders.job(name, builders.task(run_for="0s", exit_code=code)))
    cluster.create(builders.job("running"))
    cluster.eventually(
        lambda: [row["Exit"] for row in call("pyroclast job list --short").rows],
        ["7", "0", "<none>"],
    )
