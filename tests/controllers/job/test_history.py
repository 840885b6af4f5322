"""What a Job remembers of its attempts."""

import random
from collections import Counter

import pytest

from controllers.job.history_limits import MOST_BYTES
from pyroclast.api import evictions, names, outcomes
from pyroclast.api.attempts import HISTORY_KEY, read_history
from pyroclast.api.evictions import Evictor, Note
from pyroclast.api.meta import moment, rfc3339
from pyroclast.gpus.annotations import HAMI, VOLCANO
from tests.controllers.job.scene import Scene
from tests.controllers.objects import START, on, task

HIGH = Evictor("q", "Job", "high")


def attempts(scene):
    return read_history(scene.status).attempts


def ends(scene):
    return [(each.reason, each.counts) for each in attempts(scene)]


def exited(code, reason="Error", message="", name="main", at=START):
    end = {"exitCode": code, "reason": reason, "message": message, "finishedAt": rfc3339(at)}
    return {"name": name, "state": {"terminated": end}}


def disrupted(reason, message=""):
    return [{"type": "DisruptionTarget", "status": "True", "reason": reason, "message": message}]


PREEMPTED = disrupted("PreemptionByScheduler", evictions.evicted_message("preempt", HIGH))


def evict(scene, name, conditions=PREEMPTED):
    scene.set(name, "Running", conditions=conditions)
    scene.departed.append(scene.pods.pop(name))
    return scene


@pytest.mark.parametrize(
    ("plugin", "text"),
    [
        (VOLCANO, "GPU-a,NVIDIA,1024,0:GPU-b,NVIDIA,1024,0:"),
        (HAMI, "GPU-a,NVIDIA,9,0:;GPU-b,N,9,0:;"),
    ],
)
def test_a_finished_pod_leaves_its_times_node_gpus_and_message(plugin, text):
    scene = Scene(task("a", 1)).settle()
    scene.pods["a-0"].metadata.annotations[plugin.assigned] = text
    scene.set("a-0", "Running", startTime=rfc3339(START + 5)).wait(10)
    (running,) = attempts(scene)
    assert (running.nodes, running.gpus, running.ended) == (["node"], ["GPU-a", "GPU-b"], None)

    last = [exited(0, "Completed", "loss 0.1", at=START + 60)]
    scene.set("a-0", "Succeeded", startTime=rfc3339(START + 5), containerStatuses=last).wait(90)

    (attempt,) = attempts(scene.remove("a-0"))
    assert (attempt.started, attempt.ended) == (moment(START + 5), moment(START + 60))
    assert (attempt.number, attempt.reason, attempt.exit_code) == (1, "Completed", 0)
    (run,) = attempt.pods
    assert (run.node, run.gpus, run.message) == ("node", ["GPU-a", "GPU-b"], "loss 0.1")


def test_gpus_without_ids_are_counted():
    container = {"name": "a", "resources": {"limits": {"nvidia.com/gpu": "2"}}}
    scene = Scene.running(task("a", 2, pod={"containers": [container]})).succeed("a-0", "a-1")
    (attempt,) = attempts(scene)
    assert (attempt.gpus, attempt.gpu_count, attempt.pods[0].gpu_count) == ([], 4, 2)


FAILURES = {
    "137": ({"containerStatuses": [exited(137)]}, "Error", "PodsFailed", "exited with code 137"),
    "oom": (
        {"containerStatuses": [exited(137, "OOMKilled")]},
        "OOMKilled",
        "PodsFailed",
        "ran out of memory (OOMKilled, exit code 137)",
    ),
    "deadline": (
        {"containerStatuses": [exited(137)], "reason": "DeadlineExceeded"},
        "DeadlineExceeded",
        "DeadlineExceeded",
        "ran past its activeDeadlineSeconds (DeadlineExceeded)",
    ),
    "kubelet-evicts": ({"reason": "Evicted"}, "Evicted", "PodsFailed", "was evicted"),
    "not-the-sidecar": (
        {"containerStatuses": [exited(2, at=START + 1)], "initContainerStatuses": [exited(143)]},
        "Error",
        "PodsFailed",
        "exited with code 2",
    ),
    "just-before-an-eviction": (
        {"containerStatuses": [exited(2)], "conditions": PREEMPTED},
        "Error",
        "PodsFailed",
        "exited with code 2",
    ),
}


@pytest.mark.parametrize("deleted", [False, True], ids=["seen", "deleted-unseen"])
@pytest.mark.parametrize(("status", "reason", "state", "said"), FAILURES.values(), ids=FAILURES)
def test_failures_are_told_apart(status, reason, state, said, deleted):
    scene = Scene.running(task("a", 1)).set("a-0", "Failed", **status)
    if deleted:
        scene.status.controlled_resources |= outcomes.entry(scene.pods.pop("a-0"), scene.status)

    (attempt,) = attempts(scene.settle())

    assert (attempt.reason, attempt.culprit.node) == (reason, "node")
    assert scene.status.state.reason == state
    assert scene.status.state.message.endswith(f"it needs 1. Pod train-a-0 {said}")


