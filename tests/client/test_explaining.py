"""What `why` says of work that the scheduler does not hold back."""

from pyroclast.api.job import Job
from pyroclast.api.meta import parse
from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import PodGroup
from pyroclast.api.questions import Answer, GroupAnswer
from pyroclast.client.explaining import explain
from pyroclast.client.finder import Subject
from tests.e2e.harness.builders import job, pod, pod_group, task

RUNNING = parse(pod_group("train") | {"status": {"phase": "Running"}}, PodGroup)


def placed(phase, **container):
    status = {"phase": phase, "containerStatuses": [{"name": "main", **container}]}
    return parse(pod("p", nodeName="node-0") | {"status": status}, Pod)


def of_job(phase, pods, *tasks, **status):
    body = job("train", *tasks) | {"status": {"state": {"phase": phase}, **status}}
    return explain(Subject("Job train", RUNNING, job=parse(body, Job)), pods, Answer(), 0)


def of_pod(found):
    return explain(Subject("Pod p", None, pod=found), [found], Answer(), 0)


def test_a_failed_pod_gives_its_exit_code():
    failed = placed("Failed", state={"terminated": {"exitCode": 137, "reason": "OOMKilled"}})
    assert of_pod(failed).explanation == "Container main of pod p exited with code 137 (OOMKilled)."


def test_a_running_job_tells_of_a_container_that_keeps_crashing():
    crashing = placed("Running", restartCount=4, lastState={"terminated": {"exitCode": 2}})
    expected = "Container main of pod p exited with code 2, and has been restarted 4 times."
    assert of_job("Running", [crashing]).explanation == expected
    assert not of_job("Running", [placed("Running")]).explanation


def test_a_task_that_depends_on_another_is_not_said_to_wait_for_nothing():
    tasks = task("a"), task("b", fields={"dependsOn": {"name": ["a"]}})
    counts = {"a": {"phase": {"Running": 1}}}
    found = of_job("Running", [placed("Running")], *tasks, taskStatusCount=counts)
    assert found.state == "is Running in queue default (pods: 1 Running)"
    assert found.explanation == "Task b waits for task a to be ready (dependsOn)."


def test_a_restarting_job_says_that_its_old_pods_linger():
    assert of_job("Restarting", [], terminating=2).explanation == (
        "It waits for 2 old pods to terminate."
    )


def test_a_job_of_one_pod_that_has_not_started_is_put_in_the_singular():
    assert of_job("Pending", [placed("Pending")]).state.endswith(", and its pod has not started")


def test_a_pod_that_has_no_podgroup_yet_points_to_the_controllers():
    assert "check that the controllers are running" in of_pod(parse(pod("p"), Pod)).explanation


def test_a_group_whose_pods_failed_is_not_called_completed():
    failed = placed("Failed", state={"terminated": {"exitCode": 137}})
    for phase, words in (("Completed", "has ended"), ("Inqueue", "has no pod running")):
        group = parse(pod_group("train") | {"status": {"phase": phase}}, PodGroup)
        answer = Answer(groups={"train": GroupAnswer()})
        found = explain(Subject("Job train", group), [failed], answer, 0)
        assert found.state == f"{words} in queue default (pods: 1 Failed)"
        assert found.explanation.endswith("exited with code 137.")


def test_a_job_of_no_pods_says_so():
    assert of_job("Pending", [], task("a", 0)).explanation == "All its tasks have 0 replicas."
