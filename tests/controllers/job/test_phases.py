"""A Job's life when no policy acts."""

import copy

import pytest

from controllers.job.plan import BATCH
from controllers.job.problem import Notice
from pyroclast.api.queue import ExtendedCluster, Queue, QueueSpec
from tests.controllers.job.scene import Scene
from tests.controllers.objects import START, task

BOTH = ["worker-0", "worker-1"]


def test_pods_wait_for_the_group_to_be_admitted():
    scene = Scene()
    scene.admitting = False
    scene.settle()
    assert (scene.phases, scene.created, scene.groups_made) == (["Pending"], [], 1)
    assert scene.judge("Inqueue").created == BOTH
    assert scene.status.pending == 2


def test_a_job_runs_completes_and_keeps_its_pods():
    scene = Scene(plugins={"svc": [], "hcclrank": []}).settle().run()
    assert scene.status.controlled_resources.keys() == {
        "plugin-svc",
        "pyroclast.io/record",
        "pyroclast.io/attempts",
    }
    scene.now += 65
    status = scene.succeed(*BOTH).status
    assert scene.phases == [c.status for c in status.conditions]
    assert scene.phases == ["Pending", "Running", "Completed"]
    assert (status.succeeded, status.version, status.running_duration) == (2, 1, "1m5s")
    assert status.task_status_count["worker"].phase == {"Succeeded": 2}
    assert (scene.group, scene.supplied, scene.deleted) == (None, "", [])
    assert "plugin-svc" not in status.controlled_resources


@pytest.mark.parametrize(
    ("tasks", "spec", "failing", "ending"),
    [
        ([task("a", 2)], {}, {"a-1"}, "Failed"),
        ([task("a", 2, minAvailable=1)], {}, {"a-1"}, "Completed"),
        ([task("a", 2)], {"minAvailable": 1}, {"a-1"}, "Completed"),
        ([task("a", 2, minAvailable=1), task("b", 1)], {}, {"b-0"}, "Failed"),
        ([task("a", 3)], {"minAvailable": 1, "minSuccess": 3}, {"a-0"}, "Failed"),
        ([task("a", 3)], {"minAvailable": 2}, {"a-0", "a-1"}, "Failed"),
    ],
    ids=["whole", "task-minimum", "job-minimum", "other-task", "min-success", "too-few"],
)
def test_the_verdict_once_all_have_finished(tasks, spec, failing, ending):
    scene = Scene.running(*tasks, **spec).fail(*failing)
    assert scene.job.phase == "Running"
    scene.succeed(*(scene.pods.keys() - failing))
    assert scene.job.phase == ending
    assert bool(scene.status.state.message) == bool(scene.status.failed)


def test_min_success_ends_the_job_early():
    scene = Scene.running(task(replicas=3), minSuccess=1).succeed("worker-1")
    assert (scene.job.phase, sorted(scene.deleted)) == ("Completed", ["worker-0", "worker-2"])


def test_only_a_new_phase_moves_the_transition_time():
    scene = Scene.running()
    scene.now += 100
    assert scene.succeed("worker-0").status.state.last_transition_time.timestamp() == START


def test_a_job_whose_pods_are_all_leaving_is_not_running():
    scene = Scene.running().terminate("worker-0").settle()
    assert scene.job.phase == "Running"
    assert scene.terminate("worker-1").settle().job.phase == "Pending"
    assert scene.remove(*BOTH).run().job.phase == "Running"
    assert [c.status for c in scene.status.conditions] == ["Pending", "Running"]


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_a_finished_pod_is_not_rerun_when_it_is_deleted(phase):
    scene = Scene.running().set("worker-0", phase).settle().remove("worker-0")
    assert scene.created == []
    assert scene.status.task_status_count["worker"].phase == {phase: 1, "Running": 1}


def test_nor_when_it_is_deleted_before_its_end_is_stored():
    scene = Scene.running().set("worker-0", "Succeeded")
    scene.departed = [scene.pods.pop("worker-0")]
    assert (scene.settle().created, scene.status.succeeded) == ([], 1)


def test_a_pod_that_exits_cleanly_on_deletion_has_not_succeeded():
    scene = Scene.running().terminate("worker-0").set("worker-0", "Succeeded").settle()
    assert scene.remove("worker-0").created == ["worker-0"]


