"""No review can crash the webhook, or cause a look-up in a hook that declares none."""

import copy
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from admission.app import create_app
from admission.hooks import HOOKS
from admission.problems import MOST_SHOWN
from admission.resource_groups import Match, ResourceGroup
from admission.review import Context
from admission.settings import Settings
from pyroclast.api import limits
from tests.admission.reviews import Facts, mutated, problems, queue
from tests.e2e.harness.builders import job, pod, pod_group, task, vgpu
from tests.fuzz.strategies import places_in

TASK_FIELDS = {
    "topologyPolicy": "restricted",
    "dependsOn": {"name": ["master"], "iteration": "any"},
    "partitionPolicy": {"totalPartitions": 1, "partitionSize": 1, "networkTopology": {}},
}
JOB = job(
    "j",
    task("master", hostNetwork=True, volumes=[{"name": "v"}]),
    task("worker", cpu=1, fields=TASK_FIELDS),
    plugins={"mpi": ["--port=22"], "svc": []},
    policies=[{"events": ["PodFailed"], "action": "AbortJob", "timeout": "1s"}],
    volumes=[{"mountPath": "/a", "volumeClaim": {}, "volumeClaimName": "c"}],
)
QUEUE = queue(
    "q",
    parent="p",
    annotations={"volcano.sh/hierarchy": "a", "volcano.sh/hierarchy-weights": "1"},
    capability={"cpu": 2},
    deserved={"cpu": 1.5},
    guarantee={"resource": {"cpu": "1"}},
    extendClusters=[{"capacity": {"cpu": 1}}],
)
PROBE = {"taskStatusList": [{"taskName": "master", "phase": "Running"}]}
STEPS = [
    {"name": "a", "patch": {"jobSpec": JOB["spec"]}},
    {"name": "b", "dependsOn": {"targets": ["a"], "probe": PROBE}},
]
SELECTOR = {"regexMatch": {"pattern": "a+"}, "labelMatch": {"matchExpressions": [{"key": "a"}]}}
SAMPLES = {
    "schedulerendpoints": {"metadata": {"name": "volcano"}, "status": {"question": "{}"}},
    "jobs": JOB,
    "jobtemplates": JOB,
    "submitters": JOB,
    "queues": QUEUE,
    "podgroups": pod_group("g", minResources={"cpu": 1}, subGroupPolicy=[{"name": "a"}]),
    "cronjobs": {"spec": {"schedule": "*/5 1 ? * MON", "timeZone": "UTC", "jobTemplate": JOB}},
    "jobflows": {"metadata": {"name": "f"}, "spec": {"flows": STEPS}},
    "hypernodes": {"spec": {"members": [{"type": "Node", "selector": SELECTOR}]}},
    "commands": {"action": "CloseQueue", "target": {"kind": "Queue", "name": "q"}},
    "pods": pod("p", nodeSelector={"a": "b"}, tolerations=[{"key": "a"}]),
    "gpus": pod("p", nodeName="n", limits=vgpu(1), labels={"hami.io/vgpu-node": "n"}),
    "kept": {"metadata": {"name": "n"}},
    "outcomes": pod("p") | {"status": {"phase": "Failed"}},
}
FACTS = Facts([queue("p", capability={"cpu": 1}), QUEUE], {"a": JOB["spec"], "b": JOB["spec"]})
GROUP = ResourceGroup(object=Match("namespace", ["team"]), labels={"a": "c"}, tolerations=[{}])
CLIENT = create_app(Context(Settings(), FACTS, lambda: [GROUP], gpus=FACTS)).test_client()
# Any look-up through this client fails, and is answered with status 500.
CLIENT_WITHOUT_LOOKUPS = create_app(
    Context(Settings(), None, lambda: [GROUP], cron_job=None, gpus=object(), record_outcome=None)
).test_client()

WORDS = st.sampled_from(["", "root", "q", "name", "spec", "cpu", "1e999", "-1", "@every 1s", "("])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | WORDS | st.text()
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)


@st.composite
def damaged(draw, sample):
    result = json.loads(json.dumps(sample))
    for _ in range(draw(st.integers(0, 2))):
        spots = list(places_in(result))
        holder, key = spots[draw(st.integers(0, len(spots) - 1))]
        holder[key] = draw(VALUES)
    return result


@pytest.mark.parametrize("path", HOOKS)
@settings(deadline=None, suppress_health_check=list(HealthCheck), derandomize=True)
@given(data=st.data())
def test_a_damaged_object_gets_an_answer(path, data):
    objects = damaged(SAMPLES[path.split("/")[1]])
    request = {
        "uid": "1",
        "namespace": "team",
        "operation": data.draw(st.sampled_from(["CREATE", "UPDATE", "DELETE"])),
        "object": data.draw(objects),
        "oldObject": data.draw(st.none() | objects),
    }
    client = CLIENT if HOOKS[path].looks_up else CLIENT_WITHOUT_LOOKUPS
    reply = client.post(path, json={"request": request})
    if "Infinity" in json.dumps(request):
        assert reply.status_code == 400
        return
    assert (reply.status_code, reply.json["response"]["uid"]) == (200, "1")
    if path.endswith("/mutate"):
        once = mutated(path, copy.deepcopy(request["object"]), groups=[GROUP])
        assert mutated(path, once, groups=[GROUP]) == once


@settings(deadline=None, suppress_health_check=list(HealthCheck), derandomize=True)
@given(st.binary() | VALUES.map(lambda value: json.dumps({"request": value})))
def test_what_is_not_a_review_is_a_bad_request(body):
    assert CLIENT.post("/jobs/validate", data=body).status_code == 400


def test_nesting_is_limited():
    deep = {}
    for _ in range(limits.MAX_NESTING):
        deep = {"a": deep}
    assert "nested" in problems("/jobs/mutate", {"spec": deep})["spec"]
    bottomless = '{"request": {"uid": "1", "object": {"a": ' + "[" * 10**6
    assert CLIENT.post("/jobs/validate", data=bottomless).status_code == 400


def test_size_is_limited():
    body = b" " * (limits.MAX_REQUEST_BYTES + 1)
    assert CLIENT.post("/jobs/validate", data=body).status_code == 413


def test_a_flood_of_faults_is_cut_short():
    given = job("j", task("a", fields={"dependsOn": {"name": [f"t{i}" for i in range(50_000)]}}))
    assert len(problems("/jobs/validate", given)) == MOST_SHOWN
