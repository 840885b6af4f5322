"""Events, actions and time-outs. A scene keeps nothing between plans, as if always restarted."""

import pytest

from pyroclast.api import names
from tests.controllers.job.scene import Scene
from tests.controllers.objects import START, on, task

BOTH = ["worker-0", "worker-1"]


@pytest.mark.parametrize(
    ("action", "phases"),
    [
        ("AbortJob", ["Aborting", "Aborted"]),
        ("TerminateJob", ["Terminating", "Terminated"]),
        ("CompleteJob", ["Completing", "Completed"]),
    ],
)
def test_stopping_spares_finished_pods_and_waits_for_the_rest(action, phases):
    scene = Scene.running(policies=[on("PodFailed", action)])
    scene.linger = True
    assert scene.fail("worker-0").phases == phases[:1]
    assert (scene.deleted, scene.status.terminating, scene.group) == (["worker-1"], 1, None)
    status = scene.remove("worker-1").status
    assert scene.phases == phases
    assert (status.failed, status.terminating, status.version) == (1, 0, 1)
    said = f"{action} after PodFailed of pod train-worker-0, which exited with code 1"
    assert status.state.message.removesuffix(". 1 of its 2 pods failed") == said


def test_max_retry_counts_attempts_and_the_last_failure_stays():
    scene = Scene.running(policies=[on("*", "RestartJob")], maxRetry=3)
    for _ in range(3):
        scene.run().fail("worker-0")
    status = scene.status
    assert scene.phases == ["Restarting", "Pending", "Running"] * 2 + ["Restarting", "Failed"]
    assert (status.retry_count, status.version, status.failed, scene.groups_made) == (3, 3, 1, 3)
    assert status.state.reason == "RetriesExhausted"
    assert scene.pods["worker-0"].metadata.annotations[names.JOB_RETRY_COUNT] == "2"


def test_a_whole_restart_waits_for_the_old_pods():
    scene = Scene.running(policies=[on("PodFailed", "RestartJob")]).succeed("worker-1")
    scene.linger = True
    assert scene.fail("worker-0").remove("worker-0").created == []
    assert scene.remove("worker-1").created == BOTH


PARTITIONS = {"partitionPolicy": {"totalPartitions": 2, "partitionSize": 2}}


@pytest.mark.parametrize(
    ("action", "replaced"),
    [
        ("RestartPod", ["a-2"]),
        ("RestartPartition", ["a-2", "a-3"]),
        ("RestartTask", ["a-0", "a-1", "a-2", "a-3"]),
    ],
)
def test_a_targeted_restart_touches_only_its_scope(action, replaced):
    tasks = task("a", 4, **PARTITIONS), task("b", 1)
    scene = Scene.running(*tasks, policies=[on("*", action)], plugins={"ssh": []})
    steps = scene.set("a-2", "Failed").plan()
    assert (steps.remove_supplies, steps.delete_group, steps.patch_group) == (False, False, {})
    scene.settle().run()
    assert (sorted(scene.deleted), scene.created, scene.actions) == (replaced, replaced, [action])
    assert (scene.status.retry_count, scene.status.version, scene.groups_made) == (1, 0, 1)
    assert scene.phases == ["Restarting", "Pending", "Running"]


def test_restarting_a_partition_of_a_task_without_any_does_nothing():
    scene = Scene.running(policies=[on("PodFailed", "RestartPartition")]).fail("worker-0")
    assert (scene.phases, scene.deleted, scene.status.retry_count) == ([], [], 0)


@pytest.mark.parametrize(
    ("action", "times"), [("RestartJob", 1), ("RestartTask", 1), ("RestartPod", 2)]
)
def test_failures_met_together_spend_one_retry(action, times):
    scene = Scene.running(policies=[on("PodFailed", action)]).fail(*BOTH)
    assert (scene.actions, scene.created, scene.status.retry_count) == ([action] * times, BOTH, 1)


