import copy

import pytest

from admission.jobs import with_plugin_volumes
from admission.problems import Problem
from admission.review import TemplateReport
from admission.settings import Settings
from pyroclast.api.job import JobSpec
from pyroclast.api.queue import ALLOWED_NAMESPACES
from tests.admission.reviews import Facts, mutated, problems, queue, review
from tests.e2e.harness.builders import job, task

CLAIM = {"accessModes": ["ReadWriteOnce"]}
BOTH_TIERS = {"highestTierAllowed": 1, "highestTierName": "rack"}


def with_task(replicas=1, **fields):
    return job("j", task("a", replicas, fields=fields))


def with_policies(*policies):
    return job("j", policies=[{"action": "AbortJob", **policy} for policy in policies])


def partitions(**more):
    return {"totalPartitions": 2, "partitionSize": 2, **more}


def test_defaults():
    given = job(
        "j",
        {"replicas": 2, "template": {"spec": {"hostNetwork": True}}},
        task("master", 4, fields={"partitionPolicy": partitions(minPartitions=1)}),
        task("spare", 3, fields={"minAvailable": 0}),
        plugins={"mpi": [], "ssh": ["--ssh-port=2222"]},
    )
    spec = mutated("/jobs/mutate", given, settings=Settings(("first", "second")))["spec"]
    tasks = spec.pop("tasks")
    assert spec == {
        "queue": "default",
        "schedulerName": "first",
        "maxRetry": 3,
        "minAvailable": 4,
        "plugins": {"mpi": [], "ssh": ["--ssh-port=2222"], "svc": []},
    }
    assert [(t["name"], t["minAvailable"], t["maxRetry"]) for t in tasks] == [
        ("default0", 2, 3),
        ("master", 2, 3),
        ("spare", 0, 3),
    ]
    assert tasks[0]["template"]["spec"]["dnsPolicy"] == "ClusterFirstWithHostNet"


def test_a_wrong_type_is_left_for_the_schema_and_refused_by_path_after_it():
    given = job("j", task("a", "two"))
    assert mutated("/jobs/mutate", given) == given
    assert list(problems("/jobs/validate", given)) == ["spec.tasks[0].replicas"]


REFUSED = [
    (job("j") | {"spec": {}}, "spec.tasks", "at least one"),
    (job("j", minAvailable=2), "spec.minAvailable", "more than the tasks' 1"),
    (job("j", task("a"), task("a")), "spec.tasks[1].name", "already used"),
    (job("j", task("A_b")), "spec.tasks[0].name", "lower-case"),
    (job("j" * 59, task("a", 11)), "spec.tasks[0].name", "1 over the limit"),
    (job("j", task("a", 2_000_000_000)), "spec.tasks[0].replicas", "limit is 100000"),
    (job("j", *(task(f"t{i}") for i in range(257))), "spec.tasks", "limit is 256"),
    (job("j", queue="defualt"), "spec.queue", "did you mean 'default'?"),
    (job("j", queue="root"), "spec.queue", "root queue"),
    (job("j", priorityClassName="High!"), "spec.priorityClassName", "lower-case"),
    (job("j", runningEstimate="2 days"), "spec.runningEstimate", "not a duration"),
    (job("j", networkTopology=BOTH_TIERS), "spec.networkTopology", "not both"),
    (job("j", plugins={"pytroch": []}), "spec.plugins.pytroch", "did you mean 'pytorch'?"),
    (job("j", plugins={"pytorch": ["--port=x"]}), "spec.plugins.pytorch[0]", "whole number"),
    (job("j", plugins={"mpi": []}), "spec.plugins.mpi", "no master task 'master'"),
    (job("j", plugins={"ray": []}), "spec.plugins.ray", "no head task 'head'"),
    (with_policies({"event": "PodFail"}), "spec.policies[0].event", "mean 'PodFailed'"),
    (with_policies({"events": ["OutOfSync"]}), "spec.policies[0].events[0]", "no event"),
    (with_policies({}), "spec.policies[0]", "either"),
    (with_policies({"event": "*", "exitCode": 1}), "spec.policies[0]", "not both"),
    (with_policies({"exitCode": 0}), "spec.policies[0].exitCode", "success"),
    (with_policies({"exitCode": 1, "action": "SyncJob"}), "spec.policies[0].action", "no action"),
    (with_policies({"exitCode": 1}, {"exitCode": 1}), "spec.policies[1]", "already used"),
    (with_policies({"event": "Unknown"}, {"events": ["Unknown"]}), "spec.policies[1]", "already"),
    (with_policies({"event": "*"}, {"event": "PodFailed"}), "spec.policies", "every event"),
    (with_policies({"event": "*", "timeout": "-5s"}), "spec.policies[0].timeout", "negative"),
    (with_task(policies=[{"event": "*"}]), "spec.tasks[0].policies[0].action", "required"),
    (with_task(dependsOn={"name": ["b"]}), "spec.tasks[0].dependsOn.name[0]", "no task 'b'"),
    (with_task(dependsOn={"name": ["a"]}), "spec.tasks", "cycle: 'a' -> 'a'"),
    (with_task(dependsOn={"iteration": "Any"}), "spec.tasks[0].dependsOn.iteration", "'any'"),
    (with_task(3, partitionPolicy=partitions()), "spec.tasks[0].replicas", "which is 4"),
    (
        with_task(4, minAvailable=3, partitionPolicy=partitions(minPartitions=1)),
        "spec.tasks[0].minAvailable",
        "which is 2",
    ),
    (
        job("j", task(cpu="1500m", fields={"topologyPolicy": "restricted"})),
        "spec.tasks[0].template.spec.containers[0].resources.requests.cpu",
        "whole number",
    ),
    (job("j", volumes=[{"mountPath": "/a"}]), "spec.volumes[0]", "either"),
    (
        job("j", volumes=[{"mountPath": "/a", "volumeClaim": CLAIM}] * 2),
        "spec.volumes[1].mountPath",
        "already used",
    ),
]