@pytest.mark.parametrize(
    ("conditions", "reason", "by"),
    [
        (PREEMPTED, "Preempted", HIGH),
        (disrupted("PreemptionByScheduler", "default-scheduler: preempting"), "Preempted", None),
        (disrupted("EvictionByEvictionAPI"), "Evicted", None),
        (disrupted("DeletionByTaintManager"), "NodeLost", None),
        (disrupted("DeletionByPodGC"), "NodeLost", None),
        ([], "Deleted", None),
    ],
)
def test_a_gang_that_loses_its_pods_one_by_one_is_one_attempt(conditions, reason, by):
    scene = Scene.running(task("a", 2))
    evict(scene, "a-0", conditions).settle()
    evict(scene, "a-1", conditions).settle().run()

    assert ends(scene) == [(reason, {reason: 2}), ("", {})]
    assert attempts(scene)[0].evicted_by == by


def test_a_move_a_release_and_a_refusal():
    scene = Scene.running(task("a", 1))
    for said in (evictions.moved_message("defrag", HIGH, "n"), "its gang was late"):
        scene.pods["a-0"].metadata.annotations[names.RELEASED] = said
        scene.settle().run()
    scene.set("a-0", "Failed", reason="OutOfcpu", message="no room").settle()

    assert [(each.phrase, each.message) for each in attempts(scene)] == [
        ("was moved to make room for Job high of queue q", ""),
        ("was given up by the scheduler", "its gang was late"),
        ("was refused by kubelet", "OutOfcpu: no room"),
    ]


def test_a_move_for_no_other_work_gives_its_cause():
    scene, said = Scene.running(task("a", 1)), evictions.moved_message("shuffle", "it is hot", "n")
    scene.pods["a-0"].metadata.annotations[names.RELEASED] = said
    first = attempts(scene.settle())[0]
    assert (first.phrase, first.message) == ("was moved", said)


def test_a_pod_that_succeeds_before_it_can_be_moved_ran_once():
    scene = Scene.running(task("a", 1))
    scene.pods["a-0"].metadata.annotations[names.RELEASED] = "to be replaced"
    scene.store()
    assert ends(scene.succeed("a-0")) == [("Completed", {"Completed": 1})]


def test_a_suspension_ends_an_attempt_and_waiting_is_none():
    scene = Scene(task("a", 2)).settle().order("AbortJob").order("ResumeJob")
    assert HISTORY_KEY not in scene.status.controlled_resources
    scene.run().order("AbortJob").order("ResumeJob").run().succeed("a-0", "a-1")
    assert ends(scene) == [("Suspended", {"Suspended": 2}), ("Completed", {"Completed": 2})]


def test_each_retry_names_the_pod_that_caused_it():
    scene = Scene.running(task("a", 3), policies=[on("PodFailed", "RestartJob")])
    for index in range(3):
        scene.run().fail(f"a-{index}", exit_code=10 + index)

    assert [(a.culprit.index, a.exit_code) for a in attempts(scene)] == [(0, 10), (1, 11), (2, 12)]
    assert scene.status.state.message == (
        "No retry is left of 3. RestartJob after PodFailed of pod train-a-2,"
        " which exited with code 12"
    )


def test_a_container_that_keeps_crashing_is_the_cause():
    scene = Scene.running(task("a", 1), policies=[on("TaskFailed", "TerminateJob")])
    looping = {"name": "main", "restartCount": 3, "lastState": exited(137, "OOMKilled")["state"]}
    scene.set("a-0", "Running", containerStatuses=[looping | {"state": {"running": {}}}]).settle()
    (attempt,) = attempts(scene)
    assert (attempt.reason, attempt.culprit.restarts) == ("OOMKilled", 3)


@pytest.mark.parametrize("ending", ["by-counts", "by-command"])
def test_a_job_that_completes_with_failed_pods_says_how_many(ending):
    scene = Scene.running(task("a", 4, minAvailable=1), minAvailable=1).fail("a-0", "a-2")
    scene.succeed("a-1", "a-3") if ending == "by-counts" else scene.order("CompleteJob")

    assert scene.job.phase == "Completed"
    assert scene.settle().status.state.message.endswith("2 of its 4 pods failed")
    assert [run.index for run in attempts(scene)[0].pods if run.exit_code] == [0, 2]


def test_the_schedulers_note_tells_of_one_eviction_that_no_controller_saw():
    scene = Scene.running(task("a", 2)).wait(5)
    note = Note.of(int(scene.now), HIGH, ["train-a-0"])
    scene.group.metadata.annotations |= evictions.with_notes(scene.group, [note])

    scene.remove("a-0").run().wait(5).remove("a-0", "a-1")

    runs = [(run.reason, run.evicted_by) for run in attempts(scene)[0].pods]
    assert runs == [("Preempted", HIGH), ("Deleted", None), ("Deleted", None)]


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "[]",
        '{"attempts":[{"ended":"2027-01-01T00:00:00"}]}',
        '{"attempts":[{"cause":7,"number":1}]}',
    ],
)
def test_a_damaged_history_stops_nothing(text):
    scene = Scene.running(task("a", 1))
    scene.status.controlled_resources[HISTORY_KEY] = text
    scene.group.metadata.annotations[evictions.NOTES] = text
    assert ends(scene.remove("a-0")) == [("Deleted", {"Deleted": 1})]


