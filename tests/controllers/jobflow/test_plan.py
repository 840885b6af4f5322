import msgspec
import pytest

from controllers.jobflow.plan import Observed, plan
from controllers.jobflow.status import lacks_outcome
from controllers.jobflow.templates import template_key
from pyroclast.api.arrays import ARRAY
from pyroclast.api.job import Job
from pyroclast.api.jobflow import CREATED_BY_FLOW, CREATED_BY_TEMPLATE, JobFlow, JobTemplate
from pyroclast.api.meta import moment, parse

CONTAINER = {"name": "main", "image": "one", "args": ["a"], "env": [{"name": "A", "value": "1"}]}
TASK = {"name": "work", "replicas": 2, "template": {"spec": {"containers": [CONTAINER]}}}
SPEC = {"queue": "q", "maxRetry": 5, "tasks": [TASK]}


def step(name, *targets, probe=None, patch=None):
    return {"name": name, "dependsOn": {"targets": targets, "probe": probe}, "patch": patch}


def flow(*steps, name="f", **spec):
    metadata = {"name": name, "namespace": "n"}
    return parse({"metadata": metadata, "spec": {"flows": list(steps), **spec}}, JobFlow)


def job(name, phase, annotations=None, **pods):
    status = {"state": {"phase": phase}, "taskStatusCount": {"work": {"phase": pods}}}
    metadata = {"name": f"f-{name}", "namespace": "n", "annotations": annotations}
    return parse({"metadata": metadata, "spec": SPEC, "status": status}, Job)


def planned(given, *jobs, now=0, spec=SPEC, taken=False):
    template = spec and parse({"spec": spec}, JobTemplate)
    return plan(Observed(given, list(jobs), lambda _: template, lambda _: taken), now)


def recorded(given, *jobs, now=0):
    return msgspec.structs.replace(given, status=planned(given, *jobs, now=now).status)


def created(result):
    return [body["metadata"]["name"][2:] for body in result.create]


def diamond():
    return flow(step("a"), step("b", "a"), step("c", "a"), step("d", "b", "c"))


@pytest.mark.parametrize(
    ("phases", "starts", "phase"),
    [
        ({}, ["a"], "Pending"),
        ({"a": "Pending"}, [], "Pending"),
        ({"a": "Running"}, [], "Running"),
        ({"a": "Completed"}, ["b", "c"], "Running"),
        ({"a": "Completed", "b": "Completed", "c": "Aborted"}, [], "Running"),
        ({"a": "Completed", "b": "Failed"}, ["c"], "Failed"),
        (dict.fromkeys("abc", "Completed"), ["d"], "Running"),
        (dict.fromkeys("abcd", "Completed"), [], "Succeed"),
    ],
)
def test_steps_start_when_their_targets_complete(phases, starts, phase):
    result = planned(diamond(), *(job(*each) for each in phases.items()))
    assert (created(result), result.status.state.phase) == (starts, phase)


@pytest.mark.parametrize("completed", ["a", "b", "ab"])
def test_a_step_written_twice_starts_once_when_either_entry_is_ready(completed):
    twice = flow(step("a"), step("b"), step("c", "a"), step("c", "b"))
    jobs = [job(name, "Completed" if name in completed else "Running") for name in "ab"]
    assert created(planned(twice, *jobs)) == ["c"]


def test_completion_outlives_the_job():
    result = planned(recorded(diamond(), job("a", "Completed")))
    assert (created(result), result.status.completed_jobs) == (["b", "c"], ["f-a"])


def test_a_job_deleted_before_its_end_fails_the_flow_and_never_runs_again():
    result = planned(recorded(diamond(), job("a", "Running")))
    assert (created(result), result.status.terminated_jobs) == ([], ["f-a"])
    assert result.status.state.phase == "Failed"


def test_history_is_kept_and_an_unchanged_flow_needs_no_write():
    given = recorded(diamond(), job("a", "Running"), now=10)
    given = recorded(given, job("a", "Completed"), now=20)
    (entry,) = given.status.job_status_list
    assert [(s.state, s.start_timestamp, s.end_timestamp) for s in entry.running_histories] == [
        ("Running", moment(10), moment(20)),
        ("Completed", moment(20), None),
    ]
    assert planned(given, job("a", "Completed"), now=30).status == given.status


