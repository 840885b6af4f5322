import pytest

from admission.settings import Settings
from pyroclast.api import names, policy
from pyroclast.api.submitter import GROUPS, USER
from tests.admission.reviews import Facts, problems, queue, review
from tests.e2e.harness.builders import job, pod_group, task

ORG = {
    policy.ALLOWED_GROUPS: 'research, "CN=ml,OU=labs"',
    policy.ALLOWED_USERS: "guest",
    policy.MAX_RUN_TIME: "1h",
    policy.MAX_PRIORITY: "normal",
}
FACTS = Facts(
    [queue("org", annotations=ORG), queue("team", parent="org")],
    templates={"a": job("", queue="team")["spec"]},
)
MEMBER = {"facts": FACTS, "user_groups": ["research"]}


def cron(**spec):
    template = {"spec": job("", queue="team", **spec)["spec"]}
    return {"metadata": {"name": "c"}, "spec": {"schedule": "@daily", "jobTemplate": template}}


def flow(**spec):
    step = {"name": "a", "patch": {"jobSpec": spec}}
    return {"metadata": {"name": "f"}, "spec": {"flows": [step]}}


WORK = {
    "jobs": lambda **spec: job("j", queue="team", **spec),
    "cronjobs": cron,
    "jobflows": flow,
    "podgroups": lambda **spec: pod_group("g", queue="team", **spec),
}


@pytest.mark.parametrize("kind", WORK)
def test_only_members_of_every_ancestor_may_submit(kind):
    def refusal(**who):
        return " ".join(problems(f"/{kind}/validate", WORK[kind](), facts=FACTS, **who).values())

    assert "user 'ada' is not among the users and groups that queue 'org' allows" in refusal()
    assert refusal(user_groups=["CN=ml"])
    assert not refusal(user="guest")
    assert not refusal(user_groups=["other", "CN=ml,OU=labs"])


def test_claiming_a_group_does_not_help_but_a_cron_jobs_run_has_its_submitters():
    body = job("j", queue="team", annotations={USER: "ada", GROUPS: "research"})
    assert "spec.queue" in problems("/jobs/validate", body, facts=FACTS)
    assert not problems("/jobs/validate", body, facts=FACTS, user=Settings().controllers_user)


def test_an_operators_group_needs_its_namespace_to_be_listed():
    operator = {"user": "system:serviceaccount:ray:operator", "kind": {"kind": "PodGroup"}}
    body = WORK["podgroups"]()
    found = problems("/podgroups/validate", body, facts=FACTS, **operator)
    assert "charged to 'namespace:team'" in found["spec.queue"]
    listed = Facts([queue("team", annotations={policy.ALLOWED_USERS: "namespace:team"})])
    assert not problems("/podgroups/validate", body, facts=listed, **operator)


def test_others_may_suspend_a_cron_job_but_not_change_what_it_runs():
    suspended = cron()
    suspended["spec"]["suspend"] = True
    other = {"facts": FACTS, "kind": {"kind": "CronJob"}}
    assert not problems("/cronjobs/validate", suspended, cron(), **other)
    assert problems("/cronjobs/validate", cron(maxRetry=9), cron(), **other)


@pytest.mark.parametrize("kind", ["jobs", "cronjobs", "jobflows"])
def test_a_longer_declared_run_is_refused(kind):
    assert not problems(f"/{kind}/validate", WORK[kind](runningEstimate="60m"), **MEMBER)
    found = problems(f"/{kind}/validate", WORK[kind](runningEstimate="61m"), **MEMBER)
    assert "1h1m is longer than the time limit of queue 'org', which is 1h" in str(found.values())


def test_deadlines_and_the_annotation_declare_a_run_time_too():
    timed = job("j", task("a", activeDeadlineSeconds=9), task("b", activeDeadlineSeconds=7200))
    timed["spec"]["queue"] = "team"
    found = problems("/jobs/validate", timed, **MEMBER)
    assert list(found) == ["spec.tasks[1].template.spec.activeDeadlineSeconds"]
    group = WORK["podgroups"](annotations={names.RUNNING_ESTIMATE: "2h"})
    found = problems("/podgroups/validate", group, **MEMBER)
    assert list(found) == [f"metadata.annotations[{names.RUNNING_ESTIMATE}]"]


@pytest.mark.parametrize("kind", WORK)
def test_a_higher_priority_is_refused(kind):
    assert not problems(f"/{kind}/validate", WORK[kind](priorityClassName="normal"), **MEMBER)
    found = problems(f"/{kind}/validate", WORK[kind](priorityClassName="urgent"), **MEMBER)
    assert "'urgent' is above 'normal'" in " ".join(found.values())