@pytest.mark.parametrize("action", ["RestartJob", "RestartPod"])
def test_a_crash_after_the_firing_is_stored_neither_loses_nor_repeats_it(action):
    scene = Scene.running(policies=[on("*", action)]).set("worker-0", "Failed")
    assert scene.store().urgent
    scene.store()
    assert (scene.settle().actions, scene.status.retry_count) == ([action], 1)
    assert scene.pods["worker-0"].status.phase == "Pending"


def test_task_policies_come_before_the_jobs_in_list_order():
    own = [{"exitCode": 3, "action": "TerminateJob"}, on("PodFailed", "CompleteJob")]
    for name, code, ending in (
        ("a-0", 3, "Terminated"),
        ("a-0", 4, "Completed"),
        ("b-0", 3, "Aborted"),
    ):
        scene = Scene.running(task("a", policies=own), task("b"), policies=[on("*", "AbortJob")])
        assert scene.fail(name, exit_code=code).job.phase == ending


@pytest.mark.parametrize("where", ["containerStatuses", "initContainerStatuses"])
def test_any_containers_exit_code_counts(where):
    ends = [{"state": {"terminated": {"exitCode": code}}} for code in (0, 42)]
    scene = Scene.running(policies=[{"exitCode": 42, "action": "AbortJob"}])
    assert scene.set("worker-0", "Failed", **{where: ends}).settle().job.phase == "Aborted"


def test_causes_missed_while_down_are_met_in_the_order_that_they_happened():
    policies = [on("TaskCompleted", "CompleteJob"), on("PodFailed", "RestartJob")]
    scene = Scene.running(task("a", 1), task("z", 1), policies=policies)
    for name, phase, second in (("z-0", "Succeeded", 10), ("a-0", "Failed", 20)):
        end = {"terminated": {"finishedAt": f"2027-01-15T08:00:{second}Z"}}
        scene.set(name, phase, containerStatuses=[{"state": end}])
    assert scene.wait(60).actions == ["CompleteJob"]


def test_task_completed_needs_every_replica():
    scene = Scene.running(task("a", policies=[on("TaskCompleted", "CompleteJob")]), task("b"))
    assert scene.succeed("a-0").actions == []
    assert (scene.succeed("a-1").job.phase, scene.status.succeeded) == ("Completed", 2)


@pytest.mark.parametrize(("limit", "actions"), [(3, ["AbortJob"]), (4, []), (-1, [])])
def test_task_failed_sums_container_restarts(limit, actions):
    scene = Scene.running(task(maxRetry=limit), policies=[on("TaskFailed", "AbortJob")])
    scene.set("worker-0", "Running", restarts=2).set("worker-1", "Running", restarts=1)
    assert scene.settle().actions == actions


EITHER = [on("PodFailed", "AbortJob"), on("PodEvicted", "RestartPod")]


def test_a_pod_that_fails_on_deletion_is_only_evicted():
    scene = Scene.running(policies=EITHER).terminate("worker-0").fail("worker-0")
    assert scene.actions == []
    assert scene.remove("worker-0").actions == ["RestartPod"]


def test_so_is_a_pod_whose_node_is_gone():
    collected = [{"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"}]
    scene = Scene.running(policies=EITHER).set("worker-0", "Failed", conditions=collected)
    assert scene.settle().remove("worker-0").actions == ["RestartPod"]


def test_unknown_fires_once_a_spell_also_after_a_restart():
    scene = Scene.running(policies=[on("Unknown", "RestartJob")])
    for _ in range(2):
        scene.run().remove("worker-0").judge("Unknown")
    assert scene.actions == ["RestartJob"] * 2


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_a_gap_that_a_finished_pod_left_is_not_unknown(phase):
    scene = Scene.running(policies=[on("Unknown", "RestartJob")]).set("worker-0", phase).settle()
    assert scene.remove("worker-0").judge("Unknown").actions == []