@pytest.mark.parametrize(
    ("given", "field", "words"), REFUSED, ids=[f"{f} {w}" for _, f, w in REFUSED]
)
def test_a_refusal_names_the_field(given, field, words):
    found = problems("/jobs/validate", given)
    assert list(found) == [field]
    assert words in found[field]


@pytest.mark.parametrize(
    "given",
    [
        job("j" * 59, task("a", 10)),
        job("j", task("a", 0)),
        job("j", task(limits={"cpu": 2}, fields={"topologyPolicy": "single-numa-node"})),
        with_policies({"event": "PodFailed", "events": ["PodFailed"]}, {"exitCode": -1}),
        with_task(4, partitionPolicy=partitions(minPartitions=1)),
    ],
    ids=["longest name", "no replicas", "limits stand in", "event twice in one", "partitions"],
)
def test_admitted(given):
    assert problems("/jobs/validate", given) == {}


def test_every_problem_is_reported_at_once():
    given = job("j", task("a", fields={"minAvailable": 2}), queue="q", plugins={"x": []})
    assert set(problems("/jobs/validate", given)) == {
        "spec.minAvailable",
        "spec.tasks[0].minAvailable",
        "spec.plugins.x",
        "spec.queue",
    }


@pytest.mark.parametrize(
    ("queues", "words"),
    [
        ([queue("q", status={"state": "Closing"})], "is Closing"),
        ([queue("q"), queue("child", parent="q")], "such as 'child'"),
        ([queue("q", annotations={ALLOWED_NAMESPACES: "a, b"})], "'team' may not use"),
        ([queue("q", parent="p"), queue("p", annotations={ALLOWED_NAMESPACES: ""})], "queue 'p'"),
        ([queue("q", annotations={ALLOWED_NAMESPACES: "a, team"})], ""),
    ],
)
def test_the_queue_must_take_the_job(queues, words):
    found = problems("/jobs/validate", job("j", queue="q"), facts=Facts(queues))
    assert bool(found) == bool(words)
    assert words in found.get("spec.queue", "")


@pytest.mark.parametrize(
    ("mode", "allowed", "warned"),
    [("Strict", False, False), ("Warn", True, True), ("Ignore", True, False)],
)
def test_unknown_template_fields_follow_the_requests_field_validation(mode, allowed, warned):
    facts = Facts(report=TemplateReport(unknown_fields=(Problem("spec.x", "unknown field"),)))
    response = review("/jobs/validate", job("j"), facts=facts, options={"fieldValidation": mode})
    assert (response["allowed"], "warnings" in response) == (allowed, warned)


def test_a_mount_of_a_plugins_volume_gets_a_stand_in():
    mounts = [{"name": "j-ssh", "mountPath": "/k"}, {"name": "j-svc", "mountPath": "/h"}]
    template = {"spec": {"containers": [{"volumeMounts": mounts}]}}
    checked = with_plugin_volumes(template, JobSpec(plugins={"ssh": []}), "j")
    assert checked["spec"]["volumes"] == [{"name": "j-ssh", "emptyDir": {}}]


class TestUpdates:
    FILE = job("j", task("a", 2, cpu="1000m"), volumes=[{"mountPath": "/a", "volumeClaim": CLAIM}])

    @pytest.fixture
    def stored(self):
        stored = mutated("/jobs/mutate", self.FILE)
        stored["spec"]["volumes"][0]["volumeClaimName"] = "j-pvc-1"
        return stored

    def test_applying_the_file_again_restores_what_was_stored(self, stored):
        assert mutated("/jobs/mutate", self.FILE, stored) == stored
        assert problems("/jobs/validate", self.FILE, stored) == {}

    def test_a_typed_clients_spelling_is_no_change(self, stored):
        new = copy.deepcopy(stored)
        template = new["spec"]["tasks"][0]["template"]
        template["metadata"] = {"creationTimestamp": None}
        template["spec"]["hostNetwork"] = False
        template["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "1"}}
        assert problems("/jobs/validate", new, stored) == {}

    def test_counts_may_change_but_are_checked(self, stored):
        new = copy.deepcopy(stored)
        new["spec"]["priorityClassName"] = "high"
        new["spec"]["tasks"][0]["replicas"] = 5
        assert problems("/jobs/validate", new, stored) == {}
        new["spec"]["minAvailable"] = 6
        assert list(problems("/jobs/validate", new, stored)) == ["spec.minAvailable"]

    def test_other_changes_are_named(self, stored):
        new = copy.deepcopy(stored)
        new["spec"] |= {"queue": "other", "plugins": {"env": []}}
        new["spec"]["tasks"][0]["template"]["spec"]["containers"][0]["image"] = "new"
        assert set(problems("/jobs/validate", new, stored)) == {
            "spec.queue",
            "spec.plugins",
            "spec.tasks[0].template.spec.containers[0].image",
        }

    @pytest.mark.parametrize(
        "spec", [{"tasks": "unreadable"}, {"minAvailable": 9, "queue": "gone"}]
    )
    def test_metadata_of_an_invalid_job_can_always_change(self, spec):
        old = {"metadata": {"name": "j", "finalizers": ["a/b"]}, "spec": spec}
        new = old | {"metadata": {"name": "j"}}
        assert mutated("/jobs/mutate", new, old) == new
        assert problems("/jobs/validate", new, old) == {}