@pytest.mark.parametrize(("policy", "deleted"), [("retain", 0), ("delete", 1)])
def test_retain_policy(policy, deleted):
    given = flow(step("a"), jobRetainPolicy=policy)
    assert planned(given, job("a", "Failed")).delete == []
    assert len(planned(given, job("a", "Completed")).delete) == deleted


def test_a_patch_merges_tasks_containers_and_variables_by_name():
    container = {"name": "main", "args": ["b"], "env": [{"name": "B", "value": "2"}]}
    task = {"name": "work", "template": {"spec": {"containers": [container]}}}
    given = flow(step("a", patch={"jobSpec": {"tasks": [task], "minAvailable": 1}}))
    given.spec.flows[0].patch.job_spec["maxRetry"] = None
    (body,) = planned(given).create
    merged = CONTAINER | {"args": ["b"], "env": CONTAINER["env"] + container["env"]}
    assert body["spec"] == {
        "queue": "q",
        "minAvailable": 1,
        "tasks": [TASK | {"template": {"spec": {"containers": [merged]}}}],
    }


@pytest.mark.parametrize(
    ("task", "wanted", "pods", "starts"),
    [
        ("work", "Running", {"Running": 1, "Pending": 1}, []),
        ("work", "Running", {"Running": 1, "Succeeded": 1}, ["b"]),
        ("work", "Succeeded", {"Running": 1, "Succeeded": 1}, []),
        ("work", "Succeeded", {"Succeeded": 2}, ["b"]),
        ("other", "Running", {"Running": 2}, []),
    ],
)
def test_a_probe_starts_a_step_while_its_target_runs(task, wanted, pods, starts):
    probe = {"taskStatusList": [{"taskName": task, "phase": wanted}]}
    given = flow(step("a"), step("b", "a", probe=probe))
    assert created(planned(given, job("a", "Running", **pods))) == starts


@pytest.mark.parametrize(
    ("given", "options", "reason"),
    [
        (flow(step("a")), {"spec": None}, "TemplateMissing"),
        (flow(step("a")), {"taken": True}, "NameTaken"),
        (flow(step("a", "nowhere")), {}, "InvalidFlow"),
        (flow(step("a", "b"), step("b", "a")), {}, "InvalidFlow"),
        (flow(step("a", patch={"jobSpec": {"tasks": 3}})), {}, "InvalidFlow"),
    ],
)
def test_a_step_that_cannot_start_says_why(given, options, reason):
    result = planned(given, **options)
    assert (result.create, [each for each, _ in result.warnings]) == ([], [reason])


def test_a_job_with_a_ttl_has_no_finalizer_but_waits_until_its_outcome_is_recorded():
    given, done = flow(step("a")), job("a", "Failed")
    (body,) = planned(given, spec=SPEC | {"ttlSecondsAfterFinished": 0}).create

    assert "finalizers" not in body["metadata"]
    assert lacks_outcome(recorded(given, job("a", "Running")), done)
    assert not lacks_outcome(recorded(given, done), done)
    assert not lacks_outcome(flow(step("renamed")), done)


def test_an_origin_too_long_for_a_label_is_only_an_annotation():
    (body,) = planned(flow(step("a"), name="f" * 62)).create
    assert body["metadata"]["labels"] == {CREATED_BY_TEMPLATE: "n.a"}
    assert CREATED_BY_FLOW in body["metadata"]["annotations"]


@pytest.mark.parametrize(("origin", "key"), [("n.a.b", "n/a.b"), ("other.a", None), ("n", None)])
def test_a_job_counts_only_for_a_template_in_its_namespace(origin, key):
    assert template_key(job("a", "Running", {CREATED_BY_TEMPLATE: origin})) == key


def test_a_step_is_an_array_if_its_template_is():
    annotations = {ARRAY: "0-9%2", "note": "x"}
    template = parse({"metadata": {"annotations": annotations}, "spec": SPEC}, JobTemplate)
    (made,) = plan(Observed(flow(step("a")), [], lambda _: template, lambda _: False), 0).create
    assert made["metadata"]["annotations"].items() & annotations.items() == {(ARRAY, "0-9%2")}
