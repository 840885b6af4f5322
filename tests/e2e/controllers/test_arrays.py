import pytest

from pyroclast.api import arrays, submitter
from pyroclast.api.core import RESOURCE_QUOTAS
from pyroclast.api.job import JOBS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.storage import VOLUME_CLAIMS
from tests.e2e.controllers.steps import await_reason, order
from tests.e2e.examples.seen import EXAMPLES, Seen
from tests.e2e.harness.builders import job, task


def array(name, indexes, *tasks, **spec):
    return job(name, *tasks, annotations={arrays.ARRAY: indexes}, **spec)


def running(cluster):
    return sorted(name for name, phase in cluster.phases().items() if phase == "Running")


def await_progress(cluster, name, text):
    cluster.eventually(lambda: str(arrays.progress(cluster.get(JOBS, name))), text)


def test_trials_take_turns_and_only_the_failed_one_is_run_again(cluster):
    cluster.add_node()
    made = cluster.create(array("a", "1-3%2", ttlSecondsAfterFinished=3600))
    await_progress(cluster, "a", "0/3 done, 2 running")
    assert sorted(cluster.phases(JOBS)) == ["a", "a-1", "a-2"]
    assert cluster.group_of("a") is None
    pod = cluster.kubectl("get", "pod", "a-2-main-0", "-o=jsonpath={.spec.containers[0].env}")
    assert pod.stdout == '[{"name":"PYROCLAST_ARRAY_INDEX","value":"2"}]'
    user = made.metadata.annotations[submitter.USER]
    assert cluster.group_of("a-1").metadata.annotations[submitter.USER] == user
    for index, code in ((1, 0), (2, 7), (3, 0)):
        cluster.finish(f"a-{index}-main-0", code)
    failed = cluster.await_phase(JOBS, "a", "Failed")
    assert failed.status.state.message == "1 of 3 trials failed: 2"

    before = {each.metadata.uid for each in cluster.list(JOBS)}
    assert not arrays.has_ended(cluster.client.patch(JOBS, failed, arrays.retry_patch(failed)))
    await_progress(cluster, "a", "2/3 done, 1 running")
    cluster.client.patch(JOBS, failed, arrays.retry_patch(failed))
    cluster.finish("a-2-main-0")
    cluster.await_phase(JOBS, "a", "Completed")
    new = [each for each in cluster.list(JOBS) if each.metadata.uid not in before]
    assert [each.metadata.name for each in new] == ["a-2"]


def test_suspend_resume_and_terminate_reach_the_trials(cluster):
    cluster.add_node()
    made = cluster.create(array("a", "0-9%2", task(replicas=2), ttlSecondsAfterFinished=0))
    await_progress(cluster, "a", "0/10 done, 2 running")
    order(cluster, JOBS, made, "AbortJob")
    cluster.await_phase(JOBS, "a", "Aborted")
    assert cluster.pods() == []
    cluster.annotate(JOBS, "a", {arrays.ARRAY: "0-9%1"})
    order(cluster, JOBS, made, "ResumeJob")
    cluster.eventually(lambda: running(cluster), ["a-0-main-0", "a-0-main-1"])
    assert cluster.get(JOBS, "a-1").phase == "Aborted"
    order(cluster, JOBS, made, "TerminateJob")
    cluster.eventually(lambda: cluster.list(JOBS) + cluster.list(POD_GROUPS) + cluster.pods(), [])


def test_an_array_says_what_holds_it_up_and_then_goes_on(cluster):
    cluster.add_node()
    other = cluster.create(job("a-0"))
    claim = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    cluster.create(array("a", "0", volumes=[{"mountPath": "/out", "volumeClaim": claim}]))
    assert "Job a-0 exists" in await_reason(cluster, "a", "NameTaken")
    hard = {"count/jobs.batch.volcano.sh": "0"}
    body = {"metadata": {"name": "none"}, "spec": {"hard": hard}}
    quota = cluster.create(body, RESOURCE_QUOTAS)
    cluster.eventually(lambda: cluster.get(RESOURCE_QUOTAS, "none").status.hard)
    cluster.client.delete(JOBS, other)
    assert "Cannot create trial a-0" in await_reason(cluster, "a", "FailedCreate")
    cluster.client.delete(RESOURCE_QUOTAS, quota)
    (volume,) = cluster.eventually(lambda: cluster.get(JOBS, "a-0")).spec.volumes
    assert cluster.get(VOLUME_CLAIMS, volume.volume_claim_name).metadata.controller.name == "a"


@pytest.mark.parametrize("hard", [{"count/jobs.batch.volcano.sh": "2"}, {"count/pods": "1"}])
def test_finished_trials_make_room_under_a_quota(cluster, hard):
    cluster.add_node()
    cluster.create({"metadata": {"name": "few"}, "spec": {"hard": hard}}, RESOURCE_QUOTAS)
    cluster.eventually(lambda: cluster.get(RESOURCE_QUOTAS, "few").status.used)
    cluster.create(array("a", "0-1%1", task(run_for="0s")))
    assert cluster.await_phase(JOBS, "a", "Completed").status.succeeded == 2


def test_a_backlog_of_lower_priority_does_not_get_in_between_two_trials(cluster):
    cluster.add_node(cpu=1)
    cluster.add_priority_class("high", 100, preemptionPolicy="Never")
    cluster.create(array("a", "0-1%1", task(cpu=1), priorityClassName="high"))
    cluster.await_phase(JOBS, "a-0", "Running")
    cluster.create(job("low", task(cpu=1)))
    await_reason(cluster, "low", "NotEnoughResources")
    cluster.finish("a-0-main-0")
    cluster.eventually(lambda: running(cluster), ["a-1-main-0"])
    cluster.finish("a-1-main-0")
    cluster.await_phase(JOBS, "low", "Running")


def test_the_example_gives_its_trials_their_index(cluster):
    cluster.add_node()
    cluster.kubectl("apply", "--validate=true", "-f", EXAMPLES / "array.yaml")
    cluster.eventually(lambda: cluster.pods("seeds-3"))
    assert Seen(cluster, "seeds-3-main-0").unset == set()
