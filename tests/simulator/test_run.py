"""What a simulation answers, on clusters small enough to work out by hand."""

import pytest

from pyroclast.api import names
from pyroclast.api.queue_gate import GATE
from sandbox.nodes.builder import node
from simulator.errors import InputError
from simulator.report.results import Placement
from simulator.run import simulate
from tests.e2e.harness import builders
from tests.simulator.runs import (
    EVICTING,
    FOUR_CPUS,
    job,
    later,
    priority,
    queue,
    run,
    runs,
    scenario,
    thing,
    work,
)


def test_a_gang_starts_when_room_comes_free():
    result = run(
        FOUR_CPUS,
        job("first", 3, cpu=1, run_for="100s"),
        job("second", 2, cpu=1, run_for="100s", after="10s"),
    )

    second = work(result, "second")
    assert runs(result) == {"first": [(0, 100)], "second": [(100, 200)]}
    assert (second.waited, second.fate, second.reason.cause) == (
        90,
        "completed",
        "NotEnoughResources",
    )
    assert (result.duration, result.summary.mean_wait, result.summary.p95_wait) == (200, 45, 90)
    assert result.use["cpu"] == (3 / 4 + 2 / 4) / 2
    assert (result.fragmented, result.fragmentation) == ("cpu", (1 / 4 + 2 / 4) / 2)
    assert sum(result.timeline.waiting) * result.timeline.step == pytest.approx(90)


@pytest.mark.parametrize("protocol", ["volcano", "hami"])
def test_slices_share_cards_and_leave_pieces(protocol):
    hami = {"nvidia.com/gpu": 1, "nvidia.com/gpumem": 6000}
    limits = hami if protocol == "hami" else builders.vgpu(6000)

    result = run(
        node("gpu", cards=1, card_memory=16000, protocol=protocol),
        *(job(f"j{index}", limits=limits, run_for="60s") for index in range(4)),
    )

    assert [each.started for each in result.jobs] == [0, 0, 60, 60]
    assert work(result, "j3").placements == {"j3-main-0": Placement("gpu", ["GPU-gpu-0"])}
    assert (next(iter(result.use.values())), result.fragmentation) == (0.75, 0.25)


def test_a_job_that_cannot_fit_says_why_and_holds_up_no_other():
    result = run(FOUR_CPUS, job("huge", cpu=8), job("small", cpu=1, run_for="5s"))

    huge = work(result, "huge")
    assert (huge.fate, huge.reason.cause, result.summary.unstarted) == (
        "never starts",
        "NeverFits",
        1,
    )
    assert "8" in huge.reason.message
    assert huge.reason.advice
    assert work(result, "small").runs == [(0, 5)]


def test_a_node_that_joins_later_ends_the_wait():
    result = run(FOUR_CPUS, later(node("big", cpu=8), "1h"), job("huge", cpu=8, run_for="1s"))

    assert work(result, "huge").started == 3600


def test_work_with_no_run_time_never_ends_unless_one_is_assumed():
    bodies = (FOUR_CPUS, job("first", cpu=4), job("second", cpu=4))

    endless, assumed = run(*bodies), run(*bodies, run_time=600)

    assert [each.fate for each in endless.jobs] == ["running", "never starts"]
    assert "--run-time" in endless.notes[0]
    assert (runs(assumed), assumed.notes) == ({"first": [(0, 600)], "second": [(600, 1200)]}, [])


def test_the_true_run_time_comes_before_the_declared_one():
    declared = {"runningEstimate": "1m"}

    result = run(
        FOUR_CPUS,
        job("true", run_for="10s", spec=declared),
        job("declared", spec=declared),
        job("deadline", activeDeadlineSeconds=30),
        run_time=999,
    )

    assert [each.finished for each in result.jobs] == [10, 60, 30]


def test_until_cuts_the_run_short():
    jobs = [job("a", cpu=4, run_for="1h"), job("b", cpu=4, run_for="1h"), job("c", after="2h")]

    result = run(FOUR_CPUS, *jobs, until=600)

    assert (result.cut_short, result.duration) == (True, 600)
    assert [each.fate for each in result.jobs] == ["running", "waiting"]


def test_an_evicted_job_starts_again_from_the_beginning():
    result = run(
        *(FOUR_CPUS, priority("high", 10)),
        job("low", 2, cpu=2, run_for="100s", terminate_for="5s"),
        job("urgent", cpu=4, run_for="10s", after="20s", spec={"priorityClassName": "high"}),
        configuration=EVICTING,
    )

    assert runs(result) == {"low": [(0, 25), (35, 135)], "urgent": [(25, 35)]}
    assert result.summary.evictions == 2


def test_stages_and_policies_are_the_job_controllers():
    stages = builders.job(
        "stages",
        builders.task("prepare", run_for="50s", start_after="10s"),
        builders.task("train", run_for="100s", fields={"dependsOn": {"name": ["prepare"]}}),
    )
    restart = {"maxRetry": 2, "policies": [{"event": "PodFailed", "action": "RestartJob"}]}

    result = run(FOUR_CPUS, stages, job("flaky", run_for="10s", exit_code=1, spec=restart))

    assert work(result, "stages").finished == 110
    assert (work(result, "flaky").fate, work(result, "flaky").finished) == ("failed", 20)


