"""A Job's PodGroup, and the stages of `dependsOn`."""

import pytest

from controllers.job.blueprint import Blueprint
from pyroclast.api import names
from pyroclast.api.podgroup import GroupCondition, Verdict
from pyroclast.api.stages import FIRST_STAGE, LATER_STAGES, decode_stages
from tests.controllers.job.scene import Scene
from tests.controllers.objects import job, task

HIGH = {"priorityClassName": "high"}


def after(*tasks, **fields):
    return {"dependsOn": {"name": list(tasks)} | fields}


def test_the_group_of_a_job():
    annotations = {"a": "1", "kubectl.kubernetes.io/last-applied-configuration": "{}"}
    partitions = {"totalPartitions": 3, "partitionSize": 2, "minPartitions": 2}
    scene = Scene(
        task(replicas=6, cpu="500m", partitionPolicy=partitions),
        metadata={"labels": {"team": "x"}, "annotations": annotations},
        queue="research",
        networkTopology={"mode": "soft"},
        **HIGH,
    )
    body = scene.plan().create_group
    assert (body["metadata"]["name"], body["metadata"]["labels"]) == ("train-j1", {"team": "x"})
    assert body["metadata"]["annotations"].keys() == {"a", names.TEMPLATE_HASH, FIRST_STAGE}
    assert body["status"] == {"phase": "Pending"}
    assert body["spec"] == {
        "minMember": 4,
        "minTaskMember": {"worker": 4},
        "queue": "research",
        "priorityClassName": "high",
        "minResources": {"count/pods": "4", "cpu": "2", "pods": "4", "requests.cpu": "2"},
        "networkTopology": {"mode": "soft"},
        "subGroupPolicy": [
            {
                "name": "worker",
                "labelSelector": {"matchLabels": {names.TASK_SPEC: "worker"}},
                "matchLabelKeys": [names.PARTITION_ID],
                "subGroupSize": 2,
                "minSubGroups": 2,
            }
        ],
    }


@pytest.mark.parametrize(("size", "cpu"), [(2, "20"), (4, "22"), (5, "32"), (6, "33")])
def test_min_resources_take_the_highest_ranked_pods(size, cpu):
    tasks = task("a", 3, minAvailable=2), task("b", 3, cpu="10", minAvailable=2, pod=HIGH)
    body = Scene(*tasks, minAvailable=size).plan(priorities={"high": 9}).create_group
    assert body["spec"]["minResources"]["cpu"] == cpu


def test_another_spelling_of_a_quantity_causes_no_write():
    scene = Scene.running()
    scene.group.spec.min_resources["cpu"] = "2000m"
    del scene.pods["worker-0"]
    assert scene.plan().patch_group == {}


def test_the_minimum_rises_with_each_stage():
    scene = Scene(task("a", 2), task("b", 3, **after("a")), task("c", 1, **after("b"))).settle()
    assert (scene.created, scene.group.spec.min_task_member) == (["a-0", "a-1"], {"a": 2})
    scene.set("a-0", "Succeeded").set("a-1", "Running", ready=False).settle()
    assert scene.group.spec.min_member == 2
    steps = scene.set("a-1", "Running").plan()
    assert (steps.patch_group["spec"]["minMember"], len(steps.create_pods)) == (5, 3)
    assert scene.settle().run().run().group.spec.min_member == 6
    assert scene.job.phase == "Running"


def test_the_group_describes_the_later_stages():
    launcher = task("master", 1, cpu="3", pod={"nodeSelector": {"a": "b"}}, **after("worker"))
    body = Scene(task("worker", 2), launcher).plan().create_group
    (stage,) = decode_stages(body["metadata"]["annotations"][LATER_STAGES])
    spec = stage.template.spec
    assert (stage.task, stage.pods, stage.beside) == ("master", 1, [])
    assert (spec.node_selector, spec.containers[0].resources.requests) == ({"a": "b"}, {"cpu": "3"})


def test_a_later_stage_is_described_with_its_topology_policy():
    launcher = task("master", 1, topologyPolicy="restricted", **after("worker"))
    body = Scene(task("worker", 2), launcher).plan().create_group
    (stage,) = decode_stages(body["metadata"]["annotations"][LATER_STAGES])
    assert stage.template.metadata.annotations == {"volcano.sh/numa-topology-policy": "restricted"}


