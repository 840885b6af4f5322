"""Outcomes that the webhook stored, for pods that went while no controller ran."""

from pyroclast.api import names, outcomes
from tests.controllers.job.scene import Scene
from tests.controllers.objects import task


def delete(scene, name):
    scene.status.controlled_resources |= outcomes.entry(scene.pods.pop(name), scene.status)
    return scene


def test_an_outcome_is_counted_in_the_write_that_removes_it():
    scene = delete(Scene.running(task("a", 2)).set("a-0", "Succeeded"), "a-0")

    status = scene.store().status

    assert (status.succeeded, outcomes.deleted_pods(status)) == (1, [])
    assert scene.settle().created == []


def test_a_failure_that_was_counted_already_spends_no_second_retry():
    scene = Scene.running(task("a", 2), policies=[{"exitCode": 3, "action": "RestartPod"}])
    scene.set("a-0", "Failed", exit_code=3).store()

    delete(scene, "a-0").settle()

    assert (scene.status.retry_count, scene.created) == (1, ["a-0"])


def test_a_pod_that_failed_with_its_node_is_still_an_eviction():
    scene = Scene.running(task("a", 2))
    lost = [{"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"}]

    delete(scene.set("a-0", "Failed", conditions=lost), "a-0").settle()

    assert (scene.status.failed, scene.created) == (0, ["a-0"])


def test_a_pod_that_succeeded_after_the_scheduler_gave_it_up_is_not_run_again():
    scene = Scene.running(task("a", 2))
    scene.pods["a-0"].metadata.annotations[names.RELEASED] = "never whole"
    scene.store()

    delete(scene.set("a-0", "Succeeded"), "a-0").settle()

    assert (scene.status.succeeded, scene.created) == (1, [])


def test_an_unreadable_entry_is_dropped():
    scene = Scene.running(task("a", 2))
    scene.status.controlled_resources[f"{outcomes.KEY_PREFIX}train-a-0"] = "{"

    assert not any(outcomes.KEY_PREFIX in key for key in scene.settle().status.controlled_resources)
    assert scene.status.running == 2


def test_a_ttl_waits_for_the_jobs_flow():
    scene = Scene.running(task("a", 1), ttlSecondsAfterFinished=0).succeed("a-0")

    assert (scene.plan(may_expire=False).delete_job, scene.plan().delete_job) == (False, True)