def test_plain_pods_and_groups_and_deployments_are_work_too():
    template = builders.template(cpu=1, schedulerName="volcano", restartPolicy="Always")
    web = thing("apps/v1", "Deployment", "web", spec={"replicas": 2, "template": template})
    web["metadata"]["annotations"] = {names.GROUP_MIN_MEMBER: "2"}

    result = run(
        *(FOUR_CPUS, web, builders.pod("alone", cpu=2, run_for="10s")),
        later(builders.pod_group("pair", 2), "1s"),
        *(later(builders.pod(f"pair-{n}", group="pair", cpu=1, run_for="5s"), "1s") for n in "01"),
        builders.pod("orphan", group="absent"),
        run_time=1,
    )

    assert runs(result) == {"web": [(0, 15)], "alone": [(0, 10)], "pair": [(10, 15)], "absent": []}
    assert (work(result, "web").fate, len(work(result, "web").placements)) == ("running", 2)
    assert work(result, "absent").reason.cause == "MissingPodGroup"


def test_an_evicted_pod_of_a_deployment_is_replaced():
    template = builders.template(cpu=4, schedulerName="volcano", restartPolicy="Always")

    result = run(
        *(FOUR_CPUS, priority("high", 10)),
        thing("apps/v1", "Deployment", "web", spec={"template": template}),
        job("urgent", cpu=4, run_for="10s", after="20s", spec={"priorityClassName": "high"}),
        configuration=EVICTING,
    )

    assert runs(result) == {"web": [(0, 20), (30, 30)], "urgent": [(20, 30)]}


def test_a_namespaces_quota_is_counted_as_pods_come_and_go():
    quota = thing("v1", "ResourceQuota", "small", spec={"hard": {"requests.cpu": 2}})
    elastic = job("elastic", 4, cpu=1, run_for="10s", after="1m", spec={"minAvailable": 1})
    elastic["spec"]["tasks"][0]["minAvailable"] = 1

    result = run(FOUR_CPUS, quota, *(job(n, 2, cpu=1, run_for="10s") for n in "ab"), elastic)

    assert runs(result) == {"a": [(0, 10)], "b": [(10, 20)], "elastic": [(60, 80)]}
    assert work(result, "b").reason.cause == "NamespaceQuota"


def test_a_late_quota_counts_the_pods_that_already_run():
    quota = later(thing("v1", "ResourceQuota", "small", spec={"hard": {"requests.cpu": 2}}), "5s")
    first, second = job("a", 2, cpu=1, run_for="20s"), job("b", cpu=1, run_for="5s", after="10s")

    assert runs(run(FOUR_CPUS, quota, first, second)) == {"a": [(0, 20)], "b": [(20, 25)]}


def test_new_claims_are_provisioned_but_missing_ones_are_not():
    def mounting(name, **volume):
        return job(name, run_for="1s", spec={"volumes": [{"mountPath": "/data", **volume}]})

    size = {"resources": {"requests": {"storage": "1Gi"}}}

    result = run(
        *(FOUR_CPUS, thing("v1", "PersistentVolumeClaim", "data", spec=size)),
        mounting("own", volumeClaim=size),
        mounting("shared", volumeClaimName="data"),
        mounting("missing", volumeClaimName="absent"),
    )

    assert runs(result) == {"own": [(0, 1)], "shared": [(0, 1)], "missing": []}
    assert "absent, which does not exist" in work(result, "missing").reason.message


@pytest.mark.parametrize(
    ("spec", "fate", "words"),
    [
        ({"queue": "reserch"}, "refused", "there is no queue 'reserch'"),
        ({"minAvailable": 5}, "refused", "spec.minAvailable"),
        ({"priorityClassName": "absent"}, "never starts", "there is no PriorityClass absent"),
    ],
)
def test_a_job_that_a_cluster_would_refuse_stops_no_other(spec, fate, words):
    result = run(FOUR_CPUS, queue("research"), job("bad", spec=spec), job("good", run_for="1s"))

    assert (work(result, "bad").fate, work(result, "good").fate) == (fate, "completed")
    assert words in work(result, "bad").reason.message


def test_queues_may_come_in_any_order_but_must_be_valid():
    tree = [queue("child", parent="parent"), queue("parent", capability={"cpu": 2})]
    jobs = [job(name, cpu=2, run_for="10s", spec={"queue": "child"}) for name in "ab"]

    assert run(FOUR_CPUS, *tree, *jobs).queues["child"].longest_wait == 10
    with pytest.raises(InputError, match=r"test\.yaml: Queue child: spec\.parent"):
        run(FOUR_CPUS, tree[0])


def test_a_scenario_can_be_run_again_with_the_same_result_and_shows_progress():
    made = scenario(
        FOUR_CPUS, *(job(f"j{n}", cpu=3, run_for="9s", after=f"{n}s") for n in range(3))
    )
    seen = []

    assert simulate(made, seen.append) == simulate(made)
    assert (seen[0], seen[-1]) == ((0, 0, 0, 1, 2), (27, 3, 0, 0, 0))


def test_pods_that_wait_behind_their_queues_gate_run_in_turn():
    gated = {
        "annotations": {GATE: "true", names.GROUP_QUEUE: "team"},
        "schedulingGates": [{"name": GATE}],
    }
    pods = (builders.pod(name, cpu=1, run_for="100s", **gated) for name in "ab")
    result = run(FOUR_CPUS, queue("team", capability={"cpu": "1"}), *pods)
    assert sorted(each.started for each in result.jobs) == [0, 100]
