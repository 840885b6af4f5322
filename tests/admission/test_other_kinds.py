import pytest

from admission.reloading import Reloading
from admission.resource_groups import read_resource_groups
from admission.settings import Settings
from pyroclast.api import names
from pyroclast.api.queue_gate import GATE
from tests.admission.reviews import Facts, mutated, problems, queue, review
from tests.e2e.harness.builders import job, pod, pod_group, task

CLOSED = Facts([queue("shut", status={"state": "Closed"})])
TEMPLATES = Facts(templates={"a": job("")["spec"], "b": job("")["spec"]})


def cron(name="c", job_spec=None, labels=None, **spec):
    template = {"metadata": {"labels": labels}, "spec": job("", **(job_spec or {}))["spec"]}
    spec = {"schedule": "@daily", "jobTemplate": template, **spec}
    return {"metadata": {"name": name}, "spec": spec}


def flow(*steps):
    return {"metadata": {"name": "f"}, "spec": {"flows": list(steps)}}


def after(name, *targets, **probe):
    return {"name": name, "dependsOn": {"targets": list(targets), "probe": probe}}


def patched(**spec):
    return flow({"name": "a", "patch": {"jobSpec": spec}})


def hypernode(*selectors):
    members = [{"type": "HyperNode", "selector": each} for each in selectors]
    return {"metadata": {"name": "h"}, "spec": {"tier": 1, "members": members}}


def regex(pattern):
    return {"regexMatch": {"pattern": pattern}}


def command(action, kind="Queue", name="q", version="scheduling.volcano.sh/v1beta1"):
    return {"action": action, "target": {"apiVersion": version, "kind": kind, "name": name}}


PATTERN = "spec.members[0].selector.regexMatch.pattern"
PROBE = "spec.flows[1].dependsOn.probe"
BUDGET = "volcano.sh/jdb-min-available"
REFUSED = [
    ("podgroups", pod_group("g", queue="nope"), "spec.queue", "no queue"),
    ("podgroups", pod_group("g", minResources={"cpu": "-1"}), "spec.minResources.cpu", "negative"),
    ("cronjobs", cron(job_spec={"queue": "nope"}), "spec.jobTemplate.spec.queue", "no queue"),
    ("cronjobs", cron(schedule="61 * * * *"), "spec.schedule", "bad minute"),
    ("cronjobs", cron(timeZone="Europe/Pariss"), "spec.timeZone", "mean 'Europe/Paris'"),
    ("cronjobs", cron(timeZone=""), "spec.timeZone", "not a time zone"),
    ("cronjobs", cron("c" * 53), "metadata.name", "52"),
    ("cronjobs", cron("c" * 48), "spec.jobTemplate.spec.tasks[0].name", "1 over"),
    ("cronjobs", cron(labels={"a": "b c"}), "spec.jobTemplate.metadata.labels", "'b c'"),
    ("jobtemplates", job("t", minAvailable=2), "spec.minAvailable", "more than"),
    ("jobflows", flow(after("a", "b"), after("b", "a")), "spec.flows", "cycle"),
    ("jobflows", flow(after("a", "z")), "spec.flows[0].dependsOn.targets[0]", "no step 'z'"),
    ("jobflows", flow(after("a"), {"name": "a", "patch": {}}), "spec.flows[1].name", "patch"),
    ("jobflows", flow(after("a", "b"), after("a"), after("b", "a")), "spec.flows", "cycle"),
    ("jobflows", flow(*[after("a")] * 501), "spec.flows", "limit is 500"),
    ("jobflows", patched(qeue="x"), "spec.flows[0].patch.jobSpec.qeue", "mean 'queue'"),
    ("jobflows", patched(maxRetry="x"), "spec.flows[0].patch.jobSpec.maxRetry", "int"),
    ("jobflows", patched(minAvailable=2), "spec.flows[0].patch.jobSpec", "spec.minAvailable: 2"),
    (
        "jobflows",
        flow(after("a"), after("b", "a", tcpSocketList=[{"port": 1}])),
        f"{PROBE}.tcpSocketList",
        "not supported",
    ),
    (
        "jobflows",
        flow(
            after("a"), after("b", "a", taskStatusList=[{"taskName": "mian", "phase": "Running"}])
        ),
        f"{PROBE}.taskStatusList[0].taskName",
        "mean 'main'",
    ),
    ("hypernodes", hypernode(), "spec.members", "at least one"),
    ("hypernodes", hypernode({}), "spec.members[0].selector", "exactly one"),
    ("hypernodes", hypernode(regex("(?=a)b")), PATTERN, "RE2"),
    ("hypernodes", hypernode(regex(r"\pL{1000}")), PATTERN, "too large"),
    ("hypernodes", hypernode(regex("a" * 1025)), PATTERN, "1024"),
    ("hypernodes", hypernode(*[regex("a")] * 101), "spec.members", "limit is 100"),
    ("commands", {"action": "AbortJob"}, "target", "required"),
    ("commands", command("Closequeue"), "action", "mean 'CloseQueue'"),
    ("commands", command("CloseQueue", name="root"), "target.name", "root"),
    ("commands", command("AbortJob", "Job", version="batch/v1"), "target.apiVersion", "must be"),
    ("commands", command("CloseQueue"), "", "right to update queue 'q'"),
    ("pods", pod("p", annotations={BUDGET: "100%"}), f"metadata.annotations[{BUDGET}]", "99%"),
]