def test_scaling_follows_the_spec_and_raises_no_event():
    scene = Scene.running(policies=[{"event": "*", "action": "AbortJob"}], plugins={"svc": []})
    edition = scene.supplied
    scene.job.spec.tasks[0].replicas = 3
    assert (scene.settle().created, scene.group.spec.min_member) == (["worker-2"], 3)
    assert scene.supplied != edition
    scene.linger = True
    scene.job.spec.tasks[0].replicas = 1
    assert sorted(scene.settle().deleted) == ["worker-1", "worker-2"]
    scene.job.spec.tasks[0].replicas = 2
    scene.settle().remove("worker-1", "worker-2").run()
    assert (sorted(scene.pods), scene.actions, scene.job.phase) == (BOTH, [], "Running")


def test_a_job_scaled_to_nothing_stays():
    scene = Scene.running()
    scene.job.spec.tasks[0].replicas = 0
    assert (scene.settle().pods, scene.job.phase) == ({}, "Running")


def test_a_deleted_group_is_made_again_under_running_pods():
    scene = Scene.running()
    scene.group = None
    assert (scene.settle().groups_made, scene.created, scene.deleted) == (2, [], [])


def test_the_reason_for_a_wait_is_shown_once_and_then_cleared():
    scene = Scene().settle().judge("Inqueue", "NotEnoughResources", "needs 2 cpu")
    state = scene.status.state
    assert (state.reason, state.message) == ("NotEnoughResources", "needs 2 cpu")
    assert scene.warnings == [("PodGroupPending", "needs 2 cpu")]
    assert scene.judge("Running").status.state.message == ""


def test_a_problem_is_shown_and_ends_nothing():
    problem = Notice("FailedCreate", "exceeded quota")
    steps = Scene().settle().plan(problem=problem)
    assert (steps.status.state.phase, steps.status.state.reason) == ("Pending", "FailedCreate")
    assert steps.warning == problem


def test_a_missing_queue_is_named():
    steps = Scene(queue="gone").plan(queue=None)
    assert (steps.create_group, steps.status.state.message) == (None, "Queue gone does not exist")


def test_a_queue_with_other_clusters_marks_the_job():
    queue = Queue(spec=QueueSpec(extend_clusters=[ExtendedCluster("east")]))
    assert Scene().plan(queue=queue).annotate_job == {"volcano.sh/job-forwarding": "true"}


@pytest.mark.parametrize(
    ("action", "expires"), [("CompleteJob", True), ("TerminateJob", True), ("AbortJob", False)]
)
def test_time_to_live(action, expires):
    scene = Scene.running(ttlSecondsAfterFinished=30).order(action)
    steps = scene.wait(29).plan()
    assert (steps.delete_job, steps.wake_at) == (False, START + 30 if expires else None)
    assert scene.wait(1).plan().delete_job == expires


def test_a_large_job_is_created_in_batches():
    scene = Scene(task(replicas=90_000), minAvailable=1)
    scene.group = Scene().settle().group
    scene.store()
    assert len(scene.plan().create_pods) == BATCH


def test_counts_can_wait_but_a_phase_cannot():
    scene = Scene().settle().set("worker-0", "Running")
    assert not scene.plan().urgent
    assert scene.set("worker-1", "Running").plan().urgent


def test_a_slot_is_stored_as_given_up_or_free_before_it_is_acted_on():
    scene = Scene.running(task(replicas=3, minAvailable=1))
    scene.job.spec.tasks[0].replicas = 2
    assert scene.plan().urgent
    del scene.settle().pods["worker-0"]
    assert scene.plan().urgent
    scene.linger = True
    del scene.settle().order("AbortJob").pods["worker-0"]
    assert not scene.plan().urgent


def test_a_phase_of_another_version_stops_nothing():
    scene = Scene.running()
    scene.status.state.phase = "Inqueue"
    assert (scene.settle().job.phase, scene.deleted) == ("Running", [])


def test_planning_leaves_what_it_reads_untouched():
    scene = Scene.running(policies=[{"event": "*", "action": "RestartJob"}], plugins={"ssh": []})
    scene.set("worker-0", "Failed")
    before = copy.deepcopy((scene.job, scene.pods, scene.group))
    assert scene.plan().status.retry_count == 1
    assert (scene.job, scene.pods, scene.group) == before