@pytest.mark.parametrize(
    ("tasks", "spec", "described"),
    [
        ([task("a", 2), task("b", 3), task("c", 1, **after("a"))], {}, {"a": 2, "b": 3}),
        ([task("a", 200)], {"minAvailable": 4}, {"a": 4}),
        ([task("a", 200)], {}, {"a": 1}),
        ([task("a", 2), task("b", 3)], {"minAvailable": 1}, {}),
    ],
)
def test_the_group_describes_the_pods_that_it_cannot_start_without(tasks, spec, described):
    annotations = Scene(*tasks, **spec).plan().create_group["metadata"]["annotations"]
    stages = decode_stages(annotations.get(FIRST_STAGE, "[]"))
    assert {stage.task: stage.pods for stage in stages} == described


def test_a_running_group_of_an_earlier_release_is_not_written_to_describe_its_pods():
    scene = Scene.running()
    del scene.group.metadata.annotations[FIRST_STAGE]
    assert scene.plan().patch_group == {}


@pytest.mark.parametrize(("plugins", "minimum"), [({"mpi": []}, 2), ({"ssh": []}, 2), ({}, 1)])
def test_the_workers_that_a_launcher_waits_for_start_together(plugins, minimum):
    ends_it = [{"event": "TaskCompleted", "action": "CompleteJob"}]
    tasks = task("worker", 2), task("master", 1, policies=ends_it, **after("worker"))
    body = Scene(*tasks, minAvailable=1, plugins=plugins).plan().create_group
    assert body["spec"]["minMember"] == minimum


def test_a_job_creates_no_more_pods_than_the_scheduler_allows():
    scene = Scene(task(replicas=10)).settle()
    scene.pods.clear()
    for limit, status, pods in (("3", "True", 3), ("6", "True", 6), ("", "False", 10)):
        scene.group.status.conditions = [GroupCondition(Verdict.PODS_LIMITED, status, limit)]
        assert len(scene.settle().pods) == pods


def test_a_stage_may_have_the_room_of_the_one_that_is_done():
    scene = Scene(task("a", 2, cpu="4"), task("b", 1, cpu="8", **after("a"))).settle().run()
    assert scene.group.spec.min_resources["cpu"] == "16"
    spec = scene.succeed("a-0", "a-1").group.spec
    assert (spec.min_member, spec.min_resources["cpu"]) == (3, "8")


def test_a_success_in_a_placed_gang_causes_no_write():
    assert Scene.running().set("worker-0", "Succeeded").plan().patch_group == {}


@pytest.mark.parametrize(("iteration", "starts"), [("any", True), ("all", False), ("", False)])
def test_any_or_all_of_several(iteration, starts):
    last = task("c", 1, **after("a", "b", iteration=iteration))
    scene = Scene(task("a", 1), task("b", 1), last).settle().succeed("a-0")
    assert ("c-0" in scene.pods) == starts


def test_a_stage_that_can_never_start_fails_the_job():
    scene = Scene(task("a", 1), task("b", 1, **after("a"))).settle().fail("a-0")
    assert (scene.job.phase, scene.status.state.reason) == ("Failed", "DependencyFailed")


def test_members_that_can_never_be_bound_leave_the_minimum():
    scene = Scene.running(task(replicas=4)).succeed("worker-0")
    assert scene.group.spec.min_member == 4
    spec = scene.remove("worker-0").fail("worker-1").group.spec
    assert (spec.min_member, spec.min_task_member) == (2, {"worker": 2})


def digest(*tasks):
    return Blueprint(job(*tasks)).group_annotations[names.TEMPLATE_HASH]


def test_the_template_hash_ignores_names_and_commands():
    renamed = task("other")
    renamed["template"]["spec"]["containers"][0] |= {"command": ["x"], "image": "y"}
    assert digest(renamed) == digest(task(cpu="1000m"))


def test_the_template_hash_tells_apart_what_fits_differently():
    typed = task()
    typed["template"]["metadata"] = {"annotations": {"nvidia.com/use-gputype": "A100"}}
    lent = task()
    lent["template"]["metadata"] = {"annotations": {names.REVOCABLE_ZONE: "*"}}
    variants = [task(), task(replicas=3), task(cpu="2"), typed, lent] + [
        task(pod=each)
        for each in (
            {"nodeSelector": {"a": "b"}},
            {"tolerations": [{"key": "a"}]},
            {"affinity": {"podAffinity": {}}},
        )
    ]
    assert len({digest(each) for each in variants}) == len(variants)


@pytest.mark.parametrize(
    ("declared", "deadlines", "estimate"),
    [("90s", [5, 5], "1m30s"), ("", [5, 70], "1m10s"), ("", [5, None], None)],
)
def test_the_running_estimate(declared, deadlines, estimate):
    tasks = [task(f"t{at}", pod={"activeDeadlineSeconds": s}) for at, s in enumerate(deadlines)]
    annotations = Blueprint(job(*tasks, runningEstimate=declared)).group_annotations
    assert annotations.get(names.RUNNING_ESTIMATE) == estimate