def test_nor_can_a_task_or_a_later_edit_raise_the_priority():
    body = job("j", task(priorityClassName="urgent"), queue="team")
    assert "spec.tasks[0].template.spec.priorityClassName" in problems(
        "/jobs/validate", body, **MEMBER
    )
    raised = WORK["jobs"](priorityClassName="urgent")
    assert "spec.priorityClassName" in problems("/jobs/validate", raised, WORK["jobs"](), **MEMBER)


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        ("pyroclast.io/max-runing-jobs", "2", "did you mean pyroclast.io/max-running-jobs?"),
        ("volcano.sh/max-run-time", "1h", "did you mean pyroclast.io/max-run-time?"),
        ("pyroclast.com/per-user", "gpus=1", "did you mean pyroclast.io/per-user?"),
        ("pyroclast.io/zzz", "", "there are max-running-jobs,"),
        (names.MOVABLE, "true", "a setting of a Job"),
        (policy.PER_USER, "gpu=4", "did you mean gpus?"),
        (policy.PER_USER, "running=1.5", "whole number"),
        (policy.PER_USER, "memory=-1Gi", "0 or more"),
        (policy.GPU_QUOTA, "H100:4", "a name and a number"),
        (policy.GPU_QUOTA, "H100=4,h100=2", "twice"),
        (policy.GPU_QUOTA, "H100=-1", "not a number"),
        (policy.GPU_QUOTA, "cpu=8", "not a GPU model"),
        (policy.GPU_QUOTA, ",".join(f"M{n}=1" for n in range(33)), "more than 32"),
        (policy.MAX_RUN_TIME, "30", "not a duration"),
        (policy.MAX_RUN_TIME, "0s", "1s or more"),
        (policy.PREEMPTIBLE, "maybe", "neither"),
        (policy.ALLOWED_USERS, '"a"b', "not a list"),
    ],
)
def test_a_bad_setting_is_refused_unless_it_is_stored_already(key, value, said):
    body = queue("q", annotations={key: value})
    assert said in problems("/queues/validate", body)[f"metadata.annotations[{key}]"]
    assert not problems("/queues/validate", queue("q", annotations={key: value}, weight=2), body)


def test_a_setting_written_as_a_label_is_refused():
    body = queue("q")
    body["metadata"]["labels"] = {policy.MAX_RUN_TIME: "1h"}
    assert "make it an annotation" in str(problems("/queues/validate", body, queue("q")))


def test_a_queue_is_warned_of_a_missing_class_and_of_a_lower_limit_above():
    settings = {policy.MAX_PRIORITY: "urgnt", policy.MAX_RUN_TIME: "2h"}
    body = queue("q", parent="org", annotations=settings)
    missing, looser = review("/queues/validate", body, facts=FACTS)["warnings"]
    assert "did you mean 'urgent'?" in missing
    assert "the lower limit of queue 'org' applies too" in looser


def test_work_is_warned_of_keys_that_do_nothing():
    body = job(
        "j",
        task(annotations={"pyroclast.io/moveable": "true"}),
        annotations={policy.MAX_RUN_TIME: "9h", names.MOVABLE: "true", "example.com/movable": ""},
    )
    in_template, on_job = review("/jobs/validate", body)["warnings"]
    assert in_template.startswith("spec.tasks[0].template.metadata.annotations[")
    assert "did you mean pyroclast.io/movable?" in in_template
    assert "a setting of a Queue" in on_job


@pytest.mark.parametrize(
    ("phase", "source", "target", "user", "refusal"),
    [
        ("Pending", "team", "default", "guest", ""),
        ("Pending", "default", "team", "guest", ""),
        ("Pending", "default", "team", "ada", "is not among"),
        ("Running", "team", "default", "guest", "only by an administrator of queue 'org'"),
        ("Running", "default", "team", "guest", "only by an administrator of queue 'org'"),
        ("Running", "default", "other", "ada", ""),
        ("Running", "team", "default", "admin", ""),
    ],
)
def test_a_group_cannot_be_moved_past_a_policy(phase, source, target, user, refusal):
    old, new = (
        pod_group("g", queue=name, annotations={USER: user}) | {"status": {"phase": phase}}
        for name in (source, target)
    )
    who = {"facts": FACTS, "user": user, "kind": {"kind": "PodGroup"}}
    found = problems("/submitters/record", new, old, **who).get("spec.queue", "")
    assert refusal in found if refusal else not found


def test_an_edit_of_a_job_warns_of_the_idle_settings_that_it_adds():
    old = job("j", annotations={"pyroclast.io/movabel": "true"})
    new = job("j", annotations=old["metadata"]["annotations"] | {names.RUNNING_ESTIMATE: "2d"})
    (warning,) = review("/jobs/validate", new, old)["warnings"]
    assert "running-estimate]: is ignored" in warning