@pytest.mark.parametrize(
    ("plural", "given", "field", "words"), REFUSED, ids=[f"{p} {f} {w}" for p, _, f, w in REFUSED]
)
def test_a_refusal_names_the_field(plural, given, field, words):
    assert words in problems(f"/{plural}/validate", given, facts=TEMPLATES)[field]


@pytest.mark.parametrize(
    ("plural", "given"),
    [
        ("cronjobs", cron("c" * 47, timeZone="Asia/Kolkata")),
        ("jobflows", patched(tasks=[{"name": "main", "replicas": 3}], minAvailable=2)),
        ("hypernodes", hypernode(regex(r"^node-(\d+)+$"), {"labelMatch": {}})),
        ("commands", command("OpenQueue")),
        ("pods", pod("p", annotations={BUDGET: "50%"})),
        ("pods", pod("p", annotations={BUDGET: "x"}, schedulerName="other")),
    ],
)
def test_admitted(plural, given):
    assert problems(f"/{plural}/validate", given, facts=TEMPLATES, user="admin") == {}


def test_j7_the_controllers_group_for_a_closed_queue_is_stored_so_it_can_say_why():
    group, path = pod_group("g", queue="shut"), "/podgroups/validate"
    assert "Closed" in problems(path, group, facts=CLOSED)["spec.queue"]
    assert problems(path, group, facts=CLOSED, user=Settings().controllers_user) == {}


def test_a_namespace_names_the_default_queue_of_its_groups():
    facts = Facts(annotations={names.GROUP_QUEUE: "ours"})
    given = pod_group("g", minResources={"cpu": 0.25})
    spec = mutated("/podgroups/mutate", given, facts=facts)["spec"]
    assert (spec["queue"], spec["minResources"]) == ("ours", {"cpu": "0.25"})


def test_a_cronjob_can_be_suspended_after_its_queue_closes():
    old, new = (cron(job_spec={"queue": "shut"}, suspend=each) for each in (False, True))
    assert problems("/cronjobs/validate", new, old, facts=CLOSED) == {}


def test_what_may_come_later_is_only_a_warning():
    for path, given in [
        ("/jobflows/validate", flow(after("a"))),
        ("/jobtemplates/validate", job("t", task(), queue="later")),
    ]:
        response = review(path, given)
        assert (response["allowed"], len(response["warnings"])) == (True, 1)