def test_a_job_from_before_histories_is_not_written_to_until_something_happens():
    for scene in (Scene.running(task()), Scene.running(task("a", 1)).fail("a-0")):
        del scene.status.controlled_resources[HISTORY_KEY]
        assert scene.plan().status == scene.status


def test_a_huge_job_keeps_its_first_cause_within_the_limit():
    scene = Scene(task("a", 5000), policies=[on("PodFailed", "TerminateJob")])
    scene.settle()
    for index, (name, pod) in enumerate(scene.pods.items()):
        last = [exited(1, message="\x1b" * 4090 + "Error", at=START + (index != 4321) - 9)]
        scene.set(name, "Failed", containerStatuses=last)
        pod.spec.node_name = f"{index:n>253}"
        pod.metadata.annotations[VOLCANO.assigned] = f"{index:G>64},NVIDIA,1,0:"
    scene.store()

    (attempt,) = attempts(scene)
    assert len(scene.status.controlled_resources[HISTORY_KEY].encode()) <= MOST_BYTES
    assert (attempt.culprit.index, attempt.node_count, attempt.gpu_count) == (4321, 5000, 5000)
    assert len(attempt.pods) + attempt.pods_left_out == 5000
    assert attempt.message.endswith("Error")
    assert len(attempt.message) + attempt.message_left_out == 4095


def test_a_thousand_retries_keep_the_first_attempt_and_the_latest():
    scene = Scene(task("a", 1), maxRetry=1000, policies=[on("PodFailed", "RestartPod")])
    while scene.job.phase != "Failed":
        if "a-0" in scene.pods and not scene.pods["a-0"].finished:
            scene.set("a-0", "Failed", containerStatuses=[exited(1, message="é" * 2048)])
        scene.carry_out(scene.store())
        assert len(scene.status.controlled_resources.get(HISTORY_KEY, "").encode()) <= MOST_BYTES

    history = read_history(scene.status)
    first, *latest = (each.number for each in history.attempts)
    assert (first, latest) == (1, list(range(1001 - len(latest), 1001)))
    assert len(latest) >= 5
    assert history.left_out == {"Error": 999 - len(latest)}


def test_entries_of_deleted_pods_stay_small_while_no_controller_takes_them():
    scene = Scene.running(task("a", 200))
    for name in list(scene.pods):
        scene.set(name, "Failed", containerStatuses=[exited(137, "OOMKilled", "x" * 4096)])
        scene.status.controlled_resources |= outcomes.entry(scene.pods.pop(name), scene.status)

    assert sum(map(len, scene.status.controlled_resources.values())) < 32 * 1024 + 200 * 200
    assert ends(scene.settle()) == [("OOMKilled", {"OOMKilled": 200})]


@pytest.mark.parametrize("action", ["RestartJob", "RestartTask", "RestartPod"])
@pytest.mark.parametrize("seed", range(8))
def test_every_run_is_recorded_once_wherever_the_controller_is_killed(seed, action):
    chance = random.Random(seed)
    scene = Scene(task("a", 3), maxRetry=99, policies=[on("PodFailed", action)]).settle()
    ran = {}
    for _ in range(60):
        name = chance.choice([*scene.pods, None])
        pod = scene.pods.get(name)
        counted = scene.status.terminating == 0 and scene.plan().status == scene.status
        if pod and not pod.spec.node_name and scene.status.terminating == 0:
            scene.set(name, "Running")
            ran[pod.metadata.uid] = name
        elif pod and pod.status.phase == "Running" and len(attempts(scene)) < 15:
            if chance.random() < 0.3 and counted:
                del scene.pods[name]
            else:
                scene.set(name, "Failed", exit_code=1)
        match chance.choice(["killed before the write", "killed after it", "lives"]):
            case "killed after it":
                scene.store()
            case "lives":
                scene.carry_out(scene.store())
    scene.order("TerminateJob")

    recorded = Counter(f"a-{run.index}" for each in attempts(scene) for run in each.pods)
    assert recorded == Counter(ran.values())
    assert all(each.ended for each in attempts(scene))


def test_of_pods_that_end_in_one_second_the_first_to_be_reported_comes_first():
    scene = Scene.running(task("a", 2))
    for name, version in (("a-1", "99"), ("a-0", "100")):
        scene.set(name, "Failed", containerStatuses=[exited(1)])
        scene.pods[name].metadata.resource_version = version
    (attempt,) = attempts(scene.settle())
    assert [run.index for run in attempt.pods] == [1, 0]
