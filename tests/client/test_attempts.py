"""A Job's history in a terminal, and as data."""

from pyroclast.api.meta import rfc3339
from pyroclast.client.attempts import attempt_data, attempt_lines
from tests.controllers.job.scene import Scene
from tests.controllers.job.test_history import evict, exited
from tests.controllers.objects import START, job, on, task


def test_a_job_that_has_not_run_has_no_lines():
    assert attempt_lines(job()) == []
    assert attempt_data(job()) == {"attempts": [], "attemptsLeftOut": {}}


def test_a_preemption_and_a_failure_whose_message_stays_text():
    scene = Scene(task("a", 1)).settle()
    scene.set("a-0", "Running", startTime=rfc3339(START)).wait(1).wait(59)
    evict(scene, "a-0").settle()
    scene.set("a-0", "Running", startTime=rfc3339(START + 70)).settle()
    last = [exited(137, "OOMKilled", "\x1b[2Jgone\r\nAttempt 3:\u202e\n", at=START + 90)]
    scene.set("a-0", "Failed", startTime=rfc3339(START + 70), containerStatuses=last).wait(40)

    assert attempt_lines(scene.job) == [
        "Attempt 1: pod train-a-0 was preempted by Job high of queue q.",
        "  Time: 2027-01-15T08:00:00Z to 2027-01-15T08:01:00Z (1m0s)",
        "  Nodes: node",
        "Attempt 2: pod train-a-0 ran out of memory (OOMKilled, exit code 137).",
        "  Time: 2027-01-15T08:01:10Z to 2027-01-15T08:01:30Z (20s)",
        "  Nodes: node",
        "  Message:",
        "  | \\x1b[2Jgone",
        "  | Attempt 3:\\u202e",
    ]
    first, second = attempt_data(scene.job)["attempts"]
    assert first["evictedBy"] == {"kind": "Job", "name": "high", "queue": "q"}
    assert (first["exitCode"], second["exitCode"], second["pod"]) == (None, 137, "train-a-0")
    assert second["pods"][0]["ended"] == rfc3339(START + 90)


def test_what_is_left_out_is_counted():
    scene = Scene.running(task("a", 20), maxRetry=30, policies=[on("PodFailed", "RestartJob")])
    for _ in range(22):
        scene.run().fail("a-7")

    full, brief = attempt_lines(scene.job), attempt_lines(scene.job, brief=True)

    assert full[0] == "Left out: 2 attempts (2 Error)."
    assert "  Pods that ended: 19 Restarted, 1 Error; 3 not listed" in full
    assert brief[0] == "19 earlier attempts: see `pyroclast job view train -n ml`."
    assert brief[1] == "Attempt 20: pod train-a-7 exited with code 1."
    assert len(brief) == 13