def test_a_path_that_is_not_enabled_admits_everything():
    settings = Settings(enabled=("/jobs/mutate",))
    assert problems("/jobs/validate", job("j", minAvailable=9), settings=settings) == {}


CONF = """
resourceGroups:
- resourceGroup: infra
  object: {key: namespace, value: [infra]}
  schedulerName: default-scheduler
- resourceGroup: gpu
  labels: {pool: gpu}
  tolerations: [{key: gpu, operator: Exists}]
  affinity: '{"nodeAffinity": {}}'
"""


def test_the_first_resource_group_that_covers_a_pod_applies(tmp_path):
    (tmp_path / "conf").write_text(CONF)
    groups = read_resource_groups(tmp_path / "conf")
    given = pod("p", annotations={"volcano.sh/resource-group": "gpu"}, nodeSelector={"a": "b"})
    assert mutated("/pods/mutate", given, groups=groups)["spec"] == given["spec"] | {
        "nodeSelector": {"a": "b", "pool": "gpu"},
        "tolerations": [{"key": "gpu", "operator": "Exists"}],
        "affinity": {"nodeAffinity": {}},
    }
    in_infra = mutated("/pods/mutate", given, groups=groups, namespace="infra")
    assert in_infra["spec"] == given["spec"] | {"schedulerName": "default-scheduler"}
    assert mutated("/pods/mutate", pod("p"), groups=groups) == pod("p")


OURS, THEIRS = {"name": GATE}, {"name": "example.com/other"}


@pytest.mark.parametrize(
    ("on", "asks", "spec", "gates"),
    [
        pytest.param(True, "true", {}, [OURS], id="asked for"),
        pytest.param(True, "true", {"schedulingGates": [THEIRS]}, [THEIRS, OURS], id="second gate"),
        pytest.param(True, "true", {"schedulingGates": [OURS]}, [OURS], id="only once"),
        pytest.param(False, "true", {}, None, id="feature off"),
        pytest.param(True, "false", {}, None, id="not asked for"),
        pytest.param(True, "true", {"nodeName": "a"}, None, id="has a node"),
        pytest.param(True, "true", {"schedulerName": "other"}, None, id="another scheduler's"),
    ],
)
def test_the_queue_gate(on, asks, spec, gates):
    given = pod("p", annotations={GATE: asks})
    given["spec"] |= spec
    settings = Settings(queue_gate=on)

    assert mutated("/pods/mutate", given, settings=settings)["spec"].get("schedulingGates") == gates
    assert mutated("/pods/mutate", given, given, settings=settings) == given


def test_a_pod_that_a_resource_group_gives_to_another_scheduler_gets_no_gate(tmp_path):
    (tmp_path / "conf").write_text(CONF)
    options = {"groups": read_resource_groups(tmp_path / "conf"), "namespace": "infra"}
    given = pod("p", annotations={GATE: "true"})

    changed = mutated("/pods/mutate", given, settings=Settings(queue_gate=True), **options)

    assert "schedulingGates" not in changed["spec"]


def test_a_bad_admission_conf_leaves_the_last_good_one(tmp_path):
    path = tmp_path / "conf"
    path.write_text(CONF)
    groups = Reloading(read_resource_groups, path)
    path.write_text("resourceGroups: [{affinity: '{'}]")
    with pytest.raises(ValueError, match=r"resourceGroups\[0\]\.affinity"):
        read_resource_groups(path)
    assert len(groups.get()) == 2
    path.write_text("")
    assert groups.get() == []


def test_a_step_written_twice_is_only_warned_of():
    twice = flow(after("a"), after("b"), after("b", "a"))

    response = review("/jobflows/validate", twice, facts=TEMPLATES)

    assert response["allowed"]
    (warning,) = response["warnings"]
    assert warning.startswith("spec.flows[2].name: repeats spec.flows[1]")