def test_unknown_with_a_timeout_is_called_off_by_recovery():
    scene = Scene.running(policies=[on("Unknown", "AbortJob", timeout="10s")]).remove("worker-0")
    assert scene.judge("Unknown").wait(9).judge("Running").wait(9).actions == []
    assert scene.judge("Unknown").wait(10).actions == ["AbortJob"]


def test_pod_pending_needs_a_timeout():
    assert Scene(policies=[on("*", "AbortJob")]).settle().wait(3600).actions == []


def test_pod_pending_runs_from_the_pods_creation():
    scene = Scene(policies=[on("PodPending", "RestartPod", timeout="1m")]).settle()
    assert scene.set("worker-0", "Running").wait(60).plan().wake_at == START + 61
    assert (scene.wait(1).actions, scene.deleted) == (["RestartPod"], ["worker-1"])
    assert scene.run().wait(3600).actions == ["RestartPod"]


@pytest.mark.parametrize(("recovers", "actions"), [(True, []), (False, ["RestartJob"])])
def test_an_evictions_timer_ends_when_the_replacement_runs(recovers, actions):
    scene = Scene.running(policies=[on("PodEvicted", "RestartJob", timeout="30s")])
    assert scene.remove("worker-0").wait(29).created == ["worker-0"]
    if recovers:
        scene.run()
    assert scene.wait(1).wait(60).actions == actions


def test_a_deferred_answer_holds_back_the_verdict():
    scene = Scene.running(task(replicas=1), policies=[on("PodFailed", "RestartPod", timeout="5s")])
    assert scene.fail("worker-0").wait(4).job.phase == "Running"
    assert scene.wait(1).created == ["worker-0"]


def test_an_action_ends_the_timers_in_its_scope():
    scene = Scene.running(policies=[on("PodFailed", "RestartTask", timeout="10s")])
    scene.fail("worker-0").wait(5).fail("worker-1").wait(5).run().wait(60)
    assert scene.actions == ["RestartTask"]


def test_a_released_pod_is_replaced_for_free():
    scene = Scene.running(policies=[on("*", "AbortJob")])
    scene.pods["worker-0"].metadata.annotations[names.RELEASED] = "the gang was not whole"
    scene.settle().judge("Unknown")
    assert (scene.created, scene.actions, scene.status.retry_count) == (["worker-0"], [], 0)
    scene.run().judge("Running").job.spec.tasks[0].replicas = 3
    assert scene.settle().judge("Unknown").actions == ["AbortJob"]


def test_a_released_pod_that_succeeds_before_it_is_deleted_is_not_run_again():
    scene = Scene.running()
    scene.pods["worker-0"].metadata.annotations[names.RELEASED] = "the gang was not whole"
    assert scene.store().delete_pods == [scene.pods["worker-0"]]
    scene.succeed("worker-0")
    assert (scene.deleted, scene.created, scene.status.succeeded) == ([], [], 1)


def test_a_refused_pod_is_replaced_ever_more_slowly_until_one_runs():
    scene = Scene.running(policies=[on("*", "AbortJob")])

    def pause():
        scene.set("worker-0", "Failed", reason="UnexpectedAdmissionError").settle()
        assert "worker-0" not in scene.pods
        seconds = scene.plan().wake_at - scene.now
        assert "worker-0" in scene.wait(seconds).pods
        return seconds

    assert [pause() for _ in range(9)] == [1, 2, 4, 8, 16, 32, 60, 60, 60]
    scene.run()
    assert pause() == 1
    assert (scene.actions, scene.status.retry_count, scene.status.failed) == ([], 0, 0)


def test_of_pods_that_fail_within_a_second_a_deferred_action_names_the_first():
    scene = Scene.running(task("a", 3), policies=[on("PodFailed", "TerminateJob", timeout="10s")])

    scene.fail("a-1", exit_code=9).fail("a-0").wait(11)

    assert scene.status.state.message.endswith("train-a-1, which exited with code 9")
