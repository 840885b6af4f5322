"""Jobs with `dependsOn`, under the real Job plan and the real engine."""

import pytest

from pyroclast.api.names import SUBMIT_AFTER
from sandbox.nodes.builder import node
from tests.e2e.harness import builders
from tests.e2e.harness.builders import task, vgpu
from tests.simulator.runs import EVICTING, FOUR_CPUS, job, priority, queue, run, work

ONE_CPU = {"cpu": 1}
ENDS_THE_JOB = [{"event": "TaskCompleted", "action": "CompleteJob"}]


def mpi(
    name, workers=2, *, minimum=None, pod=ONE_CPU, launcher=None, after="0s", delay="5s", **spec
):
    """The workers run until their launcher has."""
    fields = {"dependsOn": {"name": ["worker"]}, "policies": ENDS_THE_JOB}
    tasks = (
        task("master", fields=fields, run_for="10s", **launcher or pod),
        task(
            "worker", workers, fields={"minAvailable": minimum or workers}, start_after=delay, **pod
        ),
    )
    return builders.job(name, *tasks, annotations={SUBMIT_AFTER: after}, **spec)


def finished(result):
    return sorted(each.name for each in result.jobs if each.finished is not None)


@pytest.mark.parametrize(
    ("machine", "pod"),
    [(FOUR_CPUS, ONE_CPU), (node("node-0", cards=2), {"limits": vgpu(8192)})],
    ids=["cpu", "slices"],
)
@pytest.mark.parametrize("spec", [{}, {"minAvailable": 1, "plugins": {"ssh": []}}])
def test_two_jobs_workers_do_not_keep_both_launchers_out(machine, pod, spec):
    result = run(machine, mpi("a", pod=pod, **spec), mpi("b", pod=pod, **spec))
    assert finished(result) == ["a", "b"]
    assert work(result, "b").started >= work(result, "a").finished


def test_a_queues_capability_is_kept_for_the_launcher_too():
    jobs = [mpi(name, queue="q") for name in "ab"]
    assert finished(run(node("node-0"), queue("q", capability={"cpu": 4}), *jobs)) == ["a", "b"]


def test_pods_above_a_tasks_minimum_leave_room_for_the_later_stage():
    assert finished(run(FOUR_CPUS, mpi("a", 8, minimum=2))) == ["a"]


def test_the_room_is_kept_on_a_node_that_suits_the_launcher():
    nodes = node("node-0", cpu=2), node("node-1", cpu=2, labels={"login": "yes"})
    launcher = {"cpu": 2, "nodeSelector": {"login": "yes"}}
    result = run(*nodes, mpi("a", launcher=launcher), job("service", cpu=1, after="1s"))
    assert finished(result) == ["a"]


def test_another_queue_waits_two_minutes_at_most_for_a_stage_that_does_not_come():
    slow = mpi("slow", 3, delay="1h")
    other = job("other", cpu=1, run_for="10s", after="1s", spec={"queue": "q"})
    same = job("same", cpu=1, run_for="10s", after="1s")
    result = run(FOUR_CPUS, queue("q"), slow, other, same)
    assert work(result, "other").started == pytest.approx(120, abs=2)
    assert work(result, "same").started > 3600
    assert finished(result) == ["other", "same", "slow"]


def stage(name, previous=None, replicas=1, **pod):
    fields = {"dependsOn": {"name": [previous]}} if previous else {}
    return task(name, replicas, fields=fields, **pod)


@pytest.mark.parametrize("plugins", [{}, {"ssh": []}])
@pytest.mark.parametrize("first_takes", ["10s", "5m"])
def test_stages_that_cannot_run_together_run_one_after_the_other(plugins, first_takes):
    first = stage("first", None, 2, cpu=2, run_for=first_takes)
    second = stage("second", "first", cpu=4, run_for="10s")
    pipeline = builders.job("pipeline", first, second, plugins=plugins)
    assert finished(run(FOUR_CPUS, pipeline)) == ["pipeline"]


def urgent(after):
    return job("urgent", cpu=4, run_for="10s", after=after, spec={"priorityClassName": "high"})


def test_the_room_of_a_later_stage_is_preempted_with_its_job():
    bodies = FOUR_CPUS, priority("high", 9), mpi("slow", delay="1h"), urgent("5s")
    result = run(*bodies, configuration=EVICTING)
    assert work(result, "urgent").started < 60
    assert finished(result) == ["slow", "urgent"]


def test_an_evicted_job_keeps_no_room_for_its_later_stages():
    pipeline = builders.job(
        "pipeline",
        stage("a", cpu=3, run_for="5m", start_after="2s"),
        stage("b", "a", cpu=1, run_for="5s", start_after="2s"),
        stage("c", "b", cpu=2, run_for="5s", start_after="2s"),
    )
    other = job("other", cpu=3, run_for="10s", after="1000s")
    bodies = FOUR_CPUS, priority("high", 9), pipeline, urgent("60s"), other
    assert "other" in finished(run(*bodies, configuration=EVICTING, until=20000))


@pytest.mark.parametrize(
    "hopeless",
    [mpi("a", launcher={"cpu": 5}), mpi("a", 4, plugins={"mpi": []})],
    ids=["the launcher alone", "the launcher beside its workers"],
)
def test_a_job_whose_launcher_can_never_fit_does_not_start(hopeless):
    waiting = work(run(FOUR_CPUS, hopeless), "a")
    assert (waiting.started, waiting.reason.cause) == (None, "NeverFits")


@pytest.mark.parametrize(
    ("cpu", "capability", "cause"), [(4, 99, "NeverFits"), (99, 4, "ExceedsQueueCapability")]
)
def test_nor_does_one_whose_next_two_stages_can_never_start_together(cpu, capability, cause):
    tasks = stage("a", cpu=1), stage("b", "a", cpu=3), stage("c", "a", cpu=3)
    limited = queue("q", capability={"cpu": capability})
    result = run(node("node-0", cpu=cpu), limited, builders.job("j", *tasks, queue="q"))
    assert (work(result, "j").started, work(result, "j").reason.cause) == (None, cause)
